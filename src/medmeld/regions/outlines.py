"""The lines around the voxels of a plane."""

from typing import Any

import numpy as np
from contourpy import FillType, contour_generator


def outlines(plane: np.ndarray) -> list[list[np.ndarray]]:
    """For each island of a `(rows, columns)` mask, its outer line and then its holes, as `(n, 2)` columns and rows.

    The lines pass halfway between the centres inside and those outside, so filling them gives the mask again.
    """
    return [[line[_turns(line)] for line in island] for island in _islands(plane)]


def keyholed_outlines(plane: np.ndarray) -> list[np.ndarray]:
    """Each island as one line, which reaches its holes by channels of no width, as DICOM PS3.3 C.8.8.6.3 has it."""
    return [_keyholed(island) if len(island) > 1 else island[0][_turns(island[0])] for island in _islands(plane)]


def _islands(plane: np.ndarray) -> list[list[np.ndarray]]:
    """As `outlines`, with a point wherever a line passes between two voxels."""
    columns, rows = (np.flatnonzero(plane.any(axis=axis)) for axis in (0, 1))
    if not len(rows):
        return []
    padded = np.pad(plane[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    filled: Any = contour_generator(z=padded, fill_type=FillType.OuterOffset).filled(0.5, 2)
    corner = np.array([columns[0], rows[0]]) - 1
    return [
        [line[:-1] + corner for line in np.split(island, offsets[1:-1])]
        for island, offsets in zip(*filled, strict=True)
    ]


def _keyholed(island: list[np.ndarray]) -> np.ndarray:
    """A channel leaves each hole at its top, and runs left between two rows of voxels to the first line that it meets.

    The channels are parallel and end at the first line, so none crosses anything or touches a voxel's centre.
    """
    island = list(map(_with_ends_for_channels, island))
    points, counts = np.concatenate(island), list(map(len, island))
    starts = np.cumsum([0, *counts])
    following = np.concatenate([start + np.roll(np.arange(n), -1) for start, n in zip(starts, counts, strict=False)])
    reading_order = np.lexsort(points.T)
    tops = np.minimum.reduceat(np.argsort(reading_order), starts[:-1])[1:]
    ends, mouths = reading_order[tops - 1], reading_order[tops]
    # Both ends of a channel are passed twice, so each gets a twin, which goes on as the point itself did.
    end_twins, mouth_twins = len(points) + np.arange(2 * len(ends)).reshape(2, -1)
    following = np.concatenate([following, following[ends], end_twins])
    following[np.argsort(following[: len(points)])[mouths]] = mouth_twins
    following[end_twins], following[ends] = following[ends], mouths
    steps, order = following.tolist(), [0]
    while steps[order[-1]]:
        order.append(steps[order[-1]])
    places = np.concatenate([np.arange(len(points)), ends, mouths])[order]
    line = points[places]
    return line[_turns(line) | np.isin(places, [ends, mouths])]


def _with_ends_for_channels(line: np.ndarray) -> np.ndarray:
    """With a point also where it passes straight down from one row of voxels to the next."""
    after = np.roll(line, -1, axis=0)
    is_upright = after[:, 0] == line[:, 0]
    return np.insert(line, np.flatnonzero(is_upright) + 1, (line + after)[is_upright] / 2, axis=0)


def _turns(line: np.ndarray) -> np.ndarray:
    """At which of its points a closed line does not run straight on."""
    before, after = line - np.roll(line, 1, axis=0), np.roll(line, -1, axis=0) - line
    return before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]
