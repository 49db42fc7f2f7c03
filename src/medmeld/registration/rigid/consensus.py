"""One pose from the peaks of several metrics and levels, and how uncertain it is.

No metric is best everywhere: a PET's scatter misleads mutual information on a limb, and its blur misleads the edges
in a head. A misled metric shows itself, because the two halves of the scan then disagree on the pose. So does a
body that has bent, and one that is too plain to be placed.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from medmeld.core.geometry import apply_matrix, pose_matrix
from medmeld.registration.rigid.metrics import SimilarityMetric
from medmeld.registration.rigid.optimise import RIGID, optimise

_MOST_POINTS = 8_000  # More would cost time and not change the scatter.
_TOLERANCE_CELLS = 0.03  # A fit must end nearer than the least scatter.
_LEAST_SCATTER_CELLS = 0.05  # No fit is trusted further, lest it take all the weight.
_WEIGHT_POWER = -4  # This is steeper than inverse variance, since a large scatter also means a bias.


class Consensus(NamedTuple):
    """A pose, and the mean of `D.T @ D` over the differences `D` from it of the poses that half of the scan gives."""

    pose: np.ndarray
    moments: np.ndarray

    def scatter_mm(self, points: np.ndarray) -> np.ndarray:
        """How far, as a root mean square, points `(..., 3)` move when the pose is fitted to half of the scan alone."""
        whole = np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
        return np.sqrt(np.einsum("...i,...i->...", np.einsum("...i,ij->...j", whole, self.moments), whole).clip(0))


def consensus(fits: Sequence[Sequence[tuple[SimilarityMetric, np.ndarray]]], *, is_rigid: bool) -> Consensus:
    """The weighted mean of `fits`, which holds each metric's peak at a coarser and at a finer level."""
    peaks = [peak for levels in fits for peak in levels]
    halves = [_half_poses(metric, pose) for metric, pose in peaks]
    scatters = np.reshape([_scatter_mm(*peak, each) for peak, each in zip(peaks, halves, strict=True)], (-1, 2))
    # At the finer level a fit can stick in noise, and so seem steadier than it is.
    scatters[:, 1] = np.maximum(scatters[:, 1], np.sqrt(scatters.prod(axis=1)))
    weights = scatters.ravel() ** _WEIGHT_POWER / np.sum(scatters**_WEIGHT_POWER)
    mean, centre = np.einsum("n,nij->ij", weights, [pose for _, pose in peaks]), peaks[0][0].level.centre
    linear = mean[:3, :3]
    if is_rigid:
        left, _, right = np.linalg.svd(linear)
        linear = left @ right
    pose = pose_matrix(linear, centre, apply_matrix(mean, centre))
    moments = [np.einsum("nki,nkj->ij", each - pose, each - pose) / len(each) for each in halves]
    return Consensus(pose, np.einsum("n,nij->ij", weights, moments))


def _half_poses(metric: SimilarityMetric, pose: np.ndarray) -> np.ndarray:
    halves = _halves(metric, pose)
    return np.array([optimise(metric, pose, RIGID, _TOLERANCE_CELLS, among=half) for half in halves] or [pose])


def _scatter_mm(metric: SimilarityMetric, pose: np.ndarray, half_poses: np.ndarray) -> float:
    moves = [metric.level.distance_mm(each, pose) for each in half_poses]
    return max(float(np.sqrt(np.mean(np.square(moves)))), _LEAST_SCATTER_CELLS * metric.level.cell_mm)


def _halves(metric: SimilarityMetric, pose: np.ndarray) -> Iterator[np.ndarray]:
    level = metric.level
    grid, inside = level.fixed.geometry, level.overlap(pose, metric.points)
    is_body = inside & (level.fixed.at(metric.points) > level.body_threshold)
    is_used = np.arange(len(inside)) % (inside.sum() // _MOST_POINTS or 1) == 0
    for size, positions in zip(grid.shape, grid.to_voxels(metric.points).T, strict=True):
        if size > 1 and is_body.any():
            beyond = positions > np.median(positions[is_body])
            yield from (is_used & beyond, is_used & ~beyond)
