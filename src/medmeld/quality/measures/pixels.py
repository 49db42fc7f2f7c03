"""Metrics of pixel values and their differences: information, contrast, sharpness, correlation and error."""

import cv2
import numpy as np

from medmeld.quality.measures.triple import Triple, shared
from medmeld.system.compiled import fast_kernel, kernel


@kernel
def _histograms(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts of `x`'s levels, and of the pairs of levels that occur."""
    joint = np.zeros(256 * 256, np.int32)
    for i in range(len(x)):
        joint[int(x[i]) * 256 + int(y[i])] += 1
    single = np.zeros(256, np.int32)
    used = 0
    for pair in range(len(joint)):
        count = joint[pair]
        single[pair >> 8] += count
        joint[used] = count
        used += count > 0
    return single, joint[:used]


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return 0.0 - (shares * np.log2(shares)).sum()


@shared
def entropy(triple: Triple) -> float:
    return _entropy(np.bincount(triple.f.astype(np.intp).ravel()))


@shared
def _entropies(triple: Triple) -> np.ndarray:
    """For each source, its entropy and its joint entropy with the fused image."""
    return np.array([[*map(_entropy, _histograms(x.ravel(), triple.f.ravel()))] for x in (triple.a, triple.b)]).T


def mutual_information(triple: Triple) -> float:
    single, joint = _entropies(triple)
    return (single + entropy(triple) - joint).sum()


def normalised_mutual_information(triple: Triple) -> float:
    single, joint = _entropies(triple)
    return 2 * (1 - joint / (single + entropy(triple))).sum()


@fast_kernel
def _sums(a: np.ndarray, b: np.ndarray, f: np.ndarray) -> tuple[float, ...]:
    """Of each image and of each product of two. They are whole numbers, and so exact."""
    sum_a = sum_b = sum_f = aa = ab = af = bb = bf = ff = 0.0
    for i in range(len(f)):
        x, y, z = a[i], b[i], f[i]
        sum_a, sum_b, sum_f = sum_a + x, sum_b + y, sum_f + z
        aa, ab, af, bb, bf, ff = aa + x * x, ab + x * y, af + x * z, bb + y * y, bf + y * z, ff + z * z
    return sum_a, sum_b, sum_f, aa, ab, af, ab, bb, bf, af, bf, ff


@shared
def _totals(triple: Triple) -> tuple[np.ndarray, np.ndarray]:
    """The sums of A, B and F, and of their products, as Python integers so that a flat image has no variance at all."""
    totals = np.array([*map(int, _sums(triple.a.ravel(), triple.b.ravel(), triple.f.ravel()))], object)
    return totals[:3], totals[3:].reshape(3, 3)


def _covariances(triple: Triple) -> np.ndarray:
    """Between A, B and F, times the squared number of pixels."""
    sums, products = _totals(triple)
    return triple.f.size * products - np.outer(sums, sums)


def _correlation(triple: Triple, x: tuple[int, int, int], y: tuple[int, int, int]) -> float:
    """Pearson's r between two weighted sums of A, B and F."""
    matrix = _covariances(triple)
    return float(x @ matrix @ y) / np.sqrt(float((x @ matrix @ x) * (y @ matrix @ y)))


def standard_deviation(triple: Triple) -> float:
    return np.sqrt(float(_covariances(triple)[2, 2])) / triple.f.size


def correlation(triple: Triple) -> float:
    return (_correlation(triple, (1, 0, 0), (0, 0, 1)) + _correlation(triple, (0, 1, 0), (0, 0, 1))) / 2


def scd(triple: Triple) -> float:
    return _correlation(triple, (0, -1, 1), (1, 0, 0)) + _correlation(triple, (-1, 0, 1), (0, 1, 0))


def mean_squared_error(triple: Triple) -> float:
    products = _totals(triple)[1]
    return sum(error @ products @ error for error in ((1, 0, -1), (0, 1, -1))) / (2 * triple.f.size)


def psnr(triple: Triple) -> float:
    return 10 * np.log10(np.divide(255**2, mean_squared_error(triple)))


def spatial_frequency(triple: Triple) -> float:
    f = triple.f
    return np.sqrt((cv2.norm(f[1:], f[:-1], cv2.NORM_L2SQR) + cv2.norm(f[:, 1:], f[:, :-1], cv2.NORM_L2SQR)) / f.size)


def average_gradient(triple: Triple) -> float:
    return _mean_step(triple.f)


@fast_kernel
def _mean_step(image: np.ndarray) -> float:
    rows, columns = image.shape[0] - 1, image.shape[1] - 1
    total = 0.0
    for i in range(rows):
        row, below = image[i], image[i + 1]
        for j in range(columns):
            total += np.sqrt(((row[j + 1] - row[j]) ** 2 + (below[j] - row[j]) ** 2) / 2)
    return total / (rows * columns)


def average_gradient_central(triple: Triple) -> float:
    down, across = np.gradient(triple.f)
    return np.sqrt((down**2 + across**2) / 2).mean()


def spectral_discrepancy(triple: Triple) -> float:
    return cv2.norm(triple.f, triple.b, cv2.NORM_L1) / triple.f.size


def bias(triple: Triple) -> float:
    total = triple.b.sum()
    return abs(total - triple.f.sum()) / total if total else np.nan


def fcc(triple: Triple) -> float:
    detail = _laplacian(triple.a)
    return _correlation(Triple(detail, detail, _laplacian(triple.f)), (1, 0, 0), (0, 0, 1))


@fast_kernel
def _laplacian(image: np.ndarray) -> np.ndarray:
    detail = np.empty((image.shape[0] - 2, image.shape[1] - 2))
    for i in range(len(detail)):
        above, row, below, out = image[i], image[i + 1], image[i + 2], detail[i]
        for j in range(len(out)):
            around = (
                above[j] + above[j + 1] + above[j + 2] + row[j] + row[j + 2] + below[j] + below[j + 1] + below[j + 2]
            )
            out[j] = 8 * row[j + 1] - around
    return detail
