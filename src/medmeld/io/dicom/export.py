"""A volume as a new DICOM series, in the study and frame of reference that it came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import DataElement, Dataset, uid
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element, write_file_meta_info

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS, Geometry
from medmeld.core.image import DOSE, LABELS, Image, SourceSeries
from medmeld.io.dicom import modalities
from medmeld.io.dicom.header import read_instance
from medmeld.io.dicom.objects import MAKER, Title, can_refer_to, code, decimals, item, new_series, valid, write_object
from medmeld.io.files import quiet, reading
from medmeld.io.volumes.regrid import orthogonal
from medmeld.io.volumes.writing import Voxels, in_file_order
from medmeld.system.progress import track

_NAME = re.compile(r"(IM\d{5}|SEG|RTSTRUCT|REG)\.dcm")
_SERIES_NUMBER = 9001
_PLANES_PER_SLAB = 16  # So many are turned into the file's order at once, which spares a copy of the volume.


def is_export(folder: Path) -> bool:
    """Whether `folder` holds nothing but what medmeld writes."""
    try:
        with reading(folder), quiet:
            return all(
                _NAME.fullmatch(file.name)
                and file.is_file()
                and read_instance(file).header.text("Manufacturer") == MAKER
                for file in folder.iterdir()
            )
    except MedmeldError:
        return False


def write_dicom(
    image: Image, folder: Path, title: Title | None = None, *, in_own_class: bool = False, sources: Sequence[Image] = ()
) -> Image:
    """Write one file for each plane of the third axis, or one for a whole SPECT.

    Args:
        image: The volume. Only patient, study, geometry and acquisition come from its header.
        folder: A new folder.
        title: The series' number and subject.
        in_own_class: Write a CT, MR, PET or SPECT as one. All else are secondary captures.
        sources: The scans that it was made from.

    Returns:
        The volume, with the new series as its `source`.
    """
    image = orthogonal(image)
    if max(image.shape) >= 2**16:
        raise MedmeldError("DICOM holds at most 65,535 voxels along an axis. Save it as NIfTI.")
    in_own_class &= modalities.has_own_class(image)
    stored = modalities.for_own_class(image) if in_own_class else image
    # These two name classes of their own, which a secondary capture is not. The stamp still says what it is.
    modality = "OT" if image.modality in (DOSE, LABELS) else valid("Modality", image.modality)
    data = Voxels.of(stored).data
    data = data.view(np.uint8) if data.dtype == bool else data
    gaps = None if image.missing_mark is None or image.coverage is None else ~image.coverage
    dtype, slope, intercept = _storage(
        data, has_own_class=in_own_class, is_padded=gaps is not None, background=image.background
    )
    slices = tuple(image.geometry.cropped(np.array([0, 0, k]), (*image.shape[:2], 1)) for k in range(image.shape[2]))
    folder.mkdir()
    with quiet:
        sop_class = modalities.OWN_CLASSES[modality] if in_own_class else uid.SecondaryCaptureImageStorage
        series = new_series(
            sop_class, modality or "OT", image.header, title or Title(_SERIES_NUMBER, modality or "fusion")
        )
        _describe_pixels(series, image, dtype)
        _describe_origin(series, stored, sources)
        if dtype != np.uint8 or image.units:
            series.RescaleSlope, series.RescaleIntercept = decimals([slope, intercept])
            series.RescaleType = "HU" if image.units == "HU" else "US"
        series.update(plane_attributes(slices[0]))
        if in_own_class:
            modalities.describe(series, stored)
        else:
            series.ConversionType, series.PatientOrientation = "WSD", ""
        # Padding lies just below the lowest value, so that a viewer that ignores it shows empty space.
        padding = round((min(float(data.min()), image.background) - intercept) / slope) - 1
        if gaps is not None:
            series.add_new("PixelPaddingValue", "SS", padding)
        planes = _stored_planes(data, dtype, slope, intercept, gaps, padding)
        if "NumberOfFrames" in series:
            series.PixelData = b"".join(planes)
            write_object(series, folder / "IM00001.dcm")
            images = [(series.SOPInstanceUID, frame + 1) for frame in range(image.shape[2])]
        else:
            images = [(instance, 0) for instance in _write_slices(series, image, planes, folder)]
    header = {**image.header, **{key: series.get(key) for key in ("StudyInstanceUID", "FrameOfReferenceUID")}}
    source = SourceSeries(series.SeriesInstanceUID, sop_class, tuple(images), image.geometry, slices)
    return replace(image, header=header, source=source)


def plane_attributes(plane: Geometry) -> Dataset:
    """The size and place of one slice."""
    affine, spacing = LPS_RAS @ plane.affine, plane.spacing
    return item(
        Columns=plane.shape[0],
        Rows=plane.shape[1],
        ImageOrientationPatient=decimals((affine[:3, :2] / spacing[:2]).T.ravel()),
        ImagePositionPatient=decimals(affine[:3, 3]),
        PixelSpacing=decimals(spacing[1::-1]),
        SliceThickness=decimals(spacing[2:]),
        SpacingBetweenSlices=decimals(spacing[2:]),
    )


def _position(image: Image, index: int) -> list[str]:
    return decimals((LPS_RAS @ image.voxel_to_world)[:3] @ (0, 0, index, 1))


def _write_slices(series: Dataset, image: Image, planes: Iterable[bytes], folder: Path) -> Iterator[str]:
    """Yields each file's UID. What slices share is encoded once: saving each as a dataset takes five times as long."""

    def encoded(elements: Iterable[DataElement]) -> dict[int, bytes]:
        parts = {}
        for element in elements:
            buffer = DicomBytesIO()
            buffer.is_little_endian, buffer.is_implicit_VR = True, False
            write_data_element(buffer, element, series.SpecificCharacterSet)
            parts[int(element.tag)] = buffer.getvalue()
        return parts

    def instance_uid(number: int) -> uid.UID:
        # Of one length, so that the length of the file meta group holds for every slice.
        return uid.UID(f"{series.SeriesInstanceUID}.1{number:05}")

    meta = series.file_meta
    meta.MediaStorageSOPClassUID, meta.MediaStorageSOPInstanceUID = series.SOPClassUID, instance_uid(0)
    # This completes the group with its version and length.
    write_file_meta_info(DicomBytesIO(), meta)
    shared = encoded([*meta, *series])
    for number, pixels in enumerate(track(planes, "Writing slices", image.shape[2]), 1):
        own = [
            DataElement("MediaStorageSOPInstanceUID", "UI", instance := instance_uid(number)),
            DataElement("SOPInstanceUID", "UI", instance),
            DataElement("InstanceNumber", "IS", number),
            DataElement("ImagePositionPatient", "DS", _position(image, number - 1)),
            DataElement("PixelData", "OB" if series.BitsAllocated == 8 else "OW", pixels),
        ]
        own += [DataElement("ImageIndex", "US", number)] if series.SOPClassUID == modalities.OWN_CLASSES["PT"] else []
        parts = (part for _, part in sorted((shared | encoded(own)).items()))
        (folder / f"IM{number:05}.dcm").write_bytes(b"".join([bytes(128), b"DICM", *parts]))
        yield instance


def _stored_planes(
    data: np.ndarray, dtype: np.dtype, slope: float, intercept: float, gaps: np.ndarray | None, padding: int
) -> Iterator[bytes]:
    for start in range(0, data.shape[2], _PLANES_PER_SLAB):
        for k, plane in enumerate(in_file_order(data[:, :, start : start + _PLANES_PER_SLAB]), start):
            if (slope, intercept) != (1, 0):
                plane = np.rint((plane.astype(np.float64) - intercept) / slope)
            plane = plane.astype(dtype, copy=False)
            yield (plane if gaps is None else np.where(gaps[:, :, k].T, padding, plane)).tobytes()


def _storage(
    data: np.ndarray, *, has_own_class: bool, is_padded: bool, background: float
) -> tuple[np.dtype, float, float]:
    """The stored type, slope and intercept. Whole numbers that span 16 bits are exact; others get 16-bit levels.

    The classes of scanners take neither 8 bits nor, in PET, an intercept. Padding needs a sign, and a value to spare.
    """
    if data.dtype == np.uint8 and not (has_own_class or is_padded):
        return data.dtype, 1.0, 0.0
    low, high = float(data.min()), float(data.max())
    if not np.isfinite([low, high]).all():
        raise MedmeldError("DICOM cannot hold NaN or infinity. Replace them, or save it as NIfTI.")
    is_whole = data.dtype.kind != "f" or not any((plane % 1).any() for plane in np.moveaxis(data, 2, 0))
    if is_whole and low >= is_padded - 2**15 and high < 2**15:
        return np.dtype("<i2"), 1.0, 0.0
    if is_whole and not is_padded and low >= 0 and high < 2**16:
        return np.dtype("<u2"), 1.0, 0.0
    if is_whole and high - low < 2**16 and not (has_own_class or is_padded):
        return np.dtype("<u2"), 1.0, low
    # Zero stays exactly zero, and the last level is kept clear of rounding in the slope's 16 characters.
    levels, dtype = (2**15 - 2, "<i2") if low < 0 or is_padded else (2**16 - 2, "<u2")
    return np.dtype(dtype), float(decimals([max(-low, high, -background) / levels])[0]), 0.0


def _describe_origin(dataset: Dataset, image: Image, sources: Sequence[Image]) -> None:
    dataset.ImageType = ["DERIVED", "SECONDARY"]
    dataset.DerivationDescription = image.stamp
    dataset.ContentDate, dataset.ContentTime = dataset.SeriesDate, dataset.SeriesTime
    related = [
        item(
            StudyInstanceUID=source.header.get("StudyInstanceUID", dataset.StudyInstanceUID),
            SeriesInstanceUID=source.source.uid,
            PurposeOfReferenceCodeSequence=[code("121322", "DCM", "Source image for image processing operation")],
        )
        for source in sources
        if source.source and can_refer_to(source)
    ]
    if related:
        dataset.RelatedSeriesSequence = related


def _describe_pixels(dataset: Dataset, image: Image, dtype: np.dtype) -> None:
    dataset.SamplesPerPixel = 3 if image.is_colour else 1
    # ITK inverts the values of MONOCHROME1, which would ruin uptake.
    grey = "MONOCHROME1" if image.inverted and not image.is_functional else "MONOCHROME2"
    dataset.PhotometricInterpretation = "RGB" if image.is_colour else grey
    if image.is_colour:
        dataset.PlanarConfiguration = 0
    dataset.BitsAllocated = dataset.BitsStored = 8 * dtype.itemsize
    dataset.HighBit = 8 * dtype.itemsize - 1
    dataset.PixelRepresentation = int(dtype.kind == "i")
