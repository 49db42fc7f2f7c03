"""What the scans are called, and what their greys, colours and lines stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.display.pair import Pair, Source
from medmeld.display.two_tones import tinted
from medmeld.display.windows import LogWindow, Window
from medmeld.fusion.catalogue import built_in
from medmeld.layers.layer import ANATOMICAL, OTHER, AddedScan, titles_of

Style = Literal["isolines", "thresholded"]

# From the highest level down. The first serves alone for electrodes, so it is far from the colours of uptake.
LEVEL_COLOURS = "#00e5ff", "#4dff88", "#f2ff4d", "#ffa64d", "#ff66d9", "#9d8cff", "#ffffff", "#a0a0a0"
FILL_OPACITY = 0.65
_BONE_HU, _METAL_HU = 300, 2500  # The densest bone stays under 2000, and a CT's scale may end at 3071.
_MOST_STEPS = 6
_MOST_TICKS = 5
_LEAST_LOG_TICK = 0.15  # Labels below this share of the bar would run into each other.
_COLOURS = 256


class Tick(NamedTuple):
    position: float  # It runs from 0 at the window's low end to 1 at its high end.
    label: str


@dataclass(frozen=True, eq=False)
class Bar:
    """A colour bar: 8-bit RGB from left to right, and what it stands for."""

    label: str
    colours: np.ndarray
    ticks: list[Tick]

    def css_colour(self, position: float) -> str:
        return f"#{self.colours[round(position * (_COLOURS - 1))].tobytes().hex()}"


class Levels(NamedTuple):
    """How a third layer is drawn over two others. The values rise, and are in the layer's own units."""

    style: Style
    values: Sequence[float]

    @property
    def colours(self) -> Sequence[str]:
        return LEVEL_COLOURS[len(self.values) - 1 :: -1]


def scan_names(pair: Pair) -> tuple[str, str]:
    """Two names that differ: the layers' titles, or else the modalities where those are known."""
    if pair.anatomical.title:
        return pair.anatomical.title, pair.other.title
    titles = titles_of({role: AddedScan(name=role, image=getattr(pair, role).image) for role in (ANATOMICAL, OTHER)})
    return titles[ANATOMICAL], titles[OTHER]


def fused_source(pair: Pair, fused: Image) -> Source:
    """The fused image on its full scale, sliced like the pair."""
    return Source(fused, Window(0, np.iinfo(fused.data.dtype).max), pair.anatomical.axis)


def as_bytes(levels: np.ndarray) -> np.ndarray:
    return (levels * 255 + 0.5).astype(np.uint8)


def palette(source: Source) -> np.ndarray:
    """The 8-bit RGB of 256 levels spread evenly along a grey scan's scale."""
    levels = np.linspace(0, 1, _COLOURS, dtype=np.float32)
    colours = as_bytes(source.paint(1 - levels if source.is_inverted else levels))
    return colours if source.colour_map else np.repeat(colours[:, None], 3, axis=1)


def scan_bar(source: Source, name: str) -> Bar:
    return Bar(", ".join(filter(None, (name, source.image.units))), palette(source), ticks(source.window))


def is_projected_in_grey(source: Source) -> bool:
    """A tracer's MIP is in inverted grey, as in nuclear medicine. A signed map needs colours."""
    return source.image.is_functional and not source.image.is_colour and source.window.scale != "signed"


def projection_bar(source: Source, name: str) -> Bar:
    greys = np.arange(_COLOURS, dtype=np.uint8)[::-1, None].repeat(3, axis=1)
    return replace(scan_bar(source, name), colours=greys)


def two_tone_bar(pair: Pair, fused: Image) -> Bar | None:
    """What the tint says, if the result has one."""
    if pair.other.is_colour or not fused.is_colour:
        return None
    first, second = scan_names(pair)
    colours = as_bytes(tinted(np.full(_COLOURS, 0.5), np.linspace(-1, 1, _COLOURS)))
    return Bar("Brighter in", colours, [Tick(0.15, first), Tick(0.5, "neither"), Tick(0.85, second)])


def has_stripes(pair: Pair, fused: Image, method: str) -> bool:
    """Whether the result itself marks where the second scan has no data."""
    may_have = pair.other.image.coverage is not None and fused.is_colour
    return bool(may_have and (found := built_in(method)) and found.can_tint)


def round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    exponent = int(np.floor(np.log10(least)))
    return next(step for digit in (1, 2, 5, 10) if (step := float(f"{digit}e{exponent}")) >= least)


def ticks(window: Window) -> list[Tick]:
    """Round values along a colour bar, each where the scale puts it."""
    if isinstance(window, LogWindow):
        exponent = int(np.floor(np.log10(window.high)))
        values = np.array([0, *(float(f"{digit}e{exponent + shift}") for shift in (-2, -1, 0) for digit in (1, 2, 5))])
        values = values[(values == 0) | ((values > window.values(np.array(_LEAST_LOG_TICK))) & (values <= window.high))]
    else:
        step = round_step((window.high - window.low) / _MOST_TICKS)
        values = np.arange(np.ceil(window.low / step - 1e-6), np.floor(window.high / step + 1e-6) + 1) * step + 0.0
    places = np.linspace(0, 1, 4 * _COLOURS + 1)
    return [Tick(float(np.interp(value, window.values(places), places)), f"{value:g}") for value in values]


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
