"""Whether the outline of a real tumour, or of any drawn region, still shows after fusion."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from medmeld.display.pair import Pair
from medmeld.quality.auditing.findings import Outline
from medmeld.quality.auditing.rounds import as_lab
from medmeld.regions.patch import Patch
from medmeld.regions.region import Regions, placed_on
from medmeld.system.threads import thread_map

_HIDDEN_BELOW = 1 / 3  # With less of the better scan's contrast, the faintest outline is barely noticeable.
_VISIBLE_CONTRAST = 10  # In CIELAB, this is about four times the least that the eye notices.
# Contrast is read this far inside and outside the outline, which allows for a contour that is a little off.
_REACH_MM = 4.0
_BLUR_MM = 2.0  # The blur keeps noise from counting as contrast.
_NORMAL_MM = 3.0  # The outline's direction is that of the region after this blur.
_MARGIN_MM = _REACH_MM + 4 * _BLUR_MM  # The blur reads this far from the outline.
_GRAIN_MM = 1.5  # Texture finer than this is noise more than anatomy.
_CORE_MM = 3.0  # Grain is read this far inside, clear of the outline's own edge.

Slices = Callable[[int], np.ndarray]  # It gives the slice at a position, grey or RGB from 0 to 1.


def outline_probes(pair: Pair, regions: Regions) -> list["OutlineProbe"]:
    """A probe for each of the regions, which lie in the anatomical scan's world, that reaches into its grid."""
    scan = pair.anatomical.image
    patches = placed_on(regions, scan, allow_different_patients=True).patches(scan.geometry)
    usual = Pair(pair.anatomical.as_usual(), pair.other.as_usual())
    named = zip(regions.names, patches, strict=True)
    return [OutlineProbe(usual, name, patch) for name, patch in named if patch.mask.any()]


class OutlineProbe:
    """The places along one region's outline where either source shows it, ready to be read in any fusion."""

    def __init__(self, pair: Pair, name: str, patch: Patch) -> None:
        self._name, self._spacing = name, np.array(pair.spacing)
        self._box, inside = _surroundings(pair, patch)
        coverage = pair.other.image.coverage
        is_covered = np.ones_like(inside) if coverage is None else pair.other.stack(coverage)[self._box]
        self._core = is_covered & (ndimage.distance_transform_edt(inside, self._spacing) > _CORE_MM)

        rim = np.nonzero(inside & ~ndimage.binary_erosion(inside, border_value=1))
        field, sigma = inside.astype(np.float32), _NORMAL_MM / self._spacing
        slopes = [ndimage.gaussian_filter(field, sigma, order, mode="nearest")[rim] for order in np.eye(3, dtype=int)]
        inwards = np.array(slopes) / self._spacing[:, None]
        reach = _REACH_MM * inwards / (np.linalg.norm(inwards, axis=0) + 1e-12) / self._spacing[:, None]
        ends = np.stack([rim + reach, rim - reach], axis=1)
        self._ends = ends[..., ndimage.map_coordinates(is_covered, ends, order=0).all(axis=0)]

        first, second = (self._read(source.__getitem__) for source in (pair.anatomical, pair.other))
        best = np.maximum(*(self._contrast(as_lab(shown)) for shown in (first, second)))
        self._ends, self._best = self._ends[..., best >= _VISIBLE_CONTRAST], best[best >= _VISIBLE_CONTRAST]
        self._blend_grain = self._grain(as_lab((first + second) / 2))

    def measure(self, fused: Slices) -> Outline:
        if not self._best.size:
            return Outline(self._name, 0, np.nan, np.nan, np.nan)
        lab = as_lab(self._read(fused))
        kept = self._contrast(lab) / self._best
        grain = self._grain(lab) / self._blend_grain if self._blend_grain else np.nan
        return Outline(self._name, len(kept), float(np.median(kept)), float(np.mean(kept < _HIDDEN_BELOW)), grain)

    def _read(self, slices: Slices) -> np.ndarray:
        positions, rows, columns = self._box
        wanted = range(positions.start, positions.stop)
        parts = np.stack(thread_map(lambda at: np.atleast_3d(slices(at)[rows, columns]).copy(), wanted))
        return np.broadcast_to(parts, (*parts.shape[:3], 3))

    def _contrast(self, lab: np.ndarray) -> np.ndarray:
        smooth = (ndimage.gaussian_filter(channel, _BLUR_MM / self._spacing) for channel in np.moveaxis(lab, 3, 0))
        ends = np.array([ndimage.map_coordinates(channel, self._ends, order=1, mode="nearest") for channel in smooth])
        return np.linalg.norm(ends[:, 0] - ends[:, 1], axis=0)

    def _grain(self, lab: np.ndarray) -> float:
        texture = (lab - ndimage.gaussian_filter(lab, _GRAIN_MM / self._spacing[1:], axes=(1, 2)))[self._core]
        return float(np.linalg.norm(texture)) / max(1, len(texture)) ** 0.5


def _surroundings(pair: Pair, patch: Patch) -> tuple[tuple[slice, ...], np.ndarray]:
    """A box of the pair's stack with room around the region, and the region within it."""
    scan, axis = pair.anatomical.image, pair.anatomical.axis
    margin = np.ceil(_MARGIN_MM / np.array(scan.spacing)).astype(int)
    end = patch.first + patch.mask.shape
    start, stop = np.maximum(patch.first - margin, 0), np.minimum(end + margin, scan.shape)
    inside = np.pad(patch.mask, np.column_stack([patch.first - start, stop - end]))
    box = [slice(*ends) for ends in zip(start.tolist(), stop.tolist(), strict=True)]
    return (box.pop(axis), *box), pair.anatomical.stack(inside)
