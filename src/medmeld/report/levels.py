"""A third layer, drawn over two others at a few levels: as isolines, or filled where it reaches them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.display.pair import Source
from medmeld.report.legend import round_step

Style = Literal["isolines", "thresholded"]

# From the highest level down. The first serves alone for electrodes, so it is far from the colours of uptake.
LEVEL_COLOURS = "#00e5ff", "#4dff88", "#f2ff4d", "#ffa64d", "#ff66d9", "#9d8cff", "#ffffff", "#a0a0a0"
FILL_OPACITY = 0.65

_BONE_HU, _METAL_HU = 300, 2500  # The densest bone stays under 2000, and a CT's scale may end at 3071.
_MOST_STEPS = 6


class Levels(NamedTuple):
    """Values in rising order, in the layer's own units."""

    style: Style
    values: Sequence[float]

    @property
    def colours(self) -> Sequence[str]:
        return LEVEL_COLOURS[len(self.values) - 1 :: -1]


def choose_levels(source: Source, style: Style | None = None, values: Sequence[float] = ()) -> Levels:
    """By default a CT is thresholded at metal if it has any, or else at bone; any other scan has round isolines."""
    if source.image.is_colour:
        raise MedmeldError("A scan in colour has no levels to draw. Choose one of values.")
    if len(values) > len(LEVEL_COLOURS) or not np.isfinite(values).all():
        raise MedmeldError(f"Give at most {len(LEVEL_COLOURS)} levels, as numbers, but got {list(values)}.")
    is_ct, top = source.image.units == "HU", float(np.fmax.reduce(source.image.data, axis=None, initial=0))
    if not len(values) and is_ct:
        values = [_METAL_HU if top > _METAL_HU else _BONE_HU]
    elif not len(values):
        step = round_step((top or 1) / _MOST_STEPS)
        values = [float(f"{step * count:g}") for count in range(1, max(2, int(top / step) + 1))]
    return Levels(style or ("thresholded" if is_ct else "isolines"), sorted(set(map(float, values))))
