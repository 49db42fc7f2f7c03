"""Planting lesions of known size, sign and contrast in a slice."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from medmeld.display.colour_maps import luma
from medmeld.display.pair import Pair, Source
from medmeld.fusion.coverage import FADE_MM
from medmeld.quality.auditing.findings import CLIPPED_BELOW

_AIR_LEVEL = 0.08  # The noise around a body stays below this share of the window.
_AIR_BLUR_PIXELS = 5  # The blur keeps single bright pixels from counting as body.
_GAP_PIXELS = 16  # Lesions lie this far apart, so that one's halo is not read as another.
# These bound the time on a large slice.
_MOST_PLACES = 4096
_TRIES_PER_LESION = 12
_PALETTE_COLOURS = 256

Bounds = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Spot:
    """A lesion that has been planted: a disc of diameter `size`, within `box`."""

    size: float
    contrast: float
    centre: tuple[int, int]
    box: tuple[slice, slice]
    disc: np.ndarray


def fully_fused(pair: Pair, position: int) -> np.ndarray:
    """Where in a slice the other scan was measured, and is not being faded out."""
    if pair.other.image.coverage is None:
        return np.ones(pair.slice_shape, bool)
    across, rows, columns = (0 if pair.other.is_colour else round(FADE_MM / step) for step in pair.spacing)
    near = pair.other.stack(pair.other.image.coverage)[max(0, position - across) : position + across + 1]
    return cv2.erode(np.asarray(near.all(axis=0), np.uint8), np.ones((2 * rows + 1, 2 * columns + 1), np.uint8)) > 0


def body_mask(anatomical: np.ndarray) -> np.ndarray:
    """Everything within the outline of what is brighter than air."""
    bright = (cv2.blur(anatomical, (_AIR_BLUR_PIXELS,) * 2) > _AIR_LEVEL).astype(np.uint8)
    outlines, _ = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(bright, outlines, -1, (1,), cv2.FILLED) > 0


class Canvas:
    """A source as lesions are planted in it: on its usual scale, and before the window in force clips anything."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._usual = source.as_usual().window

    def levels(self, position: int) -> np.ndarray:
        if self.source.image.is_colour:
            return self.source.levels(position)
        return self._upright(np.nan_to_num(self._usual.unclipped(self.source.stack(self.source.image.data)[position])))

    def bounds(self, levels: np.ndarray) -> Bounds:
        """What the scan could hold: nothing emptier than air and, unless it is a finished picture, no ceiling."""
        image = self.source.image
        is_measured = (image.is_volume or image.units) and not (self.source.is_bare or image.is_colour)
        return float(levels.min(initial=0)), np.inf if is_measured else float(levels.max(initial=1))

    def windowed(self, levels: np.ndarray) -> np.ndarray:
        """`levels` under the window in force."""
        if self.source.image.is_colour:
            return levels
        return self.source.levels_of(self._usual.values(self._upright(levels)))

    def _upright(self, levels: np.ndarray) -> np.ndarray:
        return 1 - levels if self.source.is_inverted else levels


def plant(
    levels: np.ndarray,
    region: np.ndarray,
    spacing: tuple[float, float],
    wanted: Iterable[tuple[float, float]],
    random: np.random.Generator,
    bounds: Bounds = (0, 1),
) -> tuple[np.ndarray, list[Spot]]:
    """A copy of a slice with as many of the `wanted` (size, signed contrast) as fit well apart in `region`."""
    planted, spots = levels.copy(), []
    depth = cv2.distanceTransform(np.pad(region, 1).astype(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    places = random.permutation(np.flatnonzero(region))[:_MOST_PLACES]
    rows, columns = np.unravel_index(places, region.shape)
    room = depth[rows, columns]
    palette = levels[rows[:_PALETTE_COLOURS], columns[:_PALETTE_COLOURS]]
    for size, contrast in wanted:
        disc = _disc(size, spacing)
        reach = max(disc.shape) // 2
        for place in np.flatnonzero(room > reach)[:_TRIES_PER_LESION]:
            centre = int(rows[place]), int(columns[place])
            down, across = (
                slice(at - side // 2, at + side // 2 + 1) for at, side in zip(centre, disc.shape, strict=True)
            )
            patch = _with_lesion(levels[down, across], disc, contrast, palette, bounds)
            if patch is not None:
                planted[down, across] = patch
                spots.append(Spot(size, contrast, centre, (down, across), disc))
                distance = np.maximum(np.abs(rows - centre[0]), np.abs(columns - centre[1]))
                room = np.minimum(room, distance - reach - _GAP_PIXELS)
                break
    return planted, spots


def plant_at(
    levels: np.ndarray, region: np.ndarray, spots: Iterable[Spot], bounds: Bounds
) -> tuple[np.ndarray, list[Spot]]:
    """A copy of a slice with those of the `spots`, whose places are already chosen, that it can hold."""
    planted, held = levels.copy(), []
    palette = levels[region][:: max(1, int(region.sum()) // _PALETTE_COLOURS)]
    for spot in spots:
        if (patch := _with_lesion(levels[spot.box], spot.disc, spot.contrast, palette, bounds)) is not None:
            planted[spot.box] = patch
            held.append(spot)
    return planted, held


def _disc(size: float, spacing: tuple[float, float]) -> np.ndarray:
    """1 inside and 0 outside, with a soft rim one pixel wide."""
    pixel = min(spacing)
    reaches = [int((size + pixel) / 2 / step) for step in spacing]
    down, across = (np.arange(-reach, reach + 1) * step for reach, step in zip(reaches, spacing, strict=True))
    return ((size / 2 - np.hypot(down[:, None], across)) / pixel + 0.5).clip(0, 1).astype(np.float32)


def _with_lesion(
    patch: np.ndarray, disc: np.ndarray, contrast: float, palette: np.ndarray, bounds: Bounds
) -> np.ndarray | None:
    """`patch` with the lesion, or `None` if more than a quarter of it would lie beyond what the scan can hold."""
    if patch.ndim == 2:
        change = np.float32(contrast) * disc
    else:
        shift = _colour_shift(np.average(patch, axis=(0, 1), weights=disc), contrast, palette)
        if shift is None:
            return None
        change = shift * disc[..., None]
    changed = (patch + change).clip(*bounds)
    return changed if np.abs(changed - patch).sum() >= CLIPPED_BELOW * np.abs(change).sum() else None


def _colour_shift(colour: np.ndarray, contrast: float, palette: np.ndarray) -> np.ndarray | None:
    """A step towards a brighter or darker colour of the same slice, whose colour map is unknown."""
    steps = palette - colour
    steps = steps[luma(steps) * contrast > 0]
    lengths = np.sqrt((steps**2).mean(axis=1))
    if not (lengths >= abs(contrast)).any():
        return None
    nearest = np.where(lengths >= abs(contrast), lengths, np.inf).argmin()
    return steps[nearest] * abs(contrast) / lengths[nearest]
