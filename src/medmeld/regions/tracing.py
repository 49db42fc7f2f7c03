"""Outlines that were traced through the centres of a mask's outermost pixels, as OpenCV and so rt-utils do.

The pixels on the line belong to the region (DICOM PS3.3 C.8.8.6.3), so such outlines are turned back into the mask.
Each of their edges runs along a row, a column or a diagonal of its pixels.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from medmeld.core.geometry import affine_of, starting_at
from medmeld.io import limits
from medmeld.regions.shapes import Contours, Mask
from medmeld.regions.slabs import SAME_PLANE_MM, Slabs, Slices

_ON_CENTRE_PIXELS = 0.05  # Coordinates may be written to only two decimals.
_DIRECTIONS_TRIED = 4  # These are a row, a column and the two diagonals.
# With fewer rows and columns that hold a corner, a drawing of straight lines may lie on a grid by chance.
_LEAST_LINES = 8
_LEAST_SQUARE_SHARE = 0.02  # Over a fifth of the corners of TotalSegmentator's organs are square.


def pixels_along(outlines: Sequence[np.ndarray], steps: np.ndarray, origins: np.ndarray) -> list[np.ndarray] | None:
    """Each outline as the columns and rows of a grid from its origin; `None` unless they are traced on it."""
    counts = list(map(len, outlines))
    starts = np.repeat(np.broadcast_to(origins, (len(counts), len(steps))), counts, axis=0)
    places = np.einsum("ij,nj->ni", np.linalg.pinv(steps), np.concatenate(outlines) - starts)
    if not np.abs(places - places.round()).max() <= _ON_CENTRE_PIXELS:
        return None
    pixels = np.split(places.round().astype(np.int32), np.cumsum(counts[:-1], dtype=int))
    across, down = np.abs(_edges(pixels)).T
    return None if ((across > 0) & (down > 0) & (across != down)).any() else pixels


def own_pixel(outlines: Sequence[np.ndarray], *, is_stated: bool) -> np.ndarray | None:
    """`(2, 2)`: the steps of the grid that flat outlines were traced on, one a column, if they show it.

    Unless it `is_stated` that they are traced, they must also be unlike what other programs draw on a grid.
    """
    edges = _edges(outlines)
    edges = edges[np.linalg.norm(edges, axis=1) > SAME_PLANE_MM / 10]
    found = []
    # Turned by 45 degrees, marching squares have square corners. So unless stated, only the patient's axes count.
    for turn in _turns(edges) if is_stated else [np.eye(2)]:
        steps = turn * _steps(np.abs(edges @ turn))
        pixels = pixels_along(outlines, steps, outlines[0][0]) if steps.any(axis=0).all() else None
        if pixels and (_shows_its_pixel(pixels) if is_stated else _is_plainly_traced(pixels)):
            found.append(steps)
    return max(found, key=lambda steps: abs(np.linalg.det(steps)), default=None)


def on_slices(outlines: Sequence[np.ndarray], slices: Slices, images: Sequence[str], *, is_stated: bool) -> Mask | None:
    """The mask of outlines in RAS+ millimetres, if they were traced on these slices. `images` may be empty.

    rt-utils 1.2 spaces all slices evenly above the first, and exchanges the two sides of a pixel. The images that its
    outlines name, and their columns and rows, are right all the same.
    """
    places = {uid: level for level, uid in enumerate(slices.uids)}
    if images and len(places) == len(slices.origins) and all(image in places for image in images):
        levels: np.ndarray | None = np.array([places[image] for image in images])
    else:
        levels = slices.levels(np.array([points[0] for points in outlines]))
    if levels is None:
        return None
    sides = np.linalg.norm(slices.steps, axis=0)
    lowest = slices.origins[0 if np.cross(*slices.steps.T) @ slices.normal > 0 else -1]
    readings = [(slices.steps, slices.origins[levels])]
    if is_stated and slices.uids:
        readings = [*product((slices.steps * sides[::-1] / sides, slices.steps), [lowest]), *readings]
    pixels = next(filter(None, (pixels_along(outlines, *reading) for reading in readings)), None)
    if pixels is None or max(np.ptp(points @ slices.normal) for points in outlines) > 2 * SAME_PLANE_MM:
        return None
    # Under a tilted gantry, each slice starts a little to the side of the one below.
    rise = slices.origins[-1] - slices.origins[0] if len(slices.origins) > 1 else slices.normal
    rise = rise / (rise @ slices.normal)
    affine = affine_of(np.column_stack([slices.steps, rise]), slices.origins[0] - rise * slices.heights[0])
    used, planes = np.unique(levels, return_inverse=True)
    return filled(pixels, planes, affine, slices.slabs[used])


def filled(pixels: Sequence[np.ndarray], planes: np.ndarray, affine: np.ndarray, slabs: Slabs) -> Mask:
    """The pixels inside the outlines and on them. `affine` places a column, a row and a height in millimetres."""
    import cv2

    corners = np.concatenate(pixels)
    first, size, count = corners.min(axis=0), np.ptp(corners, axis=0) + 1, len(slabs.lows)
    limits.require_few_voxels(int(size[0]) * int(size[1]) * count)
    pixels, heights = [line - first for line in pixels], np.arange(count)
    inner = Contours.of(pixels, planes, heights, np.eye(4), Slabs.around(heights, 1))
    k, j, i = np.ix_(*(np.arange(length, dtype=float) for length in (count, *size[::-1])))
    voxels = inner.contains(i, j, k)
    for line, plane in zip(pixels, planes, strict=True):
        cv2.polylines(voxels[plane].view(np.uint8), [line], True, 1)
    return Mask(voxels.T, starting_at(affine, (*first, 0)), slabs=slabs)


def _edges(outlines: Sequence[np.ndarray]) -> np.ndarray:
    points = np.concatenate(outlines)
    return points[_following(outlines)] - points


def _following(outlines: Sequence[np.ndarray]) -> np.ndarray:
    """For each point of all the outlines, the place of the next on its own."""
    ends = np.cumsum(list(map(len, outlines)))
    following = np.arange(1, ends[-1] + 1)
    following[ends - 1] = np.append(0, ends[:-1])
    return following


def _turns(edges: np.ndarray) -> Iterator[np.ndarray]:
    """Rotations whose columns may be the grid's axes. A direction is best known from its longest edge."""
    yield np.eye(2)
    edges = edges[np.argsort(-np.linalg.norm(edges, axis=1))]
    for _ in range(_DIRECTIONS_TRIED):
        if len(edges):
            x, y = edges[0] / np.linalg.norm(edges[0])
            yield np.array([[x, -y], [y, x]])
            edges = edges[np.abs(edges @ (-y, x)) > 4 * _ON_CENTRE_PIXELS * np.linalg.norm(edges, axis=1)]


def _steps(lengths: np.ndarray) -> np.ndarray:
    """Along each axis, the step that the shortest edge takes, as all the edges together give it; or 0."""
    steps = np.zeros(2)
    for axis, along in enumerate(lengths.T):
        if len(along := along[along > _ON_CENTRE_PIXELS * lengths.max(axis=1)]):
            first = along[along < 1.5 * along.min()].mean()
            steps[axis] = along.sum() / (along / first).round().sum()
    return steps


def _shows_its_pixel(pixels: Sequence[np.ndarray]) -> bool:
    """A box that is given by its four corners does not, nor does a line by its two ends."""
    if not (longer := [line for line in pixels if len(line) > 2]):
        return False
    edges = np.abs(_edges(longer))
    return bool((edges == 1).all(axis=1).any() or (edges.max() == 1 and max(map(len, longer)) > 4))


def _is_plainly_traced(pixels: Sequence[np.ndarray]) -> bool:
    """A traced mask has both square corners and cut ones.

    Marching squares, and MIM's smooth lines on a fine grid, cut every corner. Lines along pixels' edges cut none.
    """
    has_many_lines = min(len(np.unique(along)) for along in np.concatenate(pixels).T) >= _LEAST_LINES
    edges = _edges(pixels)
    before, after = np.sign(edges), np.sign(edges[_following(pixels)])
    is_square = (np.abs(before).sum(axis=1) == 1) & (np.abs(before) + np.abs(after) == 1).all(axis=1)
    has_square_corners = is_square.sum() >= _LEAST_SQUARE_SHARE * (before != after).any(axis=1).sum()
    return bool(has_many_lines and has_square_corners and (np.abs(edges) == 1).all(axis=1).any())
