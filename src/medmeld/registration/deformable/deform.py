"""Deforming from whichever scan lies the more inside the other.

Tissue that is pushed out of the other scan's field of view meets no resistance, so the opposite direction drifts.
"""

import numpy as np

from medmeld.core.geometry import Geometry, apply_matrix
from medmeld.core.image import Image
from medmeld.registration.deformable.fit import DeformationModel, fit_deformation
from medmeld.registration.deformable.folding import enclosing_field
from medmeld.space.transforms import Affine, Transform, field_domain, node_positions

_CLEARLY_MORE_INSIDE = 0.15  # A smaller share of a scan's box does not pay for inverting the field.
_POINTS_PER_AXIS = 12  # These give that share to about 0.05.
_FINER_NODES = 0.7  # An inverse is sampled more finely than the field that it undoes.


def deform(fixed: Image, moving: Image, pose: np.ndarray, model: DeformationModel, reach_mm: float) -> Transform:
    """A field over all of `fixed`, followed by the rigid `pose` that it corrects by about `reach_mm`."""
    back = np.linalg.inv(pose)
    if _share_inside(moving, fixed, back) < _share_inside(fixed, moving, pose) + _CLEARLY_MORE_INSIDE:
        return fit_deformation(fixed, moving, pose, model, reach_mm).transform
    reverse = fit_deformation(moving, fixed, back, model, reach_mm).transform
    domain = field_domain(reverse)
    assert domain is not None
    step_mm = _FINER_NODES * domain.spacing.mean()
    grid = Geometry((1, 1, 1), fixed.voxel_to_world @ np.diag([*step_mm / fixed.geometry.spacing, 1]))
    covered, whole = (grid.to_voxels(points) for points in (apply_matrix(back, domain.corners), fixed.geometry.corners))
    first, last = (np.clip(ends, 0, whole.max(axis=0)) for ends in (covered.min(axis=0), covered.max(axis=0)))
    nodes = grid.cropped(np.floor(first), np.ceil(last) - np.floor(first) + 1)
    points = node_positions(nodes)
    vectors = reverse.inverse().then(Affine(back)).map_points(points) - points
    return enclosing_field(vectors, nodes, fixed.geometry).then(Affine(pose))


def _share_inside(scan: Image, other: Image, pose: np.ndarray) -> float:
    return float(other.geometry.contains(apply_matrix(pose, scan.geometry.lattice(_POINTS_PER_AXIS))).mean())
