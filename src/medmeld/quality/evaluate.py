"""Scoring a fused picture or volume against its sources."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, require_same_patient
from medmeld.display.pair import Pair, Source, make_pair
from medmeld.display.two_tones import has_only_two_tones
from medmeld.display.window_choice import choose_window
from medmeld.display.windows import Window, WindowChoice
from medmeld.io.sources import ImageSource, as_image, is_bare
from medmeld.quality.metrics import METRICS, QUICK_METRICS, MetricChoice, choose_metrics
from medmeld.quality.sampling import Sample, choose_sample, every_slice
from medmeld.quality.scores import Scores, fits, score_slices

_OVERSHOOT = 1.5  # Sharpening takes a fused image no further than this many times its range.
_OTHER_SCALE = 4  # Peaks this many times apart cannot be on one scale.
# The first sample is 40 slices of 512 x 512, which leaves a head of 256 cubed to be scored whole.
_SAMPLE_PIXELS, _QUICK_SAMPLE_PIXELS = 40 * 2**18, 8 * 2**18


def evaluate(
    anatomical: ImageSource,
    other: ImageSource,
    fused: ImageSource,
    *,
    metrics: MetricChoice = None,
    fused_window: WindowChoice = None,
    exact: bool = False,
    allow_different_patients: bool = False,
    anatomical_window: WindowChoice = None,
    other_window: WindowChoice = None,
    colour_map: str | None = None,
    grey: bool = False,
) -> Scores:
    """Score a fused image. Read the scores beside `audit`: copying one source does well on most of them.

    The sources are windowed and coloured as `fuse` does it, and all three images are rounded to 8 bits.
    A volume's score is the mean over the slices of its finest plane, leaving out those in which a source
    is blank or the metric is undefined. Two tones are scored by their brightness.
    A scan of more than 21 million voxels is scored on a sample of its slices, or a picture on some of its tiles.

    Args:
        anatomical: The first source, as given to `fuse`.
        other: The second source, on the same grid.
        fused: The result of any method.
        metrics: Keys of `medmeld.quality.metrics.METRICS`, or `"all"`. The default leaves out the slow ones.
        fused_window: The values of `fused` that are black and white, if not 0 and 1, 0 and 255, or
            the same as in `anatomical`.
        exact: Score every slice whole, however large the scans.
        allow_different_patients: Go on although the patient IDs differ.
        anatomical_window: As given to `fuse`.
        other_window: As given to `fuse`.
        colour_map: As given to `fuse`.
        grey: As given to `fuse`.

    Returns:
        A dict with a number for each key; the colour metrics only if `other` is in colour. A metric that is
        undefined, as on a constant image, is NaN, with a warning. Its attribute `sample` says what was scored,
        and `errors` gives each score's standard error from that.

    Examples:
        >>> ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
        >>> evaluate(ramp, ramp.T, ramp, metrics=["entropy", "mutual_information"])
        {'entropy': 8.0, 'mutual_information': 8.0}
    """
    pair = make_pair(
        anatomical,
        other,
        anatomical_window=anatomical_window,
        other_window=other_window,
        colour_map=colour_map,
        grey=grey,
    )
    first, is_array = pair.anatomical.image, is_bare(fused)
    fused = Image(cast(np.ndarray, fused), first.affine) if is_array and first.is_volume else as_image(fused)
    if not allow_different_patients:
        require_same_patient(first, pair.other.image)
        require_same_patient(first, fused)
    if is_array and fused_window is None and pair.anatomical.is_bare:
        fused_window = _scale_kept_by_fuse(fused, pair.anatomical)
    return evaluate_pair(pair, fused, metrics=metrics, exact=exact, window=fused_window, is_map_named=bool(colour_map))


def evaluate_pair(
    pair: Pair, fused: Image, *, metrics: MetricChoice, exact: bool, window: WindowChoice = None, is_map_named: bool
) -> Scores:
    """`evaluate` for a pair whose windows are already chosen. A grey result is held only to a named colour map."""
    if not fused.is_colour and not is_map_named:
        pair = replace(pair, other=replace(pair.other, colour_map=None))
    if fused.is_colour and not pair.other.is_colour and not has_only_two_tones(fused.data):
        warnings.warn(
            "The fused image is in colour but the other scan is grey, so brightness alone is scored. "
            "If that scan was coloured for fusion, name its modality or its colour map.",
            stacklevel=2,
        )
    sample = every_slice(pair) if exact else choose_sample(pair, _SAMPLE_PIXELS)
    return _evaluate(pair, show_fused(pair, fused, window), metrics, sample)


def quick_scores(pair: Pair, fused: Image) -> Scores:
    """The report's scores: the quick metrics, on a small sample. `score_method` gives another method's beside them."""
    return _evaluate(pair, show_fused(pair, fused), QUICK_METRICS, choose_sample(pair, _QUICK_SAMPLE_PIXELS))


def _evaluate(pair: Pair, fused: Source, metrics: MetricChoice, sample: Sample) -> Scores:
    keys = applicable(choose_metrics(metrics), pair)
    if not keys:
        raise MedmeldError("Those metrics measure colour, but the other scan is grey. Choose others.")
    scores = score_slices(pair, fused, keys, sample)
    if small := [key for key in keys if not fits(key, pair)]:
        needs = ", ".join(f"{key} ({METRICS[key].smallest_side})" for key in small)
        warnings.warn(f"The slices have too few pixels on a side for {needs}.", stacklevel=3)
    if undefined := [key for key in keys if np.isnan(scores[key]) and key not in small]:
        cause = "an image is constant, or the fused one equals a source"
        warnings.warn(f"Undefined here, because {cause}: {', '.join(undefined)}.", stacklevel=3)
    return scores


def applicable(keys: Sequence[str], pair: Pair) -> list[str]:
    return [key for key in keys if pair.other.is_colour or not METRICS[key].per_channel]


def show_fused(pair: Pair, fused: Image, window: WindowChoice = None) -> Source:
    """`fused` as slices that correspond to the pair's."""
    fused = _on_grid(fused, pair.anatomical.image)
    scale = choose_window(fused, window) if window else _scale(fused, pair.anatomical)
    return Source(fused, scale, pair.anatomical.axis)


def _on_grid(fused: Image, anatomical: Image) -> Image:
    if anatomical.shares_grid(fused):
        return fused
    if fused.is_volume and sorted(fused.shape) == sorted(anatomical.shape):
        # A file may hold the same voxels with the axes in another order.
        from nibabel import orientations

        change = orientations.ornt_transform(*map(orientations.io_orientation, (fused.affine, anatomical.affine)))
        affine = fused.voxel_to_world @ orientations.inv_ornt_aff(change, fused.shape)
        turned = Image(orientations.apply_orientation(fused.data, change), affine)
        if anatomical.shares_grid(turned):
            return turned
    raise MedmeldError(
        f"The fused image {fused!r} is not on the grid of the anatomical scan {anatomical!r}. "
        "Give the anatomical scan first, the other second, and the image fused from them last."
    )


def _peak(image: Image) -> float:
    return float(np.fmax.reduce(image.data, axis=None, initial=0))


def _scale_kept_by_fuse(fused: Image, anatomical: Source) -> Window | None:
    """`fuse` returns an array in the anatomical array's type and scale, unless its values say otherwise."""
    peak, high = _peak(fused), anatomical.window.high
    is_rescaled = fused.data.dtype.kind == "f" and (
        peak <= _OVERSHOOT < high / _OTHER_SCALE or peak > _OTHER_SCALE * high > 0
    )
    return anatomical.window if fused.data.dtype == anatomical.image.data.dtype and not is_rescaled else None


def _scale(fused: Image, anatomical: Source) -> Window:
    if fused.data.dtype == np.uint8:
        return Window(0, 255)
    peak = _peak(fused)
    if peak <= 255 * _OVERSHOOT:
        return Window(0, 1 if peak <= _OVERSHOOT else 255)
    is_deep_picture = fused.data.dtype == np.uint16 and not fused.is_volume
    return Window(0, 65535) if is_deep_picture and peak > anatomical.window.high else anatomical.window
