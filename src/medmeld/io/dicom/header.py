"""A DICOM header as scanners really write it: read once, and interpreted only where it is asked for."""

import math
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import lru_cache
from io import SEEK_CUR, BytesIO
from typing import Any, BinaryIO

import numpy as np
from pydicom import uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import convert_raw_data_element
from pydicom.filereader import data_element_generator
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, TEXT_VR_DELIMS

from medmeld.core.errors import MedmeldError
from medmeld.io.files import File, open_binary

# An export copies these, so that it joins the same patient, study and frame of reference.
STUDY_KEYWORDS = (
    "PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID",
    "StudyDate", "StudyTime", "StudyID", "StudyDescription", "AccessionNumber", "ReferringPhysicianName",
    "FrameOfReferenceUID", "PositionReferenceIndicator", "BodyPartExamined", "Laterality",
)  # fmt: skip
# Everything else is skipped, which keeps a large study's headers quick to read and small to hold.
_KEYWORDS = """
    SOPClassUID SOPInstanceUID SeriesInstanceUID SeriesNumber SeriesDescription InstanceNumber Modality Manufacturer
    ImageType DerivationDescription SeriesDate SeriesTime AcquisitionDate AcquisitionTime AcquisitionDateTime
    TimezoneOffsetFromUTC AcquisitionNumber TemporalPositionIdentifier TriggerTime EchoTime EchoNumbers
    ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness SpacingBetweenSlices
    Rows Columns NumberOfFrames SamplesPerPixel PhotometricInterpretation PlanarConfiguration BitsAllocated BitsStored
    PixelRepresentation PixelPaddingValue PixelPaddingRangeLimit RescaleSlope RescaleIntercept RescaleType
    ModalityLUTSequence RealWorldValueMappingSequence SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
    DetectorInformationSequence SliceVector TimeSlotVector EnergyWindowVector
    Units SUVType CorrectedImage DecayCorrection DecayCorrected DecayCorrectionDateTime FrameReferenceTime
    AttenuationCorrected ActualFrameDuration RadiopharmaceuticalInformationSequence PatientWeight PatientSize
    PatientIdentityRemoved DoseUnits DoseGridScaling DoseSummationType GridFrameOffsetVector
    PatientPosition ScanningSequence SequenceVariant RepetitionTime InversionTime AcquisitionContrast KVP
"""
_PRIVATE_TAGS = {
    "GEScanDateTime": 0x0009100D,
    "SiemensDecayDateTime": 0x00711022,
    "UnitedImagingSlices": 0x00651051,
    "PhilipsSUVScale": 0x70531000,
    "PhilipsActivityScale": 0x70531009,
}
_CODE_PARTS = "CodeValue", "CodingSchemeDesignator", "CodeMeaning"
_BINARY_TYPES = {"US": "u2", "SS": "i2", "US or SS": "u2", "UL": "u4", "SL": "i4", "FL": "f4", "FD": "f8"}
_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM_GROUP, _ITEM = 0xFFFE, 0xE000  # The other tags of this group end an item or a sequence.
_USUAL_HEADER_BYTES = 2**15  # Most headers fit, and are parsed twice as fast from memory.
_MOST_DEFLATED_BYTES = 2**26  # A small file must not fill the memory with its header.
PIXEL_DATA = 0x7FE00010
_PIXEL_TAGS = frozenset((0x7FE00008, 0x7FE00009, PIXEL_DATA))


@lru_cache(maxsize=256)
def _tag_and_vr(keyword: str) -> tuple[int, str]:
    tag = tag_for_keyword(keyword)
    return (_PRIVATE_TAGS[keyword], "LO") if tag is None else (tag, dictionary_VR(tag))


_WANTED: Any = [_tag_and_vr(keyword)[0] for keyword in (*STUDY_KEYWORDS, *_KEYWORDS.split(), *_PRIVATE_TAGS)]


@dataclass(frozen=True)
class Header:
    """The attributes of a file, a frame or a sequence item, by keyword. An empty one counts as absent."""

    elements: dict[int, Any]
    encodings: list[str]

    def text(self, keyword: str) -> str:
        value = getattr(self.elements.get(_tag_and_vr(keyword)[0]), "value", None) or ""
        if isinstance(value, bytes):
            value = decode_bytes(value, self.encodings, TEXT_VR_DELIMS)
        return str(value).strip(" \0")

    def code(self, keyword: str) -> str:
        """A defined term, in capitals."""
        return self.text(keyword).upper()

    def codes(self, keyword: str) -> list[str]:
        return [word.strip() for word in self.code(keyword).split("\\") if word.strip()]

    def numbers(self, keyword: str) -> tuple[float, ...]:
        tag, vr = _tag_and_vr(keyword)
        element = self.elements.get(tag)
        if element is None or not element.value:
            return ()
        try:
            if not isinstance(element.value, bytes):
                return tuple(np.ravel(element.value).astype(float).tolist())
            return _parse_numbers(
                element.value, element.VR if element.VR not in (None, "UN") else vr, element.is_little_endian
            )
        except ValueError:
            raise MedmeldError(f"Its {keyword} is not a number. Export the series again.") from None

    def raw(self, keyword: str) -> bytes:
        return getattr(self.elements.get(_tag_and_vr(keyword)[0]), "value", None) or b""

    def array(self, keyword: str) -> np.ndarray:
        """Decimal numbers that are too many to be worth remembering, such as a contour's."""
        text = self.raw(keyword).strip(b" \0")
        return np.array(text.replace(b",", b".").split(b"\\") if text else [], float)

    def number(self, keyword: str, default: float = 0.0) -> float:
        return next(iter(self.numbers(keyword)), default)

    def hint(self, keyword: str) -> float:
        """A number that may be left out, and so may also be nonsense; 0 in either case."""
        try:
            return self.number(keyword)
        except MedmeldError:
            return 0.0

    def day(self, keyword: str) -> date | None:
        """The date of a date or date-time: 20250131, 2025.01.31 or 2025-01-31."""
        match = re.match(r"(\d{4})[-./]?(\d\d)[-./]?(\d\d)", self.text(keyword))
        try:
            return date(*map(int, match.groups())) if match else None
        except ValueError:
            return None

    def time(self, keyword: str) -> timedelta | None:
        """The time of day of a time or date-time: 1405, 140509.25, 14:05:09 or 9:05."""
        text = self.text(keyword)
        if keyword.endswith("DateTime"):
            text = re.sub(r"^\d{4}[-./]?\d\d[-./]?\d\d[ T]?|[-+]\d\d:?\d\d$|Z$", "", text)
        match = re.fullmatch(r"([01]\d|2[0-3]|\d(?=:))(?::?([0-5]\d)(?::?([0-6]\d(?:[.,]\d*)?))?)?", text)
        if not match:
            return None
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
        return timedelta(hours=hours, minutes=minutes, seconds=seconds)

    def moment(self, keyword: str) -> datetime | None:
        """A date-time, on the clock of the file's other times."""
        day, time = self.day(keyword), self.time(keyword)
        if day is None or time is None:
            return None
        offset, clock = self.utc_offset(keyword), self.clock
        shift = timedelta() if offset is None or clock is None else clock - offset
        return datetime(day.year, day.month, day.day) + time + shift

    def utc_offset(self, keyword: str) -> timedelta | None:
        zone = re.search(r"(?:^|\d{4}|:\d\d|\.\d+)(?:([-+])(\d\d):?(\d\d)|Z)$", self.text(keyword))
        sign, hours, minutes = zone.groups("0") if zone else ("", "", "")
        return timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1) if zone else None

    @property
    def clock(self) -> timedelta | None:
        """The offset from UTC of the times that state none: the file's, or else that of the scan's own date-times."""
        keywords = "TimezoneOffsetFromUTC", "AcquisitionDateTime", "FrameAcquisitionDateTime", "DecayCorrectionDateTime"
        return next((offset for offset in map(self.utc_offset, keywords) if offset is not None), None)

    def items(self, keyword: str) -> list["Header"]:
        element = self.elements.get(_tag_and_vr(keyword)[0])
        if element is None or not element.value:
            return []
        if isinstance(element.value, bytes):
            if len(element.value) < element.length < _UNDEFINED_LENGTH:
                raise EOFError(f"its {keyword} ends early")
            # A private sequence has no type in the implicit syntax.
            element = convert_raw_data_element(element._replace(VR=element.VR or "SQ"), encoding=self.encodings)
        return [_header(item.values(), self.encodings) for item in element.value]

    def coded(self, keyword: str) -> tuple[str, ...]:
        """The value, scheme and meaning of a code sequence's first item; empty unless it has all three."""
        parts = tuple(item.text(part) for item in self.items(keyword)[:1] for part in _CODE_PARTS)
        return parts if all(parts) else ()

    def within(self, keywords: Iterable[str]) -> "Header":
        """This header, with the first item of each of these sequences laid over it."""
        return self.under(item for keyword in keywords for item in self.items(keyword)[:1])

    def under(self, others: Iterable["Header"]) -> "Header":
        elements = dict(self.elements)
        for other in others:
            elements.update((tag, element) for tag, element in other.elements.items() if element.value)
        return replace(self, elements=elements)


@lru_cache(maxsize=1024)
def _parse_numbers(value: bytes, vr: str, is_little_endian: bool) -> tuple[float, ...]:
    if vr in _BINARY_TYPES:
        numbers = tuple(np.frombuffer(value, ("<" if is_little_endian else ">") + _BINARY_TYPES[vr]).tolist())
    else:
        # Some exporters write the decimal comma of the machine's locale.
        words = (word.strip(b" \0") for word in value.replace(b",", b".").split(b"\\"))
        numbers = tuple(float(word) for word in words if word)
    if not all(map(math.isfinite, numbers)):
        raise ValueError
    return numbers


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


@dataclass(frozen=True, eq=False)
class Instance:
    """One DICOM file. `pixels` is the tag, offset and length of its pixel data, if it has any."""

    file: File
    header: Header
    sop_class: uid.UID
    syntax: uid.UID
    pixels: tuple[int, int, int] | None


def read_instance(file: File, more: Iterable[str] = ()) -> Instance:
    """The attributes that every reader needs, and those with the keywords in `more`."""
    wanted = _WANTED + [_tag_and_vr(keyword)[0] for keyword in more] if more else _WANTED
    with open_binary(file) as stream:
        with suppress(Exception):
            instance = _parse(file, BytesIO(stream.read(_USUAL_HEADER_BYTES)), wanted, skips_sequences=True)
            if instance.pixels:
                return instance
        return _parse(file, stream, wanted)


def _parse(file: File, stream: BinaryIO, wanted: Any, *, skips_sequences: bool = False) -> Instance:
    """pydicom's elements without its datasets, which would cost as much again."""
    pixels, is_at_sequence = None, False

    def must_stop(tag: int, vr: str | None, length: int) -> bool:
        nonlocal pixels, is_at_sequence
        # pydicom's tags compare slowly, and this runs for every element.
        if int(tag) in _PIXEL_TAGS:
            pixels = int(tag), stream.tell(), length
        elif length == _UNDEFINED_LENGTH and skips_sequences and not is_big_endian:
            is_at_sequence = int(tag) not in wanted
        return bool(pixels or is_at_sequence)

    def elements() -> Iterator[Any]:
        nonlocal is_at_sequence
        while True:
            yield from data_element_generator(
                stream, not is_explicit, not is_big_endian, must_stop, specific_tags=wanted
            )
            if not is_at_sequence:
                return
            is_at_sequence = False
            _skip_sequence(stream, is_explicit)

    stream.seek(0)
    if stream.read(132)[128:] != b"DICM":
        stream.seek(0)
    meta = _header(data_element_generator(stream, False, True, lambda tag, vr, length: tag >> 16 != 2))
    syntax = meta.text("TransferSyntaxUID")
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        stream = BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), _MOST_DEFLATED_BYTES))
    # The first element shows the encoding, which the file's own label may lack or get wrong.
    first = stream.read(6)
    stream.seek(-len(first), SEEK_CUR)
    is_explicit = first[4:].isalpha()
    is_big_endian = is_explicit and first[0] < first[1]
    header = _header(elements())
    header = replace(header, encodings=convert_encodings(header.text("SpecificCharacterSet").split("\\")))
    syntax = syntax or (uid.ExplicitVRBigEndian if is_big_endian else uid.ImplicitVRLittleEndian)
    sop_class = meta.text("MediaStorageSOPClassUID") or header.text("SOPClassUID")
    return Instance(file, header, _uid(sop_class), _uid(syntax), pixels)


def _skip_sequence(stream: BinaryIO, is_explicit: bool) -> None:
    """Pass a sequence that states no length. pydicom would build a dataset of each item, which is half of its work."""
    depth = 0
    while True:
        start = stream.read(8)
        group, element, length = struct.unpack("<HHI", start)
        # The items of a sequence of unknown type are implicit in any file.
        if is_explicit and group != _ITEM_GROUP and start[4:6].isalpha() and start[4:6].isupper():
            is_long = start[4:6].decode() in EXPLICIT_VR_LENGTH_32
            length = int.from_bytes(stream.read(4) if is_long else start[6:], "little")
        if length == _UNDEFINED_LENGTH:
            depth += 1
        elif group != _ITEM_GROUP or element == _ITEM:
            stream.seek(length, SEEK_CUR)
        elif not (depth := depth - 1):
            return


def is_directory(file: File) -> bool:
    """Whether this is a DICOMDIR, under any name."""
    return read_instance(file).sop_class == uid.MediaStorageDirectoryStorage


_uid = lru_cache(maxsize=64)(uid.UID)


def _header(elements: Iterable[Any], encodings: Sequence[str] = ("latin_1",)) -> Header:
    return Header({int(element.tag): element for element in elements}, list(encodings))
