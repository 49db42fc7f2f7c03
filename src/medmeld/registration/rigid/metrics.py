"""Two measures of how well the scans match, each with its analytic gradient.

Mutual information is the more exact, and reaches further. But shading, scatter and a cropped field of view can
give it a higher peak in the wrong place, so the agreement of edges decides between its peaks and checks the result.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from medmeld.core.geometry import apply_matrix
from medmeld.registration.kernels import fixed_bins, mutual_information
from medmeld.registration.rigid.pyramid import Level
from medmeld.space.transforms import Transform
from medmeld.system.compiled import fast_kernel

# From samples of the moving scan, to the metric's value and its gradient by each sample.
Evaluate = Callable[[np.ndarray], tuple[float, np.ndarray]]

# Between these, the bins number the cube root of the samples, so that none is left nearly empty.
_FEWEST_BINS = 8
_MOST_BINS = 32
_POINTS_PER_EDGE = 4  # An edge takes six samples, so only one point in this many is used.
_PROBE_CELLS = 0.75  # A probe lies a little past the blur of its level.
_LEAST_POWER = 0.002  # This keeps a few faint edges in empty space from scoring as a perfect match.


class SimilarityMetric(Protocol):
    level: Level
    points: np.ndarray

    def restricted_to(self, chosen: np.ndarray) -> tuple[np.ndarray, Evaluate]:
        """For some of the points: where, as `(3, n)`, to sample the moving scan, and the metric of those samples."""


class MutualInformation:
    """In nats."""

    def __init__(self, level: Level) -> None:
        self.level, self.points = level, level.points
        self._fixed_samples = level.fixed.at(self.points)

    def restricted_to(self, chosen: np.ndarray) -> tuple[np.ndarray, Evaluate]:
        bins = int(np.clip(chosen.sum() ** (1 / 3), _FEWEST_BINS, _MOST_BINS))
        rows = fixed_bins(self._fixed_samples[chosen], bins)
        return self.points[chosen].T.copy(), lambda samples: mutual_information(rows, samples, bins)


class EdgeAgreement:
    """The correlation between the directions of the edges in both scans, whichever side is the brighter.

    It is 1 for equal scans and 0 for unrelated ones. The directions are normalised gradient fields (Haber and
    Modersitzki, 2006), taken as differences across each point, so both scans are probed at the same places.

    An edge counts in full if it is well above `faintest` times the scan's mean gradient.
    """

    def __init__(self, level: Level, faintest: float = 1.0) -> None:
        self.level, self.points = level, level.points[::_POINTS_PER_EDGE]
        self._noise_mm = faintest * 2 * _PROBE_CELLS * level.cell_mm
        fixed = level.fixed
        shape = np.array(fixed.intensities.shape)
        reach = np.diag(_PROBE_CELLS * level.cell_mm / fixed.geometry.spacing)
        voxels = apply_matrix(fixed.to_voxels, self.points)[:, None] + np.concatenate([reach, -reach])
        self.probes = apply_matrix(fixed.geometry.affine, voxels.clip(0, shape - 1))
        self.axes = (shape > 1) / np.sqrt(max(1, (shape > 1).sum()))
        samples = fixed.at(self.probes.reshape(-1, 3))
        self.edges = _edges(samples, self._noise_mm * fixed.mean_gradient)[0]

    def restricted_to(self, chosen: np.ndarray) -> tuple[np.ndarray, Evaluate]:
        fixed_directions = _directions(self.edges[chosen], self.axes)
        noise = self._noise_mm * self.level.moving.mean_gradient

        def evaluate(samples: np.ndarray) -> tuple[float, np.ndarray]:
            edges, lengths = _edges(samples, noise)
            return _correlation(fixed_directions, _directions(edges, self.axes), edges, lengths)

        return self.probes[chosen].reshape(-1, 3).T.copy(), evaluate

    def after(self, transform: Transform) -> float:
        """The agreement where the scans overlap after any transform."""
        inside = self.level.moving.geometry.contains(transform.map_points(self.points))
        if not inside.any():
            return 0.0
        probes, evaluate = self.restricted_to(inside)
        return evaluate(self.level.moving.at(transform.map_points(probes.T)))[0]


@fast_kernel
def _edges(samples: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """From six probes a point: the gradients, scaled so that all clear edges have length 1, and their divisors."""
    edges, lengths = np.zeros((len(samples) // 6, 3)), np.zeros(len(samples) // 6)
    for n in range(len(edges)):
        for axis in range(3):
            edges[n, axis] = samples[6 * n + axis] - samples[6 * n + 3 + axis]
        lengths[n] = np.sqrt(edges[n, 0] ** 2 + edges[n, 1] ** 2 + edges[n, 2] ** 2 + noise**2)
        for axis in range(3):
            edges[n, axis] /= lengths[n]
    return edges, lengths


@fast_kernel
def _directions(edges: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """`(3, 3, n)`: each edge's outer product, less what an edge in any direction shares, and less the mean."""
    count = len(edges)
    tensors = np.zeros((3, 3, count))
    for i in range(3):
        for j in range(3):
            shared = axes[i] ** 2 if i == j else 0.0
            total = 0.0
            for n in range(count):
                length = edges[n, 0] ** 2 + edges[n, 1] ** 2 + edges[n, 2] ** 2
                tensors[i, j, n] = edges[n, i] * edges[n, j] - shared * length
                total += tensors[i, j, n]
            for n in range(count):
                tensors[i, j, n] -= total / count
    return tensors


@fast_kernel
def _correlation(
    fixed: np.ndarray, moving: np.ndarray, edges: np.ndarray, lengths: np.ndarray
) -> tuple[float, np.ndarray]:
    """The correlation of two sets of directions, and its gradient by the probes that gave the second."""
    count = len(edges)
    fixed_power = moving_power = _LEAST_POWER * count
    product = 0.0
    for i in range(3):
        for j in range(3):
            for n in range(count):
                product += fixed[i, j, n] * moving[i, j, n]
                fixed_power += fixed[i, j, n] ** 2
                moving_power += moving[i, j, n] ** 2
    scale, slope = 1 / np.sqrt(fixed_power * moving_power), product / moving_power
    value_gradient, edge_gradient = np.zeros(6 * count, np.float32), np.zeros(3)
    for n in range(count):
        lengthwise = 0.0
        for i in range(3):
            edge_gradient[i] = 0.0
            for j in range(3):
                edge_gradient[i] += 2 * scale * (fixed[i, j, n] - slope * moving[i, j, n]) * edges[n, j]
            lengthwise += edge_gradient[i] * edges[n, i]
        for i in range(3):
            value_gradient[6 * n + i] = (edge_gradient[i] - lengthwise * edges[n, i]) / lengths[n]
            value_gradient[6 * n + 3 + i] = -value_gradient[6 * n + i]
    return product * scale, value_gradient
