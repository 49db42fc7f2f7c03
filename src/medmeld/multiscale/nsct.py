"""The nonsubsampled contourlet transform (NSCT) of da Cunha, Zhou and Do 2006, with closed-form filters.

The image is mirrored at its borders. A mirrored image's spectrum is its cosine transform, so the filtering
is done there at the image's own size. Each direction has a mirror image, and the two share their work: their
responses have the same even part and opposite odd parts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import comb

import numpy as np
from numpy.polynomial.polynomial import polyval

from medmeld.multiscale.decomposition import Additive

# The filters' orders are assumed. A higher order parts bands more sharply, and rings further.
_PYRAMID_ORDER = 2
_WEDGE_ORDER = 8


@dataclass(frozen=True)
class Nsct(Additive):
    """Bands of the image's size that add up to it. `directions` are powers of two from 4, coarse to fine."""

    directions: tuple[int, ...] = (4, 8, 8)

    def forward(self, image: np.ndarray) -> Iterator[np.ndarray]:
        from scipy import fft

        spectrum = fft.dctn(image)
        low, pairs = _responses(self.directions, image.shape, image.dtype)
        yield fft.idctn(spectrum * low, overwrite_x=True)
        for even, odd in pairs:
            shared = fft.idctn(spectrum * even, overwrite_x=True)
            # The sine transform starts at the first frequency above zero.
            opposite = fft.idstn(np.pad((spectrum * odd)[1:, 1:], (0, 1)), overwrite_x=True)
            yield shared - opposite
            yield shared + opposite


@lru_cache(maxsize=2)
def _responses(
    directions: tuple[int, ...], shape: tuple[int, ...], dtype: np.dtype
) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """The low band's response, and the even and odd parts of each pair of directions."""
    rows, columns = np.ix_(*(np.arange(side, dtype=dtype) * (np.pi / side) for side in shape))
    low = np.ones(shape, dtype)
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    for scale, count in enumerate(reversed(directions)):
        u, v = 2**scale * columns, 2**scale * rows
        detail = low
        low = low * _half_band(np.cos(u), _PYRAMID_ORDER) * _half_band(np.cos(v), _PYRAMID_ORDER)
        half = (detail - low) / 2
        cones = _wedges(u, v, count // 2), _wedges(v, u, count // 2)
        pairs[:0] = [
            (half * (cone[k] + cone[-1 - k]), half * (cone[k] - cone[-1 - k]))
            for cone in cones
            for k in range(count // 4)
        ]
    return low, pairs


def _wedges(along: np.ndarray, across: np.ndarray, count: int) -> list[np.ndarray]:
    """The cone of frequencies around one axis, halved again and again, in order of rising slope."""
    wedges = [_half_band((np.cos(across) - np.cos(along)) / 2, _WEDGE_ORDER)]
    while (parents := len(wedges)) < count:
        halves = []
        for k, wedge in enumerate(wedges):
            side = np.sin(along) * np.sin(parents * across - (2 * k + 1 - parents) * along)
            upper = wedge * _half_band(side, _WEDGE_ORDER)
            halves += [wedge - upper, upper]
        wedges = halves
    return wedges


def _half_band(x: np.ndarray, order: int) -> np.ndarray:
    """The maximally flat step from 0 at x = -1 to 1 at x = 1."""
    coefficients = np.array([comb(order - 1 + k, k) for k in range(order)], x.dtype)
    return ((1 + x) / 2) ** order * polyval((1 - x) / 2, coefficients)
