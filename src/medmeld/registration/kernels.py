"""The compiled steps that every registration is made of: sampling, short filters and mutual information.

Beyond the edges of a volume, the nearest voxel counts.
"""

import numpy as np

from medmeld.space.kernels import multiply, neighbour_steps
from medmeld.system.compiled import fast_kernel

_TRUNCATE_DEVIATIONS = 2.5  # The tails beyond hold 1% of a Gaussian.
_EMPTY_BIN = 1e-12  # The logarithm of a smaller count would be noise.


@fast_kernel
def interpolate(volume: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """At `positions` `(3, n)`, in voxels: `(4, n)`, the trilinear value and its derivative along each axis."""
    nx, ny, nz = volume.shape
    voxels = volume.reshape(-1)
    next_x, next_y, next_z = neighbour_steps(volume)
    out = np.empty((4, positions.shape[1]), np.float32)
    for n in range(positions.shape[1]):
        i, u, inside_x = _locate(positions[0, n], nx)
        j, v, inside_y = _locate(positions[1, n], ny)
        k, w, inside_z = _locate(positions[2, n], nz)
        near = np.uint64((i * ny + j) * nz + k)
        far = near + next_x
        a, b, c, d = voxels[near], voxels[near + next_y], voxels[far], voxels[far + next_y]
        da, db = voxels[near + next_z] - a, voxels[near + next_y + next_z] - b
        dc, dd = voxels[far + next_z] - c, voxels[far + next_y + next_z] - d
        a, b, c, d = a + w * da, b + w * db, c + w * dc, d + w * dd
        front, back = a + v * (b - a), c + v * (d - c)
        front_z, back_z = da + v * (db - da), dc + v * (dd - dc)
        out[0, n] = front + u * (back - front)
        out[1, n] = inside_x * (back - front)
        out[2, n] = inside_y * (b - a + u * (d - c - b + a))
        out[3, n] = inside_z * (front_z + u * (back_z - front_z))
    return out


@fast_kernel
def _locate(position: np.float32, length: int) -> tuple[np.int32, np.float32, np.float32]:
    """The voxel below a position, the way on to the next, and 0 if the position was clamped to the edge."""
    clamped = min(max(position, np.float32(0)), np.float32(length - 1))
    index = np.int32(min(clamped, np.float32(length - 1.5)))
    return index, clamped - np.float32(index), np.float32(clamped == position)


@fast_kernel
def to_positions(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points `(3, n)` times a 4 x 4 matrix that leads to voxels, as `interpolate` takes them."""
    out = np.empty(points.shape, np.float32)
    for axis in range(3):
        x, y, z, shift = matrix[axis, 0], matrix[axis, 1], matrix[axis, 2], matrix[axis, 3]
        for n in range(points.shape[1]):
            out[axis, n] = x * points[0, n] + y * points[1, n] + z * points[2, n] + shift
    return out


@fast_kernel
def lands_inside(matrix: np.ndarray, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which points `(n, 3)` a matrix takes to within half a voxel of a grid."""
    inside = np.empty(len(points), np.bool_)
    for n in range(len(points)):
        x, y, z = multiply(matrix, points[n, 0], points[n, 1], points[n, 2])
        inside[n] = -0.5 <= x <= shape[0] - 0.5 and -0.5 <= y <= shape[1] - 0.5 and -0.5 <= z <= shape[2] - 0.5
    return inside


@fast_kernel
def matrix_gradient(value_gradient: np.ndarray, samples: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The gradient of a metric by the matrix that moved `points`, from its gradient by each of the `samples`."""
    gradient = np.zeros((4, 4))
    for axis in range(3):
        by_x = by_y = by_z = by_shift = 0.0
        for n in range(points.shape[1]):
            along = value_gradient[n] * samples[axis + 1, n]
            by_x += along * points[0, n]
            by_y += along * points[1, n]
            by_z += along * points[2, n]
            by_shift += along
        gradient[axis, 0], gradient[axis, 1], gradient[axis, 2], gradient[axis, 3] = by_x, by_y, by_z, by_shift
    return gradient


def gaussian(data: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """A blur of `deviations` voxels along each axis."""
    for axis, deviation in enumerate(deviations.tolist()):
        if radius := int(_TRUNCATE_DEVIATIONS * deviation + 0.5):
            weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / deviation) ** 2)
            data = correlate(data, weights / weights.sum(), axis)
    return data


def correlate(data: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    """With an odd number of weights, centred on each voxel. This is several times as fast as SciPy's."""
    lines = np.ascontiguousarray(data, np.float32).reshape(int(np.prod(data.shape[:axis])), -1)
    return _correlate(lines, weights.astype(np.float32), int(np.prod(data.shape[axis + 1 :]))).reshape(data.shape)


@fast_kernel
def _correlate(lines: np.ndarray, weights: np.ndarray, stride: int) -> np.ndarray:
    out, length, radius = np.zeros_like(lines), lines.shape[1], len(weights) // 2
    padded = np.empty(length + 2 * radius * stride, np.float32)
    for index in range(len(lines)):
        line, total, middle = lines[index], out[index], padded[radius * stride :]
        for n in range(length):
            middle[n] = line[n]
        for n in range(radius * stride):
            padded[n], middle[length + n] = line[n % stride], line[length - stride + n % stride]
        for tap in range(len(weights)):
            shifted, weight = padded[tap * stride :], weights[tap]
            for n in range(length):
                total[n] += weight * shifted[n]
    return out


def fixed_bins(intensities: np.ndarray, bins: int) -> np.ndarray:
    """The histogram's row for each of the fixed scan's intensities, which run from 0 to 1."""
    return np.minimum(intensities * bins, bins - 1).astype(np.int32)


@fast_kernel
def mutual_information(rows: np.ndarray, values: np.ndarray, bins: int) -> tuple[float, np.ndarray]:
    """In nats, and its gradient by each of the moving scan's `values` (Mattes et al., 2003). Row -1 is left out."""
    width, one, half, scale = bins + 3, np.float32(1), np.float32(0.5), np.float32(bins)
    joint = np.zeros((bins, width))
    for n in range(len(rows)):
        if rows[n] >= 0:
            row, column = np.uint32(rows[n]), np.uint32(values[n] * scale)
            t = values[n] * scale - np.float32(column)
            joint[row, column] += half * (one - t) * (one - t)
            joint[row, column + 1] += half + t * (one - t)
            joint[row, column + 2] += half * t * t
    in_row, in_column, count = joint.sum(axis=1), joint.sum(axis=0), joint.sum()
    information = 0.0
    pointwise = np.zeros((bins, width), np.float32)
    for i in range(bins):
        for j in range(width):
            if joint[i, j] > _EMPTY_BIN:
                share = np.log(joint[i, j] * count / (in_row[i] * in_column[j])) / count
                pointwise[i, j] = share
                information += joint[i, j] * share
    gradient = np.zeros(len(rows), np.float32)
    for n in range(len(rows)):
        if rows[n] >= 0:
            row, column = np.uint32(rows[n]), np.uint32(values[n] * scale)
            t = values[n] * scale - np.float32(column)
            low, middle, high = pointwise[row, column], pointwise[row, column + 1], pointwise[row, column + 2]
            gradient[n] = scale * ((t - one) * low + (one - t - t) * middle + t * high)
    return information, gradient
