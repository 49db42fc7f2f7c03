"""The images in a DICOM file, each with its own place: classic, enhanced, nuclear medicine, mosaic or dose."""

import math
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pydicom

from medmeld.core.dosing import UNDATED, nearest_at
from medmeld.core.errors import MedmeldError
from medmeld.core.image import DOSE
from medmeld.io import limits
from medmeld.io.dicom.header import Header, Instance
from medmeld.io.files import open_binary

Vector = tuple[float, ...]

_FUNCTIONAL_GROUPS = (
    # What a converter from classic files found no place for comes first, so that the rest is laid over it.
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MRImageFrameTypeSequence",
    "CTImageFrameTypeSequence",
    "MREchoSequence",
    "CardiacSynchronizationSequence",
    "PETFrameAcquisitionSequence",
    "RadiopharmaceuticalUsageSequence",
    "SegmentIdentificationSequence",
)


@dataclass(frozen=True, eq=False)
class Plane:
    """One two-dimensional image.

    Attributes:
        header: The file's attributes, with the frame's own laid over them.
        index: Which of the file's frames holds it.
        position: The centre of its first pixel in LPS millimetres; empty if unknown, like the next two.
        orientation: The directions along a row and down a column.
        spacing: Millimetres between rows, and between columns.
        corner: Where it starts in its frame, if that is a mosaic.
        time_slot: Its gate, in nuclear medicine.
        window: Its energy window, in nuclear medicine.
        is_located: Whether its position is in the file's frame of reference.
    """

    instance: Instance
    header: Header
    index: int
    shape: tuple[int, int]
    position: Vector
    orientation: Vector
    spacing: Vector
    corner: tuple[int, int] = (0, 0)
    time_slot: float = 0
    window: float = 0
    is_located: bool = True

    @property
    def is_placed(self) -> bool:
        return (len(self.position), len(self.orientation), len(self.spacing)) == (3, 6, 2) and min(self.spacing) > 0

    @property
    def acquired(self) -> datetime | None:
        """When its acquisition began. A file with no date is put on the day `UNDATED`."""
        header = self.header
        if moment := header.moment("FrameAcquisitionDateTime"):
            return moment
        time = header.time("AcquisitionTime")
        if time is None:
            return header.moment("AcquisitionDateTime")
        if day := header.day("AcquisitionDate") or header.day("AcquisitionDateTime"):
            return datetime(day.year, day.month, day.day) + time
        start = series_start(header)
        return nearest_at(time, start) if start else UNDATED + time

    @property
    def seconds(self) -> float:
        """How long its acquisition took; 0 if unknown."""
        return (self.header.hint("ActualFrameDuration") or self.header.hint("FrameAcquisitionDuration")) / 1000


def series_start(header: Header) -> datetime | None:
    time = header.time("SeriesTime")
    day = header.day("SeriesDate") or header.day("AcquisitionDate") or header.day("StudyDate") or UNDATED
    return None if time is None else datetime(day.year, day.month, day.day) + time


def planes_of(instance: Instance) -> list[Plane]:
    header = instance.header
    count = int(header.number("NumberOfFrames")) or 1
    limits.require_within(count, limits.MAX_FILES, "frames", "Export the part that you need.")
    if groups := header.items("PerFrameFunctionalGroupsSequence"):
        if len(groups) != count:
            raise ValueError(f"it has {count} frames but describes {len(groups)}")
        shared = header.within(["SharedFunctionalGroupsSequence"]).within(_FUNCTIONAL_GROUPS)
        return [
            _plane(instance, shared.under([group.within(_FUNCTIONAL_GROUPS)]), index)
            for index, group in enumerate(groups)
        ]
    image_type = header.codes("ImageType")
    if "MOSAIC" in image_type:
        return _mosaic_planes(_plane(instance, header, 0))
    if header.code("Manufacturer").startswith(("UIH", "UNITED IMAGING")):
        if tiles := header.items("UnitedImagingSlices"):
            return _united_imaging_planes(instance, tiles)
        if "VFRAME" in image_type:
            raise MedmeldError(
                "Its slices are tiled, and the private header that places them is gone. Export it again."
            )
    if {"RECON TOMO", "RECON GATED TOMO"}.intersection(image_type) and (count > 1 or header.numbers("SliceVector")):
        return _tomographic_planes(_plane(instance, header.within(["DetectorInformationSequence"]), 0), count)
    first = _plane(instance, header, 0)
    if is_dose(header) and first.is_placed and count > 1:
        return _dose_planes(first, count)
    return [first] if count == 1 else [replace(first, index=index, position=()) for index in range(count)]


def _plane(instance: Instance, header: Header, index: int) -> Plane:
    shape = int(header.number("Rows")), int(header.number("Columns"))
    geometry = [header.numbers(key) for key in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")]
    return Plane(instance, header, index, shape, geometry[0], geometry[1], geometry[2])


def _tomographic_planes(first: Plane, count: int) -> list[Plane]:
    header = first.header
    step = header.number("SpacingBetweenSlices")
    if len(first.orientation) != 6 or not step:
        raise MedmeldError(
            "It lacks ImageOrientationPatient or SpacingBetweenSlices, so its slices cannot be placed. "
            "Export it again from the scanner."
        )
    # A negative spacing stacks the slices against the normal.
    stride = step * np.cross(first.orientation[:3], first.orientation[3:])
    slices = header.numbers("SliceVector") or range(1, count + 1)
    slots, windows = (header.numbers(key) or (0,) * count for key in ("TimeSlotVector", "EnergyWindowVector"))
    return [
        replace(
            first,
            index=index,
            position=tuple((stride * (slices[index] - 1) + (first.position or 0)).tolist()),
            time_slot=slots[index],
            window=windows[index],
            is_located=bool(first.position),
        )
        for index in range(count)
    ]


def is_dose(header: Header) -> bool:
    return header.code("Modality") == DOSE


def _dose_planes(first: Plane, count: int) -> list[Plane]:
    """The offsets count from the first plane or are the planes' own z (PS3.3 C.8.8.3.2). Their differences agree."""
    offsets = np.array(first.header.numbers("GridFrameOffsetVector"))
    if len(offsets) != count:
        raise MedmeldError(
            f"It has {count} planes, and its GridFrameOffsetVector places {len(offsets)}. Export it again."
        )
    positions = first.position + np.outer(offsets - offsets[0], np.cross(first.orientation[:3], first.orientation[3:]))
    return [replace(first, index=index, position=tuple(place)) for index, place in enumerate(positions.tolist())]


def _united_imaging_planes(instance: Instance, tiles: list[Header]) -> list[Plane]:
    """United Imaging tiles a volume's slices too, in as few rows as it takes, and describes each one."""
    whole, across = _plane(instance, instance.header, 0), math.ceil(math.sqrt(len(tiles)))
    (rows, spare_rows), (columns, spare_columns) = map(divmod, whole.shape, (math.ceil(len(tiles) / across), across))
    if spare_rows or spare_columns:
        raise ValueError(f"its {len(tiles)} slices do not tile its image")
    return [
        replace(
            _plane(instance, instance.header.under([tile]), 0),
            shape=(rows, columns),
            corner=(index // across * rows, index % across * columns),
        )
        for index, tile in enumerate(tiles)
    ]


def _mosaic_planes(mosaic: Plane) -> list[Plane]:
    """Siemens tiles a volume's slices into one image, and gives the position that so large a slice would have."""
    from nibabel.nicom import csareader

    with open_binary(mosaic.instance.file) as stream:
        private = csareader.get_csa_header(pydicom.dcmread(stream, stop_before_pixels=True, force=True))
    count, normal = (csareader.get_n_mosaic(private), csareader.get_slice_normal(private)) if private else (0, None)
    step = mosaic.header.number("SpacingBetweenSlices")
    if not (count and step and mosaic.is_placed) or normal is None or count > min(mosaic.shape) ** 2:
        raise MedmeldError(
            "It is a Siemens mosaic without the private header that unpacks it. Convert it with dcm2niix."
        )
    side = math.ceil(math.sqrt(count))
    rows, columns = (size // side for size in mosaic.shape)
    margins = np.subtract(mosaic.shape, (rows, columns)) / 2 * mosaic.spacing
    start = mosaic.position + margins[::-1] @ np.reshape(mosaic.orientation, (2, 3))
    return [
        replace(
            mosaic,
            shape=(rows, columns),
            corner=(tile // side * rows, tile % side * columns),
            position=tuple((start + tile * step * normal).tolist()),
        )
        for tile in range(count)
    ]
