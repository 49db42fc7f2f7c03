"""Rasterising a shape: the voxels of any grid whose centres lie inside it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from medmeld.core.geometry import Geometry, apply_matrix
from medmeld.regions.shapes import Mask, Shape
from medmeld.space.transforms import Affine, Transform
from medmeld.system.threads import thread_map

_POINTS_AT_ONCE = 2**20  # Their coordinates take 24 MB.
_TIE_BREAK = 1e-4  # A centre on a boundary must go the same way, whatever the rounding of the two affines.
_PARALLEL_STEP = 1e-9  # A smaller entry of a matrix is rounding.
_COVERAGE_SAMPLES = 64  # So many along each axis give the share to under 1%.
_BOX_MARGIN_VOXELS = 0.01  # This is wider than the tie break.
_OVERHANG_VOXELS = 0.6  # Half a voxel past the outermost centres is still inside, and the rest is for rounding.
_DEFORMED_BOX_SAMPLES = 12  # So many along each side of a region's box follow it through a displacement field.
_BULGE_MM = 3.0  # A smooth field may bulge this far between those samples.


class Patch:
    """A region on a grid: the voxels whose centres lie inside it.

    Attributes:
        first: The voxel at which `mask` starts.
        coverage: The share of the region's volume that lies within the grid.
    """

    def __init__(self, first: np.ndarray, mask: np.ndarray, coverage: float) -> None:
        self.first, self.mask, self.coverage = first, mask, coverage

    @property
    def box(self) -> tuple[slice, ...]:
        return tuple(slice(start, start + size) for start, size in zip(self.first, self.mask.shape, strict=True))

    @property
    def is_empty(self) -> bool:
        return not self.mask.any()

    def values(self, volume: np.ndarray) -> np.ndarray:
        """What a volume on the grid holds in its voxels, the first axis varying fastest."""
        return volume[self.box].T[self.mask.T]

    def fill(self, volume: np.ndarray, value: int) -> None:
        volume[self.box][self.mask] = value

    def voxel(self, index: int) -> np.ndarray:
        """Where one of its `values` lies."""
        return self.first + np.unravel_index(np.flatnonzero(self.mask.T)[index], self.mask.T.shape)[::-1]


class ScatteredPatch(Patch):
    """A region whose box is mostly empty, as a list of voxels `(3, n)`. Its mask is made only if it is asked for."""

    def __init__(self, voxels: np.ndarray, coverage: float) -> None:
        self._voxels, self.coverage = voxels, coverage
        self.first = voxels.min(axis=1) if voxels.size else np.zeros(3, int)

    @cached_property
    def mask(self) -> np.ndarray:  # type: ignore[override]
        inside = self._voxels - self.first[:, None]
        mask = np.zeros(inside.max(axis=1, initial=-1) + 1, bool, order="F")
        mask[*inside] = True
        return mask

    @property
    def is_empty(self) -> bool:
        return not self._voxels.size

    def values(self, volume: np.ndarray) -> np.ndarray:
        return volume[*self._voxels]

    def fill(self, volume: np.ndarray, value: int) -> None:
        volume[*self._voxels] = value

    def voxel(self, index: int) -> np.ndarray:
        return self._voxels[:, index]


def rasterise(shapes: Sequence[Shape | None], to_voxels: Transform, grid: Geometry) -> list[Patch]:
    """`to_voxels` leads from the world in which the shapes were drawn to the voxels of `grid`.

    Masks that share one array of labels are rasterised in one pass over it.
    """
    masks = [shape for shape in shapes if isinstance(shape, Mask)]
    users = Counter(id(mask.voxels) for mask in masks)
    shared = {id(mask.voxels): mask for mask in masks if users[id(mask.voxels)] > 1}
    scattered = {key: _scattered(mask, to_voxels, grid) for key, mask in shared.items()}

    def patch(shape: Shape | None) -> Patch:
        if shape is None:
            return Patch(np.zeros(3, int), np.zeros((0, 0, 0), bool), 1.0)
        if isinstance(shape, Mask) and id(shape.voxels) in scattered:
            return scattered[id(shape.voxels)](shape.value)
        first, mask, overhangs = _sampled(shape, shape.contains, np.dtype(bool), to_voxels, grid)
        within = _are_within(to_voxels, shape.samples(_COVERAGE_SAMPLES), grid) if overhangs else np.ones(1)
        return Patch(first, mask.T, float(within.mean() if len(within) else mask.any()))

    return thread_map(patch, shapes)


def label_layers(
    patches: Sequence[Patch], labels: Sequence[int], shape: tuple[int, ...]
) -> tuple[list[np.ndarray], list[int]]:
    """Volumes in which each region has its label, and the volume that each region is in."""
    layers: list[np.ndarray] = []
    # A signed type that holds the opposite of the highest label, less one, also holds that label.
    places, dtype = [], np.min_scalar_type(max(labels) if min(labels) > 0 else min(min(labels), -max(labels) - 1))
    for label, patch in zip(labels, patches, strict=True):
        place = next((at for at, layer in enumerate(layers) if not patch.values(layer).any()), len(layers))
        if place == len(layers):
            layers.append(np.zeros(shape, dtype, order="F"))
        patch.fill(layers[place], label)
        places.append(place)
    return layers, places


def _scattered(labels: Mask, to_voxels: Transform, grid: Geometry) -> Callable[[int], Patch]:
    """What gives the patch of each value in the mask's array."""

    def label_at(*coordinates: np.ndarray) -> np.ndarray:
        values, (x, y, z) = labels.values_at(*coordinates)
        return values * (x & y & z)

    first, sampled, overhangs = _sampled(labels, label_at, labels.voxels.dtype, to_voxels, grid)
    places = np.flatnonzero(sampled)
    places = places[np.argsort(sampled.ravel()[places], kind="stable")]
    values, voxels = sampled.ravel()[places], np.array(np.unravel_index(places, sampled.shape)[::-1]) + first[:, None]
    drawn, kept = Counter[int](), Counter[int]()
    for level, plane in enumerate(labels.voxels.T if overhangs else ()):
        rows, columns = np.nonzero(plane)
        centres = np.column_stack([columns, rows, np.full(len(rows), level)])
        is_within = _are_within(Affine(labels.affine).then(to_voxels), centres, grid)
        for counts, chosen in ((drawn, plane[rows, columns]), (kept, plane[rows, columns][is_within])):
            counts.update(dict(zip(*(each.tolist() for each in np.unique(chosen, return_counts=True)), strict=True)))

    def patch(value: int) -> Patch:
        start, end = (values.searchsorted(values.dtype.type(value), side) for side in ("left", "right"))
        return ScatteredPatch(voxels[:, start:end], kept[value] / drawn[value] if overhangs else 1.0)

    return patch


def _sampled(
    shape: Shape, sample: Callable[..., np.ndarray], dtype: np.dtype, to_voxels: Transform, grid: Geometry
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The first voxel of the shape's box on the grid, `sample` at each `(k, j, i)` of it, and whether it overhangs."""
    from_own = Affine(shape.affine).then(to_voxels)
    is_deformed = not isinstance(from_own, Affine)
    sides = np.linspace(shape.bounds[0], shape.bounds[1], _DEFORMED_BOX_SAMPLES if is_deformed else 2).T
    corners = _mapped(from_own, np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 3))
    margin = _BOX_MARGIN_VOXELS + is_deformed * _BULGE_MM / grid.spacing
    low, high, sizes = corners.min(axis=0) - margin, corners.max(axis=0) + margin, np.array(grid.shape)
    first, end = np.ceil(low).clip(0, sizes).astype(int), (np.floor(high) + 1).clip(0, sizes).astype(int)

    # The first axis varies fastest, as in scans that were read from files.
    found, to_own = np.zeros((end - first)[::-1], dtype), from_own.inverse()
    step = max(1, _POINTS_AT_ONCE // max(1, found[:1].size))
    for start in range(0, len(found) if found.size else 0, step):
        k, j, i = np.ix_(np.arange(first[2], end[2])[start : start + step], *map(np.arange, first[1::-1], end[1::-1]))
        found[start : start + step] = sample(*_own_coordinates(to_own, i, j, k))
    return first, found, bool((low < -_OVERHANG_VOXELS).any() or (high > sizes - 1 + _OVERHANG_VOXELS).any())


def _are_within(to_voxels: Transform, points: np.ndarray, grid: Geometry) -> np.ndarray:
    return Geometry(grid.shape, np.eye(4)).contains(_mapped(to_voxels, points))


def _own_coordinates(to_own: Transform, *indices: np.ndarray) -> list[np.ndarray]:
    if not isinstance(to_own, Affine):
        points = to_own.map_points(np.stack(np.broadcast_arrays(*indices), axis=-1))
        return list(np.moveaxis(points + _TIE_BREAK, -1, 0))
    # An axis that plays no part is left out, so that parallel grids need only a line of each coordinate.
    return [
        sum(
            (step * index for step, index in zip(row, indices, strict=False) if abs(step) > _PARALLEL_STEP),
            row[3] + _TIE_BREAK,
        )
        for row in to_own.matrix[:3]
    ]


def _mapped(transform: Transform, points: np.ndarray) -> np.ndarray:
    """As `map_points`, which would load the compiler even for a matrix."""
    return apply_matrix(transform.matrix, points) if isinstance(transform, Affine) else transform.map_points(points)
