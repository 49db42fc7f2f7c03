"""Giving a colour picture a new intensity while it keeps its hue.

Every model here moves a pixel to `new intensity + gain * (RGB - old intensity)`. They differ only in what
they call intensity and in the gain, so none needs to compute a hue angle.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from medmeld.display.colour_maps import luma

# A pixel whose channels differ by less than this may owe its hue to rounding or compression.
TRUSTED_CHROMA = 16 / 255
_TINY = 1e-20

# (old intensity, new intensity, darkest channel, brightest channel)
Gain = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ColourModel:
    """What counts as intensity, and how chroma follows it. With no `gain`, chroma stays as it is."""

    intensity: Callable[[np.ndarray], np.ndarray]
    gain: Gain | None = None

    def substitute(self, rgb: np.ndarray, intensity: np.ndarray, *, guard: bool = True) -> np.ndarray:
        """`rgb`, whose last axis is colour, with a new intensity. Only INIHS always stays from 0 to 1.

        Args:
            rgb: Colours from 0 to 1.
            intensity: The new intensity of each pixel.
            guard: Do not amplify faint chroma, which would turn near-black pixels into vivid specks.
        """
        old = self.intensity(rgb)
        channels = [rgb[..., channel] for channel in range(3)]
        if self.gain is None:
            change = intensity - old
            return np.stack([channel + change for channel in channels], axis=-1)
        red, green, blue = channels = [np.array(channel) for channel in channels]
        darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
        new = intensity.clip(0, 1)
        # The mean of three equal channels can differ from them by rounding, which a gain would amplify.
        gain = self.gain(old, new, darkest, brightest) * (brightest > darkest)
        if guard:
            trust = ((brightest - darkest) / TRUSTED_CHROMA - 1).clip(0, 1)
            gain = np.minimum(gain, 1 + trust * np.maximum(gain - 1, 0))
        return np.stack([new + gain * (channel - old) for channel in channels], axis=-1)


def _mean(rgb: np.ndarray) -> np.ndarray:
    return (rgb[..., 0] + rgb[..., 1] + rgb[..., 2]) / 3


def _proportional(old: np.ndarray, new: np.ndarray, darkest: np.ndarray, brightest: np.ndarray) -> np.ndarray:
    return new / np.maximum(old, _TINY)


def _within_gamut(old: np.ndarray, new: np.ndarray, darkest: np.ndarray, brightest: np.ndarray) -> np.ndarray:
    below, above = np.maximum(old - darkest, _TINY), np.maximum(brightest - old, _TINY)

    def room(intensity: np.ndarray) -> np.ndarray:
        """How many times the pixel's chroma fits between this grey and the surface of the RGB cube."""
        return np.minimum(intensity / below, (1 - intensity) / above)

    return room(new) / np.maximum(room(old), 1)


LUMA = ColourModel(luma)  # YIQ, YUV and YCbCr all give this result.
LINEAR_IHS = ColourModel(_mean)
NIHS = ColourModel(_mean, _proportional)
# This follows Chien and Tsai (2014), with the exact boundary between its halves.
INIHS = ColourModel(_mean, _within_gamut)
