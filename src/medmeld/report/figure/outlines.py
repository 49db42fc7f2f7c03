"""The regions that a figure's planes meet, each in a colour of its own, and the levels of a third layer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from medmeld.display.pair import Source
from medmeld.regions.region import COLOURS
from medmeld.report.figure.cuts import Cut
from medmeld.report.legend import FILL_OPACITY, Levels
from medmeld.report.regions import Mark

_GREY, _ATLAS_COLOUR = "#b4b4b4", "#ffc861"


class Contour(NamedTuple):
    """`lines` are by cut, and by whether the picture is a projection."""

    name: str
    colour: str
    lines: Mapping[tuple[Cut, bool], list[np.ndarray]]
    fill: float = 0.0  # This is the fill's opacity.
    is_on_anatomy_only: bool = False


def find_outlines(marks: Mapping[str, Mark], pictures: Sequence[tuple[Cut, bool]], place: np.ndarray) -> list[Contour]:
    """The marks that are in sight, by their names in the key. Past the last colour, those far from `place` are grey."""
    lines = {name: {picture: _lines(mark, *picture) for picture in pictures} for name, mark in marks.items()}
    shown = {name: mark for name, mark in marks.items() if any(lines[name].values())}
    names = list(shown)
    # They keep the report's colours if those tell them apart.
    if len({mark.colour for mark in shown.values()}) < len(shown):
        names.sort(key=lambda name: float(np.linalg.norm(place - shown[name].voxel)))
        shown = {name: replace(shown[name], colour=colour) for name, colour in zip(names, COLOURS, strict=False)}
    outlines = [Contour(name, mark.css_colour, lines[name]) for name, mark in shown.items()]
    if rest := names[len(shown) :]:
        joined = {picture: [line for name in rest for line in lines[name][picture]] for picture in pictures}
        outlines.append(Contour(rest[0] if len(rest) == 1 else f"{len(rest)} other regions", _GREY, joined))
    return outlines


def find_atlas(marks: Sequence[Mark], pictures: Sequence[tuple[Cut, bool]]) -> list[Contour]:
    """All of a brain's regions as one. They would hide the uptake, so only the anatomy has them."""
    lines = {
        (cut, is_projected): [line for mark in marks if not is_projected for line in _lines(mark, cut, False)]
        for cut, is_projected in pictures
    }
    return [Contour("The brain's regions", _ATLAS_COLOUR, lines, is_on_anatomy_only=True)] if marks else []


def find_levels(third: Source, levels: Levels, pictures: Sequence[tuple[Cut, bool]]) -> list[Contour]:
    """A third layer's levels, the highest first. A projection has none."""
    units, is_filled = third.image.units, levels.style == "thresholded"

    def lines(cut: Cut, level: float) -> list[np.ndarray]:
        plane = np.moveaxis(third.stack(third.image.data), cut.view.axis, 0)[cut.index][cut.box].astype(float)
        if (coverage := third.image.coverage) is not None:
            plane[~np.moveaxis(third.stack(coverage), cut.view.axis, 0)[cut.index][cut.box]] = np.nan
        return cut.isolines(plane, level, is_filled=is_filled)

    return [
        Contour(
            f"{third.title} {'from ' * is_filled}{level:g} {units}".strip(),
            colour,
            {(cut, is_projected): [] if is_projected else lines(cut, level) for cut, is_projected in pictures},
            FILL_OPACITY * is_filled,
        )
        for level, colour in zip(levels.values, levels.colours, strict=True)
    ][::-1]


def _lines(mark: Mark, cut: Cut, is_projected: bool) -> list[np.ndarray]:
    if mark.patch is None or mark.voxel is None:
        return []
    axis, first = cut.view.axis, mark.patch.first
    planes, at = np.moveaxis(mark.patch.mask, axis, 0), cut.index - first[axis]
    if not (is_projected or 0 <= at < len(planes)):
        return []
    lines = cut.outlines(np.max(planes, axis=0) if is_projected else planes[at], np.delete(first, axis))
    return lines if any((np.abs(line - cut.middle) < cut.size / 2).all(axis=1).any() for line in lines) else []
