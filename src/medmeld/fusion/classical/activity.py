"""Activity measures: how much each coefficient of a float32 band has to show. Borders are mirrored."""

from collections.abc import Callable

import cv2
import numpy as np

from medmeld.system.compiled import kernel

Activity = Callable[[np.ndarray], np.ndarray]
NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
_MIRROR = cv2.BORDER_REFLECT
_BINOMIAL = np.array([1, 2, 1], np.float32) / 4
_THIRDS = np.full(3, 1 / 3, np.float32)


def local_mean(band: np.ndarray) -> np.ndarray:
    """The 3 x 3 mean. It keeps no running sum, so it never goes below zero by rounding."""
    return cv2.sepFilter2D(band, -1, _THIRDS, _THIRDS, borderType=_MIRROR)


def binomial_mean(band: np.ndarray) -> np.ndarray:
    """The 3 x 3 mean with weights 1, 2, 1 along each axis."""
    return cv2.sepFilter2D(band, -1, _BINOMIAL, _BINOMIAL, borderType=_MIRROR)


def gaussian(band: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(band, (0, 0), sigma, borderType=_MIRROR)


def magnitude(band: np.ndarray) -> np.ndarray:
    return np.abs(band)


def local_peak(band: np.ndarray) -> np.ndarray:
    """The largest magnitude within 3 x 3."""
    return cv2.dilate(np.abs(band), NEIGHBOURHOOD)


def local_energy(band: np.ndarray) -> np.ndarray:
    return local_mean(band * band)


def local_amplitude(band: np.ndarray) -> np.ndarray:
    return np.sqrt(local_energy(band))


def local_deviation(band: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(local_energy(band) - local_mean(band) ** 2, 0))


def spatial_frequency(band: np.ndarray) -> np.ndarray:
    padded = pad(band)
    return np.sqrt(local_mean((band - padded[:-2, 1:-1]) ** 2 + (band - padded[1:-1, :-2]) ** 2))


def modified_laplacian(band: np.ndarray) -> np.ndarray:
    """Sum-modified Laplacian (SML): the 3 x 3 mean of the absolute second differences along both axes."""
    across, down = (cv2.Sobel(band, -1, order, 2 - order, ksize=1, borderType=_MIRROR) for order in (2, 0))
    return local_mean(np.abs(across) + np.abs(down))


def receptive_field(band: np.ndarray) -> np.ndarray:
    """The response of a cell with a centre, an inhibiting surround and a wide field that disinhibits it."""
    return np.abs(gaussian(band, 1) - gaussian(band, 3) + gaussian(band, 6) / 2)


def variation_in_squares(band: np.ndarray) -> np.ndarray:
    """Sum of variation in squares (SVS): Ganasala and Kumar's Eqs. 13 to 15."""
    return binomial_mean(_neighbour_differences(pad(band * band), np.float32(1)))


def directional_gradients(band: np.ndarray) -> np.ndarray:
    """Sum of directional gradients (SDG): Ganasala and Kumar's Eqs. 8 to 12."""
    return _directional_gradients(pad(band))


def energy_times_structure(band: np.ndarray) -> np.ndarray:
    """The low-band measure of Yin et al. 2019, as their program computes it.

    It is the weighted local energy (WLE) times the weighted sum of eight-neighbour modified Laplacians (WSEML).
    """
    squares = cv2.copyMakeBorder(band * band, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    squares[[0, 0, -1, -1], [0, -1, 0, -1]] = 0  # Their padding leaves the corners empty.
    structure = np.sqrt(local_mean(_neighbour_differences(pad(band), np.float32(0.5**0.5))))
    return binomial_mean(squares)[1:-1, 1:-1] * binomial_mean(structure)


def pad(band: np.ndarray) -> np.ndarray:
    """The band with one mirrored pixel on every side."""
    return cv2.copyMakeBorder(band, 1, 1, 1, 1, _MIRROR)


@kernel
def _neighbour_differences(padded: np.ndarray, corner_weight: np.float32) -> np.ndarray:
    total = np.empty((padded.shape[0] - 2, padded.shape[1] - 2), np.float32)
    for y in range(total.shape[0]):
        above, level, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(total.shape[1]):
            c = level[x + 1]
            sides = abs(c - level[x]) + abs(c - level[x + 2]) + abs(c - above[x + 1]) + abs(c - below[x + 1])
            corners = abs(c - above[x]) + abs(c - above[x + 2]) + abs(c - below[x]) + abs(c - below[x + 2])
            total[y, x] = sides + corner_weight * corners
    return total


@kernel
def directional_gradients_at(padded: np.ndarray, index: np.unsignedinteger, width: int) -> np.floating:
    """SDG at one place in a flattened, padded band."""

    def gradient(offset: int) -> np.floating:
        before = padded[index] - padded[np.uintp(index - offset)]
        after = padded[index] - padded[np.uintp(index + offset)]
        return np.sqrt(before * before + after * after)

    return gradient(width) + gradient(1) + np.float32(0.5**0.5) * (gradient(width + 1) + gradient(width - 1))


@kernel
def _directional_gradients(padded: np.ndarray) -> np.ndarray:
    total = np.empty((padded.shape[0] - 2, padded.shape[1] - 2), np.float32)
    flat, width = padded.ravel(), padded.shape[1]
    for y in range(total.shape[0]):
        for x in range(total.shape[1]):
            total[y, x] = directional_gradients_at(flat, np.uint32((y + 1) * width + x + 1), width)
    return total
