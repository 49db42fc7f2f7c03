"""Channels and levels, for pictures and colour volumes alike."""

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image

_OVERSHOOT = 0.01  # Arithmetic may leave the range 0 to 1 by this much.


def over_black(channels: np.ndarray) -> np.ndarray:
    """Grey or RGB as it is seen on a black screen, if the last of 2 or 4 channels is opacity."""
    if channels.shape[-1] in (1, 3):
        return channels
    colour, opacity = channels[..., :-1], channels[..., -1:]
    if channels.dtype.kind == "f":
        return colour * opacity
    return np.rint(colour * (opacity / np.float32(np.iinfo(channels.dtype).max))).astype(channels.dtype)


def without_idle_colour(channels: np.ndarray) -> np.ndarray:
    """Drop the last axis if all its channels are the same."""
    first = channels[..., 0]
    if all(np.array_equal(first, channels[..., index]) for index in range(1, channels.shape[-1])):
        return first.copy(order="K")
    return channels


def as_levels(image: Image, deepest: type[np.uint8 | np.uint16]) -> np.ndarray:
    """The image as unsigned whole numbers. Floating-point values within 0 to 1 become 0 to 255."""
    data, top = image.data, np.iinfo(deepest).max
    if data.dtype in (np.uint8, deepest):
        return data
    low, high = float(data.min()), float(data.max())
    if data.dtype.kind in "bf" and not image.units and low > -_OVERSHOOT and high < 1 + _OVERSHOOT:
        return np.rint(data.clip(0, 1) * np.float32(255)).astype(np.uint8)
    if not (low > -0.5 and high < top + 0.5) or (image.units and (data % 1).any()):
        remedy = "Scale it to 8 bits first." if image.is_volume else "Scale it first, or save a TIFF, which can."
        raise MedmeldError(f"This format holds whole numbers from 0 to {top}, not {low:g} to {high:g}. {remedy}")
    return np.rint(data).astype(np.uint8 if high < 255.5 else deepest)
