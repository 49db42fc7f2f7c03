"""What `Image.header` keeps of a DICOM header, so that an export can say whose scan it is and how it was taken."""

import re
from typing import Any

from medmeld.io.dicom.header import STUDY_KEYWORDS, Header
from medmeld.io.dicom.suv import with_tracer

_TERMS = "PatientPosition", "CorrectedImage", "ScanningSequence", "SequenceVariant", "AcquisitionContrast"
_NUMBERS = "RepetitionTime", "EchoTime", "InversionTime", "KVP"
TRACER_CODES = "RadionuclideCodeSequence", "RadiopharmaceuticalCodeSequence"


def study_attributes(header: Header) -> dict[str, str]:
    """The attributes of patient and study, with dates and times spelled as the standard has them."""
    study = {}
    for keyword in STUDY_KEYWORDS:
        if keyword.endswith("Date"):
            day = header.day(keyword)
            study[keyword] = day.isoformat().replace("-", "") if day else ""
        elif keyword.endswith("Time"):
            padded = re.sub(r"^\d:", r"0\g<0>", header.text(keyword))
            study[keyword] = "" if header.time(keyword) is None else padded.replace(":", "").replace(",", ".")
        else:
            study[keyword] = header.text(keyword)
    return {keyword: value for keyword, value in study.items() if value}


def acquisition_attributes(header: Header) -> dict[str, Any]:
    """What a planning system asks of a scan: how the patient lay, the sequence, the corrections and the tracer."""
    tracer = with_tracer(header)
    attributes: dict[str, Any] = {keyword: tuple(header.codes(keyword)) for keyword in _TERMS}
    attributes |= {keyword: header.hint(keyword) for keyword in _NUMBERS}
    attributes["Radiopharmaceutical"] = tracer.text("Radiopharmaceutical")
    attributes |= {keyword: tracer.coded(keyword) for keyword in TRACER_CODES}
    return {keyword: value for keyword, value in attributes.items() if value}
