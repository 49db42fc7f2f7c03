"""The two ways in which a region is drawn. Both say which points lie inside, in coordinates of their own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medmeld.core.geometry import Geometry, apply_matrix
from medmeld.regions.slabs import SAME_PLANE_MM, Slabs

# Edges are sorted into bands of y, so that a point is tested against few of them.
_MOST_BANDS = 512  # That is about a band for each row of a CT.
_BANDS_PER_EDGE = 4  # This average bounds the copies that are kept.
_ON_GRID_VOXELS = 0.01  # This is above the rounding of an affine in a file.


class Shape(ABC):
    """A part of space.

    Attributes:
        affine: From its own coordinates to RAS+ millimetres.
    """

    affine: np.ndarray

    @property
    @abstractmethod
    def bounds(self) -> np.ndarray:
        """`(2, 3)`: the lowest and highest corner of a box around it."""

    @property
    @abstractmethod
    def volume_ml(self) -> float: ...

    @abstractmethod
    def contains(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Which points lie inside. The coordinates have three axes, and are broadcast against each other."""

    @abstractmethod
    def lies_on(self, scan: Geometry) -> bool:
        """Whether it could have been drawn on this grid."""

    def samples(self, count: int) -> np.ndarray:
        """Those of `count` cubed points, spread evenly over its box, that lie inside; in RAS+ millimetres."""
        low, high = self.bounds
        axes = low[:, None] + (high - low)[:, None] * (np.arange(count) + 0.5) / count
        inside = np.nonzero(self.contains(*np.ix_(*axes)))
        return apply_matrix(self.affine, np.column_stack([axis[at] for axis, at in zip(axes, inside, strict=True)]))


@dataclass(frozen=True, eq=False)
class Mask(Shape):
    """The voxels of an array that hold one value.

    Attributes:
        slabs: The extent of each plane along the third axis, if they are not one step each.
    """

    voxels: np.ndarray
    affine: np.ndarray
    value: int = 1
    slabs: Slabs | None = None

    @property
    def _slabs(self) -> Slabs:
        return self.slabs or Slabs.around(np.arange(self.voxels.shape[2]), 1)

    @property
    def bounds(self) -> np.ndarray:
        columns, rows, _ = self.voxels.shape
        return np.array([[-0.5, -0.5, self._slabs.lows[0]], [columns - 0.5, rows - 0.5, self._slabs.highs[-1]]])

    @property
    def volume_ml(self) -> float:
        counts = np.count_nonzero(self.voxels == self.value, axis=(0, 1))
        return float(counts @ (self._slabs.highs - self._slabs.lows) * abs(np.linalg.det(self.affine)) / 1000)

    def contains(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        values, is_within = self.values_at(x, y, z)
        inside = values == self.value
        for along in is_within:
            inside &= along
        return inside

    def values_at(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The nearest voxel's value at each point, and for each axis whether the point lies within the array."""
        indices = np.floor(x + 0.5).astype(np.intp), np.floor(y + 0.5).astype(np.intp), self._slabs.index(z)
        held = [index.clip(0, size - 1) for index, size in zip(indices, self.voxels.shape, strict=True)]
        if all(index.size == index.shape[2 - axis] for axis, index in enumerate(held)):
            # Where the grids are parallel, an axis at a time is several times as fast.
            values = self.voxels.T[held[2].ravel()].take(held[1].ravel(), 1).take(held[0].ravel(), 2)
        else:
            values = self.voxels[*held]
        return values, [index == kept for index, kept in zip(indices, held, strict=True)]

    def lies_on(self, scan: Geometry) -> bool:
        steps = np.linalg.solve(scan.affine, self.affine)[:3]
        steps[:, 3] += steps[:, 2] * (self._slabs.lows[0] + self._slabs.highs[0]) / 2
        steps[:, 2] *= self._slabs.highs[0] - self._slabs.lows[0]
        return bool(np.abs(steps - steps.round()).max() < _ON_GRID_VOXELS and np.abs(steps[:, :2]).round().sum() == 2)


@dataclass(frozen=True, eq=False)
class Contours(Shape):
    """Closed outlines in parallel planes, in millimetres.

    Attributes:
        edges: `(n, 6)`: each straight piece, as `polygons` takes it.
        planes: The plane of each edge.
        heights: The z of each plane.
        slabs: What each plane stands for; `None` until a scan has shown it.
    """

    edges: np.ndarray
    planes: np.ndarray
    heights: np.ndarray
    affine: np.ndarray
    slabs: Slabs | None

    @classmethod
    def of(
        cls,
        outlines: Sequence[np.ndarray],
        planes: np.ndarray,
        heights: np.ndarray,
        affine: np.ndarray,
        slabs: Slabs | None,
        *,
        is_xor: bool = False,
    ) -> "Contours":
        """The union of outlines `(n, 2)`, in which one that lies inside another is a hole; or else their XOR."""
        counts = list(map(len, outlines))
        edges = np.ones((sum(counts), 6))
        edges[:, :2], edges[:, 4] = np.concatenate(outlines), np.repeat(np.arange(len(counts)), counts) * (not is_xor)
        ends = np.cumsum(counts)
        edges[:-1, 2:4] = edges[1:, :2]
        edges[ends - 1, 2:4] = edges[ends - counts, :2]
        areas = np.add.reduceat(edges[:, 0] * edges[:, 3] - edges[:, 1] * edges[:, 2], ends - counts)
        is_falling = edges[:, 1] > edges[:, 3]
        edges[is_falling, :4] = edges[is_falling][:, [2, 3, 0, 1]]
        if not is_xor:
            edges[:, 5] = np.repeat(_weights(np.split(edges, ends[:-1]), planes, areas), counts)
        return cls(edges, np.repeat(planes, counts), heights, affine, slabs)

    @property
    def _slabs(self) -> Slabs:
        return self.slabs or Slabs.around(self.heights, np.nan)

    @cached_property
    def bounds(self) -> np.ndarray:
        points = self.edges[:, :4].reshape(-1, 2)
        return np.array([[*points.min(axis=0), self._slabs.lows[0]], [*points.max(axis=0), self._slabs.highs[-1]]])

    @property
    def volume_ml(self) -> float:
        """The area of each plane is summed over thin rows, which holds for holes and crossings too."""
        from medmeld.regions.polygons import areas

        return float(areas(*self._bands) @ (self._slabs.highs - self._slabs.lows) / 1000)

    def contains(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        from medmeld.regions.polygons import surrounded

        shape = np.broadcast_shapes(x.shape, y.shape, z.shape)
        return surrounded(*self._bands, *(np.broadcast_to(axis, shape) for axis in (x, y, self._slabs.index(z))))

    def lies_on(self, scan: Geometry) -> bool:
        """Whether every outline lies in one of its planes."""
        to_voxels = np.linalg.solve(scan.affine, self.affine)
        row = to_voxels[np.abs(to_voxels[:3, 2] * scan.spacing).argmax()]
        levels = self.edges[:, :2] @ row[:2] + self.heights[self.planes] * row[2] + row[3]
        return bool(np.abs(levels - levels.round()).max() < 2 * SAME_PLANE_MM * abs(row[2]))

    @cached_property
    def _bands(self) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The edges sorted by plane and by bands of y, where each band's start, and the bands' start and height."""
        low, high = self.bounds[:, 1]
        extent = max(high - low, 1e-3)
        rise = max(np.mean(self.edges[:, 3] - self.edges[:, 1]), 1e-9)
        count = int(np.clip(_BANDS_PER_EDGE * extent / rise, 1, _MOST_BANDS))
        first, last = ((self.edges[:, [1, 3]] - low) / (extent / count)).astype(int).clip(0, count - 1).T
        repeats = last - first + 1
        edge = np.repeat(np.arange(len(repeats)), repeats)
        band = (self.planes * count + first - (np.cumsum(repeats) - repeats))[edge] + np.arange(len(edge))
        order = np.argsort(band, kind="stable")
        starts = np.searchsorted(band[order], np.arange(len(self.heights))[:, None] * count + np.arange(count + 1))
        return self.edges[edge[order]], starts, float(low), float(extent / count)


def _weights(outlines: Sequence[np.ndarray], planes: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """For each outline's edges, the weight that makes it the opposite of whatever it lies wholly within."""
    weights = np.ones(len(outlines))
    for plane in np.flatnonzero(np.bincount(planes) > 1):
        from medmeld.regions.polygons import lies_within

        members = np.flatnonzero(planes == plane)
        members = members[np.argsort(-np.abs(areas[members]), kind="stable")]
        corners = [outlines[member][:, :4].reshape(-1, 2) for member in members.tolist()]
        lows, highs = np.array([each.min(axis=0) for each in corners]), np.array([each.max(axis=0) for each in corners])
        for rank, inner in enumerate(members.tolist()):
            may_hold = (lows[:rank] < lows[rank] + SAME_PLANE_MM) & (highs[:rank] > highs[rank] - SAME_PLANE_MM)
            outers = members[:rank][may_hold.all(axis=1)]
            # An outline that was written twice is not its own hole. One that runs back the other way is.
            outers = outers[~np.isclose(areas[outers], areas[inner])].tolist()
            around = sum(weights[outer] for outer in outers if lies_within(outlines[inner], outlines[outer]))
            weights[inner] = -around if around > 0 else 1 - around
    return weights
