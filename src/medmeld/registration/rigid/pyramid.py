"""Both scans at a series of resolutions, ready to be compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medmeld.core.geometry import apply_matrix
from medmeld.core.image import Image
from medmeld.registration.kernels import correlate, lands_inside
from medmeld.registration.preprocess import (
    BODY_THRESHOLD,
    Normalised,
    affordable_cell,
    body_width_mm,
    normalise,
    scalar_volume,
    shrink,
)
from medmeld.space.resampler import resample_onto
from medmeld.system.threads import thread_map

# The most voxels of a level, in the fixed and in the moving scan, which bound the time and the memory.
_FINEST_VOXELS = (2_500_000, 12_000_000)
_COARSEST_VOXELS = (150_000, 700_000)
_CELLS_ACROSS_BODY = 15  # The coarsest level must still show the smaller body's outline.
_MOST_REFINEMENT = 7  # A rigid pose gains nothing from cells that are finer than the coarsest by more.
_MOST_CELL_PER_VOXEL = 3  # Thick slices must not blur away the other scan's detail.
_UPTAKE_THRESHOLD = 0.5  # Between two tracer scans, normalised intensities below this are noise.
_POINTS_PER_LEVEL = (2_400, 8_000, 48_000)  # The coarsest level comes first.
_BODY_POINT_STEP = 16  # A mean distance needs few points.

# A voxel's chance of being sampled, by its gradient over the mean one.
_LEAST_WEIGHT = 0.05  # Mutual information needs the flat regions too.
_MOST_WEIGHT = 2  # Without a limit, the skin would take all the points.


@dataclass(frozen=True, eq=False)
class Level:
    """Two scans at one resolution.

    Points are drawn from `fixed`, the scan with the smaller field of view, and looked up in `moving`.
    Every pose in the search leads from the first to the second. With a mask `within`, they are drawn only from that.
    """

    fixed: Normalised
    moving: Normalised
    cell_mm: float
    point_count: int
    body_threshold: float
    within: Image | None = None

    @cached_property
    def points(self) -> np.ndarray:
        """Seeded points, mostly near edges, where they tell most. They lie off the scan, so no pose is favoured."""
        intensities = self.fixed.intensities
        gradient = np.zeros_like(intensities)
        for axis, step in enumerate(self.fixed.geometry.spacing.tolist()):
            gradient += np.abs(correlate(intensities, np.array([-0.5, 0, 0.5]) / step, axis))
        chances = np.minimum(gradient / self.fixed.mean_gradient, _MOST_WEIGHT) + _LEAST_WEIGHT
        if self.within:
            chances *= resample_onto(self.within, self.fixed.geometry, order=range(3)).data
        weights = np.cumsum(chances, dtype=float)
        random = np.random.default_rng(0)
        marks = (np.arange(self.point_count) + random.random(self.point_count)) * (weights[-1] / self.point_count)
        voxels = np.column_stack(np.unravel_index(np.searchsorted(weights[:-1], marks), intensities.shape))
        voxels = (voxels + random.uniform(-0.5, 0.5, voxels.shape)).clip(0, np.array(intensities.shape) - 1)
        return apply_matrix(self.fixed.geometry.affine, voxels)

    @cached_property
    def centre(self) -> np.ndarray:
        return self.points.mean(axis=0)

    @cached_property
    def body_points(self) -> np.ndarray:
        """Some of the points that are not in air."""
        points = self.points[::_BODY_POINT_STEP]
        is_body = self.fixed.at(points) > self.body_threshold
        return points[is_body] if is_body.any() else points

    def overlap(self, pose: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Which of the points land inside the moving scan."""
        return lands_inside(self.moving.to_voxels @ pose, points, self.moving.geometry.shape)

    def distance_mm(self, first: np.ndarray, second: np.ndarray) -> float:
        """The mean distance between where two poses take the body."""
        return float(np.linalg.norm(apply_matrix(first - second, self.body_points), axis=1).mean())


def build_pyramid(fixed: Image, moving: Image, within: Image | None = None) -> list[Level]:
    """Three levels, from the coarsest to the finest."""
    scans = [scalar_volume(fixed), scalar_volume(moving)]

    coarsest = min(body_width_mm(scan) for scan in scans) / _CELLS_ACROSS_BODY
    finest = min(
        max(float(np.median(scan.geometry.spacing)) for scan in scans),
        _MOST_CELL_PER_VOXEL * min(min(scan.geometry.spacing) for scan in scans),
    )
    finest = affordable_cell(max(finest, coarsest / _MOST_REFINEMENT), scans, _FINEST_VOXELS)
    coarsest = affordable_cell(max(coarsest, finest), scans, _COARSEST_VOXELS)
    cells = [coarsest, max(coarsest / 2, finest), finest]

    def at_every_level(scan: Image) -> list[Normalised]:
        scan = shrink(scan, finest)
        return [normalise(shrink(scan, cell), cell) for cell in cells]

    threshold = _UPTAKE_THRESHOLD if fixed.is_functional and moving.is_functional else BODY_THRESHOLD
    levels = zip(*thread_map(at_every_level, scans), cells, _POINTS_PER_LEVEL, strict=True)
    return [Level(first, second, cell, count, threshold, within) for first, second, cell, count in levels]
