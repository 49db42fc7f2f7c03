"""What an alignment does to regions: how far off each may lie, how its volume changes, and how two outlines agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from medmeld.core.geometry import Geometry
from medmeld.layers.layer import Layer
from medmeld.measuring.quantities import composites_of
from medmeld.measuring.statistics import Row, noted
from medmeld.regions.patch import Patch
from medmeld.regions.region import Regions
from medmeld.registration.alignment import Alignment, rounded_up
from medmeld.registration.verdict import DOUBTFUL_ERROR_MM
from medmeld.space.transforms import Transform, jacobians, mean_move_mm

_SAMPLES_PER_AXIS = 12  # They are spread through a region's box.
_NOTABLE_VOLUME_CHANGE = 0.1
_UNMOVED_MM = 0.01


class Overlap(NamedTuple):
    """How well two outlines of one region agree once their scans are aligned, as AAPM TG-132 asks.

    Attributes:
        layers: The two that it was drawn on.
        mean_distance_mm: From each surface to the other, which TG-132 calls the mean distance to agreement.
        most_distance_mm: The greatest such distance, or Hausdorff's.
    """

    region: str
    layers: tuple[str, str]
    dice: float
    mean_distance_mm: float
    most_distance_mm: float


def between(source: Layer, target: Layer) -> Transform:
    """From one layer's world to another's."""
    return source.transform.inverse().then(target.transform)


def carrying(source: Layer, target: Layer) -> Alignment | None:
    """The least certain alignment between two layers. A scan that lies in line with its CT counts as that."""
    if source is target or (target.parent == source.name and source.parent and _is_unmoved(source, target)):
        return None
    alignments = [layer.alignment for layer in (source, target) if layer.parent]
    return max(alignments, key=lambda alignment: (alignment.doubtful, alignment.error_mm))


def error_between(source: Layer, target: Layer, first_mm: np.ndarray | float, second_mm: np.ndarray | float) -> float:
    """The mean error between two layers, from each one's own. That includes its parent's, which may be the other."""
    is_chain = source.name == target.parent or target.name == source.parent
    return float(np.sqrt(np.abs(first_mm**2 + (-1 if is_chain else 1) * second_mm**2)).mean())


def with_carrying(rows: Sequence[Row], regions: Regions, source: Layer, target: Layer) -> list[Row]:
    """The rows of `regions`, which were carried from `source` to the world of `target`, with what that did to each."""
    if not (alignment := carrying(source, target)):
        return list(rows)
    to_reference = regions.transform.then(target.transform.inverse())
    points = [to_reference.map_points(_points_of(regions, index)) for index in range(len(regions))]
    places = dict(zip(regions.names, points, strict=True))
    places |= {name: np.concatenate([points[at] for at in parts]) for name, parts in composites_of(regions).items()}
    totals = (row["region"] for row in rows if row["region"] not in places)
    places |= dict.fromkeys(totals, np.concatenate([np.empty((0, 3)), *points]))
    is_as_scanned = not alignment.doubtful and _is_unmoved(source, target)
    effects = {name: _effect(each, source, target, alignment.error_mm) for name, each in places.items()}

    def described(row: Row) -> Row:
        error_mm, change = effects[row["region"]]
        notes = []
        if error_mm is None and alignment.doubtful and len(places[row["region"]]):
            notes.append("The alignment that carried the region over is doubtful.")
        if error_mm is not None and error_mm > DOUBTFUL_ERROR_MM and not is_as_scanned:
            notes.append(f"The alignment is doubtful here: the region may lie up to {error_mm:g} mm off.")
        if change is not None and abs(change) > _NOTABLE_VOLUME_CHANGE:
            notes.append(f"Registration changed the region's volume by {change:+.0%}.")
        return noted(row, *notes) | {"alignment_error_mm": error_mm, "volume_change": change}

    return list(map(described, rows))


def overlap(name: str, layers: tuple[str, str], first: Patch, second: Patch, grid: Geometry) -> Overlap:
    """Of two patches of a grid that are not empty. Their surfaces are their outermost voxels."""
    from scipy import ndimage

    low = np.minimum(first.first, second.first)
    high = np.maximum(first.first + first.mask.shape, second.first + second.mask.shape)
    masks = [
        np.pad(patch.mask, np.column_stack([patch.first - low, high - patch.first - patch.mask.shape]))
        for patch in (first, second)
    ]
    one, other = (mask & ~ndimage.binary_erosion(mask) for mask in masks)
    distances = np.concatenate(
        [ndimage.distance_transform_edt(~a, grid.spacing)[b] for a, b in ((one, other), (other, one))]
    )
    dice = 2 * np.sum(masks[0] & masks[1]) / (masks[0].sum() + masks[1].sum())
    return Overlap(name, layers, round(float(dice), 3), *np.round([distances.mean(), distances.max()], 2).tolist())


def _is_unmoved(source: Layer, target: Layer) -> bool:
    return mean_move_mm(between(source, target), source.image.geometry) < _UNMOVED_MM


def _points_of(regions: Regions, index: int) -> np.ndarray:
    """Spread through a region, where it was drawn. One that is thin or scattered takes more tries."""
    shape, points = regions.regions[index].shape, np.empty((0, 3))
    for count in (_SAMPLES_PER_AXIS, 8 * _SAMPLES_PER_AXIS):
        if shape and not len(points):
            points = shape.samples(count)
    return points


def _effect(points: np.ndarray, source: Layer, target: Layer, overall_mm: float) -> tuple[float | None, float | None]:
    """At points of the reference: the error between two layers, and the share by which a volume grows on the way."""
    if not len(points):
        return None, None
    first, second = (layer.alignment.error_at(points) if layer.parent else 0.0 for layer in (source, target))
    error_mm = error_between(source, target, first, second)
    error_mm = error_mm if np.isfinite(error_mm) else overall_mm  # An earlier release stored no map.
    change = jacobians(between(source, target), source.transform.map_points(points)).mean() - 1
    return rounded_up(error_mm) if np.isfinite(error_mm) else None, round(float(change), 3) + 0.0
