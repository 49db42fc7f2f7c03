"""Setting a figure's pictures in a table, all at one scale, with their headings and the key."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from medmeld.core.errors import MedmeldError
from medmeld.display.pair import Pair
from medmeld.report.figure import key, panel
from medmeld.report.figure.columns import Column
from medmeld.report.figure.cuts import Cut
from medmeld.report.figure.outlines import Contour
from medmeld.report.figure.sheet import HEADING_PT, PICTURE_DPI, Sheet, fitted, text_height
from medmeld.report.legend import is_projected_in_grey

_ABOVE = {"ha": "center", "va": "bottom", "rotation_mode": "anchor"}

# These are in millimetres.
FULL_WIDTH = 174  # This fills two columns of most journals.
_WIDTHS = 40, 500
_MARGIN, _GUTTER, _BESIDE_TEXT = 0.5, 0.6, 0.8
_LEAST_PANEL = 19  # Narrower columns wrap.
_TALLEST_BAND = 200  # With the key and a caption, this fills a page.


class _Cell(NamedTuple):
    heading: str
    cut: Cut
    column: Column


class _Row(NamedTuple):
    label: str
    cells: list[_Cell]

    @property
    def size(self) -> np.ndarray:
        """Of its pictures, in millimetres of the patient."""
        return np.array([sum(cell.cut.size[0] for cell in self.cells), self.cells[0].cut.size[1]])

    @property
    def headroom(self) -> float:
        return max(_GUTTER, *(_room_for(cell.heading) for cell in self.cells))

    def fitted(self, scale: float) -> "_Row":
        cells = [
            cell._replace(heading=fitted(cell.heading, HEADING_PT, scale * cell.cut.size[0])) for cell in self.cells
        ]
        return _Row(fitted(self.label, HEADING_PT, scale * self.size[1]), cells)


def check_width(width: float) -> None:
    if not _WIDTHS[0] <= width <= _WIDTHS[1]:
        raise MedmeldError(f"The width is in millimetres, from {_WIDTHS[0]} to {_WIDTHS[1]}, but got {width:g}.")


def lay_out(
    pair: Pair, cuts: Sequence[Cut], columns: Sequence[Column], outlines: Sequence[Contour], note: str, width: float
) -> Sheet:
    rows, scale, left = _fit(_rows(cuts, columns, width), len(cuts), width)
    lines = key.key_lines(pair, columns, outlines, note, width - 2 * _MARGIN)
    heights = [*(row.headroom + scale * row.size[1] for row in rows), *map(key.line_height, lines)]
    *tops, bottom = accumulate(heights, initial=_MARGIN)
    sheet = Sheet((width / 25.4, (bottom + _MARGIN) / 25.4), PICTURE_DPI, facecolor="white")
    sheet.set_layout_engine("none")
    placed = {}
    for row, top in zip(rows, tops, strict=False):
        for cut, column, axes in _draw_row(sheet, row, scale, left, top + row.headroom):
            panel.draw_picture(axes, cut, column.pictures[cut], column.gaps.get(cut))
            if column.kind == "mip" and is_projected_in_grey(pair.other):
                axes.set_facecolor("white")
            for outline in reversed(outlines):
                if column.kind == "anatomical" or not outline.is_on_anatomy_only:
                    panel.draw_outline(axes, outline.lines[cut, column.kind == "mip"], outline.colour, outline.fill)
            placed[cut, column] = axes
    for line, top in zip(lines, tops[len(rows) :], strict=True):
        key.draw_line(sheet, line, width / 2, top)
    sheet.panels = [[placed[cut, column] for column in columns] for cut in cuts]
    # A bare array has no sides and no size.
    if not pair.anatomical.is_bare and pair.anatomical.image.affine is not None:
        for cut in cuts:
            panel.draw_letters(placed[cut, columns[0]], cut.view.letters)
        panel.draw_scale_bar(sheet.panels[-1][-1], cuts[-1])
    return sheet


def _rows(cuts: Sequence[Cut], columns: Sequence[Column], width: float) -> list[_Row]:
    """A row for each cut, in bands of as many columns as fit; but a lone column lies on its side."""
    if len(columns) == 1 < len(cuts):
        return [_Row(columns[0].title, [_Cell(cut.label, cut, columns[0]) for cut in cuts])]
    bands = math.ceil(len(columns) / (width // _LEAST_PANEL))
    per_band = math.ceil(len(columns) / bands)
    return [
        _Row(cut.label, [_Cell(column.title * (cut is cuts[0]), cut, column) for column in columns[at : at + per_band]])
        for at in range(0, len(columns), per_band)
        for cut in cuts
    ]


def _fit(rows: list[_Row], per_band: int, width: float) -> tuple[list[_Row], float, float]:
    """The rows with their words wrapped, printed millimetres for each of the patient's, and the pictures' left edge."""
    across, gutters = rows[0].size[0], _GUTTER * (len(rows[0].cells) - 1)
    room = width - 2 * _MARGIN - gutters
    scale = max(_TALLEST_BAND, width) / sum(row.size[1] for row in rows[:per_band])
    wrapped = [row._replace(label=" " * bool(row.label)) for row in rows]
    # Labels that wrap leave the pictures less room.
    for _ in range(2):
        side = max(_room_for(row.label) for row in wrapped)
        scale = min(scale, (room - side) / across)
        wrapped = [row.fitted(scale) for row in rows]
    return wrapped, scale, (width + side - scale * across - gutters) / 2


def _room_for(words: str) -> float:
    return text_height(words, HEADING_PT) + _BESIDE_TEXT if words else 0


def _draw_row(sheet: Sheet, row: _Row, scale: float, left: float, top: float) -> Iterator[tuple[Cut, Column, Axes]]:
    """Write its words, and give the axes of each cell."""
    inset, height = _BESIDE_TEXT / 2, scale * row.size[1]
    if row.label:
        sheet.write(left - inset, top + height / 2, row.label, HEADING_PT, rotation=90, **_ABOVE)
    for heading, cut, column in row.cells:
        width = scale * cut.size[0]
        if heading:
            sheet.write(left + width / 2, top - inset, heading, HEADING_PT, **_ABOVE)
        yield cut, column, sheet.axes_at(left, top, width, height)
        left += width + _GUTTER
