"""A run's result as DICOM objects that an archive or a planning system takes."""

import json
import zlib
from dataclasses import replace
from pathlib import Path

from medmeld.core.image import MODALITY_NAMES, Image
from medmeld.io.dicom.export import write_dicom
from medmeld.io.dicom.header import STUDY_KEYWORDS
from medmeld.io.dicom.objects import Title, new_uid
from medmeld.io.dicom.registration import write_registration
from medmeld.regions.export import can_hold_regions, write_dicom_regions
from medmeld.report.contents import Contents, Fusion
from medmeld.study.record import Record

# A run's series count up from a multiple of ten in this range, which is above the numbers that scanners give.
_FIRST_NUMBER, _NUMBERS = 100_000, 90_000


def write_dicom_result(
    contents: Contents, made: Fusion, record: Record, fusion_folder: Path, objects_folder: Path
) -> None:
    """Write the fusion in one new folder; and the registered scan, the alignment and any regions in another."""
    other, method, fused = contents.layers[made.above], made.method, made.image
    # Runs that differ in anything get different numbers, and the same run always the same.
    number = _FIRST_NUMBER + 10 * (zlib.crc32(json.dumps(record, sort_keys=True).encode()) % _NUMBERS)
    kind = MODALITY_NAMES.get(other.image.modality, other.image.modality or "scan")
    study = _study(contents.reference.image, other.image)
    reference = replace(contents.reference.image, header=study)
    title = Title(number, f"{method}: {kind} fused")
    fusion = write_dicom(replace(fused, header=study), fusion_folder, title, sources=(reference, other.image))

    acquisition = {key: value for key, value in other.image.header.items() if key not in STUDY_KEYWORDS}
    registered = replace(other.alignment.image, header=acquisition | study)
    title = Title(number + 1, f"{method}: {kind} registered")
    registered = write_dicom(registered, objects_folder, title, in_own_class=True, sources=(other.image, reference))
    title = Title(number + 2, f"{method}: alignment")
    write_registration(other.transform, reference, other.image, objects_folder / "REG.dcm", title)
    for findings in contents.findings[:1]:
        # All three share a grid and a frame of reference.
        holder = next(filter(can_hold_regions, (reference, registered, fusion)))
        write_dicom_regions(findings.regions, holder, objects_folder, Title(number + 3, f"{method}: regions"))


def _study(anatomical: Image, other: Image) -> dict[str, str]:
    """The anatomical scan's patient, study and frame of reference. If it has no study, the other scan's serves."""
    source = anatomical if "StudyInstanceUID" in anatomical.header else other
    study = {key: value for key, value in source.header.items() if key in STUDY_KEYWORDS}
    # Lean mass cannot be turned back into body weight without it.
    if sex := study.get("PatientSex") or other.header.get("PatientSex"):
        study["PatientSex"] = sex
    return {"StudyInstanceUID": new_uid(), **study, "FrameOfReferenceUID": anatomical.frame_of_reference or new_uid()}
