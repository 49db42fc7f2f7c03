"""The scale of a tracer in the brain, which is read for regions that differ by a tenth or a fifth."""

import numpy as np

from medmeld.core.body import bulk_value, in_cells
from medmeld.core.image import Image
from medmeld.display.colour_maps import BRAIN_LESION, BRAIN_RED, BRAIN_TOP
from medmeld.display.windows import Window

_BRAIN_SHARES = (0.5, 2.0)  # of the bulk's uptake: the scalp lies below, and a hot tumour or the striata above
_CORTEX_QUANTILE = 0.9  # of the brain
_DEEP_MM = 50  # from the middle of the head, which takes in the striata and no skull
_LEAST_DEEP_SHARE = 0.35  # of the bulk's uptake, in the upper quartile of the deep brain
_TWIN_WITHIN_MM = 15  # of the mirrored place, as a head may lie askew
_LEAST_TWIN_SHARE = 0.4  # of the hotter striatum: Parkinson's disease takes one side first
_MOST_MIDLINE_SHARE = 0.7  # of the cooler one; a tumour across the midline has no such dip


def brain_window(tracer: Image, centre: np.ndarray) -> Window | None:
    """A linear scale from zero, with room above the brain's own range. `None` if the tracer stays out of the brain.

    `centre` is the middle of the head. The scale follows the cortex, or the striata if they would run off it.
    """
    values, grid = in_cells(tracer)
    bulk = bulk_value(values, grid)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre
    # Exact zeros are where the tracer was not measured.
    is_deep = (np.linalg.norm(points, axis=-1) < _DEEP_MM) & (values != 0)
    if bulk <= 0 or (is_deep.any() and np.quantile(values[is_deep], 0.75) < _LEAST_DEEP_SHARE * bulk):
        return None
    low, high = (share * bulk for share in _BRAIN_SHARES)
    cortex = np.quantile(values[(values > low) & (values < high)], _CORTEX_QUANTILE)
    peak = values[is_deep].max(initial=0)
    if peak > BRAIN_TOP * cortex and _twin_of_peak(values[is_deep], points[is_deep]) > BRAIN_LESION * cortex:
        return Window(0, float(f"{BRAIN_TOP * peak / BRAIN_RED:.3g}"))
    return Window(0, float(f"{BRAIN_TOP * cortex:.3g}"))


def _twin_of_peak(values: np.ndarray, points: np.ndarray) -> float:
    """The uptake of a separate spot that mirrors the hottest, as a striatum has and a tumour has not; or else 0."""
    peak = values.argmax()
    is_opposite = np.linalg.norm(points - points[peak] * [-1, 1, 1], axis=1) < _TWIN_WITHIN_MM
    twin = np.where(is_opposite, values, 0).argmax()
    between = np.linalg.norm(points - (points[peak] + points[twin]) / 2, axis=1).argmin()
    is_apart = values[between] < _MOST_MIDLINE_SHARE * values[twin]
    return float(values[twin]) if is_apart and values[twin] > _LEAST_TWIN_SHARE * values[peak] else 0.0
