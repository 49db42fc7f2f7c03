"""Where a grid of voxels lies in the world, which is in RAS+ millimetres as in NIfTI."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

# DICOM and ITK use LPS+. The matrix is its own inverse, so it converts either way.
LPS_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

_SAME_PLACE_MM = 0.01  # This is above the rounding of a float32 affine, and far below any voxel.


@dataclass(frozen=True, eq=False)
class Geometry:
    """A shape and an affine.

    Attributes:
        shape: Voxels along three axes. A picture is one slice.
        affine: A 4 x 4 matrix from voxel indices to RAS+ millimetres.
    """

    shape: tuple[int, ...]
    affine: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres between voxel centres along each axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def directions(self) -> np.ndarray:
        """The unit vector of each axis, one a column."""
        return self.affine[:3, :3] / self.spacing

    @property
    def voxel_volume(self) -> float:
        """In cubic millimetres."""
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    @property
    def centre(self) -> np.ndarray:
        return self.to_world((np.array(self.shape) - 1) / 2)

    @property
    def corners(self) -> np.ndarray:
        """The centres of the eight outermost voxels."""
        return self.lattice(2)

    def lattice(self, count: int) -> np.ndarray:
        """`count` cubed points, spread evenly from corner to corner."""
        return self.to_world(np.array(list(product(*(np.linspace(0, size - 1, count) for size in self.shape)))))

    def to_world(self, voxels: np.ndarray) -> np.ndarray:
        return apply_matrix(self.affine, voxels)

    def to_voxels(self, points: np.ndarray) -> np.ndarray:
        return apply_matrix(np.linalg.inv(self.affine), points)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Which points `(..., 3)` lie inside. As in ITK, a grid reaches half a voxel past its outermost centres."""
        half = np.array(self.shape) / 2
        x, y, z = np.moveaxis(np.abs(self.to_voxels(points) - (half - 0.5)) <= half, -1, 0)
        return x & y & z

    def matches(self, other: "Geometry") -> bool:
        """Whether every voxel of both lies at the same place."""
        reach = np.abs(self.affine - other.affine) @ [*self.shape, 1]
        return self.shape == other.shape and bool(reach.max() < _SAME_PLACE_MM)

    def transposed(self, order: Sequence[int]) -> "Geometry":
        return Geometry(tuple(self.shape[axis] for axis in order), self.affine[:, [*order, 3]])

    def reduced(self, factors: np.ndarray) -> "Geometry":
        """The grid whose voxels are blocks of this one's. The last block along an axis may be short."""
        blocks = affine_of(np.diag(factors), (factors - 1) / 2)
        return Geometry(tuple(-(-np.array(self.shape) // factors)), self.affine @ blocks)

    def cropped(self, first: np.ndarray, shape: Sequence[int] | np.ndarray) -> "Geometry":
        """The box that starts at the voxel `first`. It may reach beyond this grid."""
        return Geometry(tuple(shape), starting_at(self.affine, first))


def apply_matrix(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points `(..., 3)` moved by a 4 x 4 matrix."""
    # Not `@`: BLAS would wake threads that spin for longer than the product takes.
    return np.einsum("ij,...j->...i", matrix[:3, :3], points) + matrix[:3, 3]


def affine_of(steps: np.ndarray, origin: np.ndarray | Sequence[float] = (0, 0, 0)) -> np.ndarray:
    """The 4 x 4 matrix of three steps, one a column, from an origin."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = steps, origin
    return matrix


def pose_matrix(linear: np.ndarray, centre: np.ndarray, destination: np.ndarray) -> np.ndarray:
    """The 4 x 4 matrix that applies a 3 x 3 one about `centre`, and takes that to `destination`."""
    return affine_of(linear, destination - linear @ centre)


def starting_at(affine: np.ndarray, first: np.ndarray | Sequence[float]) -> np.ndarray:
    """The affine of a part of a grid, from the indices of its first voxel."""
    return affine_of(affine[:3, :3], apply_matrix(affine, np.asarray(first)))
