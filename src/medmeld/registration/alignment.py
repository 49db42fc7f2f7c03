"""The result of registration, and the one wording of its verdict."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry, apply_matrix
from medmeld.core.image import DOSE, Image
from medmeld.registration.verdict import DOUBTFUL_ERROR_MM
from medmeld.space.itk import SAME_WORLDS, Worlds, save_transform
from medmeld.space.transforms import Transform, as_transform, jacobians, rigid_part

AppliedMode = Literal["rigid", "affine", "deformable", "none", "given"]

_WHAT_WAS_DONE = {
    "rigid": "Registered rigidly",
    "affine": "Registered with scaling and shear",
    "deformable": "Registered with deformation",
    "none": "Left where its header puts it",
    "given": "Placed by the given transform",
}
_NOTABLE_ERROR_RATIO = 2  # The verdict names a place whose error is this many times the usual.
_PIECE_MM = 12.0  # A Gaussian of this deviation is about as large as a tumour.
_POINTS_PER_AXIS = 16


class Movement(NamedTuple):
    """What a transform does, as AAPM TG-132 asks it to be reported.

    Attributes:
        shift_mm: Of the fixed scan's centre, towards the right, the front and the head.
        rotation_degrees: About those three axes through that centre, in that order. With the shift, these are the six
            numbers that `initial` takes. Of a deformation, both are of the nearest rigid transform.
        jacobian: The least and the greatest volume in the moving scan of a unit of volume of the body in the fixed one.
    """

    shift_mm: tuple[float, ...]
    rotation_degrees: tuple[float, ...]
    jacobian: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Alignment:
    """The result of `register`.

    Attributes:
        image: The moving scan on the fixed scan's grid, in its own units.
        transform: From the fixed scan's RAS+ millimetres to the moving scan's: a 4 x 4 matrix or, if anything was
            deformed, a transform with `map_points`, `inverse` and `then`. `resample` takes either.
        quality: How well the edges of the two scans agree, from 0 for unrelated scans to 1 for equal ones.
            NaN if they were not compared.
        mode: What was done: `"rigid"`, `"affine"`, `"deformable"`, `"given"` for the user's own transform, or
            `"none"` if the headers were kept.
        doubtful: There is evidence of an error that would matter at a small lesion, all over or in one place.
        error_mm: The mean error over the body that 19 results in 20 stay within. NaN if nothing was checked.
        moved_mm: How far the scan was moved from where its header put it, as a mean over the fixed scan.
        via_transform: Like `transform`, to the `via` scan, if the way led through one.
        errors: A map of `error_at` on a coarse grid of the fixed scan. Its `coverage` is the body that both scans show.
            `None` if nothing was checked.
        via: The `via` scan's own alignment with the fixed scan.
    """

    image: Image
    transform: np.ndarray | Transform
    quality: float
    mode: AppliedMode
    doubtful: bool = False
    error_mm: float = math.nan
    moved_mm: float = 0.0
    via_transform: np.ndarray | Transform | None = None
    errors: Image | None = None
    via: "Alignment | None" = field(default=None, repr=False)
    _itk_worlds: Worlds = field(default=SAME_WORLDS, repr=False)

    @property
    def verdict(self) -> str:
        """What was done and how far off it may be, as the terminal, the record, the report and cohorts say it."""
        through = self._through
        words = word_verdict(self.mode, self.error_mm, doubtful=self.doubtful, through=through)
        if self.errors is not None and self.mode != "none":
            worst_mm, place = worst_place(self.errors)
            if worst_mm > max(
                DOUBTFUL_ERROR_MM, _NOTABLE_ERROR_RATIO * np.median(self.errors.data[self.errors.coverage])
            ):
                words += (
                    f" Near RAS {tuple(place.round().astype(int).tolist())} it may be {math.ceil(worst_mm)} mm off."
                )
            elif self.doubtful and self.error_mm <= DOUBTFUL_ERROR_MM:
                words += " But the scans match so loosely that they may not show the same anatomy."
        if not self.doubtful:
            return words
        remedies = ["fit the region that matters with --within", "give a better --start"]
        if self.image.is_functional and through != "its CT":
            remedies.append("give its own CT with --via")
        return f"{words} Check the outlines in the report. If they are out of line, {', or '.join(remedies)}."

    @property
    def _through(self) -> str:
        if self.via is None:
            return ""
        third = self.via.image
        if third.is_functional:
            return "the other visit"
        is_own = third.modality != "MR" and (self.image.is_functional or self.image.modality == DOSE)
        return "its CT" if is_own else "the MRI" if third.modality == "MR" else "the CT"

    @property
    def movement(self) -> Movement:
        """The shift, the rotation and the range of the Jacobian."""
        transform, grid = as_transform(self.transform), self.image.geometry
        if self.errors is None or isinstance(self.transform, np.ndarray):
            points = points_through(grid)
        else:
            points = self.errors.geometry.to_world(np.argwhere(self.errors.coverage))  # type: ignore[arg-type]
        pose, volumes = rigid_part(transform, points), jacobians(transform, points)
        angles = (
            math.atan2(pose[2, 1], pose[2, 2]),
            math.asin(np.clip(-pose[2, 0], -1, 1)),
            math.atan2(pose[1, 0], pose[0, 0]),
        )
        shift = apply_matrix(pose, grid.centre) - grid.centre
        return Movement(
            tuple(shift.tolist()), tuple(map(math.degrees, angles)), (volumes.min().item(), volumes.max().item())
        )

    def error_at(self, points: np.ndarray) -> np.ndarray:
        """The error in millimetres that 19 places in 20 stay within, at RAS points `(..., 3)` of the fixed scan.

        A region's error is the mean over its points. It is NaN if nothing was checked.
        """
        points = np.asarray(points, float)
        if points.shape[-1:] != (3,) or not np.isfinite(points).all():
            raise MedmeldError(f"Points must be finite RAS millimetres, of shape (..., 3), but have {points.shape}.")
        return np.full(points.shape[:-1], np.nan) if self.errors is None else values_at(self.errors, points)

    def save_transform(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the transform for 3D Slicer, ANTs or SimpleITK, in LPS millimetres.

        A name in `.tfm` or `.txt` gets ITK's text format, which holds a matrix or a displacement field.
        One in `.nii.gz` gets a displacement field as an image.
        """
        save_transform(as_transform(self.transform), Path(path), self._itk_worlds, overwrite=overwrite)


def points_through(grid: Geometry) -> np.ndarray:
    """Enough to describe a transform by. They span a volume even for a single slice."""
    return grid.cropped(np.zeros(3), np.maximum(grid.shape, 2)).lattice(_POINTS_PER_AXIS)


def values_at(volume: Image, points: np.ndarray) -> np.ndarray:
    """Interpolated at points `(..., 3)` of its world. Beyond its edges, the nearest voxel counts."""
    from scipy import ndimage

    voxels = volume.geometry.to_voxels(points.reshape(-1, 3)).T
    return ndimage.map_coordinates(volume.data, voxels, float, order=1, mode="nearest").reshape(points.shape[:-1])


def worst_place(errors: Image) -> tuple[float, np.ndarray]:
    """The greatest mean error in a piece of the body of a tumour's size, and the RAS point where that lies."""
    from scipy import ndimage

    in_body, deviations = np.asarray(errors.coverage, np.float32), _PIECE_MM / errors.geometry.spacing
    total, share = (
        ndimage.gaussian_filter(each, deviations, mode="nearest") for each in (errors.data * in_body, in_body)
    )
    means = in_body * total / np.maximum(share, 0.5)  # A piece that is mostly air counts for less.
    return float(means.max()), errors.geometry.to_world(np.argwhere(means == means.max())[0])


def rounded_up(error_mm: float) -> float:
    """To a whole millimetre, or to a tenth of one below that. Nothing is stated to be exact."""
    return float(np.ceil(error_mm) if error_mm > 1 else np.ceil(np.maximum(10 * error_mm, 1)) / 10)


def word_verdict(mode: AppliedMode, error_mm: float, *, doubtful: bool, through: str = "") -> str:
    done = _WHAT_WAS_DONE[mode] + f" through {through}" * (bool(through) and mode != "none")
    if math.isnan(error_mm):
        return (
            f"Doubtful. {done}, but the error could not be estimated."
            if doubtful
            else f"{done}, with no estimate of the error."
        )
    if doubtful and error_mm <= DOUBTFUL_ERROR_MM:
        return f"Doubtful. {done}, and on the whole within {error_mm:g} mm."
    if doubtful:
        return f"Doubtful. {done}, but may be up to {error_mm:g} mm off."
    if mode == "none":
        return f"As scanned. The images show no clear move, and are probably within {error_mm:g} mm of each other."
    return f"{done}, and probably within {error_mm:g} mm of the right place."
