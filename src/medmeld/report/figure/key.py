"""The key below a figure's pictures: colour bars, outlines and notes, set like words on lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.patches import Rectangle

from medmeld.core.image import Image
from medmeld.display.pair import Pair
from medmeld.display.two_tones import has_only_two_tones
from medmeld.report.figure.columns import Column
from medmeld.report.figure.outlines import Contour
from medmeld.report.figure.panel import NO_DATA
from medmeld.report.figure.sheet import SMALL_PT, Sheet, fitted, lettering, text_height, text_width
from medmeld.report.legend import Bar, is_projected_in_grey, projection_bar, scan_bar, scan_names, two_tone_bar

# These are in millimetres.
_BAR_LENGTHS, _THICKNESS = (24, 38), 2.4
_SWATCH, _SPACE = 4.5, 1.3
_BETWEEN, _LEADING = 5, 1.5


class KeyEntry(NamedTuple):
    """`draw` takes the sheet, and the entry's left and top."""

    width: float
    height: float
    draw: Callable[[Sheet, float, float], object]


def key_lines(
    pair: Pair, columns: Sequence[Column], outlines: Sequence[Contour], note: str, room: float
) -> list[list[KeyEntry]]:
    """All that the columns need explained, on lines no wider than `room`."""
    names = _names(pair, columns)
    bars = [_bar(bar, room) for bar in _bars(pair, columns, names)]
    swatches = [_swatch(each.name, room, color=each.colour, fill=bool(each.fill), linewidth=1) for each in outlines]
    if any(column.gaps for column in columns):
        swatches.append(_swatch(f"{names[1]}: no data", room, **NO_DATA))
    groups = [bars + swatches] if _width(bars + swatches) <= room else [bars, swatches]
    groups.append([_words(note, room, "dimgrey")] if note else [])
    return [line for group in groups for line in _wrapped(group, room)]


def line_height(line: Sequence[KeyEntry]) -> float:
    return _LEADING + max(entry.height for entry in line)


def draw_line(sheet: Sheet, line: Sequence[KeyEntry], middle: float, top: float) -> None:
    left = middle - _width(line) / 2
    for entry in line:
        entry.draw(sheet, left, top + _LEADING)
        left += entry.width + _BETWEEN


def _wrapped(entries: Sequence[KeyEntry], room: float) -> list[list[KeyEntry]]:
    lines: list[list[KeyEntry]] = []
    for entry in entries:
        if not lines or _width([*lines[-1], entry]) > room:
            lines.append([])
        lines[-1].append(entry)
    return lines


def _width(line: Sequence[KeyEntry]) -> float:
    return sum(entry.width for entry in line) + _BETWEEN * (len(line) - 1)


def _names(pair: Pair, columns: Sequence[Column]) -> list[str]:
    """The scans go by the titles of their columns, where they have one."""
    titles = {column.kind: column.title for column in columns}
    first, second = scan_names(pair)
    return [titles.get("anatomical") or first, titles.get("other") or second]


def _bars(pair: Pair, columns: Sequence[Column], names: Sequence[str]) -> Iterator[Bar]:
    """A grey scale without units, as an MRI's is, tells a reader nothing."""
    kinds = {column.kind for column in columns}
    has_grey_mip = "mip" in kinds and is_projected_in_grey(pair.other)
    plain = {"other"} if has_grey_mip else {"other", "mip"}
    are_shown = "anatomical" in kinds, bool(kinds & plain or ("fused" in kinds and pair.other.is_colour))
    for source, name, is_shown in zip((pair.anatomical, pair.other), names, are_shown, strict=True):
        image = source.image
        if is_shown and not image.is_colour and (source.colour_map or image.units):
            yield scan_bar(source, _with_any_units(name, image))
    if has_grey_mip:
        yield projection_bar(pair.other, _with_any_units("MIP", pair.other.image))
    fused = (picture for column in columns if column.kind == "fused" for picture in column.pictures.values())
    tinted = next((picture for picture in fused if picture.ndim == 3 and has_only_two_tones(picture)), None)
    if tinted is not None and (bar := two_tone_bar(pair, Image(tinted))):
        own = dict(zip(scan_names(pair), names, strict=True))
        yield replace(bar, ticks=[tick._replace(label=own.get(tick.label, tick.label)) for tick in bar.ticks])


def _with_any_units(name: str, image: Image) -> str:
    """Bare numbers under a PET would be read as SUV."""
    return name + ", a.u." * (image.is_functional and not image.units)


def _words(words: str, room: float, colour: str = "black") -> KeyEntry:
    words = fitted(words, SMALL_PT, room)

    def draw(sheet: Sheet, left: float, top: float) -> None:
        sheet.write(left, top + text_height(words, SMALL_PT) / 2 - 0.2, words, SMALL_PT, va="center").set_color(colour)

    return KeyEntry(text_width(words, SMALL_PT), text_height(words, SMALL_PT), draw)


def _swatch(name: str, room: float, **style: Any) -> KeyEntry:
    label = _words(name, room - _SWATCH - _SPACE)

    def draw(sheet: Sheet, left: float, top: float) -> None:
        # On black, as in the pictures: pale outlines would be lost on paper.
        ground = Rectangle((left, top), _SWATCH, _THICKNESS, color="black", linewidth=0)
        sample = Rectangle((left + 0.5, top + 0.5), _SWATCH - 1, _THICKNESS - 1, **{"fill": False, **style})
        for patch in (ground, sample):
            sheet.add_artist(patch).set_transform(sheet.millimetres)
        label.draw(sheet, left + _SWATCH + _SPACE, top)

    return KeyEntry(_SWATCH + _SPACE + label.width, label.height, draw)


def _bar(bar: Bar, room: float) -> KeyEntry:
    label = _words(bar.label, room / 3)
    positions = np.array([tick.position for tick in bar.ticks])
    words = [fitted(re.sub("^-", "\N{MINUS SIGN}", tick.label), SMALL_PT, room / 4) for tick in bar.ticks]
    widths = np.array([text_width(each, SMALL_PT) for each in words])
    needed = ((widths[1:] + widths[:-1]) / 2 + _SPACE) / np.diff(positions)
    longest = room - label.width - _SPACE - widths[-1] / 2
    length = min(max([np.clip(room / 4, *_BAR_LENGTHS), *needed]), longest)

    def draw(sheet: Sheet, left: float, top: float) -> None:
        label.draw(sheet, left, top)
        axes = sheet.axes_at(left + label.width + _SPACE, top, length, _THICKNESS)
        axes.imshow(bar.colours[None], extent=(0, 1, 0, 1), aspect="auto", interpolation="bilinear")
        axes.set_xticks(positions, words, **lettering(SMALL_PT))
        axes.tick_params(length=1.5, width=0.4, pad=1.5, direction="out", color="black")
        axes.yaxis.set_visible(False)
        axes.grid(False)
        axes.spines[:].set(linewidth=0.4, color="black")

    reach = max(length, positions[-1] * length + widths[-1] / 2)
    height = _THICKNESS + _SPACE + max(text_height(each, SMALL_PT) for each in words)
    return KeyEntry(label.width + _SPACE + reach, max(label.height, height), draw)
