"""Local means, variances and covariances, at the window positions that lie wholly inside the image."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from medmeld.system.compiled import fast_kernel, kernel

_STRIP_ROWS = 32  # The statistics of so few rows stay in the cache, and their memory is used again.


class Moments(NamedTuple):
    """The local statistics of two images."""

    mean_x: np.ndarray
    mean_y: np.ndarray
    variance_x: np.ndarray
    variance_y: np.ndarray
    covariance: np.ndarray


@cache
def gaussian(size: int, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return weights / weights.sum()


def uniform(size: int) -> np.ndarray:
    return np.full(size, 1 / size)


def moments(images: Sequence[np.ndarray], window: np.ndarray) -> list[Moments]:
    """Each of `images` paired with the last, whose own statistics are computed once."""
    means = [local_mean(image, window, 1) for image in images]
    variances = [_covariance(image, image, mean, mean, window) for image, mean in zip(images, means, strict=True)]
    return [
        Moments(mean, means[-1], variance, variances[-1], _covariance(image, images[-1], mean, means[-1], window))
        for image, mean, variance in zip(images[:-1], means, variances, strict=False)
    ]


def moments_in_strips(images: Sequence[np.ndarray], window: np.ndarray) -> Iterator[list[Moments]]:
    """`moments`, a few rows at a time, without the windows at either end in which every image is black."""
    reach, is_shown = len(window) - 1, np.logical_or.reduce([image > 0 for image in images])
    for top in range(0, len(is_shown) - reach, _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS + reach)
        if len(shown := np.flatnonzero(is_shown[rows].any(axis=0))):
            columns = slice(max(0, shown[0] - reach), shown[-1] + reach + 1)
            yield moments([image[rows, columns].copy() for image in images], window)


def window_count(image: np.ndarray, window: np.ndarray) -> int:
    return (image.shape[0] - len(window) + 1) * (image.shape[1] - len(window) + 1)


def _covariance(x: np.ndarray, y: np.ndarray, mean_x: np.ndarray, mean_y: np.ndarray, window: np.ndarray) -> np.ndarray:
    covariance = local_mean(x * y, window, 1)
    _subtract_product(covariance.ravel(), mean_x.ravel(), mean_y.ravel())
    return covariance


@kernel
def _subtract_product(total: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] -= x[i] * y[i]


@fast_kernel
def local_mean(image: np.ndarray, window: np.ndarray, row_step: int) -> np.ndarray:
    """A symmetric, separable filter, on every `row_step`-th row. Direct sums keep black areas exactly zero."""
    size, width = len(window), image.shape[1]
    means = np.empty(((image.shape[0] - size) // row_step + 1, width - size + 1))
    line = np.empty(width)
    middle = window[size // 2] * (size % 2)
    for row in range(len(means)):
        top, mean = row * row_step, means[row]
        centre = image[top + size // 2]
        for j in range(width):
            line[j] = middle * centre[j]
        for k in range(size // 2):
            weight, first, last = window[k], image[top + k], image[top + size - 1 - k]
            for j in range(width):
                line[j] += weight * (first[j] + last[j])
        centre = line[size // 2 :]
        for j in range(len(mean)):
            mean[j] = middle * centre[j]
        for k in range(size // 2):
            weight, first, last = window[k], line[k:], line[size - 1 - k :]
            for j in range(len(mean)):
                mean[j] += weight * (first[j] + last[j])
    return means
