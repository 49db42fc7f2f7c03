"""From one pose to the nearest peak of a metric."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from medmeld.registration.kernels import interpolate, matrix_gradient, to_positions
from medmeld.registration.rigid.metrics import SimilarityMetric

_FEWEST_POINTS = 100  # An overlap of fewer points matches anything.
_STEPS_PER_PARAMETER = 10  # This bounds the time, though the tolerance usually ends a fit sooner.
_LEAST_CURVATURE = 1e-12  # A step that shows less says nothing of the Hessian.
_LEAST_MOVE_MM2 = 1e-6  # A change that moves the points less does nothing, like a turn about a line of points.
_IDENTITY = np.eye(4)
_ENTRIES = np.eye(16).reshape(16, 4, 4)
# The generators of each kind of pose: the small changes that it allows.
AFFINE = _ENTRIES[:12]
RIGID = np.concatenate([_ENTRIES[[3, 7, 11]], _ENTRIES[[1, 2, 6]] - _ENTRIES[[4, 8, 9]]])
RIGID_AND_GIRTH = np.concatenate([RIGID, _ENTRIES[[0]] + _ENTRIES[[5]]])  # This also scales across the body's axis.


class Match(NamedTuple):
    """A pose, the metric's value where the scans then overlap, and the share of the points that lie there."""

    pose: np.ndarray
    value: float
    overlap: float

    @property
    def score(self) -> float:
        """What poses are ranked by: a small overlap is easily matched by chance."""
        return self.value * self.overlap**0.5


def match_at(metric: SimilarityMetric, pose: np.ndarray) -> Match:
    level = metric.level
    inside = level.overlap(pose, metric.points)
    if inside.sum() < _FEWEST_POINTS:
        return Match(pose, 0.0, float(inside.mean()))
    points, evaluate = metric.restricted_to(inside)
    samples = interpolate(level.moving.intensities, to_positions(level.moving.to_voxels @ pose, points))
    return Match(pose, evaluate(samples[0])[0], float(inside.mean()))


def optimise(
    metric: SimilarityMetric,
    start: np.ndarray,
    generators: np.ndarray,
    tolerance_cells: float,
    *,
    among: np.ndarray | bool = True,
) -> np.ndarray:
    """The pose at the nearest peak. It ends when a step is shorter than `tolerance_cells`.

    The points that overlap at the start are kept throughout, so nothing is gained by changing the overlap.
    `among` says which points may be used.
    """
    level = metric.level
    inside = level.overlap(start, metric.points) & among
    if inside.sum() < _FEWEST_POINTS:
        return start
    points, evaluate = metric.restricted_to(inside)
    steps = _orthonormal_steps(generators, metric.points[inside]) * level.cell_mm
    to_voxels = level.moving.to_voxels @ start

    def cayley(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cayley's map keeps a rotation exact, and has a simple derivative."""
        inverse = np.linalg.inv(_IDENTITY - (parameters @ steps).reshape(4, 4) / 2)
        return 2 * inverse - _IDENTITY, inverse

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        change, inverse = cayley(parameters)
        samples = interpolate(level.moving.intensities, to_positions(to_voxels @ change, points))
        value, value_gradient = evaluate(samples[0])
        gradient = (to_voxels @ inverse).T @ matrix_gradient(value_gradient, samples, points) @ inverse.T
        return value, steps @ gradient.reshape(-1)

    return start @ cayley(_maximise(objective, len(steps), tolerance_cells))[0]


def _maximise(objective: Callable[[np.ndarray], tuple[float, np.ndarray]], size: int, tolerance: float) -> np.ndarray:
    """BFGS from zero, in a trust region of at most 1, so that it cannot leap to another peak.

    SciPy's L-BFGS-B wakes the BLAS threads at every step, which took five times the CPU of the steps themselves.
    """
    position = np.zeros(size)
    value, gradient = objective(position)
    inverse_hessian = np.eye(size) * 0.5 / (np.linalg.norm(gradient) + 1e-9)  # It is negated, as a maximum is sought.
    radius = 1.0
    for _ in range(_STEPS_PER_PARAMETER * size):
        step = inverse_hessian @ gradient
        length = float(np.linalg.norm(step))
        if min(length, radius) < tolerance:
            break
        step *= min(1.0, radius / length)
        new_value, new_gradient = objective(position + step)
        change = gradient - new_gradient
        if (curvature := step @ change) > _LEAST_CURVATURE:
            projection = np.eye(size) - np.outer(step, change) / curvature
            inverse_hessian = projection @ inverse_hessian @ projection.T + np.outer(step, step) / curvature
        else:
            inverse_hessian *= 2
        if new_value > value:
            position, value, gradient, radius = position + step, new_value, new_gradient, min(1.0, 2 * radius)
        else:
            radius = min(length, radius) / 2
    return position


def _orthonormal_steps(generators: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Mixtures of the generators, flattened, that each move the points by 1 mm and are independent of each other."""
    centre = points.mean(axis=0)
    moments, centring = np.eye(4), np.eye(4)
    moments[:3, :3] = np.einsum("ni,nj->ij", points - centre, points - centre) / len(points)
    centring[:3, 3] = -centre
    sizes, mixtures = np.linalg.eigh(np.einsum("aij,jk,bik->ab", generators, moments, generators))
    moves_points = sizes > _LEAST_MOVE_MM2
    return (mixtures[:, moves_points] / np.sqrt(sizes[moves_points])).T @ (generators @ centring).reshape(-1, 16)
