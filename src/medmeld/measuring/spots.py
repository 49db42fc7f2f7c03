"""The hot spots of a scan, each cut at its own threshold and parted from its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from medmeld.core.image import Image
from medmeld.measuring.flooding import BODY_SHARE, Flood, Slopes, climb, flood
from medmeld.measuring.statistics import Threshold, nearest_voxel

# A faint spot's threshold can lie below the organ that it is in. It is then cut at the next of these shares.
HIGHER_SHARES = (0.55, 0.7, 0.85)
MOST_SPREAD = 20  # From one share to the next, none of 21 sarcomas grows more than sevenfold.
FEWEST_VOXELS = 8  # A narrower outline counts as this many, since a voxel of noise can be all of it.
_BODY_SHARE_OF_MAXIMUM = 0.01  # This parts air from body where one spot has raised the mean above the body.
_AROUND = np.array(list(product((-1, 0, 1), repeat=3)))[:, ::-1]  # They go by slice, row and then column.


@dataclass(frozen=True, eq=False)
class Spot:
    """The voxels of one spot that reach its threshold.

    Attributes:
        voxels: `(n, 3)`, with the hottest first, as in `values`.
        threshold: The one at which it was cut.
        touches: Whether it ends at the valley to a hotter spot, and to a cooler one.
        stands_out: It is more than a bump on the flank of a hotter spot.
    """

    voxels: np.ndarray
    values: np.ndarray
    threshold: Threshold
    touches: tuple[bool, bool] = (False, False)
    stands_out: bool = True

    @property
    def summit(self) -> np.ndarray:
        return self.voxels[0]

    @cached_property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest index along each axis."""
        return self.voxels.min(axis=0), self.voxels.max(axis=0)

    @cached_property
    def mask(self) -> np.ndarray:
        """Within its `box`."""
        first, last = self.box
        mask = np.zeros(last - first + 1, bool, order="F")
        mask[*(self.voxels - first).T] = True
        return mask

    @property
    def maximum(self) -> float:
        return float(self.values[0])

    def distance_mm(self, scan: Image, point: np.ndarray) -> float:
        return float(np.linalg.norm(scan.geometry.to_world(self.voxels) - point, axis=1).min())


@dataclass(frozen=True, eq=False)
class Spots:
    """Every spot whose maximum reaches `least`. `find_spots` makes one; the rest are the arguments of `flood`.

    Attributes:
        marked: Summits whose spots stay apart wherever there is any valley between them.
    """

    threshold: Threshold
    least: float
    marked: Sequence[np.ndarray]
    values: np.ndarray
    places: np.ndarray
    entries: np.ndarray
    steps: np.ndarray
    slopes: Slopes
    _made: dict[int, Spot] = field(default_factory=dict, init=False)

    def standing_out(self) -> list[Spot]:
        """From the hottest down."""
        summit = self._flood.summit[: np.count_nonzero(self.values >= self.least)]
        summits = np.flatnonzero(summit == np.arange(len(summit))).tolist()
        spread = set(filter(self._has_spread, summits))
        spots = [self._spot(each) for each in summits if not (each in spread or self._flood.is_shoulder[each])]
        if spread:
            spots += [spot for spot in self._stricter.standing_out() if summit[self._entry(spot.summit)] in spread]
        return sorted(spots, key=lambda spot: self._entry(spot.summit))

    def above(self, voxel: np.ndarray) -> Spot | None:
        """The spot that a voxel leads up to, though it may lie outside the outline."""
        entry, summit = self._entry(voxel), self._flood.summit
        if entry >= len(summit) or self.values[summit[entry]] < self.least:
            return None
        return self._stricter.above(voxel) if self._has_spread(summit[entry]) else self._spot(summit[entry])

    def _entry(self, voxel: np.ndarray) -> int:
        return int(self.entries.T[*(voxel + 1)])

    @cached_property
    def _flood(self) -> Flood:
        is_marked = np.zeros(np.count_nonzero(self.values >= self.threshold.level(self.least)), bool)
        is_marked[[entry for entry in map(self._entry, self.marked) if entry < len(is_marked)]] = True
        share = self.threshold.value if self.threshold.is_relative else 0.0
        return flood(self.values, self.places, self.entries.ravel(), self.steps, self.slopes, share, is_marked)

    @cached_property
    def _shares(self) -> list[float]:
        """The threshold's own, and those above it."""
        return [self.threshold.value, *(share for share in HIGHER_SHARES if share > self.threshold.value)]

    @cached_property
    def _stricter(self) -> "Spots":
        return replace(self, threshold=Threshold(self._shares[1]))

    def _has_spread(self, summit: int) -> bool:
        """Whether the outline has run out of a focus into the tissue around it."""
        if not (self.threshold.is_relative and self.threshold.value >= BODY_SHARE):
            return False
        values = self.values[self._outline(summit)]
        counts = [int(np.count_nonzero(values >= share * values[0])) for share in self._shares]
        return any(wider > MOST_SPREAD * max(narrower, FEWEST_VOXELS) for wider, narrower in pairwise(counts))

    @cached_property
    def _outlines(self) -> tuple[np.ndarray, np.ndarray]:
        """The entries that lie inside an outline, spot by spot; and the summit of each."""
        summit = self._flood.summit
        inside = np.flatnonzero(self.values[: len(summit)] >= self.threshold.level(self.values[summit]))
        inside = inside[np.argsort(summit[inside], kind="stable")]
        return inside, summit[inside]

    def _outline(self, summit: int) -> np.ndarray:
        entries, summits = self._outlines
        return entries[slice(*np.searchsorted(summits, [summit, summit + 1]))]

    def _spot(self, summit: int) -> Spot:
        if summit not in self._made:
            own = self._outline(summit)
            voxels = np.column_stack(np.unravel_index(self.places[own], self.entries.shape)[::-1]) - 1
            hotter, cooler = (self._flood.valleys[summit] >= self.threshold.level(self.values[summit])).tolist()
            stands_out = not self._flood.is_shoulder[summit]
            self._made[summit] = Spot(voxels, self.values[own], self.threshold, (hotter, cooler), stands_out)
        return self._made[summit]


def find_spots(scan: Image, threshold: Threshold, least: float, marked: Sequence[np.ndarray] = ()) -> Spots:
    """The spots whose maxima reach `least`, which saves time and changes no outline.

    Of voxels with equal values, the hotter is the first by slice, then by row, then by column.
    """
    level, data = threshold.level(least), scan.data.T
    is_taken = (data >= np.float64(min(level, BODY_SHARE * level))) & (data < np.inf)
    if scan.coverage is not None:
        is_taken &= scan.coverage.T
    values = data[is_taken].astype(float)
    order = np.argsort(-values, kind="stable")
    values, places = values[order], np.flatnonzero(np.pad(is_taken, 1))[order]
    entries = np.full(np.add(data.shape, 2), len(order), np.int32)
    entries.ravel()[places] = np.arange(len(order))
    steps = _AROUND[_AROUND.any(axis=1)] @ np.array(entries.T.strides) // entries.itemsize
    slopes = climb(values, places, entries.ravel(), steps)
    return Spots(threshold, least, marked, values, places, entries, steps, slopes)


def voxels_near(scan: Image, point: np.ndarray, reach_mm: float) -> np.ndarray:
    """The voxel nearest to a point, and then all that lie within reach of it."""
    grid, last = scan.geometry, np.array(scan.shape) - 1
    nearest, reach = nearest_voxel(grid, point), np.ceil(reach_mm / grid.spacing)
    box = map(slice, np.maximum(nearest - reach, 0).astype(int), np.minimum(nearest + reach, last).astype(int) + 1)
    voxels = np.mgrid[*box].T.reshape(-1, 3)
    return np.vstack([nearest, voxels[np.linalg.norm(grid.to_world(voxels) - point, axis=1) <= reach_mm]])


def values_at(scan: Image, voxels: np.ndarray) -> np.ndarray:
    """What was not measured is lower than any value."""
    values = scan.data[*voxels.T]
    return np.where(np.isfinite(values) & (scan.coverage is None or scan.coverage[*voxels.T]), values, -np.inf)


def uphill(scan: Image, voxel: np.ndarray) -> np.ndarray:
    """The summit that a voxel leads up to, by the same steps as in `climb`."""
    while True:
        around = (voxel + _AROUND).clip(0, np.array(scan.shape) - 1)
        hottest = around[values_at(scan, around).argmax()]
        if (hottest == voxel).all():
            return voxel
        voxel = hottest


def tissue_level(data: np.ndarray, quantile: float = 0.5) -> float:
    """The body's median uptake, which is about that of muscle. A tracer's outline would leave that tissue out."""
    sample = data[::2, ::2, ::2]
    sample = sample[np.isfinite(sample)]
    body = sample[sample > max(min(sample.mean(), _BODY_SHARE_OF_MAXIMUM * sample.max()), 0)] if sample.size else sample
    return float(np.quantile(body, quantile)) if body.size else 0.0
