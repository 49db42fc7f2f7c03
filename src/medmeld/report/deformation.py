"""What registration did to the second scan: how it lay before, how it was stretched, and how far off it may be."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from medmeld.core.body import find_body
from medmeld.core.geometry import Geometry, apply_matrix
from medmeld.core.image import Image
from medmeld.display.pair import Source
from medmeld.display.windows import Window
from medmeld.layers.layer import Layer
from medmeld.registration.alignment import worst_place
from medmeld.registration.verdict import MOST_ERROR_MM
from medmeld.space.transforms import Affine, Transform, field_domain, jacobians, node_positions, rigid_part

STRETCH_STEP = 1.0  # This is in per cent.
_ERROR_WINDOW = Window(0, 15)  # This is in millimetres.
_MOST_NODES_PER_AXIS = 64  # A registration's field has about as many.
_MOST_POINTS = 20_000
_LEAST_JACOBIAN = 0.01  # A given field may fold, and there the stretch has no finite value.


class DeformationLayers(NamedTuple):
    """On some grid of the anatomical scan, with NaN where there is no data."""

    before: np.ndarray  # This is the second scan, placed by the matrices alone.
    stretch: np.ndarray  # Its volume grew by so many per cent.


def deformation_layers(layer: Layer) -> Callable[[Geometry], DeformationLayers] | None:
    """`None` unless a grey volume was deformed."""
    is_shown = layer.image.is_volume and not layer.image.is_colour and field_domain(layer.transform) is not None
    return partial(_on_grid, layer) if is_shown else None


def error_source(layer: Layer, reference: Source, title: str) -> Source | None:
    """The map of a layer's error as one more scan, unless it was moved rigidly and fits everywhere."""
    from medmeld.registration.resample import resample

    alignment, errors = layer.alignment, layer.alignment.errors
    if errors is None or alignment.mode == "none":
        return None
    if not (alignment.doubtful or alignment.mode == "deformable" or worst_place(errors)[0] > MOST_ERROR_MM):
        return None
    return Source(resample(errors, reference.image), _ERROR_WINDOW, reference.axis, "magma", title=f"Error of {title}")


def bend_in_words(layer: Layer, reference: Layer) -> str:
    """How far a deformation took the body from the nearest rigid fit; empty if there was none."""
    if field_domain(layer.transform) is None:
        return ""
    body = find_body(reference.image)
    points = body.grid.to_world(np.argwhere(body.mask)[:: body.mask.sum() // _MOST_POINTS + 1])
    points = points[layer.image.geometry.contains(layer.transform.map_points(points))]
    if not len(points):
        return ""
    rigid = apply_matrix(rigid_part(layer.transform, points), points)
    distances = np.linalg.norm(layer.transform.map_points(points) - rigid, axis=1)
    return (
        f"Beyond shifting and turning it, the deformation bent this scan by {distances.mean():.1f} mm on average "
        f"over the body, and by {distances.max():.1f} mm at most."
    )


def _on_grid(layer: Layer, grid: Geometry) -> DeformationLayers:
    from medmeld.space.resampler import resample_onto

    nodes = grid.reduced(-(-np.array(grid.shape) // _MOST_NODES_PER_AXIS))
    stretch = resample_onto(Image(_stretch(layer.transform, nodes), nodes.affine), grid, order=(0, 1, 2))
    before = resample_onto(layer.image, grid, Affine(layer.transform.matrix_part), order=(0, 1, 2))
    values = before.data if before.coverage is None else np.where(before.coverage, before.data, np.float32(np.nan))
    return DeformationLayers(values, stretch.data)


def _stretch(transform: Transform, nodes: Geometry) -> np.ndarray:
    """The transform leads into the second scan, so where it shrinks volumes, that scan is shown stretched."""
    jacobian = jacobians(transform, node_positions(nodes))
    return (100 / np.maximum(jacobian, _LEAST_JACOBIAN) - 100).astype(np.float32)
