"""What every DICOM object that medmeld writes has in common: whose it is, its series, and what it refers to."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import MAX_VALUE_LEN, format_number_as_ds

from medmeld import __version__
from medmeld.core.image import Image
from medmeld.io.dicom.header import STUDY_KEYWORDS

MAKER = "medmeld"

_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "BodyPartExamined")
_CHOICES = {"PatientSex": ("M", "F", "O"), "Laterality": ("L", "R")}
_MOST_NAME_LETTERS = 64  # This holds for each of a name's three spellings.
_CAUTION = ", research use only"


class Title(NamedTuple):
    """How a series is listed."""

    number: int
    subject: str

    @property
    def description(self) -> str:
        return valid("SeriesDescription", f"{MAKER} {self.subject}")[: MAX_VALUE_LEN["LO"] - len(_CAUTION)] + _CAUTION


def item(**attributes: Any) -> Dataset:
    return fill(Dataset(), attributes)


def fill(dataset: Dataset, attributes: Mapping[str, Any]) -> Dataset:
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def new_uid() -> uid.UID:
    return uid.generate_uid(None)


def new_series(sop_class: str, modality: str, header: Mapping[str, Any], title: Title) -> Dataset:
    """The first object of a new series, in the study and frame of reference of `header`, or else in new ones."""
    now = datetime.now()
    dataset = item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        SOPInstanceUID=new_uid(),
        InstanceNumber=1,
        Modality=modality,
        SeriesInstanceUID=new_uid(),
        SeriesNumber=title.number,
        SeriesDescription=title.description,
        SeriesDate=now.strftime("%Y%m%d"),
        SeriesTime=now.strftime("%H%M%S"),
        Manufacturer=MAKER,
        ManufacturerModelName=MAKER,
        DeviceSerialNumber=__version__,
        SoftwareVersions=__version__,
    )
    for keyword in STUDY_KEYWORDS:
        value = valid(keyword, str(header.get(keyword, "")))
        if value or keyword not in _OPTIONAL:
            setattr(dataset, keyword, value or (new_uid() if keyword.endswith("UID") else ""))
    # Laterality must be there for a paired part and absent for any other, but is always right if no part is named.
    if not dataset.Laterality:
        dataset.pop("BodyPartExamined", None)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def write_object(dataset: Dataset, path: Path) -> None:
    dataset.save_as(path, enforce_file_format=True)


def valid(keyword: str, value: str) -> str:
    """`value` as one legal value of its attribute, since a source's own header may not be legal."""
    vr = dictionary_VR(keyword)
    value = re.sub(r"[\\\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", value)
    if vr == "CS":
        value = re.sub(r"[^A-Z0-9_ ]", " ", value.upper())
    if keyword in _CHOICES:
        return value[:1] if value[:1] in _CHOICES[keyword] else ""
    if vr == "PN":
        return "=".join(spelling[:_MOST_NAME_LETTERS] for spelling in value.split("=")[:3])
    return value[: MAX_VALUE_LEN.get(vr, 64)]


def decimals(values: Iterable[float]) -> list[str]:
    return [format_number_as_ds(float(value) + 0.0) for value in values]


def code(value: str, scheme: str, meaning: str) -> Dataset:
    parts = {"CodeValue": value, "CodingSchemeDesignator": scheme, "CodeMeaning": meaning}
    return item(**{keyword: valid(keyword, text) for keyword, text in parts.items()})


def can_refer_to(image: Image) -> bool:
    """Whether it came from DICOM, with all the UIDs that a reference needs."""
    source = image.source
    return bool(source and source.uid and source.sop_class and all(instance for instance, _ in source.images))


def image_references(image: Image) -> list[Dataset]:
    """An item for each file of the series that `image` was read from."""
    if not (image.source and can_refer_to(image)):
        return []
    instances = dict.fromkeys(instance for instance, _ in image.source.images)
    return [item(ReferencedSOPClassUID=image.source.sop_class, ReferencedSOPInstanceUID=each) for each in instances]


def list_references(dataset: Dataset, images: Iterable[Image]) -> None:
    """Fill in the Common Instance Reference module, by which an archive finds what the object refers to."""
    studies: dict[str, list[Dataset]] = {}
    for image in filter(can_refer_to, images):
        series = item(
            SeriesInstanceUID=image.source and image.source.uid, ReferencedInstanceSequence=image_references(image)
        )
        studies.setdefault(image.header.get("StudyInstanceUID", dataset.StudyInstanceUID), []).append(series)
    if own := studies.pop(dataset.StudyInstanceUID, None):
        dataset.ReferencedSeriesSequence = own
    if studies:
        dataset.StudiesContainingOtherReferencedInstancesSequence = [
            item(StudyInstanceUID=study, ReferencedSeriesSequence=series) for study, series in studies.items()
        ]
