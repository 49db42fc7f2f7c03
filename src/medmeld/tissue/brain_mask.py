"""Finding the brain in a slice or volume of MRI. A heuristic, not validated skull stripping.

Lengths are shares of the head's radius, so that pictures, which have no spacing, work like volumes.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from medmeld.core.blocks import block_mean
from medmeld.tissue.morphology import (
    close,
    dilate,
    distance_to,
    erode,
    fill_holes,
    largest_part,
    otsu_thresholds,
    sample_of,
)

# The search runs on a grid of about this many cells along the longest side.
_CELLS = {2: 256, 3: 128}
_NOISE_BLUR, _SCALP_GAP = 0.004, 0.02  # These are shares of the longest side, as the head's radius is not yet known.
_CORE_DEPTH = 0.3  # Below this there is only brain.
_SCALP_DEPTH = 0.06
_LAYER = 0.02  # A skull is looked for in layers of this depth.
_DEEPEST_FLUID = 0.08  # Fluid lies no deeper than this under the surface of a stripped brain.
_BRIDGES = (0.05, 0.065, 0.08, 0.1)  # These erosions are tried in turn, until the brain comes loose from the scalp.
_CROWN = 0.03  # Erosion takes this much off a gyrus.
_WIDEST_SULCUS = 0.1
_DARK = 0.6  # Bone, air and a T1's fluid lie below this share of the core's median.
# A layer is bone if its share of dark voxels exceeds the scalp's by the first of these, or exceeds the second.
_SKULL_RISE, _SKULL_SHARE = 0.12, 0.6
_STRAY_SHARE = 0.01  # This share of a mask's voxels may lie where it should have none.
_LEAST_PART = {2: 0.1, 3: 0.5}  # In a slice, the hemispheres and the cerebellum may lie apart.


def brain_mask(values: np.ndarray, spacing: Sequence[float]) -> tuple[np.ndarray, float]:
    """Which voxels of a float32 image with a background of 0 are brain, and the level below which bone lies."""
    extent = np.multiply(values.shape, spacing)
    factors = [max(1, round(extent.max() / _CELLS[values.ndim] / step)) for step in spacing]
    steps = np.multiply(spacing, factors).tolist()
    coarse = np.ascontiguousarray(block_mean(values, factors))
    smooth = ndimage.gaussian_filter(coarse, [_NOISE_BLUR * extent.max() / step for step in steps], truncate=2)
    head = largest_part(fill_holes(close(smooth > _air_limit(smooth.ravel()), _SCALP_GAP * extent.max(), steps)))
    if head.all() or not head.any():
        return values > 0, -math.inf
    radius = _radius(head, steps)
    depth = distance_to(~head, _CORE_DEPTH * radius * 1.01, steps) / radius
    core = depth > min(_CORE_DEPTH, depth.max() / 2)
    typical = float(np.median(smooth[core]))
    dark = smooth < _DARK * typical
    if _has_skull(dark, depth):
        brain = _strip(~dark & (depth > _SCALP_DEPTH), core, depth, radius, steps) & head
        return _enlarge(brain, factors, values.shape), _DARK * typical
    # A stripped brain has been cut out exactly, and that outline is better than any found here.
    around = coarse[~dilate(head, _WIDEST_SULCUS * radius, steps)]
    is_cut_out = np.count_nonzero(around) < _STRAY_SHARE * np.count_nonzero(head)
    return values > 0 if is_cut_out else _enlarge(head, factors, values.shape), -math.inf


def _air_limit(values: np.ndarray) -> float:
    """Low enough for a fat-suppressed scalp, yet above the noise."""
    (threshold,) = otsu_thresholds(values, 2)
    sample = sample_of(values)
    air = sample[(sample > 0) & (sample < threshold)]
    noise = np.median(air) if air.size > sample.size / 4 else 0
    return float(np.clip(2 * noise, threshold / 5, threshold / 1.5))


def _radius(head: np.ndarray, steps: Sequence[float]) -> float:
    """Of the circle as large as the head's largest section, which a partial scan still shows."""
    if head.ndim == 2:
        return math.sqrt(head.sum() * math.prod(steps) / math.pi)
    normal = int(np.argmin(np.multiply(head.shape, steps)))
    sections = np.moveaxis(head, normal, 0).sum((1, 2))
    return math.sqrt(sections.max() * math.prod(steps) / steps[normal] / math.pi)


def _has_skull(dark: np.ndarray, depth: np.ndarray) -> bool:
    """Whether a darker layer lies under a brighter one, as bone does under the scalp, or lies too deep for fluid."""
    near = (depth > 0) & (depth < _CORE_DEPTH)
    layers = (depth[near] / _LAYER).astype(np.intp)
    sizes = np.bincount(layers)
    shares = np.bincount(layers, dark[near])[sizes > 0] / sizes[sizes > 0]
    rises, deep = shares - np.minimum.accumulate(shares), shares[round(_DEEPEST_FLUID / _LAYER) :]
    return bool(rises.max(initial=0) > _SKULL_RISE or deep.max(initial=0) > _SKULL_SHARE)


def _strip(
    tissue: np.ndarray, core: np.ndarray, depth: np.ndarray, radius: float, steps: Sequence[float]
) -> np.ndarray:
    for bridge in _BRIDGES:
        brain = _central_parts(erode(tissue, bridge * radius, steps), core)
        if (depth[brain] < _SCALP_DEPTH + bridge + _CROWN).sum() <= _STRAY_SHARE * brain.sum():
            break
    brain = dilate(brain, bridge * radius, steps)
    # Erosion also took the crowns of the gyri. Growing through tissue alone regains them without crossing bone.
    brain = ndimage.binary_dilation(brain, iterations=max(1, round(_CROWN * radius / max(steps))), mask=tissue)
    return fill_holes(close(brain, _WIDEST_SULCUS * radius, steps))


def _central_parts(mask: np.ndarray, core: np.ndarray) -> np.ndarray:
    parts, count = ndimage.label(mask)
    sizes = np.bincount(parts[mask], minlength=count + 1)
    central = np.bincount(parts[mask & core], minlength=count + 1) > sizes / 4
    # What runs out of the picture is neck, unless there is nothing else.
    enclosed = central.copy()
    for axis in range(mask.ndim):
        enclosed[parts.take([0, -1], axis)] = False
    if sizes[enclosed].sum() > sizes[central].sum() / 3:
        central = enclosed
    least = sizes[central].max(initial=0) * _LEAST_PART[mask.ndim]
    return (central & (sizes >= least))[parts]


def _enlarge(mask: np.ndarray, factors: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """Back on the image's grid, with the corners of the coarse cells rounded off."""
    shares = mask * np.uint8(255)
    for axis, factor in enumerate(factors):
        if factor > 1:
            shares = ndimage.uniform_filter1d(shares.repeat(factor, axis), factor | 1, axis)
    return shares[tuple(map(slice, shape))] > 127
