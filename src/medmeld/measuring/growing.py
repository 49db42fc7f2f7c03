"""Regions without contours: grown from a point, from a threshold, or from the hottest spots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io import limits
from medmeld.measuring.picks import SEARCH_MM
from medmeld.measuring.spots import Spot, find_spots, tissue_level, uphill, values_at, voxels_near
from medmeld.measuring.statistics import Threshold, may_be_uptake
from medmeld.regions.region import Provenance, Region, Regions
from medmeld.regions.shapes import Mask

RIVAL_SHARE = 0.5  # A summit below this share of the hottest voxel near a point is background, unless it stands out.
_MOST_SPOTS = 5  # PERCIST measures up to five lesions.
_DEEPER = 3  # Each search for the hottest spots goes this many times lower than the last.
_THRESHOLDED = Provenance("AUTOMATIC", "Threshold")
_GROWN = Provenance("SEMIAUTOMATIC", "Threshold about a point")

NamedSpots = dict[str, Spot]


def from_points(scan: Image, points: Sequence[np.ndarray], threshold: Threshold) -> NamedSpots:
    """The spot at each point. Two points on different summits never share one."""
    summits = [_summit_at(scan, point, threshold, number) for number, point in enumerate(points, 1)]
    if not _may_be_parted(scan, threshold):
        patches = _patches(scan, threshold)
        found = [next(each for each in patches if (each.voxels == summit).all(axis=1).any()) for summit in summits]
    else:
        spots = find_spots(scan, threshold, float(values_at(scan, np.array(summits)).min()), summits)
        found = [*filter(None, map(spots.above, summits))]
    return {f"Point {number}": spot for number, spot in enumerate(found, 1)}


def from_threshold(scan: Image, level: float) -> NamedSpots:
    """Every spot that reaches `level`, the hottest first."""
    threshold = Threshold(level, is_relative=False)
    is_parted = _may_be_parted(scan, threshold)
    spots = find_spots(scan, threshold, level).standing_out() if is_parted else _patches(scan, threshold)
    if not spots:
        raise MedmeldError(f"No voxel reaches {level:g}; the highest is {_highest(scan):g}. Lower the threshold.")
    _require_few(len(spots), level)
    return _numbered(spots)


def hottest_spots(scan: Image, threshold: Threshold, is_wanted: Callable[[Spot], object] = bool) -> NamedSpots:
    """The five hottest of the wanted spots. Each has its number among all of the scan's."""
    least = highest = _highest(scan)
    # In a phantom, the spot may be all the body there is.
    lowest, wanted = min(tissue_level(scan.data), highest / 2), NamedSpots()
    while least > lowest > 0 and len(wanted) < _MOST_SPOTS:
        least = max(least / _DEEPER, lowest)
        spots = _numbered([spot for spot in find_spots(scan, threshold, least).standing_out() if spot.maximum > lowest])
        wanted = dict(islice(((name, spot) for name, spot in spots.items() if is_wanted(spot)), _MOST_SPOTS))
    return wanted


def as_regions(
    scan: Image, spots: Mapping[str, Spot], asked: Threshold, *, are_picked: bool = False
) -> tuple[Regions, Threshold]:
    """The outlines, with notes on anything but the `asked` threshold that shaped them; and how they were really cut."""
    regions, raised = [], {name: spot.threshold.value for name, spot in spots.items() if spot.threshold != asked}
    for name, spot in spots.items():
        shape = Mask(spot.mask, scan.geometry.cropped(spot.box[0], spot.mask.shape).affine)
        notes = []
        if name in raised:
            notes.append(f"Cut at {raised[name]:.0%} of its maximum, to keep it out of the tissue around it.")
        if any(spot.touches):
            notes.append(f"It ends at a valley, to part it from a {'hotter' if spot.touches[0] else 'cooler'} spot.")
        regions.append(Region(name, shape, note=" ".join(notes), provenance=_GROWN if are_picked else _THRESHOLDED))
    return Regions(tuple(regions), scan.header), replace(asked, raised=raised)


def _numbered(spots: Sequence[Spot]) -> NamedSpots:
    return {f"Spot {number}": spot for number, spot in enumerate(spots, 1)}


def _highest(scan: Image) -> float:
    is_known = np.isfinite(scan.data) & (scan.coverage is None or scan.coverage)
    return float(scan.data[is_known].max()) if is_known.any() else 0.0


def _summit_at(scan: Image, point: np.ndarray, threshold: Threshold, number: int) -> np.ndarray:
    """The summit above the point, unless that is only background beside a hotter one."""
    if not scan.geometry.contains(point):
        raise MedmeldError(f"Point {number} lies outside the scan. Give RAS millimetres, as the report shows them.")
    near = voxels_near(scan, point, SEARCH_MM)
    values = values_at(scan, near)
    summits = np.array([uphill(scan, near[0]), uphill(scan, near[values.argmax()])])
    own, hottest = values_at(scan, summits).tolist()
    least = np.finfo(float).tiny if threshold.is_relative else threshold.value
    if hottest < least:
        raise MedmeldError(f"Nothing within {SEARCH_MM} mm of point {number} reaches the threshold. Check both.")
    if own >= max(least, RIVAL_SHARE * values.max()):
        return summits[0]
    spot = find_spots(scan, Threshold(), own).above(summits[0]) if own > max(least, tissue_level(scan.data)) else None
    return summits[0] if spot and spot.stands_out and spot.maximum == own else summits[1]


def _may_be_parted(scan: Image, threshold: Threshold) -> bool:
    """Valleys are judged by shares of a summit, which mean nothing in Hounsfield units."""
    return threshold.is_relative or (may_be_uptake(scan) and threshold.value > 0)


def _patches(scan: Image, threshold: Threshold) -> list[Spot]:
    """Each connected part of the voxels that reach a value, the hottest first."""
    from scipy import ndimage

    is_taken = (scan.data >= np.float64(threshold.value)) & (scan.coverage is None or scan.coverage)
    labels, count = ndimage.label(is_taken.T, np.ones((3, 3, 3)))
    _require_few(count, threshold.value)
    patches = []
    for indices in ndimage.value_indices(labels, ignore_value=0).values():
        voxels, values = np.column_stack(indices[::-1]), scan.data.T[indices]
        hottest = [0, int(values.argmax())]
        voxels[hottest], values[hottest] = voxels[hottest[::-1]], values[hottest[::-1]]
        patches.append(Spot(voxels, values, threshold))
    return sorted(patches, key=lambda patch: -patch.maximum)


def _require_few(count: int, level: float) -> None:
    if count > limits.MAX_REGIONS:
        raise MedmeldError(f"{count:,} separate patches reach {level:g}, which is in the noise. Raise the threshold.")
