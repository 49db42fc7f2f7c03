"""Bringing a sheared volume onto an orthogonal grid, which registration and most viewers assume."""

from dataclasses import replace

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry, affine_of
from medmeld.core.image import Image

# Direction cosines that were rounded to four decimals stay below this; ITK refuses much more.
_LARGEST_COSINE = 2e-4
_PARALLEL_COSINE = 0.9  # This is a tilt of 64 degrees, and gantries reach 30.


def shear(affine: np.ndarray) -> float:
    """The largest cosine between two axes."""
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return float(np.abs(directions.T @ directions - np.eye(3)).max())


def is_orthogonal(affine: np.ndarray) -> bool:
    return shear(affine) < _LARGEST_COSINE


def orthogonal_grid(geometry: Geometry) -> Geometry:
    """The orthogonal grid that holds all of this one, and keeps its rows and the planes of its slices."""
    if is_orthogonal(geometry.affine):
        return geometry
    if shear(geometry.affine) > _PARALLEL_COSINE:
        raise MedmeldError("Two of its axes are all but parallel. Convert it again from the original scan.")
    directions, triangle = np.linalg.qr(geometry.affine[:3, :3])
    square = Geometry(geometry.shape, affine_of(directions * triangle.diagonal(), geometry.affine[:3, 3]))
    corners = square.to_voxels(geometry.corners).round()
    return square.cropped(corners.min(axis=0), np.ptp(corners, axis=0) + 1)


def orthogonal(image: Image) -> Image:
    """`image` itself or, if it is sheared, its interpolation on `orthogonal_grid`."""
    if is_orthogonal(image.voxel_to_world):
        return image
    from medmeld.space.resampler import resample_onto

    result = resample_onto(image, orthogonal_grid(image.geometry), keep_type=True)
    notes = (*image.notes, "Its grid was sheared, and is resampled to an orthogonal one.")
    return replace(result, notes=notes)
