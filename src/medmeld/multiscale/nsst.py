"""The nonsubsampled shearlet transform (NSST), as the toolbox of Easley, Labate and Lim 2008 computes it.

Bands are real, so one complex Fourier transform carries two directions, as its real and imaginary parts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from medmeld.multiscale.atrous import AtrousPyramid
from medmeld.multiscale.decomposition import add_up

_FAST_MULTIPLE = 8  # At a side that is no multiple of this, such as 540, the FFT takes up to twice as long.


class Scale(NamedTuple):
    """How one scale is split: into an even number of `directions`, by filters of `size` by `size` taps."""

    directions: int
    size: int


@dataclass(frozen=True)
class Nsst:
    """The NSST whose bands line up with the image and add up to their scale's detail.

    Attributes:
        pyramid: Splits the scales.
        scales: From coarse to fine.
        border: How the shear filters see past the edge, in OpenCV's terms. The toolbox wraps round or pads
            with zeros; the first draws a ghost of the opposite edge on a cropped scan, and the second a line.
    """

    pyramid: AtrousPyramid
    scales: tuple[Scale, ...]
    border: int = cv2.BORDER_REFLECT

    def forward(self, image: np.ndarray) -> Iterator[np.ndarray]:
        low, *details = self.pyramid.split(image, len(self.scales))
        yield low
        for scale, detail in zip(self.scales, details, strict=True):
            margin = scale.size - 1
            inside = tuple(slice(margin, margin + side) for side in image.shape)
            shape = _fast_shape((side + margin for side in image.shape), _FAST_MULTIPLE)
            yield from _directional_bands(_pad(detail, shape, margin // 2, self.border), scale, inside, tight=False)

    def inverse(self, bands: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        remaining = iter(bands)
        low = next(remaining)
        return self.pyramid.merge([low, *(add_up(islice(remaining, scale.directions)) for scale in self.scales)])


@dataclass(frozen=True)
class TightNsst:
    """The NSST whose bands share out their scale's energy. They are displaced by half a filter, and wrap round.

    A size that would make the FFT slow is mirrored out to the next quick one, which the detail bands then have.
    """

    pyramid: AtrousPyramid
    scales: tuple[Scale, ...]

    def forward(self, image: np.ndarray) -> Iterator[np.ndarray]:
        low, *details = self.pyramid.split(image, len(self.scales))
        yield low
        for scale, detail in zip(self.scales, details, strict=True):
            padded = _pad(detail, _fast_shape(image.shape), 0, cv2.BORDER_REFLECT)
            yield from _directional_bands(padded, scale, np.s_[:, :], tight=True)

    def inverse(self, bands: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        remaining = iter(bands)
        low = next(remaining)
        details = []
        for scale in self.scales:
            spectrum = add_up(
                _dft(_as_complex(next(remaining), next(remaining)), cv2.DFT_SCALE) * response.conj()
                for response in _paired_responses(scale, _fast_shape(shape), low.dtype, tight=True)
            )
            details.append(_dft(spectrum, cv2.DFT_INVERSE).real[: shape[0], : shape[1]])
        return self.pyramid.merge([low, *details])


def _directional_bands(
    padded: np.ndarray, scale: Scale, inside: tuple[slice, ...], *, tight: bool
) -> Iterator[np.ndarray]:
    spectrum = _dft(_as_complex(padded), cv2.DFT_SCALE)
    product = np.empty_like(spectrum)
    for response in _paired_responses(scale, padded.shape, padded.dtype, tight=tight):
        pair = _dft(np.multiply(spectrum, response, out=product), cv2.DFT_INVERSE)[inside]
        yield pair.real.copy()
        yield pair.imag.copy()


@lru_cache(maxsize=4)
def _paired_responses(scale: Scale, shape: tuple[int, ...], dtype: np.dtype, *, tight: bool) -> np.ndarray:
    """The spectrum of each shear filter plus i times that of the next, with their first taps at the origin."""
    filters = np.zeros((scale.directions, *shape), dtype)
    # A filter that is wider than the image wraps round it.
    rows, columns = np.ix_(*(np.arange(scale.size) % side for side in shape))
    for wrapped, taps in zip(filters, shear_filters(scale.size, scale.directions), strict=True):
        np.add.at(wrapped, (rows, columns), taps)
    responses = [_dft(_as_complex(wrapped)) for wrapped in filters]
    paired = np.array([first + 1j * second for first, second in zip(responses[::2], responses[1::2], strict=True)])
    if tight:
        paired /= np.sqrt(add_up(np.abs(response) ** 2 for response in responses))
    paired.flags.writeable = False
    return paired


def _as_complex(real: np.ndarray, imaginary: np.ndarray | None = None) -> np.ndarray:
    parts = cv2.merge([real, np.zeros_like(real) if imaginary is None else imaginary])
    return parts.view(np.result_type(real, np.complex64))[..., 0]


def _dft(values: np.ndarray, flags: int = 0) -> np.ndarray:
    """The 2-D transform of a complex array, in place. OpenCV's takes under half the time of NumPy's or SciPy's."""
    parts = values[..., None].view(values.real.dtype)
    return cv2.dft(parts, parts, flags).view(values.dtype)[..., 0]


def _fast_shape(shape: Iterable[int], multiple: int = 1) -> tuple[int, ...]:
    return tuple(multiple * cv2.getOptimalDFTSize(-(-side // multiple)) for side in shape)


def _pad(band: np.ndarray, shape: tuple[int, ...], before: int, border: int) -> np.ndarray:
    below, right = (padded - side - before for side, padded in zip(band.shape, shape, strict=True))
    return cv2.copyMakeBorder(band, before, below, before, right, border)


@cache
def shear_filters(size: int, directions: int) -> np.ndarray:
    """`(directions, size, size)` taps that add up to a unit impulse at `(size // 2, size // 2)`."""
    cells = _pseudo_polar_cells(size).ravel()
    visits = np.bincount(cells)
    masks = [np.bincount(cells, np.repeat(window, size)) / visits for window in _meyer_windows(2 * size, directions)]
    spectra = np.fft.fftshift(np.reshape(masks, (directions, size, size)), axes=(1, 2))
    taps = np.fft.fftshift(np.fft.ifft2(spectra).real, axes=(1, 2))
    taps.flags.writeable = False
    return taps


def _pseudo_polar_cells(size: int) -> np.ndarray:
    """The flat index of each point of `2 * size` lines through the centre of the frequency plane, by angle."""
    along = np.arange(size)

    def across(starts: np.ndarray) -> np.ndarray:
        positions = starts[:, None] + along * (size - 2 * starts[:, None]) / size
        return np.floor(positions + 0.5).astype(int).clip(max=size - 1)

    return np.concatenate([along * size + across(along[::-1]), across(along + 1) * size + along])


def _meyer_windows(lines: int, directions: int) -> np.ndarray:
    """Each direction's weight on each line."""
    width = lines / directions
    position = ((np.arange(lines) - width * np.arange(directions)[:, None] + width / 2) % lines - width / 2) / width
    v = (3 * np.abs(position - 0.5) - 1).clip(0, 1)
    return np.cos(np.pi / 2 * v**4 * (35 - 84 * v + 70 * v**2 - 20 * v**3)) ** 2
