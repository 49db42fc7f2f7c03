"""Colouring a functional scan. Black stands for no colour: fusion shows the anatomy alone there."""

from functools import cache

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.display.windows import PRESETS, Window

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_STEPS = 1024  # With four colours to a grey level, none shows as a band.
_LEVELS = np.linspace(0, 1, _STEPS)
# By SUV. These were the only colours of earlier releases, whose records name them.
_UPTAKE_COLOURS = {
    0.15: (0, 0, 0),
    0.3: (7, 6, 6),
    0.55: (46, 36, 37),
    0.8: (66, 41, 46),
    1.3: (121, 15, 42),
    2: (194, 0, 62),
    3: (244, 42, 30),
    4.5: (255, 110, 0),
    7: (255, 166, 0),
    10: (255, 204, 0),
    15: (255, 246, 0),
    21: (255, 255, 90),
    30: (255, 255, 190),
}
# By SUV. Colour comes in slowly, so that the liver and the blood, near 2, do not draw the eye from a tumour.
_TRUNK_COLOURS = {
    0.15: (0, 0, 0),
    0.3: (9, 8, 8),
    0.55: (28, 23, 25),
    0.8: (41, 30, 37),
    1.3: (62, 31, 52),
    2: (86, 32, 62),
    2.5: (112, 32, 62),
    3: (158, 36, 58),
    4.5: (224, 84, 26),
    7: (246, 152, 6),
    10: (253, 200, 0),
    15: (255, 248, 0),
    21: (255, 255, 90),
    30: (255, 255, 190),
}
# A limb has no such organ, and a sarcoma may be no hotter than the liver. So the same hues come in sooner.
_LIMB_COLOURS = _TRUNK_COLOURS | {
    0.3: (15, 14, 8),
    0.55: (48, 31, 25),
    0.8: (56, 28, 56),
    1.3: (108, 7, 90),
    2: (178, 0, 78),
    2.5: (202, 24, 66),
    3: (212, 44, 48),
    4.5: (226, 92, 21),
}
# In shares of the uptake of healthy cortex. The scalp lies below a third, and little but a lesion above red.
BRAIN_RED, BRAIN_LESION, BRAIN_TOP = 1.2, 1.42, 1.65
_BRAIN_COLOURS = {
    0.1: (0, 0, 0),
    0.36: (27, 28, 36),
    0.45: (30, 42, 116),
    0.54: (22, 72, 188),
    0.64: (0, 126, 160),
    0.77: (0, 150, 30),
    0.92: (158, 150, 0),
    1.05: (208, 98, 0),
    BRAIN_RED: (222, 22, 18),
    BRAIN_LESION: (230, 30, 180),
    BRAIN_TOP: (255, 180, 255),
}
# Each of our own maps, with the scale that its colours were chosen for.
OWN_MAPS = {
    "brain": (_BRAIN_COLOURS, Window(0, BRAIN_TOP)),
    "trunk": (_TRUNK_COLOURS, PRESETS["suv"]),
    "limb": (_LIMB_COLOURS, PRESETS["suv"]),
    "uptake": (_UPTAKE_COLOURS, PRESETS["suv"]),
}
_FADE = 0.05  # Any other map fades in from black over this share of the window.
_SIGNED_FADE = (0.02, 0.4)  # In a signed window it does so between these shares of the way from zero to either end.
_NEUTRAL_CHROMA = 0.3  # In the middle of a diverging map, the channels differ by less than this.


@cache
def colour_table(name: str, is_signed: bool = False) -> np.ndarray:
    """A colour map as `(1024, 3)` float32, faded to black at zero: its first row, or its middle if it is signed."""
    colours = _colours(name)
    if not is_signed:
        return (colours * np.minimum(_LEVELS / _FADE, 1)[:, None]).astype(np.float32)
    distance = np.abs(2 * _LEVELS - 1)[:, None]
    # Most diverging maps are palest at zero, and their white would draw a ring around every blob.
    colours -= (1 - distance**2) * colours.min(axis=1, keepdims=True)
    return (colours * np.interp(distance, _SIGNED_FADE, (0, 1))).astype(np.float32)


def colourise(levels: np.ndarray, name: str, is_signed: bool = False) -> np.ndarray:
    """Levels from 0 to 1 as RGB."""
    return colour_table(name, is_signed).take(_table_rows(levels), axis=0)


def colour_planes(levels: np.ndarray, name: str, is_signed: bool = False) -> np.ndarray:
    """`colourise` with the colours first: a plane each of red, green and blue."""
    return colour_table(name, is_signed).T.take(_table_rows(levels), axis=1)


def _table_rows(levels: np.ndarray) -> np.ndarray:
    return (levels * (_STEPS - 1) + 0.5).astype(np.intp)


def is_diverging(name: str) -> bool:
    """Whether a map runs from one colour through a neutral middle to another."""
    first, middle, last = np.ptp(_colours(name)[[0, _STEPS // 2, -1]], axis=1)
    return bool(middle < min(_NEUTRAL_CHROMA, first, last))


def luma(rgb: np.ndarray) -> np.ndarray:
    """BT.601 brightness of an array whose last axis is RGB."""
    return rgb[..., 0] * LUMA_WEIGHTS[0] + rgb[..., 1] * LUMA_WEIGHTS[1] + rgb[..., 2] * LUMA_WEIGHTS[2]


def _colours(name: str) -> np.ndarray:
    if name in OWN_MAPS:
        by_value, scale = OWN_MAPS[name]
        stops, colours = scale.levels(np.array(list(by_value))), np.array(list(by_value.values())) / 255
    else:
        import matplotlib

        if name not in matplotlib.colormaps:
            raise MedmeldError(
                f"No colour map is called {name!r}. Use {', '.join(OWN_MAPS)} or one of Matplotlib's, such as inferno."
            )
        stops = np.linspace(0, 1, 256)
        colours = matplotlib.colormaps[name](stops)[:, :3]
    return np.stack([np.interp(_LEVELS, stops, channel) for channel in colours.T], axis=1)
