"""Where a figure's planes meet, which it shows, and how much of each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from contourpy import contour_generator

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.core.views import View, views_of
from medmeld.display.pair import Pair
from medmeld.measuring.picks import Point, parse_point
from medmeld.measuring.statistics import nearest_voxel
from medmeld.regions.region import Regions
from medmeld.report.focus import body_box, find_landmarks
from medmeld.report.regions import Mark, opening_voxel

Places = Point | Sequence[Point] | None

_MOST_PLACES = 12
_LIKE_A_POINT = re.compile(r"\d\W.*\d")
_MOST_ELONGATION = 3  # A thinner plane is given a wider frame, so that its letters fit.
_MOST_NUDGE = 0.4  # An outline passes half a voxel from the nearest centre, and must not cross it.


@dataclass(frozen=True, eq=False)
class Cut:
    """One plane of the pair's grid, in a frame.

    Attributes:
        middle: The frame's middle, in millimetres to the right of and below the plane's first voxel.
        size: Its width and height.
    """

    label: str
    grid: Geometry
    view: View
    index: int
    middle: np.ndarray
    size: np.ndarray

    @cached_property
    def box(self) -> tuple[slice, slice]:
        """The rows and columns of the plane that reach the frame."""
        corners = self.middle + self.size / 2 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        voxels = np.linalg.solve(self.view.to_screen, corners.T)
        first, end = np.floor(voxels.min(axis=1)).clip(0), np.ceil(voxels.max(axis=1)) + 1
        end = np.minimum(end, np.take(self.grid.shape, self.view.plane_axes))
        columns, rows = map(slice, first.astype(int), end.astype(int))
        return rows, columns

    def outlines(self, mask: np.ndarray, corner: Sequence[int] | np.ndarray) -> list[np.ndarray]:
        """The closed lines around a mask that starts at a row and column of the plane, in the frame's millimetres."""
        lines: Any = contour_generator(z=np.pad(mask, 1)).lines(0.5)
        coarser = int(np.linalg.norm(self.view.to_screen, axis=0).argmax())
        return [(_without_steps(line, coarser) + np.flip(corner) - 1) @ self.view.to_screen.T for line in lines]

    def isolines(self, plane: np.ndarray, level: float, *, is_filled: bool) -> list[np.ndarray]:
        """Where the box's values pass a level, in the frame's millimetres; or the closed lines around those above."""
        if min(plane.shape) < 2:
            return []
        # A value at the level itself reaches it.
        generator, level = contour_generator(z=plane, fill_type="OuterOffset"), np.nextafter(level, -np.inf)
        lines: Any = generator.lines(level)
        if is_filled:
            parts: Any = generator.filled(level, np.inf)
            lines = [ring for points, ends in zip(*parts, strict=True) for ring in np.split(points, ends[1:-1])]
        return [(line + np.array([side.start for side in self.box[::-1]])) @ self.view.to_screen.T for line in lines]


def find_places(pair: Pair, regions: Regions, marks: Sequence[Mark], at: Places) -> dict[str, np.ndarray]:
    """Voxels of the pair's grid, by name. There is a mark for each region."""
    if at is None or not len(at):
        voxel = opening_voxel(marks)
        return {"": find_landmarks(pair).start if voxel is None else voxel}
    places: Any = [at] if isinstance(at, str) or isinstance(at[0], Real) else at
    if len(places) > _MOST_PLACES:
        raise MedmeldError(f"A figure shows at most {_MOST_PLACES} places, but got {len(places)}. Make several.")
    found = {}
    for number, place in enumerate(places, 1):
        if isinstance(place, str) and (place in regions.names or not _LIKE_A_POINT.search(place)):
            index = region_index(regions, place)
            if (voxel := marks[index].voxel) is None:
                raise MedmeldError(f"The region {place!r} lies outside the anatomical scan. Choose another.")
            found[title_of(marks[index])] = voxel
        else:
            found[f"Point {number}"] = _voxel(pair, place)
    return found


def title_of(mark: Mark) -> str:
    """The regions of a label volume without a table have only numbers."""
    name = mark.row["region"]
    return f"Region {name}" if name.isdigit() else name


def region_index(regions: Regions, name: str) -> int:
    if not regions:
        raise MedmeldError(f"{name!r} is taken for the name of a region, but there are none. Give the regions too.")
    return regions.index(name)


def _voxel(pair: Pair, point: Point) -> np.ndarray:
    grid = pair.anatomical.grid
    if pair.anatomical.image.is_volume:
        voxel, remedy = grid.to_voxels(parse_point(point)), "Give RAS millimetres, as the report shows them."
    else:
        remedy = "Give a pixel's column and row, such as 120,80."
        try:
            column, row = map(float, point.split(",") if isinstance(point, str) else point)
        except ValueError:
            raise MedmeldError(f"Cannot read the point {point!r}. {remedy}") from None
        voxel = np.array([0, row, column])
    if not grid.contains(place := grid.to_world(voxel)):
        raise MedmeldError(f"The point {point} lies outside the anatomical scan. {remedy}")
    return nearest_voxel(grid, place)


def choose_cuts(
    pair: Pair, places: Mapping[str, np.ndarray], planes: Sequence[str], field: float | None, *, side_by_side: bool
) -> list[Cut]:
    """Each plane through each place. Their frames are equally wide or, if they go `side_by_side`, equally high."""
    if field is not None and not 0 < field < np.inf:
        raise MedmeldError(f"The field is the width to show, above 0, but got {field}.")
    grid, is_volume = pair.anatomical.grid, pair.anatomical.image.is_volume
    views = _views(grid, planes, is_volume)
    first, last = body_box(pair.anatomical.image, grid, places.values())
    sizes = np.array([(field, field) if field else view.extent(last - first + 1) for view in views], float)
    if is_volume:
        sizes = np.maximum(sizes, sizes.max() / _MOST_ELONGATION)
    sizes[:, int(side_by_side)] = sizes[:, int(side_by_side)].max()
    return [
        Cut(
            ", ".join(filter(None, (name * (len(places) > 1), view.title * is_volume))),
            grid,
            view,
            int(voxel[view.axis]),
            view.to_screen @ (voxel if field else (first + last) / 2)[view.plane_axes],
            size,
        )
        for name, voxel in places.items()
        for view, size in zip(views, sizes, strict=True)
    ]


def _views(grid: Geometry, planes: Sequence[str], is_volume: bool) -> list[View]:
    views = {view.name.lower(): view for view in views_of(grid, is_volume=is_volume)}
    if planes and not is_volume:
        raise MedmeldError("Pictures have no planes to choose from. Leave the planes out.")
    if unknown := [plane for plane in planes if plane.lower() not in views]:
        raise MedmeldError(f"These scans have no plane called {unknown[0]!r}. Choose from {', '.join(views)}.")
    return [views[plane.lower()] for plane in planes or views]


def _without_steps(line: np.ndarray, axis: int) -> np.ndarray:
    """A closed line around voxels, led smoothly from slice to slice. No voxel's centre changes sides."""
    levels = line[:-1, axis]
    crossings = np.flatnonzero(levels % 1 == 0)
    following = np.searchsorted(crossings, np.arange(len(levels)))
    before, after = (levels[crossings.take(following + shift, mode="wrap")] for shift in (-1, 0))
    # Between two slices, only the points at which it turns back are needed.
    kept = line[:-1][(levels % 1 == 0) | (before == after)]
    along = kept[:, 1 - axis]
    near = np.mean([np.roll(along, shift) for shift in (-2, -1, 0, 1, 2)], axis=0)
    along += (near - along).clip(-_MOST_NUDGE, _MOST_NUDGE)
    return np.vstack([kept, kept[:1]])
