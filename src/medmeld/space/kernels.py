"""The inner loops of resampling. As in ITK, a grid reaches half a voxel beyond its outermost centres."""

import numpy as np

from medmeld.system.compiled import fast_kernel

_MOST_INVERSE_STEPS = 40  # This ends the search where a field folds, and so has no inverse.
_INVERSE_TOLERANCE_MM = 1e-4  # A float32 field resolves little more.
_FAR = 1e30  # Fast arithmetic has no infinity.


@fast_kernel
def locate(position: float, length: int) -> tuple[int, np.float32, np.float32]:
    """The voxel below a position, the way on to the next, and 0 if the position had to be held at the edge."""
    held = min(max(position, 0.0), length - 1.0)
    index = int(min(held, length - 1.5))
    return index, np.float32(held - index), np.float32(held == position)


@fast_kernel
def multiply(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """One point moved by a 4 x 4 matrix."""
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@fast_kernel
def multiply_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    out = np.empty_like(points)
    for n in range(len(points)):
        out[n, 0], out[n, 1], out[n, 2] = multiply(matrix, points[n, 0], points[n, 1], points[n, 2])
    return out


@fast_kernel
def displace_points(vectors: np.ndarray, to_voxels: np.ndarray, points: np.ndarray) -> np.ndarray:
    out = np.empty_like(points)
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        dx, dy, dz = _displacement(vectors, to_voxels, x, y, z)
        out[n, 0], out[n, 1], out[n, 2] = x + dx, y + dy, z + dz
    return out


@fast_kernel
def undisplace_points(vectors: np.ndarray, to_voxels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points that the field takes to `points`, by Broyden's method, which needs no derivatives."""
    out = np.empty_like(points)
    inverse_jacobian = np.empty((3, 3))
    residual, step, change, predicted = np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    for n in range(len(points)):
        for i in range(3):
            out[n, i], step[i], residual[i] = points[n, i], 0.0, 0.0
            for j in range(3):
                inverse_jacobian[i, j] = i == j
        least = _FAR
        for _ in range(_MOST_INVERSE_STEPS):
            moved = _displacement(vectors, to_voxels, out[n, 0] + step[0], out[n, 1] + step[1], out[n, 2] + step[2])
            size = length = 0.0
            for i in range(3):
                miss = out[n, i] + step[i] + moved[i] - points[n, i]
                change[i] = miss - residual[i]
                size += miss * miss
            if least < _FAR:
                for i in range(3):
                    length += change[i] * change[i]
                    predicted[i] = 0.0
                    for j in range(3):
                        predicted[i] += inverse_jacobian[i, j] * change[j]
                for i in range(3):
                    for j in range(3):
                        inverse_jacobian[i, j] += (step[i] - predicted[i]) * change[j] / (length + 1e-20)
            if size < least:
                least = size
                for i in range(3):
                    out[n, i] += step[i]
                    residual[i] += change[i]
                if size < _INVERSE_TOLERANCE_MM**2:
                    break
            for i in range(3):
                step[i] = 0.0
                for j in range(3):
                    step[i] -= inverse_jacobian[i, j] * residual[j]
    return out


@fast_kernel
def _displacement(
    vectors: np.ndarray, to_voxels: np.ndarray, x: float, y: float, z: float
) -> tuple[np.float32, np.float32, np.float32]:
    nx, ny, nz, _ = vectors.shape
    flat = vectors.reshape(-1)
    x, y, z = multiply(to_voxels, x, y, z)
    i, u, _ = locate(x, nx)
    j, v, _ = locate(y, ny)
    k, w, _ = locate(z, nz)
    steps = np.uint64(3 * (nx > 1) * ny * nz), np.uint64(3 * (ny > 1) * nz), np.uint64(3 * (nz > 1))
    corner = np.uint64(3 * ((i * ny + j) * nz + k))
    return (
        trilinear(flat, corner, steps, u, v, w),
        trilinear(flat, corner + np.uint64(1), steps, u, v, w),
        trilinear(flat, corner + np.uint64(2), steps, u, v, w),
    )


@fast_kernel
def sample_points(
    source: np.ndarray, positions: np.ndarray, offsets: np.ndarray, out: np.ndarray, covered: np.ndarray
) -> None:
    """At each of `positions`, in voxels, the mean of the trilinear values at `offsets` from it."""
    nx, ny, nz = source.shape
    voxels, steps = source.reshape(-1), neighbour_steps(source)
    weight = np.float32(1 / len(offsets))
    for n in range(len(positions)):
        x, y, z = positions[n, 0], positions[n, 1], positions[n, 2]
        covered[n] = -0.5 <= x < nx - 0.5 and -0.5 <= y < ny - 0.5 and -0.5 <= z < nz - 0.5
        if covered[n]:
            total = np.float32(0)
            for sample in range(len(offsets)):
                i, u, _ = locate(x + offsets[sample, 0], nx)
                j, v, _ = locate(y + offsets[sample, 1], ny)
                k, w, _ = locate(z + offsets[sample, 2], nz)
                total += trilinear(voxels, np.uint64((i * ny + j) * nz + k), steps, u, v, w)
            out[n] = weight * total


@fast_kernel
def sample_rows(
    source: np.ndarray, to_source: np.ndarray, offsets: np.ndarray, first: int, out: np.ndarray, covered: np.ndarray
) -> None:
    """`sample_points` for the planes of a grid from `first` on, whose rows are straight lines in the source."""
    planes, rows, length = out.shape
    nx, ny, nz = source.shape
    voxels, steps = source.reshape(-1), neighbour_steps(source)
    dx, dy, dz = to_source[0, 2], to_source[1, 2], to_source[2, 2]
    weight = np.float32(1 / len(offsets))
    origin = np.empty(3)
    corner = np.empty(length, np.uint64)
    u, v, w = np.empty(length, np.float32), np.empty(length, np.float32), np.empty(length, np.float32)
    for plane in range(planes):
        for row in range(rows):
            low, high = 0.0, float(length)
            for axis in range(3):
                origin[axis] = to_source[axis, 0] * (first + plane) + to_source[axis, 1] * row + to_source[axis, 3]
                step = to_source[axis, 2] if abs(to_source[axis, 2]) > 1e-12 else 1e-12
                enters, leaves = (-0.5 - origin[axis]) / step, (source.shape[axis] - 0.5 - origin[axis]) / step
                low, high = max(low, min(enters, leaves)), min(high, max(enters, leaves))
            start = int(np.ceil(min(low, length)))
            stop = max(start, int(np.ceil(max(high, 0.0))))
            covered[plane, row] = False
            covered[plane, row, start:stop] = True
            line = out[plane, row, start:stop]
            line[:] = 0
            for sample in range(len(offsets)):
                x0 = origin[0] + offsets[sample, 0] + start * dx
                y0 = origin[1] + offsets[sample, 1] + start * dy
                z0 = origin[2] + offsets[sample, 2] + start * dz
                # The addresses are found apart from the loads, so that this loop uses vector instructions.
                for n in range(len(line)):
                    x = min(max(x0 + np.int32(n) * dx, 0.0), nx - 1.0)
                    y = min(max(y0 + np.int32(n) * dy, 0.0), ny - 1.0)
                    z = min(max(z0 + np.int32(n) * dz, 0.0), nz - 1.0)
                    i, j, k = np.int32(min(x, nx - 1.5)), np.int32(min(y, ny - 1.5)), np.int32(min(z, nz - 1.5))
                    u[n], v[n], w[n] = x - i, y - j, z - k
                    corner[n] = (i * ny + j) * nz + k
                for n in range(len(line)):
                    line[n] += weight * trilinear(voxels, corner[n], steps, u[n], v[n], w[n])


@fast_kernel
def neighbour_steps(volume: np.ndarray) -> tuple[np.uint64, np.uint64, np.uint64]:
    """How far on in memory the next voxel along each axis is, or 0 if there is none."""
    nx, ny, nz = volume.shape[:3]
    return np.uint64((nx > 1) * ny * nz), np.uint64((ny > 1) * nz), np.uint64(nz > 1)


@fast_kernel
def trilinear(
    voxels: np.ndarray, near: np.uint64, steps: tuple[np.uint64, ...], u: np.float32, v: np.float32, w: np.float32
) -> np.float32:
    next_x, next_y, next_z = steps
    far = near + next_x
    a = _mix(voxels[near], voxels[near + next_z], w)
    b = _mix(voxels[near + next_y], voxels[near + next_y + next_z], w)
    c = _mix(voxels[far], voxels[far + next_z], w)
    d = _mix(voxels[far + next_y], voxels[far + next_y + next_z], w)
    return _mix(_mix(a, b, v), _mix(c, d, v), u)


@fast_kernel
def _mix(first: np.number, second: np.number, share: np.float32) -> np.float32:
    return np.float32(first) + share * (np.float32(second) - np.float32(first))
