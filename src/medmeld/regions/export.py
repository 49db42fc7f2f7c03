"""Regions as a DICOM Segmentation and as an RT Structure Set, on the slices of a series that they refer to."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from medmeld import __version__
from medmeld.core.geometry import LPS_RAS, Geometry, apply_matrix
from medmeld.core.image import Image
from medmeld.io.dicom.export import plane_attributes
from medmeld.io.dicom.objects import (
    MAKER,
    Title,
    can_refer_to,
    code,
    image_references,
    item,
    new_series,
    valid,
    write_object,
)
from medmeld.io.files import quiet
from medmeld.regions.outlines import keyholed_outlines
from medmeld.regions.patch import Patch, label_layers
from medmeld.regions.region import Provenance, Region, Regions

# In a reference to a study, planning systems expect the retired class Detached Study Management.
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
# The codes are from PS3.16 CID 9534. By the AAPM's TG-263, a target's name starts with its kind.
_TARGETS = {
    "GTV": ("228791009", "SCT", "GTV"),
    "CTV": ("228792002", "SCT", "CTV"),
    "PTV": ("228793007", "SCT", "PTV"),
    "ITV": ("130056", "DCM", "ITV"),
}
_TARGET_CATEGORY, _TISSUE = ("130041", "DCM", "RT Target"), ("85756007", "SCT", "Tissue")


def can_hold_regions(scan: Image) -> bool:
    """Whether the scan is a DICOM series as it was read, with an image of its own for each slice."""
    return bool(scan.source and can_refer_to(scan) and scan.is_as_stored and not scan.source.images[0][1])


def write_dicom_regions(regions: Regions, scan: Image, folder: Path, title: Title) -> None:
    """Write SEG.dcm with the title's series number, and RTSTRUCT.dcm with the next."""
    patches = _on_own_slices(regions, scan)
    with quiet:
        segmentation = _segmentation(regions, patches, scan, Title(title.number, f"{title.subject} (SEG)"))
        write_object(segmentation, folder / "SEG.dcm")
        structures = _structure_set(regions, patches, scan, Title(title.number + 1, f"{title.subject} (RT)"))
        write_object(structures, folder / "RTSTRUCT.dcm")


def _on_own_slices(regions: Regions, scan: Image) -> list[Patch]:
    """The regions on the series' own pixels, of which the scan is an interpolation if they are uneven or sheared."""
    assert scan.source
    slices, planes = scan.source.slices, scan.shape[2]
    origins, affine = np.array([each.affine[:3, 3] for each in slices]), slices[0].affine.copy()
    if planes > 1:
        affine[:3, 2] = (origins[-1] - origins[0]) / (planes - 1)
    grid = Geometry((*slices[0].shape[:2], planes), affine)
    levels = np.rint(grid.to_voxels(origins)[:, 2]).astype(int)

    def on_slices(patch: Patch) -> Patch:
        start, end = np.searchsorted(levels, [patch.box[2].start, patch.box[2].stop])
        mask = patch.mask.T[levels[start:end] - patch.first[2]].T
        return Patch(np.append(patch.first[:2], start), mask, patch.coverage)

    patches = regions.patches(grid)
    return patches if len(slices) == planes else list(map(on_slices, patches))


def _provenance(region: Region) -> Provenance:
    """What its source said; and of a target, whatever follows from that or from its name."""
    known = region.provenance
    by_code = next((kind for kind, target in _TARGETS.items() if target[:2] == known.type_code[:2]), "")
    by_name = re.match("|".join(_TARGETS), region.name)
    kind = known.kind or by_code or (by_name[0] if by_name else "")
    if known.type_code or kind not in _TARGETS:
        return replace(known, kind=kind)
    return replace(known, kind=kind, category_code=_TARGET_CATEGORY, type_code=_TARGETS[kind])


def _segmentation(regions: Regions, patches: Sequence[Patch], scan: Image, title: Title) -> Dataset:
    import highdicom

    assert scan.source
    planes = sorted({int(patch.first[2] + k) for patch in patches for k in np.flatnonzero(patch.mask.any(axis=(0, 1)))})
    planes = planes or [0]
    series = new_series(scan.source.sop_class, valid("Modality", scan.modality) or "OT", scan.header, title)
    own = {"series_instance_uid": series.SeriesInstanceUID, "sop_instance_uid": series.SOPInstanceUID}
    # highdicom reads what it needs from the source images, whose headers are not kept. These stand in for them.
    series.SeriesInstanceUID, sources = scan.source.uid, []
    del series.Manufacturer
    for plane in planes:
        sources.append(source := deepcopy(series))
        source.update(plane_attributes(scan.source.slices[plane]))
        source.SOPInstanceUID = scan.source.images[plane][0]
    descriptions = [_segment(n, *each) for n, each in enumerate(zip(regions, regions.colours, strict=True), 1)]
    segmentation = highdicom.seg.Segmentation(
        sources,
        _segment_pixels(patches, (*scan.source.slices[0].shape[:2], len(scan.source.slices)), planes),
        "BINARY",
        descriptions,
        series_number=title.number,
        instance_number=1,
        manufacturer=MAKER,
        manufacturer_model_name=MAKER,
        software_versions=__version__,
        device_serial_number=__version__,
        series_description=title.description,
        content_creator_name=f"{MAKER}^",
        **own,
    )
    # Uneven slices have no one spacing, and their positions say more.
    if len(scan.source.slices) != scan.shape[2]:
        del segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices
    return segmentation


def _segment(number: int, region: Region, colour: tuple[int, int, int]) -> Any:
    import highdicom
    from highdicom.sr import CodedConcept

    known = _provenance(region)
    # One of three must be stated. This one claims neither that a person drew it alone, nor that none had a part.
    algorithm = known.algorithm or "SEMIAUTOMATIC"
    category, kind = (
        CodedConcept.from_dataset(code(*each or _TISSUE)) for each in (known.category_code, known.type_code)
    )
    segment = highdicom.seg.SegmentDescription(
        number,
        valid("SegmentLabel", region.given_name or region.name),
        category,
        kind,
        "MANUAL",
        display_color=highdicom.color.CIELabColor.from_rgb(*colour),
    )
    # highdicom would ask for the algorithm's family and version too, which the standard does not.
    if algorithm != "MANUAL":
        segment.SegmentAlgorithmType = algorithm
        segment.SegmentAlgorithmName = valid("SegmentAlgorithmName", known.algorithm_name or "Not stated")
    return segment


def _segment_pixels(patches: Sequence[Patch], shape: tuple[int, ...], planes: list[int]) -> np.ndarray:
    """`(plane, row, column)` of segment numbers or, if regions overlap, with a last axis of segments."""
    layers, _ = label_layers(patches, range(1, len(patches) + 1), shape)
    if len(layers) == 1:
        return layers[0].T[planes]
    # The segments are the slowest axis in memory, so that what stays 0 is never touched.
    pixels = np.zeros((len(patches), len(planes), *shape[1::-1]), np.uint8)
    for segment, patch in zip(pixels, patches, strict=True):
        for k in np.flatnonzero(patch.mask.any(axis=(0, 1))):
            segment[planes.index(patch.first[2] + k), patch.box[1], patch.box[0]] = patch.mask[:, :, k].T
    return np.moveaxis(pixels, 0, -1)


def _structure_set(regions: Regions, patches: Sequence[Patch], scan: Image, title: Title) -> Dataset:
    assert scan.source
    dataset = new_series(uid.RTStructureSetStorage, "RTSTRUCT", scan.header, title)
    # A long contour does not fit the two bytes in which the explicit syntax states a length.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    for keyword in ("Laterality", "BodyPartExamined"):
        dataset.pop(keyword, None)
    frame, images = dataset.FrameOfReferenceUID, image_references(scan)
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[item(SeriesInstanceUID=scan.source.uid, ContourImageSequence=images)],
    )
    dataset.ReferencedFrameOfReferenceSequence = [item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])]
    dataset.StructureSetLabel, dataset.OperatorsName = f"{MAKER} {title.number}", ""
    dataset.StructureSetDate, dataset.StructureSetTime = dataset.SeriesDate, dataset.SeriesTime
    dataset.ApprovalStatus = "UNAPPROVED"
    dataset.StructureSetROISequence, dataset.ROIContourSequence, dataset.RTROIObservationsSequence = [], [], []
    for number, (region, colour, patch) in enumerate(zip(regions, regions.colours, patches, strict=True), 1):
        known = _provenance(region)
        dataset.StructureSetROISequence.append(
            item(
                ROINumber=number,
                ROIName=valid("ROIName", region.given_name or region.name),
                ReferencedFrameOfReferenceUID=frame,
                ROIGenerationAlgorithm=known.algorithm,
                ROIGenerationDescription=valid("ROIGenerationDescription", known.algorithm_name),
            )
        )
        drawn = item(ReferencedROINumber=number, ROIDisplayColor=list(colour))
        if contours := list(_contours(patch, scan, images)):
            drawn.ContourSequence = contours
        dataset.ROIContourSequence.append(drawn)
        observation = item(ObservationNumber=number, ReferencedROINumber=number, ROIInterpreter="")
        observation.RTROIInterpretedType = valid("RTROIInterpretedType", known.kind)
        if known.category_code:
            observation.SegmentedPropertyCategoryCodeSequence = [code(*known.category_code)]
        if known.type_code:
            observation.RTROIIdentificationCodeSequence = [code(*known.type_code)]
        dataset.RTROIObservationsSequence.append(observation)
    return dataset


def _contours(patch: Patch, scan: Image, images: Sequence[Dataset]) -> Iterator[Dataset]:
    assert scan.source
    for k, plane in enumerate(patch.mask.T, patch.first[2]):
        to_lps = LPS_RAS @ scan.source.slices[k].affine
        for line in keyholed_outlines(plane):
            points = apply_matrix(to_lps, np.column_stack([line + patch.first[:2], np.zeros(len(line))]))
            contour = item(
                ContourImageSequence=[images[k]],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
            )
            # pydicom would make an object of each number, which takes thirty times as long.
            text = "\\".join(map(str, (points.round(4) + 0.0).ravel().tolist())).encode()
            text += b" " * (len(text) % 2)
            contour["ContourData"] = RawDataElement(Tag("ContourData"), "DS", len(text), text, 0, True, True)
            contour.set_original_encoding(True, True, contour._character_set)
            yield contour
