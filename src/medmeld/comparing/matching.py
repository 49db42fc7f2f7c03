"""Which spot of one visit is which of the other, and which are new or gone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io import limits
from medmeld.measuring.picks import SEARCH_MM
from medmeld.measuring.spots import Spot, Spots, find_spots, tissue_level, values_at, voxels_near
from medmeld.measuring.statistics import Threshold, sphere_means_of
from medmeld.space.transforms import Transform
from medmeld.system.threads import thread_map

Status = Literal["matched", "new", "gone"]

# These are peaks, in units of the body's median uptake, which is about 0.5 SUV of FDG.
_FAINTEST = 2.5  # A fainter spot is not followed, and so cannot be new.
_ORGANS = 5  # The liver and the blood pool reach about this.
_INTENSE = 8  # A scan's maximum counts as at least this, lest a phantom's lesions pass for its body.
_LEAST_STEP = 1.5  # A new spot must rise by this much. PERCIST asks for 0.8 SUL.
# These are ratios of peaks. Two scans of one lesion can differ by 30%, and a plain change needs no other sign.
_STEADY, _CHANGED, _PLAIN = 1.2, 1.4, 1.7
_MOST_SHARED = 2  # The lobes beside a lesion are expected to share its change up to this ratio.
_ALWAYS_LISTED = 5  # So many of the hottest matched spots are listed, however faint they are.
_FEWEST_VOXELS = 3  # No scanner shows a lesion in fewer, but noise does.
_BESIDE_MM = 20
_SLACK_MM = 5  # A place may be off by this much beyond the alignment's own error.
_SAMPLES_PER_SPOT = 500
_MOST_BLANK = 0.25  # More zeros about a place are the padding of a resampled scan.


@dataclass(frozen=True, eq=False)
class Visit:
    """One scan, and the way to the other's world.

    Attributes:
        tissue: The body's median uptake, by which the two scans' values are compared.
        error_mm: That of the way.
    """

    scan: Image
    to_other: Transform
    tissue: float
    error_mm: float

    @property
    def reach_mm(self) -> float:
        return SEARCH_MM + self.error_mm

    def across(self, voxels: np.ndarray) -> np.ndarray:
        return self.to_other.map_points(self.scan.geometry.to_world(voxels))

    def near(self, point: np.ndarray) -> tuple[float, float]:
        """The highest value and the highest peak about a point. Both are NaN if the scan does not cover it."""
        voxels = voxels_near(self.scan, point, _SLACK_MM + self.error_mm)
        values = values_at(self.scan, voxels)
        if not self.scan.geometry.contains(point) or np.mean(np.isinf(values) | (values == 0)) > _MOST_BLANK:
            return math.nan, math.nan
        first = voxels.min(axis=0)
        means = sphere_means_of(self.scan, [*map(slice, first, voxels.max(axis=0) + 1)])
        return float(values.max()), float(means[*(voxels - first).T].max())

    def contrast(self, point: np.ndarray) -> float:
        """The peak there over the tissue around it: about 1 in an organ's even uptake."""
        around = values_at(self.scan, voxels_near(self.scan, point, _BESIDE_MM))
        return self.near(point)[1] / max(float(np.median(around)), 1e-3 * self.tissue)

    def holds(self, spot: Spot, points: np.ndarray) -> float:
        """The share of the points, or of one, that lie in a spot."""
        voxels = np.rint(self.scan.geometry.to_voxels(np.atleast_2d(points))).astype(int) - spot.box[0]
        in_box = voxels[((voxels >= 0) & (voxels < spot.mask.shape)).all(axis=1)]
        return np.count_nonzero(spot.mask[*in_box.T]) / len(voxels)


@dataclass(eq=False)
class Lesion:
    """What was found at each visit: usually one spot, several that are one at the other visit, or none."""

    spots: tuple[list[Spot], list[Spot]]
    is_measurable: bool
    status: Status = "matched"


@dataclass(frozen=True, eq=False)
class _Lead:
    """A spot that stands out at one visit, and what both visits show at its summit."""

    side: int
    spot: Spot
    own: Visit
    other: Visit

    @cached_property
    def here(self) -> np.ndarray:
        return self.own.scan.geometry.to_world(self.spot.summit)

    @cached_property
    def there(self) -> np.ndarray:
        return self.own.across(self.spot.summit)

    @cached_property
    def samples_there(self) -> np.ndarray:
        return self.own.across(self.spot.voxels[:: 1 + len(self.spot.voxels) // _SAMPLES_PER_SPOT])

    @cached_property
    def height(self) -> float:
        """Its highest peak, which in a noisy scan may lie far from its hottest voxel."""
        first, last = self.spot.box
        means = sphere_means_of(self.own.scan, [*map(slice, first, last + 1)])
        return float(means[self.spot.mask].max()) / self.own.tissue

    @cached_property
    def peak(self) -> float:
        return self.own.near(self.here)[1] / self.own.tissue

    @cached_property
    def other_peak(self) -> float:
        return self.other.near(self.there)[1] / self.other.tissue

    @property
    def ratio(self) -> float:
        return self.peak / max(self.other_peak, 1e-3)

    @cached_property
    def focal_contrast(self) -> float:
        """1 for a spot that is too large to be compared with the tissue beside its summit."""
        is_small = len(self.spot.voxels) * self.own.scan.geometry.voxel_volume <= 4 / 3 * math.pi * _BESIDE_MM**3
        return self.own.contrast(self.here) if is_small and self.height >= _ORGANS else 1

    @property
    def is_measurable(self) -> bool:
        """Whether its outline lies above normal organs. A lower one may run through them, and noise moves it far."""
        return Threshold().level(self.height) >= _ORGANS

    @property
    def is_notable(self) -> bool:
        """Whether it is listed, whatever the other visit shows. A faint and steady spot must be a focus at both."""
        is_clear = self.height >= _INTENSE or self.focal_contrast > _PLAIN
        return self.is_measurable or (is_clear and not self.ratio < _STEADY)

    @cached_property
    def is_new_focus(self) -> bool:
        """Whether it is a focus where the other visit is even."""
        if not self.ratio > _CHANGED:
            return False
        own, other = self.own.contrast(self.here), self.other.contrast(self.there)
        return other < _CHANGED < own and own > _STEADY * other


def visits_of(before: Image, after: Image, transform: Transform, gain: float, error_mm: float) -> tuple[Visit, Visit]:
    """`gain` is the body's uptake in `after` over that in `before`, and `transform` leads from that one's world."""
    highest = max(np.nanmax(before.data), np.nanmax(after.data) / gain)
    tissue = min(tissue_level(before.data), float(highest) / _INTENSE)
    return Visit(before, transform, tissue, error_mm), Visit(after, transform.inverse(), tissue * gain, error_mm)


def match(visits: tuple[Visit, Visit], threshold: Threshold) -> tuple[list[Lesion], int]:
    """The lesions, and how many spots were left out because the other scan does not reach them."""
    by_share = threshold if threshold.is_relative else Threshold()
    found = faint = thread_map(lambda visit: find_spots(visit.scan, by_share, _FAINTEST * visit.tissue), visits)
    leads = distinct = [lead for lead in _leads(visits, faint) if lead.height >= _FAINTEST]
    if not threshold.is_relative:
        found = thread_map(lambda visit: find_spots(visit.scan, threshold, threshold.value), visits)
        leads = _leads(visits, found)

    def is_listed(lead: _Lead) -> bool:
        return lead.is_notable or not threshold.is_relative

    pairs, lesions = sorted(_pairs(leads), key=lambda pair: -max(lead.height for lead in pair)), []
    for rank, (first, second) in enumerate(pairs):
        contrast = min(first.focal_contrast, second.focal_contrast)
        if rank < _ALWAYS_LISTED or contrast > _PLAIN or is_listed(first) or is_listed(second):
            is_measurable = first.is_measurable or second.is_measurable or Threshold().level(contrast) > 1
            lesions.append(Lesion(([first.spot], [second.spot]), is_measurable))
    paired, unseen, parts = {lead for pair in pairs for lead in pair}, 0, []
    for lead in (lead for lead in leads if lead not in paired):
        if math.isnan(lead.other_peak):
            unseen += is_listed(lead)
        elif _is_new(lead, pairs) and (threshold.is_relative or not _has_twin(lead, distinct)):
            lesions.append(_alone(lead, "new" if lead.side else "gone"))
        else:
            parts.append(lead)
    for lead in parts:
        _add_part(lead, found[1 - lead.side], lesions, is_listed=is_listed(lead))
    return lesions, unseen


def _leads(visits: tuple[Visit, Visit], found: Sequence[Spots]) -> list[_Lead]:
    spots = [each.standing_out() for each in found]
    if (count := max(map(len, spots))) > limits.MAX_COMPARED_SPOTS:
        raise MedmeldError(f"A scan has {count:,} spots, which is noise. Raise the threshold, or smooth the scans.")
    return [_Lead(side, spot, visits[side], visits[1 - side]) for side in (0, 1) for spot in spots[side]]


def _pairs(leads: Sequence[_Lead]) -> list[tuple[_Lead, _Lead]]:
    """Spots whose summits are near, or of which one holds the other or its summit. The greatest overlaps go first."""
    earlier, later = ([lead for lead in leads if lead.side == side] for side in (0, 1))
    if not (earlier and later):
        return []
    summits, sizes = np.array([lead.here for lead in later]), np.array([_size_mm(lead) for lead in later])
    offers = []
    for first in earlier:
        distances, reach = np.linalg.norm(summits - first.there, axis=1), first.own.reach_mm
        for index in np.flatnonzero(distances <= reach + np.maximum(sizes, _size_mm(first))):
            second, distance = later[index], distances[index]
            both = (first, second), (second, first)
            shares = [one.own.holds(one.spot, other.samples_there) for one, other in both]
            is_held = max(shares) > 0.5 or any(one.own.holds(one.spot, other.there) for one, other in both)
            if (distance <= reach or is_held) and not any(_is_focus_in(*each) for each in both):
                offers.append((min(distance / reach, 1) / 2 - math.sqrt(math.prod(shares)), first, second))
    pairs, taken = [], set[_Lead]()
    for _, first, second in sorted(offers, key=lambda offer: offer[0]):
        if not {first, second} & taken:
            pairs.append((first, second))
            taken |= {first, second}
    return pairs


def _size_mm(lead: _Lead) -> float:
    return float(np.linalg.norm((lead.spot.box[1] - lead.spot.box[0] + 1) * lead.own.scan.spacing))


def _is_focus_in(focus: _Lead, host: _Lead) -> bool:
    """Whether it came or went in an organ that has no focus there, or that stayed as it was."""
    if np.linalg.norm(host.here - focus.there) <= focus.own.reach_mm and host.own.contrast(host.here) > _PLAIN:
        return False
    is_in_steady_host = focus.ratio > _CHANGED and 1 / _STEADY < host.ratio < _STEADY
    # Any two of the three signs are enough.
    return sum((focus.peak > _CHANGED * host.peak, focus.is_new_focus, is_in_steady_host)) >= 2


def _is_new(lead: _Lead, pairs: Sequence[tuple[_Lead, _Lead]]) -> bool:
    """Whether the other visit has much less there, and less than the change of a lesion beside it would explain."""
    if not lead.peak - lead.other_peak >= _LEAST_STEP or len(lead.spot.voxels) < _FEWEST_VOXELS:
        return False
    is_plain = lead.ratio > _PLAIN and (lead.peak >= _INTENSE or lead.own.contrast(lead.here) > _CHANGED)
    if not (is_plain or lead.is_new_focus):
        return False
    shared = [
        pair[lead.side].height / pair[1 - lead.side].height
        for pair in pairs
        if pair[lead.side].spot.distance_mm(lead.own.scan, lead.here) <= _BESIDE_MM
    ]
    return lead.ratio > _CHANGED * min(max([1, *shared]), _MOST_SHARED)


def _has_twin(lead: _Lead, distinct: Sequence[_Lead]) -> bool:
    """Whether the other visit shows it too, though below the threshold."""
    others = (each for each in distinct if each.side != lead.side)
    return any(np.linalg.norm(each.here - lead.there) <= lead.own.reach_mm for each in others)


def _alone(lead: _Lead, status: Status) -> Lesion:
    return Lesion(([], [lead.spot]) if lead.side else ([lead.spot], []), lead.is_measurable, status)


def _add_part(lead: _Lead, others: Spots, lesions: list[Lesion], *, is_listed: bool) -> None:
    """Follow a spot that stands out at one visit only. At the other it may be a shoulder, or part of another lesion."""
    own, other, scan = lead.side, 1 - lead.side, lead.other.scan
    if any(lead.spot in lesion.spots[own] for lesion in lesions):
        return
    near = voxels_near(scan, lead.there, _SLACK_MM)
    twin = others.above(near[values_at(scan, near).argmax()])
    host = next((lesion for lesion in lesions if twin in lesion.spots[other]), None)
    is_same = twin and (lead.other.holds(twin, lead.there) or lead.other.holds(twin, lead.samples_there) > 0.5)
    if host and is_same and (is_listed or host.status == "matched"):
        host.spots[own].append(lead.spot)
        host.status = "matched"
    elif is_listed:
        lesions.append(_alone(lead, "matched"))
        lesions[-1].spots[other].extend([twin] if twin and is_same and not host else [])
