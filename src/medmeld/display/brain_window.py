"""The scale of a tracer in the brain, which is read for regions that differ by a tenth or a fifth."""

import numpy as np

from medmeld.core.body import bulk_value, in_cells
from medmeld.core.image import Image
from medmeld.display.colour_maps import BRAIN_LESION, BRAIN_RED, BRAIN_TOP
from medmeld.display.windows import Window

# The scalp lies below these shares of the bulk's uptake, and a hot tumour or the striata above.
_BRAIN_SHARES = (0.5, 2.0)
_CORTEX_QUANTILE = 0.9  # Healthy cortex is the hottest large part of a brain.
_DEEP_MM = 50  # A ball of this radius in the middle of the head takes in the striata and no skull.
_LEAST_DEEP_SHARE = 0.35  # A tracer that enters the brain reaches this share of the bulk's uptake deep inside it.
_LEAST_STRIATAL = 1.9  # With FDG, the deep nuclei do not reach this many times the cortex's uptake.
# Parkinson's disease takes one striatum first, and may leave it only this share of the other.
_LEAST_TWIN_SHARE = 1 / 3
_STEP_MM = 4  # The profile from left to right has steps of this length.
_MOST_MIDLINE_SHARE = 0.87  # Uptake dips below this share between the striata, but not in a tumour across the midline.


def brain_window(tracer: Image, centre: np.ndarray) -> Window | None:
    """A linear scale from zero, with room above the brain's own range. `None` if the tracer stays out of the brain.

    `centre` is the middle of the head. The scale follows the cortex, or the striata if they would run far off it.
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
    least_twin = max(BRAIN_LESION * cortex, _LEAST_TWIN_SHARE * peak)
    if peak > _LEAST_STRIATAL * cortex and _twin_of_peak(values[is_deep], points[is_deep, 0]) > least_twin:
        return Window(0, float(f"{BRAIN_TOP * peak / BRAIN_RED:.3g}"))
    return Window(0, float(f"{BRAIN_TOP * cortex:.3g}"))


def _twin_of_peak(values: np.ndarray, sideways: np.ndarray) -> float:
    """The uptake of a separate spot across the midline from the hottest, as a striatum has and a tumour has not; or 0.

    `sideways` is each value's distance to the right of the midline.
    """
    places, bins = np.unique(np.floor(sideways / _STEP_MM), return_inverse=True)
    profile = np.zeros(len(places))
    np.maximum.at(profile, bins, values)
    left, right = (np.where(side, profile, 0).argmax() for side in (places < 0, places >= 0))
    twin = min(profile[left], profile[right])
    return float(twin) if profile[left : right + 1].min(initial=twin) < _MOST_MIDLINE_SHARE * twin else 0.0
