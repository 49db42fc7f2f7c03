"""What a deformation did to the second scan: how it lay before, and how much each place was stretched."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from medmeld.core.geometry import Geometry
from medmeld.core.image import Image
from medmeld.layers.layer import Layer
from medmeld.space.transforms import Affine, Transform, field_domain, node_positions

STRETCH_STEP = 1.0  # per cent
_MOST_NODES_PER_AXIS = 64  # about as many as a registration's field has
_NUDGE_MM = 1.0
_LEAST_JACOBIAN = 0.01  # a given field may fold, where the stretch has no finite value


class DeformationLayers(NamedTuple):
    """On some grid of the anatomical scan, with NaN where there is no data."""

    before: np.ndarray  # the second scan, placed by the matrices alone
    stretch: np.ndarray  # by how many per cent its volume grew


def deformation_layers(layer: Layer) -> Callable[[Geometry], DeformationLayers] | None:
    """`None` unless a grey volume was deformed."""
    is_shown = layer.image.is_volume and not layer.image.is_colour and field_domain(layer.transform) is not None
    return partial(_on_grid, layer) if is_shown else None


def _on_grid(layer: Layer, grid: Geometry) -> DeformationLayers:
    from medmeld.space.resampler import resample_onto

    nodes = grid.reduced(-(-np.array(grid.shape) // _MOST_NODES_PER_AXIS))
    stretch = resample_onto(Image(_stretch(layer.transform, nodes), nodes.affine), grid, order=(0, 1, 2))
    before = resample_onto(layer.image, grid, Affine(layer.transform.matrix_part), order=(0, 1, 2))
    values = before.data if before.coverage is None else np.where(before.coverage, before.data, np.float32(np.nan))
    return DeformationLayers(values, stretch.data)


def _stretch(transform: Transform, nodes: Geometry) -> np.ndarray:
    """The transform leads into the second scan, so where it shrinks volumes, that scan is shown stretched."""
    points = node_positions(nodes)
    columns = [
        transform.map_points(points + step) - transform.map_points(points - step) for step in np.eye(3) * _NUDGE_MM
    ]
    jacobian = np.linalg.det(np.stack(columns, axis=-1) / (2 * _NUDGE_MM)) * np.sign(
        np.linalg.det(transform.matrix_part)
    )
    return (100 / np.maximum(jacobian, _LEAST_JACOBIAN) - 100).astype(np.float32)
