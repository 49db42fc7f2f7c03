"""How well the warped scan matches, over every voxel, with the gradient by each warped value.

Mutual information tells tissues apart over the whole scan. Local correlation follows fine structure, such as a lung's
vessels, and is blind to an MRI's shading. It is squared, since fat is bright in one scan and dark in the other.
"""

import numpy as np

from medmeld.registration.deformable.nodes import Factors, prolong, restrict
from medmeld.registration.kernels import fixed_bins, mutual_information

_BINS = 16  # More would tell noise apart, and not tissues.


class DenseMetric:
    """To be maximised, over the voxels of `fixed` in `mask`. Correlation is taken around each node.

    `correlation` is its weight beside mutual information. Places flatter than `noise` do not correlate.
    """

    def __init__(self, fixed: np.ndarray, mask: np.ndarray, factors: Factors, correlation: float, noise: float) -> None:
        self._weight, self._noise_variance = correlation, np.float32(noise**2)
        self._factors, self._count = factors, int(mask.sum())
        self._rows = np.where(mask, fixed_bins(fixed, _BINS), np.int32(-1)).reshape(-1)
        self._mask = mask.astype(np.float32)
        self._masked = self._mask * fixed
        self._products = np.stack([self._mask, self._masked, self._masked * fixed])
        total, first, second = restrict(self._products, factors)
        self._total = total + np.float32(1e-6)
        self._mean = first / self._total
        self._variance = second / self._total - self._mean**2 + self._noise_variance

    def __call__(self, warped: np.ndarray) -> tuple[float, np.ndarray]:
        information, gradient = mutual_information(self._rows, warped.reshape(-1), _BINS)
        correlation, correlation_gradient = self._correlation(warped)
        correlation_gradient += gradient.reshape(warped.shape)
        return information + correlation, correlation_gradient

    def _correlation(self, warped: np.ndarray) -> tuple[float, np.ndarray]:
        np.multiply(self._mask, warped, out=self._products[0])
        np.multiply(self._products[0], warped, out=self._products[1])
        np.multiply(self._masked, warped, out=self._products[2])
        mean, square, product = restrict(self._products, self._factors) / self._total
        variance, covariance = square - mean**2 + self._noise_variance, product - self._mean * mean
        by_fixed = covariance / (self._variance * variance) * np.float32(self._weight / self._count)
        by_warped = by_fixed * covariance / variance
        terms = 2 * np.stack([by_fixed, -by_warped, by_warped * mean - by_fixed * self._mean])
        first, second, gradient = prolong(terms, warped.shape, self._factors)
        gradient *= self._mask
        gradient += np.multiply(first, self._masked, out=first)
        gradient += np.multiply(second, self._products[0], out=second)
        return float((self._total * by_fixed * covariance).sum(dtype=float)), gradient
