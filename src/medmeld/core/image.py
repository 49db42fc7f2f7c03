"""The one type that carries a scan through every stage."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS, Geometry

if TYPE_CHECKING:
    import nibabel
    import SimpleITK

DOSE, LABELS = "RTDOSE", "SEG"
# Each kind of scan has a code in DICOM, and a name that people call it by.
MODALITY_NAMES = {"CT": "CT", "MR": "MRI", "PT": "PET", "NM": "SPECT", DOSE: "dose"}
FUNCTIONAL_MODALITIES = ("PT", "NM")
SUVR = "SUVR"  # These are the units of a scan that is divided by the mean of a reference region.
AIR_HU = -1000.0
STAMP_VERSION = 1
_LEAST_PICTURE_SIDE = 32
# By these, the images of ITK, ANTs, TorchIO, MONAI and xarray state a geometry that their array alone would lose.
_GEOMETRY_NAMES = "affine", "spacing", "GetSpacing", "coords"


def modality_called(word: str) -> str:
    """The code of the modality that has this code or name, in any letter case; empty if there is none."""
    return next((code for code, name in MODALITY_NAMES.items() if word.strip().upper() in (code, name.upper())), "")


class Framed(Protocol):
    """A scan or a set of regions."""

    @property
    def header(self) -> Mapping[str, Any]: ...

    @property
    def frame_of_reference(self) -> str: ...


@dataclass(frozen=True, eq=False)
class SourceSeries:
    """The DICOM series that a volume was read from, for results to refer to.

    Attributes:
        images: The SOP instance UID of each slice, and its frame from 1; or 0 if its file has no frames.
        geometry: The grid that it was read onto. `None` if its slices are tiled into one image.
        slices: Each slice's own grid. Uneven or sheared ones are not the planes of `geometry`.
    """

    uid: str
    sop_class: str
    images: tuple[tuple[str, int], ...]
    geometry: Geometry | None
    slices: tuple[Geometry, ...]


@dataclass(frozen=True)
class Inference:
    """What was concluded in reading a scan, beyond what its file states.

    Attributes:
        basis: What its modality was guessed from; empty if it was not guessed.
        may_be_uptake: It has no modality, and its voxels may be a PET's.
        is_structural: It has no modality, and detail that no PET has.
        no_suv: Why a PET keeps its stored units.
    """

    basis: str = ""
    may_be_uptake: bool = False
    is_structural: bool = False
    no_suv: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """A picture or a volume, with its place in the world and the meaning of its values.

    Attributes:
        data: A picture is `(rows, columns)` and a volume `(i, j, k)`; RGB adds a last axis of 3.
        affine: Voxel indices to RAS+ millimetres, as in nibabel. `None` for a picture.
        modality: The DICOM code (`"CT"`, `"MR"`, `"PT"`, `"NM"`), or empty if unknown.
            `"PET"`, `"SPECT"` and `"MRI"` are understood too. A label map is `"SEG"`.
        units: Such as `"HU"`, `"SUV"` or `"Bq/ml"`; empty if unknown.
        notes: What a user should know of how the scan was read. Never holds identifiers or paths.
        inverted: Low values are to be shown white (DICOM's MONOCHROME1). `data` is never inverted.
        header: What export needs of patient, study, frame of reference and acquisition, by DICOM keyword.
        coverage: Which voxels were measured; `None` means all. The rest, such as NaN in a file or what lay outside a
            scan before it was resampled, hold its `background`.
        source: The DICOM series that it was read from, if any.
        inference: What of its meaning was guessed or left open.
    """

    data: np.ndarray
    affine: np.ndarray | None = None
    modality: str = ""
    units: str = ""
    notes: tuple[str, ...] = ()
    inverted: bool = False
    header: Mapping[str, Any] = field(default_factory=dict)
    coverage: np.ndarray | None = None
    source: SourceSeries | None = None
    inference: Inference = Inference()

    def __post_init__(self) -> None:
        code = str(self.modality or "").upper()
        object.__setattr__(self, "modality", modality_called(code) or code)
        object.__setattr__(self, "data", _as_array(self.data))
        if self.data.dtype.kind not in "buif" or self.data.size == 0:
            raise MedmeldError(f"An image needs real numbers, but got {self.data.dtype} of shape {self.data.shape}.")
        if self.data.ndim != len(self.shape) + self.is_colour or len(self.shape) < 2:
            raise MedmeldError(
                f"An array of shape {self.data.shape} is not an image. Give (rows, columns) for a picture, "
                "or (i, j, k) with an affine for a volume; RGB adds a last axis of 3."
            )
        if self.is_volume and self.is_colour and self._has_scans_values():
            raise MedmeldError(
                "A last axis of 3 is colour, which is in 8 bits, or from 0 to 1 with no units. "
                "If it is time, give one frame or their mean."
            )
        if self.affine is not None:
            affine = _as_array(self.affine, float)
            if affine.shape != (4, 4) or not np.isfinite(affine).all() or not np.linalg.det(affine[:3, :3]):
                raise MedmeldError("An affine must be a finite, invertible 4 x 4 matrix.")
            object.__setattr__(self, "affine", affine)

    def _has_scans_values(self) -> bool:
        return self.data.dtype != np.uint8 and bool(self.units or (self.modality and (self.data > 1).any()))

    @property
    def is_volume(self) -> bool:
        return self.affine is not None and self.data.ndim > 2

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of the grid, without the colour axis."""
        return self.data.shape[: 3 if self.is_volume else 2]

    @property
    def is_colour(self) -> bool:
        return self.data.shape[len(self.shape) :] == (3,)

    @property
    def is_functional(self) -> bool:
        return self.modality in FUNCTIONAL_MODALITIES

    @property
    def is_labels(self) -> bool:
        return self.modality == LABELS

    @property
    def frame_of_reference(self) -> str:
        """The DICOM UID that scans of one position share, or empty."""
        return str(self.header.get("FrameOfReferenceUID", ""))

    @property
    def geometry(self) -> Geometry:
        return Geometry((*self.shape, 1)[:3], self.voxel_to_world)

    @property
    def is_as_stored(self) -> bool:
        """Whether it is still on the grid that its `source` was read onto."""
        return bool(self.source and self.source.geometry and self.source.geometry.matches(self.geometry))

    @property
    def voxel_to_world(self) -> np.ndarray:
        """The affine, with unit pixels standing in where a picture has none."""
        return np.eye(4) if self.affine is None else self.affine

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres between voxel centres along each axis."""
        return tuple(self.geometry.spacing[: len(self.shape)].tolist())

    @property
    def background(self) -> float:
        """The value of empty space."""
        return AIR_HU if self.modality == "CT" and self.units == "HU" else 0.0

    def shares_grid(self, other: "Image") -> bool:
        """Whether every voxel of both lies at the same place, to a hundredth of a millimetre."""
        return self.shape == other.shape and (not self.is_volume or self.geometry.matches(other.geometry))

    @property
    def stamp(self) -> str:
        """The line by which a file keeps the modality and the units. It fits NIfTI's 80 characters."""
        modality, units = (re.sub(r"[^ -:<-\[\]-~]", "?", text) for text in (self.modality[:16], self.units[:40]))
        return f"medmeld {STAMP_VERSION};{modality};{units};{'inverted' if self.inverted else ''}"

    @property
    def missing_mark(self) -> float | None:
        """What a volume's file holds where nothing was measured; `None` if it needs no mark.

        Labels and colours are simply 0 there. ITK reads NaN as 0, which in a CT is water, so a CT gets a value just
        below its lowest.
        """
        if self.is_labels or self.is_colour or self.data.dtype == bool or self.coverage is None or self.coverage.all():
            return None
        return math.floor(min(float(np.nanmin(self.data)), AIR_HU)) - 1 if self.units == "HU" else math.nan

    def stamp_with(self, mark: float | None) -> str:
        """The `stamp` of a file that has this `missing_mark`."""
        return self.stamp if mark is None or math.isnan(mark) else f"{self.stamp};missing {mark}"

    def to_nibabel(self) -> "nibabel.Nifti1Image":
        """A copy of a volume as nibabel holds one. Colour takes NIfTI's RGB type."""
        import nibabel

        if not self.is_volume:
            raise MedmeldError("A picture has no place in the world, which nibabel needs. Take its `data` instead.")
        data, stamp = self._plain_values()
        if self.is_colour:
            data = np.ascontiguousarray(data).view([(channel, "u1") for channel in "RGB"])[..., 0]
        image = nibabel.Nifti1Image(data, self.affine, dtype=data.dtype)
        image.header.set_xyzt_units("mm")
        image.header["descrip"] = stamp
        return image

    def to_sitk(self) -> "SimpleITK.Image":
        """A copy as SimpleITK holds one, in LPS. Colour is a vector of three bytes."""
        try:
            import SimpleITK
        except ImportError:
            raise MedmeldError("to_sitk needs SimpleITK. Install it with: pip install simpleitk") from None
        data, stamp = self._plain_values()
        image = SimpleITK.GetImageFromArray(data.swapaxes(0, 2) if self.is_volume else data, isVector=self.is_colour)
        if self.is_volume:
            in_lps = Geometry(self.shape, LPS_RAS @ self.voxel_to_world)
            image.SetOrigin(in_lps.affine[:3, 3].tolist())
            image.SetSpacing(in_lps.spacing.tolist())
            image.SetDirection(in_lps.directions.ravel().tolist())
        image.SetMetaData("ITK_FileNotes", stamp)
        return image

    def _plain_values(self) -> tuple[np.ndarray, str]:
        """A copy of the data in a type that both libraries have, and its stamp."""
        if self.is_colour and self.data.dtype.kind == "f":
            return np.rint(255 * self.data.clip(0, 1)).astype(np.uint8), self.stamp
        mark = self.missing_mark
        data = self.data.astype(storable_type(self.data.dtype, mark))
        if mark is not None and self.coverage is not None:
            data[~self.coverage] = mark
        return data, self.stamp_with(mark)

    def __repr__(self) -> str:
        spacing = " x ".join(f"{step:.3g}" for step in self.spacing) + " mm" if self.is_volume else ""
        size = " x ".join(map(str, self.shape))
        parts = (self.modality, size, "RGB" if self.is_colour else "", spacing, self.units)
        return f"<Image {', '.join(filter(None, parts))}>"

    def _repr_png_(self) -> bytes:
        from medmeld.core.thumbnail import thumbnail_png

        grid = self.geometry if self.is_volume else None
        return thumbnail_png(self.data, grid, self.units, is_uptake=self.is_functional, is_inverted=self.inverted)


def storable_type(dtype: np.dtype, mark: float | None = None) -> np.dtype:
    """The nearest little-endian type that every format has, and that can hold a `missing_mark`."""
    if mark is not None:
        dtype = np.promote_types(dtype, np.int16 if mark > -(2**15) else np.float32)
    return np.dtype("<" + {"b1": "u1", "f2": "f4", "f16": "f8"}.get(dtype.str[1:], dtype.str[1:]))


def from_array(source: object) -> Image:
    """Wrap an array. `(rows, columns, 3)` is an RGB picture; any other 3-D array is a volume, unless it is thin."""
    data = _as_array(source)
    if data.ndim == 3 and _may_be_channels(data):
        raise MedmeldError(
            f"An array of shape {data.shape} may be a picture's channels or a thin volume. Give a picture as "
            "(rows, columns) or (rows, columns, 3), and a volume as medmeld.Image(data, affine)."
        )
    is_picture = data.ndim < 3 or data.shape[2:] == (3,)
    return Image(data, None if is_picture else np.eye(4))


def _as_array(values: object, dtype: type | None = None) -> np.ndarray:
    if any(hasattr(values, name) for name in _GEOMETRY_NAMES):
        kind = f"{type(values).__module__.partition('.')[0]}.{type(values).__name__}"
        raise MedmeldError(
            f"A {kind} would lose its place in the world if it were read as an array. Give a path, a nibabel or a "
            "SimpleITK image as it is; or any other's array and RAS affine as medmeld.Image(array, affine)."
        )
    try:
        return np.asarray(values, dtype)
    except ValueError:
        raise MedmeldError("An image and its affine must be arrays of numbers, with rows of one length.") from None


def _may_be_channels(data: np.ndarray) -> bool:
    """Whether it may have channels first, or an opacity last."""
    return sorted(data.shape)[1] >= _LEAST_PICTURE_SIDE and (data.shape[0] in (2, 3, 4) or data.shape[2] in (2, 4))


def digest(image: Image) -> str:
    """SHA-256 of a scan's voxels and geometry, as loaded. Names and dates in its files play no part."""
    data = image.data
    summary = hashlib.sha256(f"{data.dtype.str}{data.shape}".encode())
    summary.update((image.voxel_to_world.round(4) + 0.0).tobytes())
    # The first axis varies fastest, as in the files, so that nothing is usually copied.
    for plane in np.moveaxis(data, len(image.shape) - 1, 0):
        summary.update(np.ascontiguousarray(plane.T).data)
    return summary.hexdigest()


def share_frame(first: Framed, second: Framed) -> bool:
    """Whether both state one frame of reference."""
    return bool(first.frame_of_reference) and first.frame_of_reference == second.frame_of_reference


def may_share_frame(first: Framed, second: Framed) -> bool:
    """Whether they do not state different frames of reference."""
    return not (first.frame_of_reference and second.frame_of_reference) or share_frame(first, second)


def is_same_patient(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether nothing in two headers shows two people."""

    def differs(keyword: str) -> bool:
        return len({str(header.get(keyword, "")).strip().casefold() for header in (first, second)} - {""}) > 1

    # Two hospitals may give one ID to different people, and one person's records may disagree in a single detail.
    return not differs("PatientID") and sum(map(differs, ("IssuerOfPatientID", "PatientSex", "PatientBirthDate"))) < 2


def require_same_patient(first: Image, second: Image) -> None:
    """Refuse two scans whose headers show different patients."""
    if not is_same_patient(first.header, second.header):
        raise MedmeldError(
            "The two scans have different patient IDs, or one ID with another sex, birth date or issuer. "
            "If they are one person's, go on with --allow-different-patients "
            "(in Python, allow_different_patients=True)."
        )


def require_same_grid(first: Image, second: Image) -> None:
    """Refuse two scans that cannot be compared voxel by voxel."""
    if first.shares_grid(second):
        return
    sizes = " and ".join(" x ".join(map(str, image.shape)) for image in (first, second))
    if first.is_volume != second.is_volume:
        raise MedmeldError(f"A picture cannot be fused with a volume ({sizes}). Give two of one kind.")
    if first.is_volume:
        raise MedmeldError(
            f"The volumes lie on different grids ({sizes} voxels). "
            "Bring the second onto the first with medmeld.register or medmeld.resample."
        )
    raise MedmeldError(
        f"The pictures differ in size ({sizes} pixels). Pictures are taken as aligned, "
        "so crop or resize one to match the other."
    )
