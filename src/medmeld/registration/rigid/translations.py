"""The best translation at each of many orientations, by trying every one on the coarse grid."""

import numpy as np

from medmeld.core.geometry import apply_matrix, pose_matrix
from medmeld.registration.kernels import correlate
from medmeld.registration.preprocess import BODY_THRESHOLD, Normalised
from medmeld.registration.rigid.pyramid import Level
from medmeld.system.compiled import fast_kernel
from medmeld.system.threads import thread_map

_POINTS = 300  # These are enough to rank starts, which are then optimised on all the points.
_DISTINCT_CELLS = 2.5  # Nearer starts would end on the same peak.


def best_translations(
    level: Level, orientations: np.ndarray, *, each: int = 1, keep: int | None = None, label: str = ""
) -> list[np.ndarray]:
    """For each 3 x 3 orientation, the `each` poses in which the edges fit best; and of all those, the `keep` best."""
    fixed, moving = level.fixed, level.moving
    voxels = np.rint(apply_matrix(fixed.to_voxels, level.points[:: len(level.points) // _POINTS])).astype(int)
    points, edges = apply_matrix(fixed.geometry.affine, voxels) - level.centre, _normalised_gradients(fixed, voxels)

    offsets = np.rint(np.einsum("oij,nj->oni", moving.to_voxels[:3, :3] @ orientations, points)).astype(int)
    # With an empty border, moving a point is adding to its address, and the kernel needs no bounds checks.
    margin = np.abs(offsets).max(axis=(0, 1))
    everywhere = np.indices(moving.intensities.shape).reshape(3, -1).T
    field = _normalised_gradients(moving, everywhere).T.reshape(3, *moving.intensities.shape)
    field = np.pad(field, [(0, 0), *zip(margin, margin, strict=True)])
    strides = np.array([field.shape[2] * field.shape[3], field.shape[3], 1])
    is_body = moving.intensities > BODY_THRESHOLD
    neighbours_in_body = np.sum([correlate(is_body, np.ones(3), axis) for axis in range(3)], axis=0)
    near_body = everywhere[neighbours_in_body.reshape(-1) > 0]
    places, addresses = apply_matrix(moving.geometry.affine, near_body), (near_body + margin) @ strides
    field = np.ascontiguousarray(field).reshape(3, -1)
    # Scoring a whole plane in one run wastes some work on air, but lets the kernel use vector instructions.
    new_plane = np.flatnonzero(np.diff(near_body[:, 0], prepend=-1))
    firsts, lasts = addresses[new_plane], addresses[np.append(new_plane[1:], len(addresses)) - 1]

    def best_at(index: int) -> list[tuple[float, np.ndarray]]:
        orientation = orientations[index]
        rotated = np.ascontiguousarray(edges @ orientation.T, np.float32)
        scores = _score_runs(field, firsts, lasts, offsets[index] @ strides, rotated)[addresses]
        poses: list[tuple[float, np.ndarray]] = []
        while True:
            best = scores.argmax()
            poses.append((float(scores[best]), pose_matrix(orientation, level.centre, places[best])))
            if len(poses) == each:
                return poses
            scores[np.abs(places - places[best]).max(axis=1) < _DISTINCT_CELLS * level.cell_mm] = -np.inf

    scored = [one for some in thread_map(best_at, range(len(orientations)), label) for one in some]
    return [pose for _, pose in sorted(scored, key=lambda one: -one[0])[:keep]]


def _normalised_gradients(scan: Normalised, voxels: np.ndarray) -> np.ndarray:
    gradients = scan.gradients(voxels)
    lengths = np.sqrt(np.square(gradients).sum(axis=1, keepdims=True) + scan.mean_gradient**2)
    return (gradients / lengths).astype(np.float32)


@fast_kernel
def _score_runs(
    field: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, offsets: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """At each address from a first to its last, how much more parallel the edges are to the field than by chance."""
    scores = np.zeros(field.shape[1], np.float32)
    for run in range(len(firsts)):
        first = np.uint64(firsts[run])
        length = np.uint64(lasts[run] + 1 - firsts[run])
        for n in range(len(offsets)):
            at = np.uint64(firsts[run] + offsets[n])
            x, y, z = edges[n, 0], edges[n, 1], edges[n, 2]
            chance = (x * x + y * y + z * z) / np.float32(3)
            for step in range(length):
                u, v, w = field[0, at + step], field[1, at + step], field[2, at + step]
                along = x * u + y * v + z * w
                scores[first + step] += along * along - chance * (u * u + v * v + w * w)
    return scores
