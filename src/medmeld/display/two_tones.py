"""The tint that says which of two grey scans is the brighter."""

import numpy as np

from medmeld.display.colour_maps import luma

# Orange and azure differ along the blue-yellow axis, which red-green colour blindness leaves intact. This is how far
# red lies above blue where the other scan is white and the anatomy black.
_FULL_WARMTH = 0.4
_DEEPENING = 1.6  # For each unit of warmth, the orange is this much darker than the mid-grey that it tints.
_ROUNDING_LEVELS, _ROUNDING_SHARE = 2, 0.01  # Rounding to 8 bits can add this much to red + blue - 2 green.


def tinted(grey: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """`grey` as RGB: towards orange where `excess`, the other scan less the anatomy, is positive, else azure."""
    half = _FULL_WARMTH / 2 * excess
    centred = 2 * grey - 1
    # Only the ends of the range are drawn in to make room, so that soft tissue keeps its contrast.
    green = grey - np.abs(half * centred) * centred - 2 * _DEEPENING * np.maximum(half, 0) * grey * (1 - grey)
    return np.moveaxis(np.stack([green + half, green, green - half]), 0, -1).clip(0, 1)


def azure_by(grey: np.ndarray, chroma: np.ndarray | float) -> np.ndarray:
    """`grey` as RGB of the same brightness, moved towards azure by `chroma` or as far as the gamut allows."""
    step = np.array([-1, 0, 1], np.float32)
    step -= luma(step)
    chroma = np.minimum(chroma, np.minimum(grey / -step[0], (1 - grey) / step[2]))
    return np.moveaxis(np.stack([grey + chroma * part for part in step]), 0, -1)


def has_only_two_tones(rgb: np.ndarray) -> bool:
    """Whether every colour is grey, or could have come from `tinted` or `azure_by`: green midway between the others."""
    sample = rgb[(slice(None, None, 3),) * (rgb.ndim - 1)].astype(np.float32)
    red, green, blue = np.moveaxis(sample, -1, 0)
    allowed = _ROUNDING_LEVELS if rgb.dtype.kind in "iu" else _ROUNDING_SHARE * sample.max()
    return bool(np.abs(red + blue - 2 * green).max() <= allowed)
