"""One round of the audit: lesions are planted in a slice, it is fused again, and the two results are compared."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from medmeld.display.colour_maps import luma
from medmeld.display.pair import Pair
from medmeld.quality.auditing.findings import CLIPPED_BELOW, PAIRINGS, SOURCES, Example, Lesion
from medmeld.quality.auditing.lesions import Canvas, Spot, body_mask, fully_fused, plant, plant_at

_WORST_EXAMPLES = 6
_SURROUNDINGS_PIXELS = 20  # An example shows this much on each side of its lesion.
_GREY_LEVEL = 1 / 255  # A smaller change is lost in any 8-bit picture.
_WARMTH_IN_GREY_LEVELS = 0.9  # On mid-grey, red less blue moves CIELAB this far for each step that brightness would.
_VISIBLE_STEP = 0.02  # This is five grey levels, well above rounding.
_DISTANCES_PIXELS = (1, 2, 4)  # Ringing shows at the shortest distance, and halos at the longest.


class Round(NamedTuple):
    lesions: list[Lesion]
    paired: list[Lesion]
    worst: list[Example]
    added_pixels: int
    body_pixels: int


class _Scan(NamedTuple):
    """One source on one slice."""

    levels: np.ndarray  # These are on the scan's usual scale, and not clipped.
    windowed: np.ndarray
    shown: np.ndarray  # This is windowed and coloured.

    @classmethod
    def of(cls, canvas: Canvas, levels: np.ndarray) -> "_Scan":
        windowed = canvas.windowed(levels)
        return cls(levels, windowed, canvas.source.paint(windowed))


def run_round(
    pair: Pair,
    canvases: Sequence[Canvas],
    position: int,
    fuse: Callable[[np.ndarray, np.ndarray], np.ndarray],
    kinds: Sequence[tuple[float, float]],
    random: np.random.Generator,
    before: np.ndarray | None,
) -> Round:
    """Plant lesions of these `kinds` (size, signed contrast) in each source in turn, and then in both.

    `before` is the fused slice without lesions, if it is known.
    """
    clean = [_Scan.of(canvas, canvas.levels(position)) for canvas in canvases]
    bounds = [canvas.bounds(scan.levels) for canvas, scan in zip(canvases, clean, strict=True)]
    before = fuse(clean[0].shown, clean[1].shown) if before is None else before
    has_two_tones = before.ndim > clean[1].shown.ndim
    covered = fully_fused(pair, position)
    region = body_mask(clean[0].levels.clip(0, 1)) & covered

    examples: list[Example] = []
    plantings = []
    for which, canvas in enumerate(canvases):
        wanted = [kinds[index] for index in random.permutation(len(kinds))]
        levels, spots = plant(clean[which].levels, region, pair.spacing[1:], wanted, random, bounds[which])
        planted = _Scan.of(canvas, levels)
        after = fuse(*(planted.shown if index == which else scan.shown for index, scan in enumerate(clean)))
        found = (
            _examine(spot, SOURCES[which], position, clean[which], planted, before, after, has_two_tones)
            for spot in spots
        )
        examples += filter(None, found)
        plantings.append((planted, spots))

    first, spots = plantings[0]
    signs = dict(zip((spot.centre for spot in spots), random.permutation(len(spots)) % 2, strict=True))
    twins = [replace(spot, contrast=(-1) ** int(signs[spot.centre]) * spot.contrast) for spot in spots]
    levels, twins = plant_at(clean[1].levels, region, twins, bounds[1])
    both = first, _Scan.of(canvases[1], levels)
    after = fuse(both[0].shown, both[1].shown)
    paired = [_examine_both(spot, PAIRINGS[signs[spot.centre]], position, clean, both, before, after) for spot in twins]

    added = added_structure(clean[0].shown, clean[1].shown, before, covered)
    worst = [example._replace(patches=tuple(map(np.copy, example.patches))) for example in worst_of(examples)]
    return Round([example.lesion for example in examples], paired, worst, int(added.sum()), int((added | region).sum()))


def worst_of(examples: Sequence[Example]) -> list[Example]:
    """Those of which least arrived; among equals, the most conspicuous."""

    def rank(example: Example) -> tuple[float, ...]:
        lesion = example.lesion
        return round(lesion.transfer, 2), -abs(lesion.contrast) * lesion.size

    return sorted(examples, key=rank)[:_WORST_EXAMPLES]


def _examine(
    spot: Spot,
    source: str,
    position: int,
    clean: _Scan,
    planted: _Scan,
    before: np.ndarray,
    after: np.ndarray,
    has_two_tones: bool,
) -> Example | None:
    """The share that the window lets through, times the share of that which reaches the fused image."""
    shown, change = _shown(spot, clean, planted), _change(spot, clean.shown, planted.shown)
    if np.abs(change).max() >= _GREY_LEVEL:
        transfer = shown * _arrival(_change(spot, before, after), change, source, has_two_tones)
    elif spot.contrast < 0 and shown >= CLIPPED_BELOW:
        return None  # The colour map already draws this cold spot's tissue as having no uptake.
    else:
        transfer = shown = 0.0
    lesion = Lesion(source, spot.size, spot.contrast, (position, *spot.centre), transfer, shown)
    reach = max(_SURROUNDINGS_PIXELS, *spot.disc.shape)
    around = tuple(slice(max(0, at - reach), at + reach + 1) for at in spot.centre)
    centre = min(spot.centre[0], reach), min(spot.centre[1], reach)
    patches = tuple(image[around] for image in (clean.shown, planted.shown, before, after))
    return Example(lesion, patches, centre, max(spot.disc.shape))


def _examine_both(
    spot: Spot,
    pairing: str,
    position: int,
    clean: Sequence[_Scan],
    planted: Sequence[_Scan],
    before: np.ndarray,
    after: np.ndarray,
) -> Lesion:
    """With two signs to choose from, any visible change counts: its size in CIELAB, over the better source's."""

    def contrast(without: np.ndarray, lesioned: np.ndarray) -> float:
        first, second = (as_lab(image[spot.box]) for image in (without, lesioned))
        return float(np.linalg.norm(np.tensordot(spot.disc, second - first, 2)))

    scans = list(zip(clean, planted, strict=True))
    best, shown = max(contrast(a.shown, b.shown) for a, b in scans), max(_shown(spot, *scan) for scan in scans)
    transfer = shown * contrast(before, after) / best if best else 0.0
    return Lesion(pairing, spot.size, spot.contrast, (position, *spot.centre), transfer, shown)


def _arrival(arrived: np.ndarray, change: np.ndarray, source: str, has_two_tones: bool) -> float:
    """What comes in the lesion's own sign and colour. In two tones, a turn towards its scan's tone counts too."""
    direct = _projection(arrived, change)
    if not has_two_tones:
        return direct
    warmth = _WARMTH_IN_GREY_LEVELS * _projection(arrived[..., :1] - arrived[..., 2:], change)
    return float(np.hypot(max(direct, 0), max(warmth if source == "other" else -warmth, 0)))


def _shown(spot: Spot, clean: _Scan, planted: _Scan) -> float:
    windowed, meant = _change(spot, clean.windowed, planted.windowed), _change(spot, clean.levels, planted.levels)
    return min(1.0, _projection(windowed, meant))


def _change(spot: Spot, without: np.ndarray, lesioned: np.ndarray) -> np.ndarray:
    return np.atleast_3d(lesioned[spot.box].astype(float) - without[spot.box])


def _projection(found: np.ndarray, wanted: np.ndarray) -> float:
    found, wanted = np.broadcast_arrays(found, wanted)
    return float((found * wanted).sum() / (wanted * wanted).sum())


def added_structure(anatomical: np.ndarray, other: np.ndarray, fused: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The pixels from which brightness rises or falls, to one nearby, visibly more than in both sources together.

    Any fixed mix of the sources with gains from 0 to 1 has none, and nor has their maximum. Halos, ringing,
    sharpening and invented patterns do.
    """
    brightness = luma(fused) if fused.ndim == 3 else fused
    channels = np.ascontiguousarray(np.moveaxis(np.atleast_3d(other), 2, 0))
    added = np.zeros(brightness.shape, bool)
    for distance in _DISTANCES_PIXELS:
        for here, there in (
            (np.s_[..., :-distance], np.s_[..., distance:]),
            (np.s_[..., :-distance, :], np.s_[..., distance:, :]),
        ):
            step, first, second = (image[there] - image[here] for image in (brightness, anatomical, channels))
            highest = np.maximum(first, 0) + second.max(axis=0, initial=0)
            lowest = np.minimum(first, 0) + second.min(axis=0, initial=0)
            added[here] |= (np.maximum(step - highest, lowest - step) > _VISIBLE_STEP) & region[here] & region[there]
    return added


def as_lab(slices: np.ndarray) -> np.ndarray:
    """One grey slice, or any number in sRGB, in CIELAB. Distances there are about what the eye sees."""
    rgb = np.ascontiguousarray(np.dstack([slices] * 3) if slices.ndim == 2 else slices, np.float32)
    return cv2.cvtColor(rgb.reshape(-1, *rgb.shape[-2:]), cv2.COLOR_RGB2Lab).reshape(rgb.shape)
