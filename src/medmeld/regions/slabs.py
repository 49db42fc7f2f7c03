"""The thickness that each plane of a region stands for, from its file and from the scan that it was drawn on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medmeld.core.geometry import Geometry
from medmeld.core.image import SourceSeries

SAME_PLANE_MM = 0.1  # Nearer planes are one, written with rounding.
_SAME_FINE_PLANE_MM = 0.005  # A small animal's slices need a finer rule.
_SAME_GAP_SHARE = 0.1  # Two gaps that differ by less are equal.
_NEXT_SLICE_GAPS = 1.5  # Up to this many times the smallest gap is jitter, and twice has lost a slice.
_MOST_CHANGE = 3  # A protocol makes its slices at most so many times as thick from one to the next.


@dataclass(frozen=True, eq=False)
class Slabs:
    """Layers across one axis, in rising order. Each holds its lower face and not its upper one."""

    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def around(cls, planes: np.ndarray, thickness: float) -> "Slabs":
        return cls(planes - thickness / 2, planes + thickness / 2)

    @classmethod
    def meeting(cls, planes: np.ndarray, steps: np.ndarray, usual: float) -> "Slabs":
        """Slabs that reach halfway to the next slice, which is `steps` away in each gap, or NaN if that is unknown."""
        below, above = np.insert(steps, 0, np.nan), np.append(steps, np.nan)
        either = np.nan_to_num(np.fmin(below, above), nan=usual)
        below, above = (np.where(np.isnan(side), either, side) / 2 for side in (below, above))
        return cls(planes - below, planes + above)

    @classmethod
    def between(cls, planes: np.ndarray, spacing: float = 0.0) -> "Slabs":
        """Slabs that meet halfway between neighbouring planes, but not across slices that were left empty.

        It takes two planes, or else the `spacing` of the slices that they probably lie on.
        """
        gaps = np.diff(planes)
        if not len(gaps):
            return cls.around(planes, spacing)
        least = spacing or float(np.median(gaps[gaps < _NEXT_SLICE_GAPS * gaps.min()]))
        slices, repeats = gaps / least, _repeats(gaps)
        is_next = slices < _NEXT_SLICE_GAPS
        if spacing:
            is_next |= repeats > 2
        elif _is_whole(slices).all():
            # A planning CT's slices are thicker at its two ends.
            is_next[[0, -1]] |= slices[[0, -1]] < 1 + _NEXT_SLICE_GAPS
            is_next |= repeats > 1
        else:
            before, after = np.insert(gaps[:-1], 0, np.nan), np.append(gaps[1:], np.nan)
            is_lost = _are_equal(before, after) & _is_whole(gaps / after) & (gaps > _NEXT_SLICE_GAPS * after)
            is_next = (gaps <= _MOST_CHANGE * gaps.max(where=repeats > 1, initial=np.median(gaps))) & ~is_lost
        return cls.meeting(planes, np.where(is_next, gaps, np.nan), least)

    @classmethod
    def by_slice_numbers(cls, planes: np.ndarray, numbers: np.ndarray) -> "Slabs | None":
        """From each plane's place in a list of the series' images. `None` if the list is not in their order."""
        counts = np.diff(numbers)
        if not (len(counts) and ((counts > 0).all() or (counts < 0).all())):
            return None
        steps, is_next = np.diff(planes) / np.abs(counts), np.abs(counts) == 1
        if is_next.any():
            is_ordered = steps.min() > (1 - _SAME_GAP_SHARE) * steps[is_next].min()
        else:
            is_ordered = len(steps) > 1 and _are_equal(steps, steps[0]).all()
        return cls.meeting(planes, steps, steps[0]) if is_ordered else None

    def __getitem__(self, chosen: np.ndarray) -> "Slabs":
        return Slabs(self.lows[chosen], self.highs[chosen])

    def index(self, heights: np.ndarray) -> np.ndarray:
        """The slab that holds each height, or -1."""
        found = np.searchsorted(self.lows, heights, side="right") - 1
        # Slabs that meet may leave a crack of rounding between them.
        crack = np.minimum(SAME_PLANE_MM, (self.highs - self.lows) / 2)
        reach = np.where(np.append(self.lows[1:], np.inf) - self.highs < crack, np.inf, self.highs)
        return np.where(heights < reach[found], found, -1)


class Slices(NamedTuple):
    """Parallel slices, in order along their normal, in RAS+ millimetres.

    Attributes:
        steps: `(3, 2)`: from one pixel to the next along a row, and down a column.
        origins: The first pixel of each.
        uids: The DICOM image of each, if they are the series that the regions refer to.
    """

    steps: np.ndarray
    normal: np.ndarray
    origins: np.ndarray
    thickness: float
    uids: tuple[str, ...] = ()

    @property
    def heights(self) -> np.ndarray:
        return self.origins @ self.normal

    @property
    def slabs(self) -> Slabs:
        return Slabs.meeting(self.heights, np.diff(self.heights), self.thickness)

    def levels(self, points: np.ndarray) -> np.ndarray | None:
        """The slice that each point lies in; `None` if any lies in none."""
        heights, own = points @ self.normal, self.heights
        levels = np.searchsorted((own[1:] + own[:-1]) / 2, heights)
        return levels if np.abs(heights - own[levels]).max() < min(2 * SAME_PLANE_MM, self.thickness / 4) else None


class Canvas(NamedTuple):
    """A scan that regions are laid on, in the world in which they were drawn.

    Attributes:
        source: Its series, if that is the one that they refer to.
        is_other_series: They refer to another.
    """

    grid: Geometry
    source: SourceSeries | None = None
    is_other_series: bool = False

    def slices_across(self, normal: np.ndarray, within: np.ndarray) -> Slices:
        """Its slices in the direction nearest to `normal`. A plain grid's run on to hold the points `within`."""
        axis = int(np.abs(normal @ self.grid.directions).argmax())
        steps = np.delete(self.grid.affine[:3, :3], axis, 1)
        own = np.cross(*steps.T)
        own /= np.linalg.norm(own) * np.copysign(1, own @ normal)
        if self.source and axis == 2:
            origins = np.array([each.affine[:3, 3] for each in self.source.slices])
            uids = [uid for uid, _ in self.source.images]
        else:
            reached = self.grid.to_voxels(within)[:, axis]
            levels = np.arange(np.floor(reached.min()), np.ceil(reached.max()) + 1)
            origins, uids = self.grid.affine[:3, 3] + np.outer(levels, self.grid.affine[:3, axis]), []
        order = np.argsort(origins @ own)
        thickness = float(abs(self.grid.affine[:3, axis] @ own))
        return Slices(steps, own, origins[order], thickness, tuple(uids[at] for at in order) if uids else ())


@dataclass(frozen=True, eq=False)
class Planes:
    """The planes that a region is drawn in, and what its file tells of their thickness.

    Attributes:
        corners: `(planes, 4, 3)`: a box around the region in each, in RAS+ millimetres.
        heights: Where each lies along the `normal`, in the shape's own coordinates.
        slabs: The best that the file alone gives, if it gives any.
        is_sure: The file shows its slices, and not only those that this region is drawn on.
        spacing: What the file states, if its planes bear that out.
    """

    corners: np.ndarray
    normal: np.ndarray
    heights: np.ndarray
    slabs: Slabs | None
    is_sure: bool = False
    spacing: float = 0.0

    def slabs_on(self, canvas: Canvas) -> Slabs:
        slices = canvas.slices_across(self.normal, self.corners.reshape(-1, 3))
        levels = slices.levels(self.corners)
        if levels is None or np.ptp(levels, axis=1).any():
            steps = np.linalg.solve(canvas.grid.affine[:3, :3], self.normal)
            return self.slabs or Slabs.around(self.heights, 1 / np.abs(steps).max())
        levels = levels[:, 0]
        own = slices.slabs
        # A segmentation may have a coarser grid of its own than its series.
        if slices.uids and self.spacing < _NEXT_SLICE_GAPS * (own.highs - own.lows).max():
            shifts = self.heights - slices.heights[levels]
            return Slabs(own.lows[levels] + shifts, own.highs[levels] + shifts)
        # A copy of the series in another format has its slices, but not its name.
        may_be_copy = not canvas.is_other_series and (np.diff(levels) == 1).any()
        if self.slabs and (self.is_sure or (is_steady(self.heights) and not may_be_copy)):
            return self.slabs
        return Slabs.between(self.heights, slices.thickness)


def is_steady(planes: np.ndarray) -> bool:
    """Whether two equal gaps in a row show a spacing. Any other gap may lie between two islands."""
    gaps = np.diff(planes)
    return bool(_are_equal(gaps[1:], gaps[:-1]).any())


def are_spaced_by(planes: np.ndarray, spacing: float) -> bool:
    """Whether they lie on slices this far apart."""
    slices = np.diff(planes) / (spacing or np.nan)
    return bool(spacing and _is_whole(slices).all() and (slices > 0.5).all())


def distinct_planes(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The planes on which things at these heights lie, in rising order, and the plane of each."""
    order, members = np.argsort(heights), np.empty(len(heights), int)
    gaps = np.diff(heights[order], prepend=heights[order[:1]])
    for tolerance in (SAME_PLANE_MM, _SAME_FINE_PLANE_MM):
        members[order] = np.cumsum(gaps > tolerance)
        planes = np.bincount(members, heights) / np.bincount(members)
        # A small animal's slices are so thin that they would run together.
        if np.abs(heights - planes[members]).max(initial=0) < SAME_PLANE_MM:
            break
    return planes, members


def _are_equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second) < _SAME_GAP_SHARE * second


def _is_whole(slices: np.ndarray) -> np.ndarray:
    """The rounding of one gap adds up over many."""
    return np.abs(slices - slices.round()) < _SAME_GAP_SHARE * (1 + slices / 20)


def _repeats(gaps: np.ndarray) -> np.ndarray:
    """For each gap, how many equal ones stand in a row with it, itself included."""
    runs = np.cumsum([0, *~_are_equal(gaps[1:], gaps[:-1])])
    return np.bincount(runs)[runs]
