"""Regions without contours: grown from a point, from a threshold, or from the hottest spots."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.core.image import Image
from medmeld.io import limits
from medmeld.measuring.statistics import Threshold
from medmeld.regions.region import Provenance, Region, Regions
from medmeld.regions.shapes import Mask
from medmeld.space.transforms import IDENTITY, Transform

_Spot = tuple[tuple[slice, ...], np.ndarray]  # a box, and the mask within it

# A point that was picked by eye, or on another scan, misses a lesion's hottest voxel by up to this.
_SEARCH_MM = 10
_FIRST_REACH_VOXELS = 16  # around a seed: it holds most lesions, and is widened for the rest
_MOST_SPOTS = 5  # PERCIST measures up to five lesions
_MOST_SEEDS = 100  # a scan of noise has local maxima without end
_PARTING_SHARES = (0.55, 0.7)  # a tumour beside the bladder is joined to it at 41%; a dip under 30% is only texture
_BODY_SHARE_OF_MAXIMUM = 0.01  # a cut between air and body that no one spot can raise above the body
_THRESHOLDED = Provenance("AUTOMATIC", "Threshold")
_GROWN = Provenance("SEMIAUTOMATIC", "Threshold about a point")
_NEIGHBOURS = np.ones((3, 3, 3), bool)


def from_points(scan: Image, points: Sequence[np.ndarray], threshold: Threshold) -> Regions:
    """For each point, all that is connected to the summit that it points at and reaches the threshold."""
    regions = []
    for number, point in enumerate(points, 1):
        if not scan.geometry.contains(point):
            raise MedmeldError(f"Point {number} lies outside the scan. Give RAS millimetres, as the report shows them.")
        seed = _summit_at(scan, point)
        level = threshold.level(float(scan.data[*seed]))
        if not (scan.data[*seed] >= level and (level > 0 or not threshold.is_relative)):
            raise MedmeldError(f"Nothing within {_SEARCH_MM} mm of point {number} reaches the threshold. Check both.")
        shares = _shares(threshold)
        parted = next(((spot, share) for share in shares if (spot := _grown(scan.data, seed, share))), None)
        if parted is None:
            raise MedmeldError(f"Point {number} runs into something much hotter. Raise the threshold, or draw it.")
        note = _parting_note(parted[1], threshold)
        regions.append(Region(f"Point {number}", _mask(scan, *parted[0]), note=note, provenance=_GROWN))
    return Regions(tuple(regions), scan.header)


def from_threshold(scan: Image, level: float) -> Regions:
    """Each connected component of the voxels that reach `level`, the hottest first."""
    labels, count = ndimage.label(level <= scan.data.T, _NEIGHBOURS)
    if not count:
        raise MedmeldError(f"No voxel reaches {level:g}; the highest is {scan.data.max():g}. Lower the threshold.")
    if count > limits.MAX_REGIONS:
        raise MedmeldError(f"{count:,} separate patches reach {level:g}, which is in the noise. Raise the threshold.")
    found = [(box[::-1], label == labels[box].T) for label, box in enumerate(ndimage.find_objects(labels), 1)]
    found.sort(key=lambda spot: -_maximum(scan.data, spot))
    return _numbered(scan, [(spot, "") for spot in found])


def hottest_spots(
    scan: Image, threshold: Threshold, *, within: Geometry | None = None, transform: Transform = IDENTITY
) -> Regions:
    """The hottest spots that stand alone, each grown to the threshold or to a higher one that parts it from the rest.

    Args:
        scan: A PET or SPECT.
        threshold: A share of each spot's maximum.
        within: Only spots with a local maximum in this grid count.
        transform: From the scan's world to that grid's.
    """
    data = scan.data
    candidates = _local_maxima(data)
    if within:
        candidates = candidates[within.contains(transform.map_points(scan.geometry.to_world(candidates)))]
    candidates = candidates[np.argsort(-data[*candidates.T].astype(float), kind="stable")]
    is_taken, found = np.zeros_like(data, bool), list[tuple[_Spot, str]]()
    shares = _shares(threshold)
    for _ in range(_MOST_SEEDS):
        candidates = candidates[~is_taken[*candidates.T]]
        if not len(candidates) or len(found) == _MOST_SPOTS:
            break
        alone = None
        for share in reversed(shares):
            spot = _grown(data, candidates[0], share)
            if spot is None or (is_taken[spot[0]] & spot[1]).any():
                break
            alone = spot, _parting_note(share, threshold)
        found += [alone] if alone else []
        # What is connected to a voxel that does not stand alone, and is cooler, does not stand alone either.
        box, mask = alone[0] if alone else _connected(data, candidates[0], shares[-1].level(data[*candidates[0]]))
        is_taken[box] |= mask
    return _numbered(scan, found)


def _shares(threshold: Threshold) -> list[Threshold]:
    """The threshold, and the higher ones that may part a spot from a hotter one."""
    higher = (Threshold(share) for share in _PARTING_SHARES if threshold.is_relative and share > threshold.value)
    return [threshold, *higher]


def _parting_note(used: Threshold, asked: Threshold) -> str:
    return f"Grown to {used.value:.0%} of its maximum, to part it from a hotter spot." * (used != asked)


def _local_maxima(data: np.ndarray) -> np.ndarray:
    """The voxels that no neighbour across a face exceeds, and that are hotter than most of the body."""
    sample = data[::2, ::2, ::2]
    body = sample[sample > max(min(sample.mean(), _BODY_SHARE_OF_MAXIMUM * sample.max()), 0)]
    # In a phantom, the spot may be all the body there is.
    is_maximum = data > max(min(np.median(body) if body.size else 0, data.max() / 2), 0)
    for axis in range(3):
        values, kept = data.swapaxes(0, axis), is_maximum.swapaxes(0, axis)
        kept[1:] &= values[1:] >= values[:-1]
        kept[:-1] &= values[:-1] >= values[1:]
    return np.argwhere(is_maximum.T)[:, ::-1]


def _numbered(scan: Image, found: Sequence[tuple[_Spot, str]]) -> Regions:
    regions = (
        Region(f"Spot {number}", _mask(scan, *spot), note=note, provenance=_THRESHOLDED)
        for number, (spot, note) in enumerate(found, 1)
    )
    return Regions(tuple(regions), scan.header)


def _grown(data: np.ndarray, seed: np.ndarray, threshold: Threshold) -> _Spot | None:
    """The seed's spot, whose maximum may be another local one; `None` if the seed is below that one's threshold."""
    level = threshold.level(float(data[*seed]))
    spot = _connected(data, seed, level)
    raised = threshold.level(_maximum(data, spot))
    if raised > data[*seed]:
        return None
    return _connected(data, seed, raised) if raised > level else spot


def _maximum(data: np.ndarray, spot: _Spot) -> float:
    return float(data[spot[0]][spot[1]].max())


def _mask(scan: Image, box: tuple[slice, ...], mask: np.ndarray) -> Mask:
    return Mask(mask, scan.geometry.cropped(np.array([side.start for side in box]), mask.shape).affine)


def _around(voxel: np.ndarray, reach: np.ndarray | int, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(map(slice, np.maximum(voxel - reach, 0), np.minimum(voxel + reach + 1, shape)))


def _summit_at(scan: Image, point: np.ndarray) -> np.ndarray:
    """The summit above the hottest voxel nearby, unless the point is on a spot of its own beside that one."""
    grid = scan.geometry
    nearest = np.rint(grid.to_voxels(point)).astype(int).clip(0, np.array(scan.shape) - 1)
    box = _around(nearest, np.ceil(_SEARCH_MM / grid.spacing).astype(int), scan.shape)
    voxels = np.mgrid[box].reshape(3, -1).T
    voxels = np.vstack([nearest, voxels[np.linalg.norm(grid.to_world(voxels) - point, axis=1) <= _SEARCH_MM]])
    own, hottest = (_uphill(scan.data, seed) for seed in (nearest, voxels[scan.data[*voxels.T].argmax()]))
    if (own == hottest).all() or not scan.data[*own] > 0:
        return hottest
    # A bump of noise, or of a tumour's texture, joins the rest before it has fallen so far.
    spot = _grown(scan.data, own, Threshold(_PARTING_SHARES[0]))
    return own if spot and _maximum(scan.data, spot) == scan.data[*own] else hottest


def _uphill(data: np.ndarray, seed: np.ndarray) -> np.ndarray:
    while True:
        voxels = np.mgrid[_around(seed, 1, data.shape)].reshape(3, -1).T
        best = voxels[data[*voxels.T].argmax()]
        if not data[*best] > data[*seed]:
            return seed
        seed = best


def _connected(data: np.ndarray, seed: np.ndarray, level: float) -> _Spot:
    """The box and the mask of the voxels that reach `level` and are connected to `seed` by faces, edges or corners."""
    reach = _FIRST_REACH_VOXELS
    while True:
        outer = _around(seed, reach, data.shape)
        start = np.array([side.start for side in outer])
        labels = ndimage.label(level <= data[outer].T, _NEIGHBOURS)[0]
        mask = labels == labels.T[*(seed - start)]
        inner = ndimage.find_objects(mask.view(np.uint8))[0][::-1]
        box = tuple(slice(at + side.start, at + side.stop) for at, side in zip(start, inner, strict=True))
        sides = zip(box, outer, data.shape, strict=True)
        if not any(0 < limit.start == side.start or size > limit.stop == side.stop for side, limit, size in sides):
            return box, mask.T[inner]
        reach *= 4
