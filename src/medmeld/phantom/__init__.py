"""A generated head, scanned by MRI, PET and CT, with its right answers. It depicts nobody."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from medmeld.core.geometry import Geometry, apply_matrix
from medmeld.core.image import Image
from medmeld.phantom.head import LESION_CENTRE, Head, Tissue, Triple
from medmeld.space.resampler import resample_onto
from medmeld.space.transforms import Affine

__all__ = ["Phantom", "Tissue", "make_phantom"]

# Each tissue has a T1 signal, an FDG uptake in SUV, and Hounsfield units.
_APPEARANCE = {
    Tissue.AIR: (0, 0.0, -1000),
    Tissue.CSF: (130, 0.2, 8),
    Tissue.GREY: (470, 8.5, 40),
    Tissue.WHITE: (730, 2.2, 28),
    Tissue.NUCLEI: (560, 8.5, 38),
    Tissue.CEREBELLUM: (480, 6.0, 40),
    Tissue.LESION: (610, 16.0, 33),
    Tissue.BONE: (50, 0.3, 1300),
    Tissue.MARROW: (480, 0.6, 650),
    Tissue.FAT: (930, 0.5, -90),
    Tissue.MUSCLE: (380, 1.0, 48),
    Tissue.EYE: (150, 0.2, 12),
}
_FIELD_MM = (180, 224, 184)
_PET_FIELD_MM = (240, 270, 230)  # The field still holds the head after its move.
_FIELD_CENTRE = (0, 3, -6)
_PET_VOXEL_MM = (2.5, 2.5, 3.0)
_PET_FWHM_MM = 5.0
_FWHM_PER_DEVIATION = 2.355


@dataclass(frozen=True, eq=False)
class Phantom:
    """Scans of one generated head.

    Attributes:
        mri: A T1-weighted scan.
        pet: An FDG scan in SUV, coarser and blurred, taken after the head had moved.
        ct: A scan in HU, on the grid of `mri`.
        labels: The `Tissue` of each voxel of `mri`.
        transform: Where a point of `mri` lies in `pet`, as a 4 x 4 matrix on RAS+ millimetres.
        lesion: The centre of a hot lesion in the right hemisphere, in the RAS+ millimetres of `mri`.
    """

    mri: Image
    pet: Image
    ct: Image
    labels: np.ndarray
    transform: np.ndarray
    lesion: Triple = LESION_CENTRE

    @property
    def brain(self) -> np.ndarray:
        """Which voxels of `mri` are brain or the fluid around it."""
        return (self.labels >= Tissue.CSF) & (self.labels <= Tissue.LESION)

    @property
    def pet_ct(self) -> Image:
        """The CT as a hybrid scanner takes it with `pet`: in that scan's world, with half its pixel size."""
        grid = Geometry(*_centred_grid(self.pet.geometry.spacing / (2, 2, 1), _PET_FIELD_MM))
        return replace(resample_onto(self.ct, grid, Affine(self.transform).inverse()), coverage=None)

    def error_mm(self, transform: np.ndarray) -> float:
        """How far a transform from `mri` to `pet` is from the true one, as a mean over the brain."""
        difference = (transform - self.transform) @ self.mri.voxel_to_world
        return float(np.linalg.norm(apply_matrix(difference, np.argwhere(self.brain)), axis=1).mean())


def make_phantom(voxel_mm: float = 1.5, *, seed: int = 0, lesion_mm: float = 11.0) -> Phantom:
    """Generate a head and scan it.

    Args:
        voxel_mm: The voxel size of the MRI and the CT, which span 180 x 224 x 184 mm.
        seed: Decides the folds of the cortex and the noise.
        lesion_mm: The diameter of the lesion.
    """
    random = np.random.default_rng(seed)
    shape, affine = _centred_grid(np.full(3, float(voxel_mm)), _FIELD_MM)
    head = Head(shape, affine, random)
    labels = head.draw(lesion_mm)
    signal, uptake, density = np.array([_APPEARANCE[tissue] for tissue in Tissue], np.float32).T

    def scanned(values: np.ndarray, blur_mm: float) -> np.ndarray:
        return ndimage.gaussian_filter(values[labels], max(blur_mm / voxel_mm, 0.5), truncate=3)

    def noise(deviation: float, size: tuple[int, ...] = shape) -> np.ndarray:
        return deviation * random.standard_normal(size, np.float32)

    coil_sensitivity = 1 + head.x / 3000 - head.y / 2500 + head.z / 4000
    mri = Image(np.hypot(scanned(signal, 0.65) * coil_sensitivity + noise(13), noise(13)), affine, "MR")
    ct = Image(np.rint(scanned(density, 0.6) + noise(3)).astype(np.int16), affine, "CT", "HU")

    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("xyz", (7, -4, 9), degrees=True).as_matrix()
    transform[:3, 3] = 9, -12, 7
    pet_shape, pet_affine = _centred_grid(np.maximum(_PET_VOXEL_MM, 1.25 * voxel_mm), _PET_FIELD_MM)
    activity = Image(scanned(uptake, _PET_FWHM_MM / _FWHM_PER_DEVIATION), affine)
    counts = resample_onto(activity, Geometry(pet_shape, pet_affine), Affine(transform).inverse(), order=range(3)).data
    counts += np.sqrt(counts + 0.02) * ndimage.gaussian_filter(noise(0.4, pet_shape), 0.8)
    return Phantom(mri, Image(counts.clip(0), pet_affine, "PT", "SUV"), ct, labels, transform)


def _centred_grid(spacing: np.ndarray, field: Triple) -> tuple[tuple[int, ...], np.ndarray]:
    shape = np.ceil(field / spacing).astype(int)
    affine = np.diag([*spacing, 1])
    affine[:3, 3] = _FIELD_CENTRE - (shape - 1) * spacing / 2
    return tuple(shape.tolist()), affine
