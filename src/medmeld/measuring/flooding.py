"""Which hot spot each voxel belongs to. Everything that finds or grows a spot asks here.

The voxels are taken from the hottest down. Each follows its hottest neighbour, and so leads up to a summit. Where the
voxels of two summits first touch is the valley between them, and there they either become one spot or stay apart.
Depth alone cannot decide: the lobes of one sarcoma have deeper valleys than two lesions side by side. But two lesions
touch at their rims, when most of each lies above the valley, and lobes when most of the tumour is yet to come.
"""

from typing import NamedTuple

import numpy as np

from medmeld.system.compiled import kernel

# A summit's body is what leads up to it and reaches this share of it, whatever threshold the outline is cut at.
BODY_SHARE = 0.41
# The shares of the cooler and of the hotter body that must lie above a valley for it to part them.
COOLER_ABOVE, HOTTER_ABOVE = 0.2, 2 / 3
# Of the cooler summit: a flat top has no valley whatever its shape, and a focus stands out even of a large warm body.
SHALLOW_VALLEY, DEEP_VALLEY = 0.95, 0.6


class Slopes(NamedTuple):
    """Arrays with an entry for each voxel, from the hottest down, before any two summits are joined.

    Attributes:
        summit: The entry of the summit that it leads up to.
        body: At a summit, how many voxels its body has.
    """

    summit: np.ndarray
    body: np.ndarray


class Flood(NamedTuple):
    """Arrays with an entry for each voxel, from the hottest down. The last two hold only at a spot's summit.

    Attributes:
        summit: The entry of the hottest voxel of its spot.
        valleys: `(n, 2)`: the highest values at which the spot touches a hotter one, and a cooler one.
        is_shoulder: It does not stand out, but lies on the flank of a hotter spot, beyond that one's outline.
    """

    summit: np.ndarray
    valleys: np.ndarray
    is_shoulder: np.ndarray


@kernel
def climb(values: np.ndarray, places: np.ndarray, entries: np.ndarray, steps: np.ndarray) -> Slopes:
    """Where each voxel leads. No threshold bears on that, so floods at several thresholds share one climb.

    Args:
        values: From the hottest down. Of equal values, the earlier counts as the hotter.
        places: Where each lies in `entries`.
        entries: The flattened grid, with a margin: each voxel's index in `values`, or else a higher number.
        steps: From a place to its 26 neighbours, in ascending order.
    """
    summit, body = np.arange(len(values)), np.zeros(len(values), np.int32)
    for voxel in range(len(values)):
        hottest = voxel
        for step in steps:
            hottest = min(hottest, entries[places[voxel] + step])
        summit[voxel] = summit[hottest]
        body[summit[voxel]] += values[voxel] >= BODY_SHARE * values[summit[voxel]]
    return Slopes(summit, body)


@kernel
def flood(
    values: np.ndarray,
    places: np.ndarray,
    entries: np.ndarray,
    steps: np.ndarray,
    slopes: Slopes,
    share: float,
    is_marked: np.ndarray,
) -> Flood:
    """The spots of the first `len(is_marked)` voxels. The rest, down to `BODY_SHARE` of those, only fill out bodies.

    Args:
        slopes: What `climb` gives for the first four arguments.
        share: Of a summit, where its outline ends; 0 for a threshold that is a value. No spot joins it below that.
        is_marked: The summits that the user pointed at. No two of them become one spot.
    """
    count = len(is_marked)
    summit, body = slopes.summit[:count].copy(), slopes.body[:count].copy()
    above, valleys = np.zeros(count, np.int32), np.full((count, 2), -np.inf)
    is_parted, is_shoulder, is_marked = np.zeros(count, np.bool_), np.zeros(count, np.bool_), is_marked.copy()
    for voxel in range(count):
        value = values[voxel]
        above[_top(summit, voxel)] += 1
        for step in steps:
            neighbour = entries[places[voxel] + step]
            if neighbour > voxel or summit[neighbour] == summit[voxel]:
                continue
            first, second = _top(summit, voxel), _top(summit, neighbour)
            hotter, cooler = min(first, second), max(first, second)
            if hotter == cooler:
                continue
            is_bulky = above[cooler] >= COOLER_ABOVE * body[cooler]
            stands_out = value < (SHALLOW_VALLEY if is_bulky else DEEP_VALLEY) * values[cooler]
            is_beyond = value < share * values[hotter]
            if not is_shoulder[cooler]:
                is_parted[cooler] |= stands_out and (is_beyond or above[hotter] >= HOTTER_ABOVE * body[hotter])
                is_shoulder[cooler] = is_beyond and not is_parted[cooler]
            if is_parted[cooler] or is_beyond or (is_marked[hotter] and is_marked[cooler]):
                valleys[cooler, 0], valleys[hotter, 1] = max(valleys[cooler, 0], value), max(valleys[hotter, 1], value)
                continue
            summit[cooler] = hotter
            above[hotter] += above[cooler]
            body[hotter] += body[cooler]
            is_marked[hotter] |= is_marked[cooler]
    for voxel in range(count):
        summit[voxel] = summit[summit[voxel]]
    return Flood(summit, valleys, is_shoulder)


@kernel
def _top(summit: np.ndarray, voxel: int) -> int:
    top = voxel
    while summit[top] != top:
        top = summit[top]
    summit[voxel] = top
    return top
