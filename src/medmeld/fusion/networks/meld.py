"""meld, the default method. Its bands, gains and colour rule are all inside the exported network."""

from functools import partial

import numpy as np

from medmeld.core.choices import MethodOptions
from medmeld.display.pair import Pair, Source
from medmeld.fusion.coverage import presence
from medmeld.fusion.method import Fuser, Method, Slab, SliceFunction
from medmeld.fusion.networks.inference import Network, open_network
from medmeld.fusion.overlay import anatomy_alone

_AIR_LEVEL = 0.04  # An MRI's noise stays below this share of its window.
_MARGIN = 8  # The network is given this many pixels of air around the body.
# A scan that is nearly empty is fused only within a few pixels of where it reaches about this level.
_SPOT_LEVEL, _SPOT_PIXELS = 1 / 16, 2
_BODY_MAPS = "trunk", "limb"


def _prepare(pair: Pair, options: MethodOptions) -> Fuser:
    network = open_network("meld", options)
    # Weights in format 1 are told whether the colours are a map's; later ones, whether there are any.
    flag = pair.other.colour_map is not None if network.format == "1" else _has_colour(pair.other)
    # Taken from the whole scan, so that empty slices among others are treated as those are, and do not stripe.
    strength = presence(pair)
    run: SliceFunction = partial(_run, network, flag)
    step = 1
    if pair.other.colour_map in _BODY_MAPS and pair.other.image.is_volume:
        from medmeld.fusion.networks.coarse_tracer import for_coarse_tracer

        run, step = for_coarse_tracer(run, pair.spacing[1:])

    def fuse(slab: Slab) -> np.ndarray:
        other = _brightest_channel(slab.other)
        is_shown = (other > 0) | (slab.anatomical > _AIR_LEVEL) if strength else other > 0
        if not is_shown.any():
            return anatomy_alone(slab)
        box = slice(None), *(_span(is_shown, across, step * network.multiple) for across in ((0, 2), (0, 1)))
        result = run(slab.anatomical[box], slab.other[box])
        if strength == 1 and result.shape == slab.other.shape:
            return result
        fused = anatomy_alone(slab)
        if strength < 1:
            share = np.maximum(_near_spots(other[box]), strength)
            result = fused[box] + (share[..., None] if fused.ndim == 4 else share) * (result - fused[box])
        fused[box] = result
        return fused

    return fuse


def _has_colour(source: Source) -> bool:
    """Grey pictures are often saved as RGB."""
    if not source.image.is_colour:
        return source.is_colour
    red, *others = np.moveaxis(source.image.data, -1, 0)
    return not all(np.array_equal(red, channel) for channel in others)


def _brightest_channel(slices: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(slices[..., 0], slices[..., 1]), slices[..., 2]) if slices.ndim == 4 else slices


def _span(is_shown: np.ndarray, across: tuple[int, int], multiple: int) -> slice:
    """It starts and ends on the network's coarsest grid, so that the bands are the same on every slice."""
    first, last = np.flatnonzero(is_shown.any(axis=across))[[0, -1]].tolist()
    return slice(max(0, first - _MARGIN) // multiple * multiple, ((last + _MARGIN) // multiple + 1) * multiple)


def _run(network: Network, flag: bool, anatomical: np.ndarray, other: np.ndarray) -> np.ndarray:
    is_rgb = other.ndim == 4
    planes = np.empty((len(anatomical), 5, *anatomical.shape[1:]), np.float32)
    planes[:, 0] = anatomical
    planes[:, 1:4] = np.moveaxis(other, 3, 1) if is_rgb else other[:, None]
    planes[:, 4] = flag
    fused = network(planes)
    return np.moveaxis(fused, 1, 3) if is_rgb else fused[:, 0]


def _near_spots(slices: np.ndarray) -> np.ndarray:
    import cv2

    return (np.stack([cv2.GaussianBlur(part, (0, 0), _SPOT_PIXELS) for part in slices]) / _SPOT_LEVEL).clip(0, 1)


METHODS = (
    Method(
        "meld",
        "The default: learned gains on each source's bands, with hue kept",
        _prepare,
        is_network=True,
        can_tint=True,
        is_local=True,
    ),
)
