"""Decompositions that halve the image at each scale: Burt and Adelson's pyramids, and Haar's wavelet."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import cv2
import numpy as np

_CORNERS = tuple(np.s_[row::2, column::2] for row in (0, 1) for column in (0, 1))


def gaussian_pyramid(image: np.ndarray, levels: int) -> list[np.ndarray]:
    """The image and ever smaller copies of it, `levels` arrays in all."""
    pyramid = [image]
    for _ in range(levels - 1):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    return pyramid


def laplacian_pyramid(image: np.ndarray, levels: int) -> list[np.ndarray]:
    """Details from fine to coarse and then the residual, `levels` arrays in all."""
    blurred = gaussian_pyramid(image, levels)
    return [fine - _expand(coarse, fine.shape) for fine, coarse in pairwise(blurred)] + blurred[-1:]


def collapse(pyramid: Sequence[np.ndarray]) -> np.ndarray:
    """The image of a Laplacian pyramid."""
    image = pyramid[-1]
    for detail in reversed(pyramid[:-1]):
        image = detail + _expand(image, detail.shape)
    return image


def _expand(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.pyrUp(coarse)[: shape[0], : shape[1]]


@dataclass(frozen=True)
class LaplacianPyramid:
    """The pyramid as a `Decomposition`, with `scales` detail bands."""

    scales: int = 4

    def forward(self, image: np.ndarray) -> Iterator[np.ndarray]:
        return reversed(laplacian_pyramid(image, self.scales + 1))

    def inverse(self, bands: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        return collapse(list(bands)[::-1])


@dataclass(frozen=True)
class Haar:
    """Three orthonormal detail bands at each scale. The image is mirrored out to a size that halves evenly."""

    scales: int = 4

    def forward(self, image: np.ndarray) -> Iterator[np.ndarray]:
        low = np.pad(image, [(0, -side % 2**self.scales) for side in image.shape], "symmetric")
        details: list[np.ndarray] = []
        for _ in range(self.scales):
            low, *coarser = _butterfly([low[corner] for corner in _CORNERS])
            details = coarser + details
        return iter([low, *details])

    def inverse(self, bands: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        remaining = iter(bands)
        image = next(remaining)
        for _ in range(self.scales):
            quarters = _butterfly([image, *islice(remaining, 3)])
            image = np.empty_like(image, shape=(2 * image.shape[0], 2 * image.shape[1]))
            for corner, quarter in zip(_CORNERS, quarters, strict=True):
                image[corner] = quarter
        return image[: shape[0], : shape[1]]


def _butterfly(quarters: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Sums and differences along both axes. It is its own inverse."""
    a, b, c, d = quarters
    top, bottom = (a + b, a - b), (c + d, c - d)
    return [(top[0] + bottom[0]) / 2, (top[1] + bottom[1]) / 2, (top[0] - bottom[0]) / 2, (top[1] - bottom[1]) / 2]
