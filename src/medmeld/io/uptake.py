"""From a PET's stored units to SUV, whatever its format."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from medmeld.core.dosing import Dosing, is_dated
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image

# This is DICOM's SUVType for Janmahasatian's lean mass, which the EANM and the IBSI recommend.
LEAN_MASS = "LBMJANMA"
# Nobody images millibecquerels or megacuries, so letter case tells nothing.
_BECQUERELS = {"bq": 1.0, "kbq": 1e3, "mbq": 1e6, "gbq": 1e9, "nci": 37.0, "uci": 3.7e4, "μci": 3.7e4, "mci": 3.7e7}
_ML_PER_VOLUME = {"ml": 1.0, "cc": 1.0, "cm3": 1.0, "cm^3": 1.0, "l": 1000.0}
_ML_PER_VOLUME |= dict.fromkeys(("ul", "μl", "mm3", "mm^3"), 0.001)
# Each kind of SUV has its units, as DICOM's codes spell them, and its SUVType.
SUV_KINDS = {
    "g/ml{SUVbw}": "BW",
    "g/ml{SUVlbm}": "LBM",
    "g/ml{SUVlbm(James128)}": "LBMJAMES128",
    "g/ml{SUVlbm(Janma)}": "LBMJANMA",
    "g/ml{SUVibw}": "IBW",
    "cm2/ml{SUVbsa}": "BSA",
    "cm2/ml": "BSA",
}
# The keys are DICOM's terms for Units and RescaleType, and the UCUM codes that are spelled otherwise here.
_UNIT_NAMES = {
    "bqml": "Bq/ml",
    "cnts": "counts",
    "{counts}": "counts",
    "cps": "counts/s",
    "{counts}/s": "counts/s",
    "propcnts": "proportional counts",
    "{propcounts}": "proportional counts",
    "propcps": "proportional counts/s",
    "{propcounts}/s": "proportional counts/s",
    "gml": "g/ml",
    "cm2ml": "cm2/ml",
    "1cm": "1/cm",
    "hu": "HU",
    "[hnsf'u]": "HU",
    "mgml": "mg/ml",
    "pct": "%",
    "pcnt": "%",
    "z_eff": "effective atomic number",
    "ed": "electron density",
    "edw": "relative electron density",
    "1": "",
    "us": "",
    "none": "",
    "arbitrary": "",
    "suv": "SUV",
    "gy": "Gy",
    "relative": "relative dose",
    **{units.lower(): units for units in (*SUV_KINDS, "g/ml", "Bq/ml", "kBq/ml", "MBq/ml")},
}
_MOST_UNIT_LETTERS = 40
_MOMENT = "%Y%m%d%H%M%S.%f"


@dataclass(frozen=True)
class Conversion:
    """What turns each part of a scan into SUV, and the DICOM attributes with which an export can undo it."""

    factors: Sequence[float]
    attributes: Mapping[str, Any] = field(default_factory=dict)


class Timing(NamedTuple):
    """What a PET's source states of its decay, whether or not SUV came of it. `Image.header` keeps it for exports.

    Attributes:
        correction: What the values are corrected to, as DICOM's DecayCorrection has it.
        injected: The moment of injection; and `injected_at` its time of day, which DICOM states apart.
        scanned: The start of the scan or, if it is corrected to that, the very moment that it is corrected to.
        seconds: How long it took, if all its slices were taken together; or 0.
    """

    correction: str
    dose_mbq: float | None
    half_life_s: float | None
    injected: datetime | None
    injected_at: timedelta | None
    scanned: datetime | None
    seconds: float = 0.0


def becquerels(units: str) -> float | None:
    """The Bq in a unit of activity, such as MBq or mCi; `None` for any other unit."""
    return _BECQUERELS.get(units.strip().casefold())


def unit_name(text: str) -> str:
    """A unit as a file spells it, in the one spelling that is used here."""
    # Earlier editions of DICOM put the kind of SUV before its unit.
    key = re.sub(r"^(\{suv.*\})(.+)", r"\2\1", text.lower())
    name = _UNIT_NAMES.get(key, text[:_MOST_UNIT_LETTERS])
    return re.sub("/mL$", "/ml", name)


def bq_per_ml(units: str) -> float | None:
    """The Bq/ml in a unit of concentration, such as kBq/cc; `None` for any other unit."""
    activity, _, volume = units.partition("/")
    amount, millilitres = becquerels(activity), _ML_PER_VOLUME.get(volume.strip().casefold())
    return amount / millilitres if amount and millilitres else None


def from_activity(
    units: str, dosing: Dosing, moments: Sequence[datetime], injection: Callable[[datetime], datetime]
) -> Conversion:
    """For values that show the activity at `moments`. `injection` gives its moment from the first of them."""
    scale, first = bq_per_ml(units) or 1.0, min(moments)
    injected = injection(first)
    factors = [scale * dosing.suv_per_bq_ml((moment - injected).total_seconds()) for moment in moments]
    attributes: dict[str, Any] = {"RadionuclideTotalDose": 1e6 * (dosing.dose_mbq or 0)}
    if is_dated(first):
        attributes |= {
            "RadionuclideHalfLife": dosing.half_life,
            "RadiopharmaceuticalStartDateTime": injected.strftime(_MOMENT),
            "DecayCorrectionDateTime": first.strftime(_MOMENT),
        }
    return Conversion(factors, attributes)


def body_attributes(dosing: Dosing) -> dict[str, Any]:
    """The patient's size as DICOM has it: in kilograms and metres."""
    attributes = {
        "PatientWeight": dosing.weight_kg,
        "PatientSize": dosing.height_cm and dosing.height_cm / 100,
        "PatientSex": dosing.sex and dosing.sex[:1].upper(),
    }
    return {keyword: value for keyword, value in attributes.items() if value}


def dosing_of(image: Image) -> Dosing:
    """What was known of the patient and the injection when `image` was read."""
    header = image.header
    return Dosing(
        weight_kg=header.get("PatientWeight"),
        height_cm=100 * header.get("PatientSize", 0) or None,
        sex=header.get("PatientSex"),
        dose_mbq=header.get("RadionuclideTotalDose", 0) / 1e6 or None,
        half_life_s=header.get("RadionuclideHalfLife"),
    )


def timing_of(image: Image) -> Timing | None:
    """The times that its SUV was worked out from, or else those that its source states."""
    header = image.header
    if "DecayCorrectionDateTime" not in header:
        return header.get("Timing")
    injected, corrected = (
        datetime.strptime(header[keyword], _MOMENT)
        for keyword in ("RadiopharmaceuticalStartDateTime", "DecayCorrectionDateTime")
    )
    dosing = dosing_of(image)
    return Timing("START", dosing.dose_mbq, dosing.half_life_s, injected, None, corrected)


def uptake_seconds(image: Image) -> float | None:
    """The time from the injection to the moment that the scan's activity was corrected to, if SUV came of both."""
    timing = timing_of(image) if "DecayCorrectionDateTime" in image.header else None
    return (timing.scanned - timing.injected).total_seconds() if timing and timing.scanned and timing.injected else None


def as_asked(image: Image, typed: Dosing, lean_mass: bool) -> Image:
    """`image`, which was read with the `typed` values, in the kind of SUV that was asked for; or an error."""
    if image.units != "SUV":
        if reason := image.inference.no_suv:
            raise MedmeldError(f"SUV is not possible because {reason}.")
        raise MedmeldError("SUV needs a PET with units of activity, from DICOM or a BIDS sidecar.")
    image = replace(image, header={**image.header, **body_attributes(typed)})
    if typed.known:
        note = f"Typed in, for SUV: {', '.join(typed.known)}."
        if "RadionuclideTotalDose" not in image.header:
            note += " It is stored as SUV, so these serve only to convert one kind of SUV to another."
        image = replace(image, notes=(*image.notes, note))
    if not lean_mass:
        return image
    try:
        ratio = dosing_of(image).body_weight_ratio(LEAN_MASS)
    except MedmeldError as reason:
        raise MedmeldError(f"SUV by lean mass is not possible because {reason}.") from None
    return replace(image, data=image.data / np.float32(ratio), units="SUL")
