"""The à trous (undecimated) pyramid that splits scales for the shearlet transform."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.polynomial import Polynomial

# All four filters are cubics in one separable blur, so none is ever applied as a 2-D kernel.
_DEGREE = 3
_ROOT_2 = np.sqrt(2)
_LOW_PASS = Polynomial([0, 2 * _ROOT_2 - 1, 2 - 2 * _ROOT_2])
_DUAL_LOW_PASS = Polynomial([0, 6 * _ROOT_2 - 7, 20 - 14 * _ROOT_2, 8 * _ROOT_2 - 12])
_COMPLEMENT = Polynomial([1, -1])
_ANALYSIS_LOW, _ANALYSIS_HIGH, _SYNTHESIS_LOW, _SYNTHESIS_HIGH = (
    np.pad(polynomial.coef.astype(float), (0, _DEGREE - polynomial.degree()))
    for polynomial in (_LOW_PASS, _DUAL_LOW_PASS(_COMPLEMENT), _DUAL_LOW_PASS, _LOW_PASS(_COMPLEMENT))
)


@dataclass(frozen=True)
class AtrousPyramid:
    """A two-channel filter bank whose taps spread twice as wide at each scale. Borders are mirrored."""

    taps: tuple[float, ...]

    def split(self, image: np.ndarray, scales: int) -> list[np.ndarray]:
        """The low band, then details from coarse to fine. They do not add up to the image: use `merge`."""
        details: list[np.ndarray] = []
        for scale in range(scales):
            powers = [image]
            for _ in range(_DEGREE):
                powers.append(self._blur(powers[-1], scale))
            details.insert(0, _weighted_sum(_ANALYSIS_HIGH, powers))
            image = _weighted_sum(_ANALYSIS_LOW, powers)
        return [image, *details]

    def merge(self, bands: Sequence[np.ndarray]) -> np.ndarray:
        """The inverse of `split`."""
        image, *details = bands
        for scale, detail in zip(reversed(range(len(details))), details, strict=True):
            terms = [
                cv2.addWeighted(image, low, detail, high, 0)
                for low, high in zip(_SYNTHESIS_LOW, _SYNTHESIS_HIGH, strict=True)
            ]
            image = terms.pop()
            while terms:
                image = self._blur(image, scale) + terms.pop()
        return image

    def _blur(self, image: np.ndarray, scale: int) -> np.ndarray:
        dilated = np.zeros((1, (len(self.taps) - 1) * 2**scale + 1))
        dilated[0, :: 2**scale] = self.taps
        # `filter2D` skips the holes, which `sepFilter2D` would multiply.
        across = cv2.filter2D(image, -1, dilated, borderType=cv2.BORDER_REFLECT)
        return cv2.filter2D(across, -1, dilated.T, borderType=cv2.BORDER_REFLECT)


def _weighted_sum(weights: Iterable[float], images: Sequence[np.ndarray]) -> np.ndarray:
    a, b, c, d = weights
    return cv2.addWeighted(images[0], a, images[1], b, 0) + cv2.addWeighted(images[2], c, images[3], d, 0)


# The shearlet toolbox gives the pyramids these names.
PYR = AtrousPyramid((1 / 4, 2 / 4, 1 / 4))
MAXFLAT = AtrousPyramid((-1 / 32, 0, 9 / 32, 16 / 32, 9 / 32, 0, -1 / 32))
