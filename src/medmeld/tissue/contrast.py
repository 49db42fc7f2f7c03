"""How fluid, cortex and white matter differ in brightness on one slice of a brain.

Lengths are shares of the brain's radius in the slice, so that pictures, which have no spacing, work like volumes.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

_FEWEST_PIXELS = 50
_NOISE_BLUR, _SULCUS_BLUR, _BIAS_BLUR = 0.01, 0.05, 0.3  # These are standard deviations.
_MASK_ERROR = 0.06  # So near its edge, a mask may hold bone or dura.
_RIM = 0.12
# These are shares of the brain's median brightness. Bone and vessels are void.
_AIR, _VOID, _DARK_FLUID = 0.15, 0.3, 0.7
_LEAST_AIR = 0.05  # What leaves less of the slice to air is no head.
_LEAST_SCALP = 0.1  # A brain with less tissue than this around it, for its area, has been stripped.
_CORTEX_DEPTHS, _WHITE_MATTER_DEPTH = (0.025, 0.06), 0.08  # These are measured from the nearest dark fluid.
_NUCLEI_DEPTH = 0.5  # Deeper than this lie the thalami and basal ganglia, which are grey though far from fluid.
_WHITE_MATTER_PERCENTILE = 80  # White matter is read where the depth passes this percentile.
_CORTEX_PERCENTILE = 65  # This is above the median, since the cortex shares pixels with dark fluid.


class Contrast(NamedTuple):
    """Each figure is NaN where the slice does not show it.

    Attributes:
        fluid: Above 0 where fluid is the brightest tissue, and below where it is the darkest. It lies in thin lines
            and gives the histogram its longer tail, so this adds the lines' skewness to the tails' difference.
        rim: The brightness at the brain's edge, over its median.
        darkest: The same for its darkest tissue.
        white_matter: The same for white matter, over the cortex. It holds only where fluid is dark.
        scalp: The brightest tissue around the brain, over the brightest inside it.
    """

    fluid: float = math.nan
    rim: float = math.nan
    darkest: float = math.nan
    white_matter: float = math.nan
    scalp: float = math.nan


def contrast_of(values: np.ndarray, brain: np.ndarray) -> Contrast:
    """For a float32 slice whose background is 0."""
    area = np.count_nonzero(brain)
    typical = float(np.median(values[brain])) if area >= _FEWEST_PIXELS else 0
    if typical <= 0:
        return Contrast()
    radius, values = math.sqrt(area / math.pi), np.ascontiguousarray(values / typical)
    smooth, depth = _mean_around(values, brain, _NOISE_BLUR * radius), _depth(brain) / radius
    inside = depth > _MASK_ERROR
    low, middle, high = np.percentile(smooth[inside if inside.any() else brain], (3, 50, 97))
    return Contrast(
        _skewness_of_lines(smooth, brain & (smooth > _VOID), inside, radius) + high + low - 2 * middle,
        np.median(smooth[brain & (depth <= max(_RIM, 1 / radius))]),
        low,
        _white_matter(smooth, brain, depth < _NUCLEI_DEPTH, radius),
        _scalp(values, brain, radius),
    )


def _skewness_of_lines(values: np.ndarray, tissue: np.ndarray, inside: np.ndarray, radius: float) -> float:
    clear = inside & (_depth(tissue) > _SULCUS_BLUR * radius)
    if np.count_nonzero(clear) < _FEWEST_PIXELS:
        return math.nan
    lines = (values - _mean_around(values, tissue, _SULCUS_BLUR * radius))[clear]
    lines = lines.clip(*np.percentile(lines, (0.5, 99.5)))
    lines -= lines.mean()
    return (lines**3).mean() / (lines.std() + 1e-6) ** 3


def _scalp(values: np.ndarray, brain: np.ndarray, radius: float) -> float:
    is_air = cv2.GaussianBlur(values, (0, 0), max(1, _NOISE_BLUR * radius)) < _AIR
    around = values[~brain & ~is_air]
    if is_air.mean() < _LEAST_AIR or len(around) < _LEAST_SCALP * np.count_nonzero(brain):
        return math.nan
    return np.percentile(around, 95) / np.percentile(values[brain], 95)


def _white_matter(values: np.ndarray, brain: np.ndarray, is_outer: np.ndarray, radius: float) -> float:
    solid = brain & (values > _DARK_FLUID)
    depth = _depth(solid) / radius
    cortex = (depth > _CORTEX_DEPTHS[0]) & (depth < max(_CORTEX_DEPTHS[1], 1.5 / radius))
    deep = solid & is_outer
    deep &= depth > max(_WHITE_MATTER_DEPTH, np.percentile(depth[deep], _WHITE_MATTER_PERCENTILE) if deep.any() else 0)
    if not (cortex.any() and deep.any()):
        return math.nan
    even = values / (_mean_around(values, solid, _BIAS_BLUR * radius) + 1e-6)
    return float(np.median(even[deep]) / np.percentile(even[cortex], _CORTEX_PERCENTILE))


def _mean_around(values: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian mean of the masked pixels alone."""
    weights = mask.astype(np.float32)
    return cv2.GaussianBlur(values * weights, (0, 0), sigma) / (cv2.GaussianBlur(weights, (0, 0), sigma) + 1e-6)


def _depth(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
