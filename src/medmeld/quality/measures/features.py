"""Feature mutual information, in Haghighat and Razian's fast form."""

import numpy as np

from medmeld.quality.measures.triple import Triple
from medmeld.system.compiled import kernel


def fmi(triple: Triple) -> float:
    return _of_features(*triple.images)


def fmi_gradient(triple: Triple) -> float:
    return _of_features(*np.gradient(triple.images, axis=2))


def fmi_dct(triple: Triple) -> float:
    from scipy.fft import dctn

    return _of_features(*(dctn(image, norm="ortho") for image in triple.images))


def _of_features(a: np.ndarray, b: np.ndarray, f: np.ndarray) -> float:
    return (_mean_score(a, f) + _mean_score(b, f)) / 2


@kernel
def _mean_score(source: np.ndarray, fused: np.ndarray) -> float:
    rows, columns = source.shape[0] - 2, source.shape[1] - 2
    p, q, p_sums, q_sums, bound = np.empty(9), np.empty(9), np.zeros(10), np.zeros(10), np.zeros((10, 10))
    total = 0.0
    for i in range(rows):
        for j in range(columns):
            is_same = True
            for k in range(9):
                p[k], q[k] = source[i + k % 3, j + k // 3], fused[i + k % 3, j + k // 3]
                is_same &= p[k] == q[k]
            total += 1.0 if is_same else _score(p, q, p_sums, q_sums, bound)
    return total / (rows * columns)


@kernel
def _to_distribution(values: np.ndarray, sums: np.ndarray) -> tuple[bool, float, float]:
    """Make a window into a distribution on 1 to 9, in place. Gives whether it was flat, its spread and entropy."""
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    total = mean = square = entropy = 0.0
    for k in range(9):
        values[k] = (values[k] - low) / (high - low) if high > low else 1.0
        total += values[k]
    for k in range(9):
        values[k] /= total
        sums[k + 1] = sums[k] + values[k]
        mean += (k + 1) * values[k]
        square += (k + 1) ** 2 * values[k]
        entropy += _surprise(values[k])
    return high == low, np.sqrt(max(square - mean * mean, 0.0)), entropy


@kernel
def _surprise(share: float) -> float:
    return -share * np.log2(abs(share)) if share else 0.0


@kernel
def _score(p: np.ndarray, q: np.ndarray, p_sums: np.ndarray, q_sums: np.ndarray, bound: np.ndarray) -> float:
    p_is_flat, p_spread, p_entropy = _to_distribution(p, p_sums)
    q_is_flat, q_spread, q_entropy = _to_distribution(q, q_sums)
    if p_is_flat or q_is_flat:
        return 1.0 if p_is_flat and q_is_flat else 0.0
    pq = pp = qq = 0.0
    for k in range(9):
        x, y = p[k] - 1 / 9, q[k] - 1 / 9
        pq, pp, qq = pq + x * y, pp + x * x, qq + y * y
    covariance = pq / np.sqrt(pp * qq) * p_spread * q_spread
    if covariance == 0:
        return 0.0
    # The joint distribution mixes independence with the Frechet bound, so as to have this covariance.
    bound_covariance = 0.0
    for i in range(1, 10):
        for j in range(1, 10):
            bound[i, j] = min(p_sums[i], q_sums[j]) if pq > 0 else max(p_sums[i] + q_sums[j] - 1, 0.0)
            bound_covariance += bound[i, j] - p_sums[i] * q_sums[j]
    mix = covariance / bound_covariance
    joint_entropy = 0.0
    for i in range(9):
        for j in range(9):
            step = bound[i + 1, j + 1] - bound[i, j + 1] - bound[i + 1, j] + bound[i, j]
            joint_entropy += _surprise(mix * step + (1 - mix) * p[i] * q[j])
    return 2 * (1 - joint_entropy / (p_entropy + q_entropy))
