"""Sorting a series' images into stacks: parallel slices of one kind, at one or more times."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import TypeVar

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.io.dicom.planes import Plane

Item = TypeVar("Item")

# Direction cosines and relative spacings this close move no pixel of a 500 mm slice by half a millimetre.
_SAME_DIRECTION = 1e-3
_SAME_HEIGHT_MM = 0.01  # This is far below the thinnest slice.
EVEN_GAPS = 0.1  # Rounded positions make equal gaps differ by this share.


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def split_stacks(planes: Sequence[Plane]) -> list[list[Plane]]:
    """The stacks among placed images, the largest first."""
    stacks = [
        stack
        for parallel in _parallel_sets(planes)
        for contrast in _contrasts(parallel)
        for stack in _overlapping_passes(contrast)
    ]
    return sorted(stacks, key=lambda stack: (-len(stack), contrast_of(stack[0])))


def time_frames(stack: Sequence[Plane]) -> tuple[list[list[Plane]], int]:
    """The stack as `[time][slice]`, and how many images were left out for repeating a position."""
    columns = [sorted(column, key=_time_order) if len(column) > 1 else column for column in _by_height(stack)]
    depths = Counter(map(len, columns))
    # Where two parts of a scan meet, a few positions are imaged twice.
    if len(depths) > 1 and depths[1] <= len(columns) / 2:
        raise MedmeldError(
            f"Its positions hold from {min(depths)} to {max(depths)} images each, so some are missing. "
            "Export the series again."
        )
    frames = [[column[time] for column in columns] for time in range(min(depths))]
    return frames, len(stack) - len(frames) * len(columns)


def contrast_of(plane: Plane) -> tuple[str, float, float]:
    """What tells two images of one place and time apart: their type, echo time and energy window."""
    header = plane.header
    kind = (header.codes("FrameType") or header.codes("ImageType"))[2:]
    return " ".join(kind), header.hint("EffectiveEchoTime") or header.hint("EchoTime"), plane.window


def are_parallel(planes: Sequence[Plane]) -> bool:
    return len(_parallel_sets(planes)) == 1


def _parallel_sets(planes: Sequence[Plane]) -> list[list[Plane]]:
    def format_of(plane: Plane) -> Hashable:
        header = plane.header
        return plane.shape, header.code("PhotometricInterpretation"), "LOCALIZER" in header.code("ImageType")

    sets = []
    for alike in grouped(planes, format_of):
        keys = np.array([(*plane.orientation, *np.log(plane.spacing)) for plane in alike])
        remaining = np.arange(len(alike))
        while remaining.size:
            is_near = np.abs(keys[remaining] - keys[remaining[0]]).max(axis=1) < _SAME_DIRECTION
            sets.append([alike[index] for index in remaining[is_near]])
            remaining = remaining[~is_near]
    return sets


def _contrasts(planes: list[Plane]) -> list[list[Plane]]:
    return grouped(planes, contrast_of) if len(_by_height(planes)) < len(planes) else [planes]


def _overlapping_passes(planes: list[Plane]) -> list[list[Plane]]:
    """Two passes over the same part, such as contrast phases, must not be shuffled into one volume."""
    columns = _by_height(planes)
    gaps = np.diff(_heights([column[0] for column in columns]))
    if len(set(map(len, columns))) == 1 and (gaps.size < 2 or np.ptp(gaps) < EVEN_GAPS * gaps.mean()):
        return [planes]
    passes = grouped(planes, lambda plane: (plane.header.text("StackID"), plane.header.hint("AcquisitionNumber")))
    spans = sorted((heights.min(), heights.max()) for heights in map(_heights, passes))
    # Passes that cover the same positions, but for some, are an incomplete time series.
    is_time_series = max(map(len, columns)) > 2
    for (low, high), (next_low, next_high) in pairwise(spans):
        if min(high, next_high) - next_low > max(0, min(high - low, next_high - next_low) / 2) and not is_time_series:
            return passes
    return [planes]


def _heights(planes: Sequence[Plane]) -> np.ndarray:
    along_row, down_column = np.reshape(planes[0].orientation, (2, 3))
    return np.array([plane.position for plane in planes]) @ np.cross(along_row, down_column)


def _by_height(planes: Sequence[Plane]) -> list[list[Plane]]:
    """The images at each position, in order along the slices' normal."""
    heights = _heights(planes)
    order = np.argsort(heights, kind="stable")
    starts = [0, *(np.flatnonzero(np.diff(heights[order]) > _SAME_HEIGHT_MM) + 1).tolist(), len(planes)]
    return [[planes[index] for index in order[start:end]] for start, end in pairwise(starts)]


def _time_order(plane: Plane) -> tuple[object, ...]:
    """Clocks come before counters, which some scanners run backwards."""
    hint = plane.header.hint
    return (
        hint("FrameReferenceTime"),
        hint("TriggerTime") or hint("NominalCardiacTriggerDelayTime") or plane.time_slot,
        plane.acquired or datetime.min,
        hint("TemporalPositionIndex") or hint("TemporalPositionIdentifier"),
        hint("AcquisitionNumber"),
        hint("InstanceNumber"),
        plane.index,
    )
