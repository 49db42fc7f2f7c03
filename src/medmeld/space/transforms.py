"""Transforms. Each maps RAS+ millimetres in the reference scan to the same anatomy in another."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry, affine_of, pose_matrix

_EXPORT_ERROR_MM = 0.1  # This is a tenth of the finest usual voxel.
_MOST_REFINED_NODES = 2**22  # They take 100 MB as text.
_MOST_CONDITION = 1e6  # A matrix that flattens space more than this has no useful inverse.


class Transform(ABC):
    """A mapping from the reference scan's world to another scan's."""

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """Where points `(..., 3)` of the reference lie in the other scan."""
        points = np.asarray(points, float)
        return self._map(np.ascontiguousarray(points).reshape(-1, 3)).reshape(points.shape)

    @abstractmethod
    def _map(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def inverse(self) -> "Transform":
        """The mapping from the other scan back to the reference."""

    @property
    def steps(self) -> "tuple[Transform, ...]":
        """The affines and fields that are applied in turn."""
        return (self,)

    @property
    def matrix_part(self) -> np.ndarray:
        """The product of the affine steps. Fields only bend what this places."""
        matrices = [step.matrix for step in self.steps if isinstance(step, Affine)]
        return reduce(np.matmul, reversed(matrices), np.eye(4))

    def then(self, other: "Transform | np.ndarray") -> "Transform":
        """This transform followed by another, or by a 4 x 4 matrix."""
        steps = list(self.steps)
        for step in as_transform(other).steps:
            if isinstance(step, Affine) and isinstance(steps[-1], Affine):
                steps[-1] = Affine(step.matrix @ steps[-1].matrix)
            else:
                steps.append(step)
        return steps[0] if len(steps) == 1 else Chain(tuple(steps))


@dataclass(frozen=True, eq=False)
class Affine(Transform):
    """A 4 x 4 matrix."""

    matrix: np.ndarray

    def _map(self, points: np.ndarray) -> np.ndarray:
        from medmeld.space.kernels import multiply_points

        return multiply_points(np.ascontiguousarray(self.matrix, float), points)

    def inverse(self) -> "Affine":
        return Affine(np.linalg.inv(self.matrix))


@dataclass(frozen=True, eq=False)
class DisplacementField(Transform):
    """A shift at each node of a grid. It is linear between the nodes, and beyond them stays as at the edge.

    Attributes:
        vectors: `(i, j, k, 3)`, in RAS+ millimetres.
        geometry: Where the nodes lie.
        is_inverted: Points are taken back to where the shifts bring them from.
    """

    vectors: np.ndarray
    geometry: Geometry
    is_inverted: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "vectors", np.ascontiguousarray(self.vectors, np.float32))

    def _map(self, points: np.ndarray) -> np.ndarray:
        from medmeld.space.kernels import displace_points, undisplace_points

        kernel = undisplace_points if self.is_inverted else displace_points
        return kernel(self.vectors, np.linalg.inv(self.geometry.affine), points)

    def inverse(self) -> "DisplacementField":
        return replace(self, is_inverted=not self.is_inverted)


@dataclass(frozen=True, eq=False)
class Chain(Transform):
    """Several transforms, applied from the first to the last. `Transform.then` makes one."""

    links: tuple[Transform, ...]

    @property
    def steps(self) -> tuple[Transform, ...]:
        return self.links

    def _map(self, points: np.ndarray) -> np.ndarray:
        return reduce(lambda moved, step: step._map(moved), self.links, points)

    def inverse(self) -> "Chain":
        return Chain(tuple(step.inverse() for step in reversed(self.links)))


IDENTITY: Transform = Affine(np.eye(4))


def as_transform(transform: Transform | np.ndarray) -> Transform:
    """A transform, or a 4 x 4 matrix as one."""
    if isinstance(transform, Transform):
        return transform
    try:
        matrix = np.asarray(transform, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    is_matrix = matrix.shape == (4, 4) and np.isfinite(matrix).all() and np.allclose(matrix[3], [0, 0, 0, 1])
    if not is_matrix or np.linalg.cond(matrix[:3, :3]) > _MOST_CONDITION:
        raise MedmeldError(
            "A transform must be Alignment.transform, a transform's file, or a finite and invertible 4 x 4 matrix."
        )
    return Affine(matrix)


def mean_move_mm(transform: Transform, geometry: Geometry) -> float:
    """How far a transform takes the points of a grid."""
    points = geometry.lattice(8)
    return float(np.linalg.norm(transform.map_points(points) - points, axis=1).mean())


def rigid_fit(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The rigid matrix that takes points `(n, 3)` nearest to their targets (Kabsch, 1976)."""
    source, destination = points.mean(axis=0), targets.mean(axis=0)
    left, _, right = np.linalg.svd(np.einsum("ni,nj->ij", targets - destination, points - source))
    return pose_matrix(left * [1, 1, np.linalg.det(left @ right)] @ right, source, destination)


def rigid_part(transform: Transform, points: np.ndarray) -> np.ndarray:
    """The rigid matrix nearest a transform at `points`."""
    return rigid_fit(points, transform.map_points(points))


def jacobians(transform: Transform, points: np.ndarray) -> np.ndarray:
    """At points `(..., 3)` of the reference, the volume in the other scan of a unit of volume there."""
    columns = [transform.map_points(points + step) - transform.map_points(points - step) for step in np.eye(3)]
    return np.linalg.det(np.stack(columns, axis=-1) / 2) * np.sign(np.linalg.det(transform.matrix_part))


def field_domain(transform: Transform) -> Geometry | None:
    """The nodes of the first field, placed in the reference's world. `None` if there is no field."""
    before = IDENTITY
    for step in transform.steps:
        if isinstance(step, DisplacementField):
            return Geometry(step.geometry.shape, np.linalg.solve(before.matrix_part, step.geometry.affine))
        before = before.then(step)
    return None


def export_grid(transform: Transform) -> Geometry | None:
    """Orthogonal nodes, as every format requires, on which one field is the whole transform. `None` for a matrix.

    Where only matrices follow a field, those are its own nodes. Any other chain gets as many as it needs.
    """
    if (grid := field_domain(transform)) is None:
        return None
    if not np.allclose(grid.directions.T @ grid.directions, np.eye(3), atol=1e-5):
        left, _, right = np.linalg.svd(grid.directions)
        square = Geometry(grid.shape, affine_of(left @ right * grid.spacing, grid.affine[:3, 3]))
        corners = square.to_voxels(grid.corners)
        grid = square.cropped(corners.min(axis=0), np.ceil(np.ptp(corners, axis=0)) + 1)
    while 8 * grid.size <= _MOST_REFINED_NODES and _error_between_nodes(transform, grid) > _EXPORT_ERROR_MM:
        grid = Geometry(tuple(2 * np.array(grid.shape) - 1), grid.affine * (0.5, 0.5, 0.5, 1))
    return grid


def _error_between_nodes(transform: Transform, grid: Geometry) -> float:
    """At the middles of some cells, where a field's displacement is the mean of the eight corners'."""
    cells = np.random.default_rng(0).integers(np.maximum(np.array(grid.shape) - 1, 1), size=(2000, 1, 3))
    corners = grid.to_world(cells + np.argwhere(np.ones(np.minimum(grid.shape, 2))))
    errors = transform.map_points(corners).mean(axis=1) - transform.map_points(corners.mean(axis=1))
    return float(np.linalg.norm(errors, axis=1).max())


def node_positions(geometry: Geometry) -> np.ndarray:
    """`(i, j, k, 3)`: the centre of every voxel."""
    return Affine(geometry.affine).map_points(np.moveaxis(np.indices(geometry.shape, float), 0, -1))


def from_displacements(vectors: np.ndarray, geometry: Geometry) -> Transform:
    """The transform of a field that may also hold a large shift or turn, as a small field and then a matrix.

    So split, it can be inverted, and goes on sensibly beyond its grid.
    """
    steps = np.array(geometry.shape) // 32 + 1
    sample = vectors[:: steps[0], :: steps[1], :: steps[2]]
    points = geometry.to_world(steps * np.argwhere(np.ones(sample.shape[:3]))) - geometry.centre
    fit = np.linalg.lstsq(np.column_stack([points, np.ones(len(points))]), sample.reshape(-1, 3), rcond=1e-9)[0]
    matrix = affine_of(np.eye(3) + fit[:3].T, fit[3] - geometry.centre @ fit[:3])
    back = as_transform(matrix).inverse()
    residual = np.empty(vectors.shape, np.float32)
    for index, plane in enumerate(vectors):
        nodes = node_positions(geometry.cropped(np.array([index, 0, 0]), (1, *geometry.shape[1:])))[0]
        residual[index] = back.map_points(nodes + plane) - nodes
    return DisplacementField(residual, geometry).then(Affine(matrix))
