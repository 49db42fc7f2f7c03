"""TA-cGAN (Kang, Lu and Zhang 2020, doi:10.1109/ACCESS.2019.2963741): a U-Net that is told the MRI's tissues."""

import math
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from medmeld.core.choices import MethodOptions, Weighting
from medmeld.display.pair import Pair
from medmeld.fusion.method import Fuser, Method, Slab
from medmeld.fusion.networks.inference import open_network

_REFERENCE = "Kang, Lu and Zhang 2020"
_MOST_VOXELS = 2**25  # A larger volume is labelled on a coarser grid, to bound the memory.
_UNLABELLED = "It was fused without tissue labels, as the anatomical scan is not plainly a T1, T2 or FLAIR of a brain."
_recognised = WeakKeyDictionary[Pair, Weighting | None]()


def weighting_of(pair: Pair, given: Weighting | None) -> Weighting | None:
    """The anatomical scan's weighting; or `None` if it is no MRI of a brain, and so has no tissues to label."""
    from medmeld.tissue.fit import Fit
    from medmeld.tissue.weighting import UnknownWeightingError, stated_weighting

    image = pair.anatomical.image
    if image.modality not in ("MR", ""):
        return None
    try:
        return given or stated_weighting(image.header) or Fit(*_to_label(pair)[:2], None).weighting
    except UnknownWeightingError as error:
        if error.is_head:
            raise
        return None


def _weighting_to_label(pair: Pair, options: MethodOptions) -> Weighting | None:
    """`None` also where it cannot be told. Labels change little, so that is no reason to refuse a scan."""
    from medmeld.tissue.weighting import UnknownWeightingError

    if options.weighting:
        return weighting_of(pair, options.weighting)
    if pair not in _recognised:
        try:
            _recognised[pair] = weighting_of(pair, None)
        except UnknownWeightingError:
            _recognised[pair] = None
    return _recognised[pair]


def _notes(pair: Pair, options: MethodOptions) -> tuple[str, ...]:
    return () if _weighting_to_label(pair, options) else (_UNLABELLED,)


def slice_labels(anatomical: np.ndarray, weighting: Weighting | None) -> np.ndarray:
    from medmeld.tissue.fit import Fit

    return Fit(anatomical, (1, 1), weighting).labels() if weighting else np.zeros(anatomical.shape, np.uint8)


def label_planes(labels: np.ndarray) -> np.ndarray:
    """`(..., rows, columns)` labels as a plane each for CSF, grey matter and white matter."""
    return np.stack([labels == tissue for tissue in (1, 2, 3)], axis=-3)


def _prepare(pair: Pair, options: MethodOptions, *, name: str, with_labels: bool) -> Fuser:
    weighting = _weighting_to_label(pair, options) if with_labels else None
    if name == "ta-cgan" and not (weighting or options.weights):
        # Given empty labels it shows less of a brain's detail than its twin does, which learnt without any.
        name, with_labels = "ta-cgan-no-labels", False
    network = open_network(name, options)
    labels_of = _labeller(pair, weighting) if with_labels else None
    # Strided layers leave a faint fixed pattern, which would colour the air and count as entropy.
    pattern = network(np.zeros((1, 4 + 3 * with_labels, *pair.slice_shape), np.float32))

    def fuser(slab: Slab) -> np.ndarray:
        is_colour = slab.other.ndim == 4
        other = np.moveaxis(slab.other, 3, 1) if is_colour else slab.other[:, None].repeat(3, 1)
        planes = [slab.anatomical[:, None], other]
        if labels_of:
            planes.append(label_planes(labels_of(slab)))
        fused = network(np.concatenate(planes, 1)) - pattern
        return np.moveaxis(fused, 1, 3) if is_colour else fused.mean(1)

    return fuser


def _labeller(pair: Pair, weighting: Weighting | None) -> Callable[[Slab], np.ndarray]:
    if not (weighting and pair.anatomical.image.is_volume):
        return lambda slab: np.stack([slice_labels(picture, weighting) for picture in slab.anatomical])
    from medmeld.tissue.fit import Fit

    values, spacing, step = _to_label(pair)
    labels = Fit(values, spacing, weighting).labels()
    rows, columns = pair.slice_shape
    return lambda slab: labels[np.array(slab.positions) // step].repeat(step, 1).repeat(step, 2)[:, :rows, :columns]


def _to_label(pair: Pair) -> tuple[np.ndarray, tuple[float, ...], int]:
    """The anatomical scan's slices, their spacing, and the step at which its voxels were taken."""
    source = pair.anatomical
    if not source.image.is_volume:
        return source[0], (1, 1), 1
    step = math.ceil((math.prod(source.image.shape) / _MOST_VOXELS) ** (1 / 3))
    slices = [source[position][::step, ::step].copy() for position in range(0, len(pair), step)]
    return np.stack(slices), pair.spacing, step


def _method(name: str, summary: str, *, with_labels: bool = True) -> Method:
    prepare = partial(_prepare, name=name, with_labels=with_labels)
    return Method(name, summary, prepare, _REFERENCE, is_network=True, notes=_notes if with_labels else None)


METHODS = (
    _method("ta-cgan", "Tissue-aware adversarial network, with the paper's losses"),
    _method("ta-cgan-tuned", "The same, with losses that show more anatomy"),
    _method("ta-cgan-no-labels", "The paper's ablation: ta-cgan without tissue labels", with_labels=False),
)
