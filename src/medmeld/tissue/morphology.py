"""Making masks: Otsu's thresholds, and morphology with round elements on 2-D or 3-D grids of any spacing."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_BINS = 128
_SAMPLE_SIZE = 100_000
_FAR = 2**14  # Squared distances are counted in 16 bits, with the reach at this value.


def sample_of(values: np.ndarray) -> np.ndarray:
    """Enough of a flat array to estimate its distribution."""
    return values[:: values.size // _SAMPLE_SIZE | 1]


def sample_sites(mask: np.ndarray) -> np.ndarray:
    """Flat indices of as many voxels of a mask."""
    step = int(np.count_nonzero(mask)) // _SAMPLE_SIZE | 1
    return np.flatnonzero(mask.ravel()[::step]) * step


def otsu_thresholds(values: np.ndarray, classes: int) -> np.ndarray:
    """The one or two thresholds that best split a flat array into two or three classes. Outliers have no say."""
    sample = sample_of(values).astype(float)
    if sample.min() == sample.max():
        return sample[:1].repeat(classes - 1)
    counts, edges = np.histogram(sample.clip(max=np.percentile(sample, 99.9)), _BINS)
    sizes = np.r_[0, counts.cumsum()]
    sums = np.r_[0, (counts * np.arange(_BINS)).cumsum()].astype(float)
    # merit[i, j] is what a class of the bins from i up to j adds to the variance between classes.
    members = sizes - sizes[:, None]
    merit = np.where(members > 0, (sums - sums[:, None]) ** 2 / members.clip(1), -np.inf)
    total = merit[0] + merit[:, -1] if classes == 2 else merit[0][:, None] + merit + merit[:, -1]
    return edges[list(np.unravel_index(total.argmax(), total.shape))]


def distance_to(mask: np.ndarray, reach: float, spacing: Sequence[float]) -> np.ndarray:
    """The distance to the nearest voxel of `mask`, or a little over `reach` where it is further than that."""
    return np.sqrt(_squared_distance(mask, reach, spacing), dtype=np.float32) * np.float32(reach / _FAR**0.5)


def dilate(mask: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    return _squared_distance(mask, radius, spacing) <= _FAR


def erode(mask: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    """What lies beyond the grid counts as inside, since a scan may cut through the head."""
    return ~dilate(~mask, radius, spacing)


def close(mask: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    margins = [int(radius / step) + 1 for step in spacing]
    closed = erode(dilate(np.pad(mask, [(margin,) for margin in margins]), radius, spacing), radius, spacing)
    return closed[tuple(slice(margin, -margin) for margin in margins)]


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Fill whatever is enclosed within some plane of the grid. Skull and airways are open in 3-D."""
    filled = mask.copy()
    for normal in range(3) if mask.ndim == 3 else [None]:
        links = ndimage.generate_binary_structure(mask.ndim, 1)
        if normal is not None:
            np.moveaxis(links, normal, 0)[::2] = False
        gaps, count = ndimage.label(~filled, links)
        is_enclosed = np.ones(count + 1, bool)
        for axis in range(mask.ndim):
            if axis != normal:
                is_enclosed[gaps.take([0, -1], axis)] = False
        filled |= is_enclosed[gaps]
    return filled


def largest_part(mask: np.ndarray, *, by_corners: bool = False) -> np.ndarray:
    parts, count = ndimage.label(mask, np.ones((3,) * mask.ndim) if by_corners else None)
    return parts == np.bincount(parts[mask]).argmax() if count else mask


def _squared_distance(mask: np.ndarray, reach: float, spacing: Sequence[float]) -> np.ndarray:
    """Squared distance separates by axis, and within a short reach a few shifts beat a full transform."""
    squared = np.where(mask, np.uint16(0), np.uint16(_FAR + 1))
    for axis, step in enumerate(spacing):
        before, after = np.moveaxis(squared.copy(), axis, 0), np.moveaxis(squared, axis, 0)
        for shift in range(1, int(reach / step) + 1):
            moved = before + np.uint16(_FAR * (shift * step / reach) ** 2)
            np.minimum(after[shift:], moved[:-shift], out=after[shift:])
            np.minimum(after[:-shift], moved[shift:], out=after[:-shift])
    return squared
