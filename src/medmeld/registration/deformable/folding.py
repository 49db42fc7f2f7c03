"""Making sure that a field turns no tissue inside out."""

import numpy as np
from scipy import ndimage

from medmeld.core.geometry import Geometry
from medmeld.registration.deformable.nodes import along_axes, in_world
from medmeld.space.transforms import DisplacementField, Transform
from medmeld.system.compiled import fast_kernel

_LEAST_JACOBIAN = 0.15  # A field can be inverted if the determinant at every corner stays this far from 0.
_RESTORED_JACOBIAN = 0.25  # A repair goes further, so that a neighbour's repair does not undo it.
_SWEEPS = 50  # If so many sweeps do not push the corners open, the field is smoothed.
_DAMPING = 0.1  # This keeps the push finite where a corner has collapsed to a point.
_SAFE_STRAIN = 0.55  # Three edges that each change by less than this share of their length span a volume.


def enclosing_field(vectors: np.ndarray, nodes: Geometry, whole: Geometry) -> Transform:
    """A field without folds that goes on as at its edges to enclose `whole`. ITK takes none to mean no movement."""
    corners = nodes.to_voxels(whole.corners).round(6)
    before = np.ceil(-corners.min(axis=0)).clip(0).astype(int)
    after = np.ceil(corners.max(axis=0) + 1 - nodes.shape).clip(0).astype(int)
    field = np.pad(along_axes(vectors, nodes), [(0, 0), *zip(before, after, strict=True)], mode="edge")
    return DisplacementField(in_world(unfolded(field, nodes.spacing), nodes), nodes.cropped(-before, field.shape[1:]))


def unfolded(field: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Displacements `(3, i, j, k)` along the grid's axes, changed as little as leaves no cell folded."""
    scale = spacing.astype(np.float32)[:, None, None, None]
    in_nodes, reach = field / scale, 1
    while True:
        suspects = np.ones(field.shape[1:], bool)
        if any(not _open_corners(in_nodes, suspects) for _ in range(_SWEEPS)) and not _mark_twisted(in_nodes, suspects):
            return in_nodes * scale
        # A twist that pushing cannot undo is smoothed, ever more widely. A field smoothed for ever is a shift.
        tangled = ndimage.maximum_filter(suspects, reach)
        in_nodes[:, tangled] = ndimage.uniform_filter(in_nodes, (1, 3, 3, 3), mode="nearest")[:, tangled]
        reach += 2


@fast_kernel
def _open_corners(field: np.ndarray, suspects: np.ndarray) -> int:
    """Push apart the four nodes of each corner that is too flat, and count those. Only `suspects` are looked at."""
    shape, count = suspects.shape, 0
    edges, normals = np.empty((3, 3)), np.empty((3, 3))
    for i, j, k in np.ndindex(shape):
        if not suspects[i, j, k]:
            continue
        suspects[i, j, k] = False
        for corner in range(8):
            x, y, z = 1 - 2 * (corner & 1), 1 - (corner & 2), 1 - (corner >> 1 & 2)
            if not (0 <= i + x < shape[0] and 0 <= j + y < shape[1] and 0 <= k + z < shape[2]):
                continue
            for c in range(3):
                edges[0, c] = x * (field[c, i + x, j, k] - field[c, i, j, k]) + (c == 0)
                edges[1, c] = y * (field[c, i, j + y, k] - field[c, i, j, k]) + (c == 1)
                edges[2, c] = z * (field[c, i, j, k + z] - field[c, i, j, k]) + (c == 2)
            _cross(edges, 1, 2, normals)
            volume = edges[0, 0] * normals[0, 0] + edges[0, 1] * normals[0, 1] + edges[0, 2] * normals[0, 2]
            if volume >= _LEAST_JACOBIAN:
                continue
            _cross(edges, 2, 0, normals)
            _cross(edges, 0, 1, normals)
            shared = x * normals[0] + y * normals[1] + z * normals[2]
            step = (_RESTORED_JACOBIAN - volume) / (np.sum(normals**2) + np.sum(shared**2) + _DAMPING)
            field[:, i + x, j, k] += step * x * normals[0]
            field[:, i, j + y, k] += step * y * normals[1]
            field[:, i, j, k + z] += step * z * normals[2]
            field[:, i, j, k] -= step * shared
            suspects[max(i - 2, 0) : i + 3, max(j - 2, 0) : j + 3, max(k - 2, 0) : k + 3] = True
            count += 1
    return count


@fast_kernel
def _mark_twisted(field: np.ndarray, suspects: np.ndarray) -> int:
    """Mark and count the cells that may fold inside, although their corners are open.

    A cell's Jacobian determinant is a polynomial, and is positive if its 27 Bernstein coefficients are.
    """
    count, shape = 0, suspects.shape
    edges, triple, normals = np.empty((3, 4, 3)), np.empty((3, 3)), np.empty((3, 3))
    for i, j, k in np.ndindex(shape[0] - 1, shape[1] - 1, shape[2] - 1):
        strain = 0.0
        for side in range(4):
            p, q = side >> 1, side & 1
            for c in range(3):
                edges[0, side, c] = field[c, i + 1, j + p, k + q] - field[c, i, j + p, k + q]
                edges[1, side, c] = field[c, i + p, j + 1, k + q] - field[c, i + p, j, k + q]
                edges[2, side, c] = field[c, i + p, j + q, k + 1] - field[c, i + p, j + q, k]
            for axis in range(3):
                strain = max(strain, edges[axis, side, 0] ** 2 + edges[axis, side, 1] ** 2 + edges[axis, side, 2] ** 2)
                edges[axis, side, axis] += 1
        if strain < _SAFE_STRAIN**2:
            continue
        coefficients = np.zeros((3, 3, 3))
        for x, y, z in np.ndindex(4, 4, 4):
            for c in range(3):
                triple[1, c], triple[2, c] = edges[1, y, c], edges[2, z, c]
            _cross(triple, 1, 2, normals)
            for c in range(3):
                coefficients[(y >> 1) + (z >> 1), (x >> 1) + (z & 1), (x & 1) + (y & 1)] += (
                    edges[0, x, c] * normals[0, c]
                )
        if coefficients.min() <= 0:
            suspects[i : i + 2, j : j + 2, k : k + 2] = True
            count += 1
    return count


@fast_kernel
def _cross(edges: np.ndarray, first: int, second: int, normals: np.ndarray) -> None:
    """The volume's gradient by the third edge."""
    a, b = edges[first], edges[second]
    normals[3 - first - second, 0] = a[1] * b[2] - a[2] * b[1]
    normals[3 - first - second, 1] = a[2] * b[0] - a[0] * b[2]
    normals[3 - first - second, 2] = a[0] * b[1] - a[1] * b[0]
