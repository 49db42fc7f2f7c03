"""What a plane's stored values stand for: one answer from its rescale, its mappings and its kind."""

from dataclasses import dataclass, field

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.io.dicom.header import Header
from medmeld.io.dicom.planes import is_dose
from medmeld.io.uptake import SUV_KINDS, bq_per_ml, unit_name

# CTs of these types hold perfusion or what two energies tell, whether or not they name their units.
_MAPS = {"RCBF", "RCBV", "CBF", "CBV", "MTT", "TTP", "TMAX", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY", "MAT_FRACTIONAL"}


@dataclass(frozen=True)
class Calibration:
    """A plane's values are `slope * stored + intercept`, with `table[stored]` for `stored` if there is a table."""

    units: str
    slope: float = 1.0
    intercept: float = 0.0
    table: np.ndarray | None = field(default=None, compare=False, repr=False)


def calibration_of(header: Header) -> Calibration:
    """The rescale or a real-world mapping, whichever says more. A mapping starts from the stored values."""
    if is_dose(header):
        return _dose_calibration(header)
    rescale = Calibration(
        _rescaled_units(header), header.number("RescaleSlope", 1.0), header.number("RescaleIntercept")
    )
    by_units: dict[str, list[Header]] = {}
    for item in header.items("RealWorldValueMappingSequence"):
        if item.numbers("RealWorldValueSlope") or item.numbers("RealWorldValueLUTData"):
            code = item.within(["MeasurementUnitsCodeSequence"])
            by_units.setdefault(unit_name(code.text("CodeValue") or code.text("LongCodeValue")), []).append(item)
    units = max(by_units, key=_usefulness, default=None)
    is_stated = bool(header.text("Units"))
    if units is None or (_usefulness(rescale.units), is_stated) > (_usefulness(units), False):
        return rescale
    items = by_units[units]
    if len(items) == 1 and items[0].numbers("RealWorldValueSlope"):
        return Calibration(units, items[0].number("RealWorldValueSlope"), items[0].number("RealWorldValueIntercept"))
    return Calibration(units, table=_table(items, is_signed=bool(header.number("PixelRepresentation"))))


def _dose_calibration(header: Header) -> Calibration:
    if not (scaling := header.number("DoseGridScaling")):
        raise MedmeldError("It has no DoseGridScaling, so its values are no dose. Export it again.")
    return Calibration(unit_name(header.code("DoseUnits")), scaling)


def _usefulness(units: str) -> int:
    if units in ("g/ml{SUVbw}", "g/ml"):
        return 3
    return 2 if units in SUV_KINDS or bq_per_ml(units) else int(bool(units))


def _rescaled_units(header: Header) -> str:
    modality, kind = header.code("Modality"), header.code("RescaleType")
    if modality in ("PT", "NM"):
        return unit_name(header.code("Units") or kind)
    if modality != "CT" or "LOCALIZER" in header.code("ImageType"):
        return ""
    line = header.number("RescaleSlope", 1.0), header.number("RescaleIntercept")
    has_usual_line = line in ((1, -1024), (1, -1000))
    # A classic CT is in HU unless it says otherwise, and an original one is even if it calls them "unspecified".
    is_original = header.codes("ImageType")[:1] == ["ORIGINAL"] and not header.numbers("NumberOfFrames")
    if not kind and not _MAPS.isdisjoint(header.codes("FrameType") or header.codes("ImageType")):
        return ""
    if kind in ("", "HU"):
        return "HU" if header.number("BitsAllocated") > 8 or has_usual_line else ""
    return "HU" if kind == "US" and is_original and has_usual_line else unit_name(kind)


def _table(items: list[Header], is_signed: bool) -> np.ndarray:
    """The value of every 16-bit pattern, from mappings that each cover a range. What none covers is 0."""
    table, dtype = np.zeros(2**16, np.float32), np.int16 if is_signed else np.uint16
    for item in items:
        keywords = [f"RealWorldValue{end}ValueMapped" for end in ("First", "Last")]
        ends = [item.number(keyword, item.number(f"DoubleFloat{keyword}")) for keyword in keywords]
        first, last = np.array(ends).astype(np.int64).astype(dtype).tolist()
        stored = np.arange(first, last + 1)
        listed = item.numbers("RealWorldValueLUTData")
        table[stored] = listed or stored * item.number("RealWorldValueSlope") + item.number("RealWorldValueIntercept")
    return table
