"""From DICOM files to the scans that they hold."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, SourceSeries
from medmeld.io.colour import without_idle_colour
from medmeld.io.dicom.geometry import Stacking, assemble, fit_stacking, own_grids
from medmeld.io.dicom.header import Header, Instance, read_instance, study_attributes
from medmeld.io.dicom.pixels import is_colour, require_decodable
from medmeld.io.dicom.planes import Plane, is_dose, planes_of
from medmeld.io.dicom.stacks import contrast_of, grouped, split_stacks, time_frames
from medmeld.io.dicom.suv import TRACER_CODES, with_tracer
from medmeld.io.dicom.values import read_values, scaling_of
from medmeld.io.files import File, UnreadableError, on_disk, reading
from medmeld.io.meaning import read_stamp, with_missing
from medmeld.io.scan import FoundScan, Rank
from medmeld.system.progress import track

_LOCALIZER = re.compile(r"locali[sz]er|scout|survey|topogram|surview|3.?pl(ane)?.?loc", re.IGNORECASE)
# The other kinds of dose are of one beam, session or source.
_WHOLE_DOSES = ("", "PLAN", "MULTI_PLAN", "PLAN_OVERVIEW", "RECORD")
_REGIONS = ("RTSTRUCT", "SEG")
_TERMS = "PatientPosition", "CorrectedImage", "ScanningSequence", "SequenceVariant", "AcquisitionContrast"
_NUMBERS = "RepetitionTime", "EchoTime", "InversionTime", "KVP"
_SAME_PLACE_MM = 0.25  # One slice may move by rounding between two times, but not by a voxel.


def dicom_scans(files: Sequence[File]) -> list[FoundScan]:
    """The scans in these files, by series number. One that cannot be read has a `problem`."""
    instances: list[Instance] = []
    # Damage is kept by folder, since a file that cannot name its series may be the end of any series beside it.
    damaged: dict[str, str] = {}
    for file in track(files, "Reading headers" if len(files) > 100 else "", len(files)):
        try:
            with reading(file):
                instances += _image_in(file)
        except UnreadableError as error:
            damaged[str(file.parent)] = f"{error.brief} If it is no part of the scan, remove it."
    if damaged and not instances:
        raise MedmeldError(next(iter(damaged.values())))

    scans = []
    for series in sorted(_series_among(instances), key=lambda group: group[0].header.hint("SeriesNumber")):
        folders = {str(instance.file.parent) for instance in series} if damaged else set()
        scans += _series_scans(series, next((damaged[folder] for folder in folders if folder in damaged), ""))
    return scans


def _image_in(file: File) -> list[Instance]:
    """The file, unless it is a report, a directory or the like. An image without pixels was cut short."""
    instance = read_instance(file)
    if instance.header.code("Modality") in _REGIONS:
        return [instance]
    if not instance.pixels and "Image Storage" not in instance.sop_class.name:
        return []
    if not instance.header.numbers("Rows"):
        raise EOFError("its header ends early")
    return [instance]


def _series_among(instances: list[Instance]) -> list[list[Instance]]:
    def texts(instance: Instance, *keywords: str) -> tuple[str, ...]:
        return tuple(map(instance.header.text, ("PatientID", "Modality", "SeriesNumber", *keywords)))

    def whole(series: list[Instance]) -> Hashable:
        is_lone_slice = len(series) == 1 and series[0].pixels and series[0].header.hint("NumberOfFrames") < 2
        keywords = "StudyInstanceUID", "SeriesDescription", "FrameOfReferenceUID", "DoseSummationType"
        return texts(series[0], *keywords) if is_lone_slice else series[0]

    def own_series(instance: Instance) -> Hashable:
        # The doses of a plan and of each of its beams share a series.
        is_dose_grid = is_dose(instance.header) and instance.header.hint("NumberOfFrames") > 1
        return texts(instance, "SeriesInstanceUID", "DoseSummationType", *["SOPInstanceUID"] * is_dose_grid)

    # Anonymisers may blank the UID, give every series the same one, or give every slice its own.
    by_uid = grouped(instances, own_series)
    return [[instance for part in parts for instance in part] for parts in grouped(by_uid, whole)]


def _series_scans(instances: list[Instance], damage: str) -> list[FoundScan]:
    header = instances[0].header
    number = header.hint("SeriesNumber")
    outline = FoundScan(
        files=on_disk(instance.file for instance in instances),
        label=f"{number:.0f}",
        rank=_rank(header, Rank.SERIES),
        description=header.text("SeriesDescription"),
        uid=header.text("SeriesInstanceUID"),
        modality=header.code("Modality"),
    )
    if kind := header.code("DoseSummationType"):
        outline = replace(outline, description=f"{outline.description} ({kind.lower()})".strip())
    if outline.modality in _REGIONS:
        problem = "It holds regions and no scan. Give it as --regions to medmeld fuse, or second to medmeld measure."
        outline = replace(outline, rank=Rank.REGIONS, problem=problem)
        files = [instance.file for instance in _without_copies(instances)]
        return [replace(outline, files=on_disk([file]), file=file) for file in files]
    try:
        planes = [plane for instance in _without_copies(instances) for plane in _checked_planes(instance)]
    except UnreadableError as error:
        return [replace(outline, problem=error.brief)]
    if damage:
        return [replace(outline, problem=damage)]

    placed = grouped((plane for plane in planes if plane.is_placed), lambda p: p.header.text("FrameOfReferenceUID"))
    stacks = [stack for part in placed for stack in split_stacks(part)]
    volumes = [stack for stack in stacks if len(stack) > 1]
    strays = [stack[0] for stack in stacks if len(stack) == 1] + [plane for plane in planes if not plane.is_placed]
    flat_images = len(planes) - sum(map(len, filter(_has_depth, volumes)))
    scans = [_scan(outline, stack, flat_images) for stack in volumes]
    if len(scans) > 1:
        scans = [_named_apart(scan, stack[0]) for scan, stack in zip(scans, volumes, strict=True)]
    if len(strays) == 1:
        scans.append(_scan(outline, strays, 0))
    elif strays:
        scans.append(replace(outline, rank=Rank.ACCESSORY, problem=_why_no_volume(strays)))
    return scans


def _rank(header: Header, usual: Rank) -> Rank:
    if is_dose(header):
        return Rank.DOSE if header.code("DoseSummationType") in _WHOLE_DOSES else Rank.ACCESSORY
    is_localizer = _LOCALIZER.search(f"{header.text('ImageType')} {header.text('SeriesDescription')}")
    return Rank.ACCESSORY if is_localizer or header.code("Modality") == "RTIMAGE" else usual


def _without_copies(instances: list[Instance]) -> list[Instance]:
    """The same file often arrives twice. Anonymisers may give different files one UID, so more must match."""

    def identity(instance: Instance) -> Hashable:
        keys = "SOPInstanceUID", "InstanceNumber", "ImagePositionPatient", "AcquisitionTime", "FrameReferenceTime"
        return tuple(map(instance.header.text, keys)) if instance.header.text(keys[0]) else instance

    return [copies[0] for copies in grouped(instances, identity)]


def _checked_planes(instance: Instance) -> list[Plane]:
    with reading(instance.file):
        if not instance.pixels:
            raise EOFError("it has no pixel data")
        require_decodable(instance)
        return planes_of(instance)


def _why_no_volume(planes: list[Plane]) -> str:
    if planes[0].header.code("Modality") == "NM":
        return "It holds projections or planar views, not a reconstructed volume. Export the reconstruction."
    cause = "are not parallel" if planes[0].is_placed else "lack a position, orientation or pixel spacing"
    return f"Its {len(planes)} images {cause}, so they form no volume. Give the original series, or one file."


def _named_apart(scan: FoundScan, plane: Plane) -> FoundScan:
    kind, echo_time, window = contrast_of(plane)
    normal = np.cross(plane.orientation[:3], plane.orientation[3:])
    view = ("sagittal", "coronal", "axial")[int(np.abs(normal).argmax())]
    parts = view, kind, f"TE {echo_time:g}" if echo_time else "", f"window {window:g}" if window else ""
    return replace(scan, description=f"{scan.description} ({', '.join(filter(None, parts))})".strip())


def _has_depth(stack: list[Plane]) -> bool:
    return any(plane.position != stack[0].position for plane in stack)


def _scan(outline: FoundScan, stack: list[Plane], flat_images: int) -> FoundScan:
    """`flat_images` counts the series' images that are in no volume."""
    rank = Rank.SERIES if _has_depth(stack) else Rank.SINGLE_IMAGE
    notes: tuple[str, ...] = ()
    if rank == Rank.SERIES and flat_images:
        notes = (f"Left out {flat_images} image(s) of another orientation, size or kind, such as localizers.",)
    rank = _rank(stack[0].header, rank)
    if is_dose(stack[0].header) and rank == Rank.ACCESSORY:
        notes += ("It is the dose of one beam, session or source, and not of the whole plan.",)
    elif rank == Rank.SINGLE_IMAGE and len(stack) == len(outline.files) == 1 and stack[0].is_placed:
        notes = ("It is a single slice. For a whole series, give its folder.",)
    outline = replace(outline, files=on_disk(plane.instance.file for plane in stack), rank=rank)
    try:
        with reading(stack[0].instance.file):
            return _readable_scan(outline, stack, notes)
    except UnreadableError as error:
        return replace(outline, problem=error.cause)


def _readable_scan(
    outline: FoundScan, stack: list[Plane], notes: tuple[str, ...], typed: Dosing = Dosing()
) -> FoundScan:
    with_dosing = partial(_readable_scan, outline, stack, notes)
    first = stack[0]
    frames, repeated = time_frames(stack) if first.is_placed else ([stack], 0)
    stacking = fit_stacking(frames[0]) if first.is_placed else None
    if stacking and np.ptp([[plane.position for plane in frame] for frame in frames], axis=0).max() > _SAME_PLACE_MM:
        raise MedmeldError("Its frames lie in different places. Export each as a series of its own.")
    scaling = scaling_of(stack, typed)
    meaning = scaling.meaning
    study = {**study_attributes(first.header), **_acquisition_attributes(first.header), **scaling.attributes}
    if not first.is_located:
        study.pop("FrameOfReferenceUID", None)
    notes += (*meaning.notes, *(stacking.notes if stacking else ()))
    if repeated:
        notes += (f"Left out {repeated} later image(s) of positions that were imaged twice.",)
    if not first.is_located:
        notes += ("Its header gives no position, so it has to be registered.",)
    keeps_colour = read_stamp(first.header.text("DerivationDescription")) is not None

    def read(wanted: Sequence[int]) -> Iterator[Image]:
        for index in wanted:
            data, covered = read_values(frames[index], scaling)
            if is_colour(first.header) and not keeps_colour:
                data = without_idle_colour(data)
            data, affine = (data.swapaxes(0, 2), np.eye(4)) if stacking else (data[0], None)
            image = Image(data, affine, meaning.modality, meaning.units, notes, meaning.inverted, study)
            image = replace(image, inference=meaning.inference)
            if covered is not None:
                image = with_missing(image, covered.T if stacking else covered[0], "padding")
            yield replace(assemble(image, stacking), source=_source(frames[index], stacking)) if stacking else image

    seconds = [frame[0].seconds for frame in frames]
    return replace(
        outline,
        modality=meaning.modality,
        units=meaning.units,
        frame_of_reference=study.get("FrameOfReferenceUID", ""),
        header=study,
        shape=stacking.geometry.shape if stacking else first.shape,
        spacing=tuple(stacking.geometry.spacing.tolist()) if stacking else (),
        durations=seconds if min(seconds) > 0 else [1.0] * len(frames),
        starts=_starts(frames) if min(seconds) > 0 else (),
        missing_slices=stacking.missing_slices if stacking else 0,
        notes=notes,
        read=read,
        with_dosing=with_dosing,
    )


def _starts(frames: list[list[Plane]]) -> list[float]:
    """By the frames' clocks or, where those all show one time, by their reference times, which are their middles."""
    planes = [frame[0] for frame in frames]
    first, *later = (plane.acquired for plane in planes)
    starts = [
        0.0,
        *((moment - first) % timedelta(days=1) / timedelta(seconds=1) for moment in later if moment and first),
    ]
    if len(set(starts)) < len(planes):
        starts = [plane.header.hint("FrameReferenceTime") / 1000 - plane.seconds / 2 for plane in planes]
    return [start - starts[0] for start in starts] if starts == sorted(set(starts)) else []


def _source(slices: list[Plane], stacking: Stacking) -> SourceSeries:
    images = [
        (plane.header.text("SOPInstanceUID"), plane.index + 1 if plane.header.numbers("NumberOfFrames") else 0)
        for plane in slices
    ]
    uids = {plane.header.text("SeriesInstanceUID") for plane in slices}
    return SourceSeries(
        uids.pop() if len(uids) == 1 else "",
        str(slices[0].instance.sop_class),
        tuple(images),
        None if len(set(images)) < len(images) else stacking.geometry,
        own_grids(slices, stacking),
    )


def _acquisition_attributes(header: Header) -> dict[str, Any]:
    """What a planning system asks of a scan: how the patient lay, the sequence, the corrections and the tracer."""
    tracer = with_tracer(header)
    attributes: dict[str, Any] = {keyword: tuple(header.codes(keyword)) for keyword in _TERMS}
    attributes |= {keyword: header.hint(keyword) for keyword in _NUMBERS}
    attributes["Radiopharmaceutical"] = tracer.text("Radiopharmaceutical")
    attributes |= {keyword: tracer.coded(keyword) for keyword in TRACER_CODES}
    return {keyword: value for keyword, value in attributes.items() if value}
