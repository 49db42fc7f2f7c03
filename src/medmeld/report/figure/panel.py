"""One picture of a figure, and what is drawn over it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, ScaledTranslation

from medmeld.report.figure.cuts import Cut
from medmeld.report.figure.sheet import lettering, text_width
from medmeld.report.legend import round_step

NO_DATA: dict[str, Any] = {"hatch": "/////", "edgecolor": "#6f9fd0", "hatch_linewidth": 0.35, "linewidth": 0}

# A halo would turn the text into outlines, so it gets a dark ground.
_GROUND = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "boxstyle": "round,pad=0.12"}
_INSET_PT = 2
_TEXT_PT = 6.5
_PANEL_MM, _OUTLINE_PT = (25, 55), (0.5, 0.8)  # Outlines are thinner in narrower panels.
_SCALE_BAR_MM, _SCALE_BAR_MARGIN_MM = 0.55, 1.3
_LEAST_SCALE_BAR = 0.13  # Rounding makes the bar up to 2.5 times this share of the panel's width.


def draw_picture(axes: Axes, cut: Cut, picture: np.ndarray, gap: np.ndarray | None) -> None:
    rows, columns = cut.box
    to_screen = np.eye(3)
    to_screen[:2, :2] = cut.view.to_screen
    axes.imshow(
        np.broadcast_to(np.atleast_3d(picture), (*picture.shape[:2], 3)),
        extent=(columns.start - 0.5, columns.stop - 0.5, rows.stop - 0.5, rows.start - 0.5),
        transform=Affine2D(to_screen) + axes.transData,
        origin="upper",
        aspect="equal",
        interpolation="bilinear",
    )
    if gap is not None:
        axes.add_artist(PathPatch(_path(cut.outlines(gap, (rows.start, columns.start))), fill=False, **NO_DATA))
    (left, top), (right, bottom) = cut.middle - cut.size / 2, cut.middle + cut.size / 2
    axes.set(xlim=(left, right), ylim=(bottom, top), facecolor="black")
    for part in (axes.xaxis, axes.yaxis, *axes.spines.values()):
        part.set_visible(False)


def draw_outline(axes: Axes, lines: Sequence[np.ndarray], colour: str, fill: float) -> None:
    weight = np.interp(_printed_width(axes), _PANEL_MM, _OUTLINE_PT)
    if lines and fill:
        axes.add_artist(PathPatch(_path(lines), facecolor=colour, alpha=fill, linewidth=0))
    elif lines:
        axes.add_artist(PathPatch(_path(lines), fill=False, edgecolor=colour, linewidth=weight, joinstyle="round"))


def draw_letters(axes: Axes, letters: str) -> None:
    """The patient's sides, from the left edge clockwise."""
    for letter, (x, y) in zip(letters, ((0, 1), (1, 2), (2, 1), (1, 0)), strict=False):
        across, up = ("left", "center", "right")[x], ("bottom", "center", "top")[y]
        inset = ScaledTranslation((1 - x) * _INSET_PT / 72, (1 - y) * _INSET_PT / 72, axes.figure.dpi_scale_trans)
        _write(axes, x / 2, y / 2, letter, transform=axes.transAxes + inset, ha=across, va=up)


def draw_scale_bar(axes: Axes, cut: Cut) -> None:
    """Its length is in the picture's own units, so it stays true however the axes are changed."""
    length, printed_mm = round_step(_LEAST_SCALE_BAR * cut.size[0]), cut.size[0] / _printed_width(axes)
    words = f"{length / 10:g} cm" if length >= 10 else f"{length:g} mm"
    right, bottom = cut.middle + cut.size / 2 - _SCALE_BAR_MARGIN_MM * printed_mm
    middle, thickness = right - max(length, text_width(words, _TEXT_PT) * printed_mm) / 2, _SCALE_BAR_MM * printed_mm
    axes.add_artist(Rectangle((middle - length / 2, bottom), length, -thickness, fc="white", ec="black", lw=0.3))
    _write(axes, middle, bottom - 2 * thickness, words, ha="center", va="bottom")


def _write(axes: Axes, x: float, y: float, words: str, **placing: Any) -> None:
    axes.text(x, y, words, bbox=_GROUND, **lettering(_TEXT_PT, "white"), **placing)


def _printed_width(axes: Axes) -> float:
    return axes.bbox.width / axes.figure.dpi * 25.4


def _path(lines: Sequence[np.ndarray]) -> Path:
    return Path.make_compound_path(*(Path(line, closed=np.array_equal(line[0], line[-1])) for line in lines))
