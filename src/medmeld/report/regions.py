"""Regions as the report and the figures show them. Voxels are indices of slice, row and column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, repeat
from typing import NamedTuple

import cv2
import numpy as np

from medmeld.core.geometry import Geometry
from medmeld.core.image import DOSE
from medmeld.layers.layer import Layer
from medmeld.measuring.findings import Findings
from medmeld.measuring.statistics import Columns, nearest_voxel, place_of
from medmeld.measuring.wording import numbers, significant
from medmeld.regions.freesurfer import is_freesurfer
from medmeld.regions.labels import NAMES_KEY
from medmeld.regions.outlines import outlines
from medmeld.regions.patch import Patch
from medmeld.regions.region import COLOURS, Colour

# A plan lists the body and the couch first, and nobody wants to open on those.
_TARGET = re.compile(r"gtv|tumou?r|lesion", re.IGNORECASE), re.compile(r"[cpi]tv|target", re.IGNORECASE)
# Past this many points in one view, about a megabyte, the lines may stray from the voxels by the tolerance.
_MOST_POINTS, _TOLERANCE_VOXELS = 200_000, 0.7
_MOST_SAMPLES_PER_AXIS = 48
_ATLAS_COLOUR = (255, 255, 255)
# These follow the usual ones. They are nearer to the colours of uptake, from which an outline's dark edge parts them.
_MORE_COLOURS = (255, 140, 200), (255, 165, 30), (240, 240, 70), (255, 70, 70), (190, 155, 115), (140, 175, 0)


@dataclass(frozen=True, eq=False)
class Mark:
    """A region on the grid that is shown.

    Attributes:
        patch: `None` for a hot spot, which is listed and not drawn.
        voxel: Where to look, which in the viewer may lie between voxels; `None` if the region is not in the grid.
        is_of_atlas: It is one of the many regions that a brain is divided into.
    """

    row: Columns
    colour: Colour
    patch: Patch | None
    voxel: np.ndarray | None
    is_of_atlas: bool = False

    @property
    def css_colour(self) -> str:
        return f"#{bytes(self.colour).hex()}"

    def outlines(self, axis: int, index: int) -> list[np.ndarray]:
        """Its lines in one plane, as columns and rows."""
        if not (self.patch and 0 <= (at := index - self.patch.first[axis]) < self.patch.mask.shape[axis]):
            return []
        corner = np.delete(self.patch.first, axis)[::-1]
        return [line + corner for island in outlines(np.moveaxis(self.patch.mask, axis, 0)[at]) for line in island]


class Table(NamedTuple):
    """What regions.html and the viewer's list read.

    Attributes:
        kind: `regions`, `spots` or `changes`. A row's landmark is this with its number.
        values: For each row, the one number that the viewer's list shows.
        caption: What the numbers are of.
    """

    kind: str
    title: str
    marks: Sequence[Mark]
    headings: Sequence[str]
    cells: Sequence[Sequence[str]]
    values: Sequence[str]
    caption: str


def mark_regions(findings: Sequence[Findings], grid: Geometry) -> list[Mark]:
    # A file's own colours are mostly one red, which is lost in uptake.
    colours = cycle((*COLOURS, *_MORE_COLOURS))
    return [mark for each in findings for mark in _marks(each, grid, colours)]


def _marks(findings: Findings, grid: Geometry, colours: Iterator[Colour]) -> list[Mark]:
    regions = findings.regions
    is_atlas = NAMES_KEY in regions.header or is_freesurfer(region.label for region in regions)
    described = zip(findings.rows, repeat(_ATLAS_COLOUR) if is_atlas else colours, strict=False)
    if findings.are_drawn:
        patches = regions.patches(grid)
        return [Mark(*each, patch, _middle(patch), is_atlas) for each, patch in zip(described, patches, strict=True)]
    # Spots were grown on the scan that was measured, so their transform also brings its points over.
    voxels = nearest_voxel(grid, regions.transform.map_points(np.array([*map(place_of, findings.rows)])))
    return [Mark(*each, None, voxel) for each, voxel in zip(described, voxels, strict=True)]


def opening_voxel(marks: Sequence[Mark]) -> np.ndarray | None:
    """The middle of the first region that is named as a target, or else of the first."""
    shown = [mark for mark in marks if mark.patch and mark.voxel is not None and not mark.is_of_atlas]
    targets = [mark for pattern in _TARGET for mark in shown if pattern.search(mark.row["region"])]
    return next((mark.voxel for mark in (*targets, *shown)), None)


def svg_outlines(marks: Sequence[Mark], axis: int) -> dict[int, list[tuple[str, str, int]]]:
    """For each plane across an axis, each region's colour, path and index. A path is in halves of a voxel."""
    traced = [
        (index, number, [np.rint(2 * line + 1).astype(np.int32) for line in lines])
        for number, mark in enumerate(marks)
        if mark.patch and not mark.is_of_atlas
        for index in range(mark.patch.first[axis], mark.patch.first[axis] + mark.patch.mask.shape[axis])
        if (lines := mark.outlines(axis, index))
    ]
    is_crowded = sum(len(line) for _, _, lines in traced for line in lines) > _MOST_POINTS
    planes: dict[int, list[tuple[str, str, int]]] = {}
    for index, number, lines in traced:
        simple = (cv2.approxPolyDP(line, 2 * _TOLERANCE_VOXELS, True)[:, 0] if is_crowded else line for line in lines)
        # After a path's first point, each is a step from the last.
        steps = (" ".join(map(str, np.diff(line, axis=0, prepend=0).ravel().tolist())) for line in simple)
        path = "".join(f"M0 0m{each}z" for each in steps).replace(" -", "-")
        planes.setdefault(index, []).append((marks[number].css_colour, path, number))
    return planes


def region_table(findings: Sequence[Findings], grid: Geometry, layer: Layer, title: str) -> Table:
    """For findings of one kind, measured on `layer`."""
    marks, units = [_on_maximum(mark, layer, grid) for mark in mark_regions(findings, grid)], layer.image.units
    marks += [Mark(row, _ATLAS_COLOUR, None, None) for each in findings for row in each.composites]
    kind, heading = ("regions", "Regions") if findings[0].are_drawn else ("spots", "Hottest spots")
    caption = f"Measured on the {title} scan's own voxels, {f'in {units}' if units else 'whose units are not stated'}."
    return Table(kind, heading, marks, *numbers([mark.row for mark in marks]), [*map(_in_list, marks)], caption)


def _on_maximum(mark: Mark, layer: Layer, grid: Geometry) -> Mark:
    """A mark that leads to the very point of its listed maximum, if it is of uptake or dose and the grid holds it."""
    if mark.is_of_atlas or mark.row["max"] is None or not (layer.image.is_functional or layer.image.modality == DOSE):
        return mark
    point = layer.transform.inverse().map_points(place_of(mark.row))
    return replace(mark, voxel=grid.to_voxels(point).round(3)) if grid.contains(point) else mark


def _in_list(mark: Mark) -> str:
    """A brain's region is read by its mean, and any other by its maximum."""
    row = mark.row
    if mark.is_of_atlas and "suvr" in row:
        return f"SUVR {significant(row['suvr'], 3)}"
    key = "mean" if mark.is_of_atlas else "max"
    return f"{key} {significant(row[key], 3)} {row['units']}"


def _middle(patch: Patch) -> np.ndarray | None:
    """The voxel of a region that is nearest its centre of mass."""
    steps = np.array(patch.mask.shape) // _MOST_SAMPLES_PER_AXIS + 1
    voxels = np.argwhere(patch.mask[:: steps[0], :: steps[1], :: steps[2]]) * steps
    voxels = voxels if len(voxels) else np.argwhere(patch.mask)
    return patch.first + voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()] if len(voxels) else None
