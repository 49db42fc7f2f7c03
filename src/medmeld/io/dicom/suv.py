"""PET values as body-weight SUV, after DICOM PS3.3 C.8.9 and PS3.16 CID 85, and the IBSI's manual for SUV."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from medmeld.core.dosing import UNDATED, Dosing, nearest_at, time_of_day
from medmeld.core.errors import MedmeldError
from medmeld.io.dicom.header import Header
from medmeld.io.dicom.planes import Plane, series_start
from medmeld.io.meaning import read_stamp
from medmeld.io.uptake import SUV_KINDS, Conversion, Timing, bq_per_ml, from_activity, unit_name

TRACER_CODES = "RadionuclideCodeSequence", "RadiopharmaceuticalCodeSequence"

# A dose in Bq is at least this, and one in MBq never is.
_LEAST_BECQUERELS = 2e4
_HEAVIEST_KG, _TALLEST_M = 1000, 3  # More is in grams, or in centimetres.
_SAME_MOMENT = timedelta(seconds=2)  # Times may be rounded to whole seconds.
_MOST_DISAGREEMENT_HALF_LIVES = 0.01  # This changes SUV by 0.7%.
# Copper is mostly imaged on the day of injection, but zirconium and iodine hardly ever.
_LATER_DAY_HALF_LIFE = timedelta(days=1)
_SCAN_DATES = (
    "SeriesDate",
    "AcquisitionDate",
    "AcquisitionDateTime",
    "FrameAcquisitionDateTime",
    "DecayCorrectionDateTime",
)
_NO_CONCENTRATION = "its values are not a concentration"


def stated_dosing(header: Header) -> Dosing:
    """The header's own values. Scanners also write grams, centimetres and, in enhanced files, MBq."""
    tracer = with_tracer(header)
    weight, height, dose = map(tracer.hint, ("PatientWeight", "PatientSize", "RadionuclideTotalDose"))
    return Dosing.as_stated(
        header.code("PatientSex")[:1],
        weight_kg=weight / 1000 if weight >= _HEAVIEST_KG else weight,
        height_cm=height if height > _TALLEST_M else 100 * height,
        dose_mbq=dose / 1e6 if dose >= _LEAST_BECQUERELS else dose,
        half_life_s=tracer.hint("RadionuclideHalfLife"),
    )


def with_tracer(header: Header) -> Header:
    """`header` with the attributes of the tracer that its frame shows."""
    tracers, key = header.items("RadiopharmaceuticalInformationSequence"), "RadiopharmaceuticalAgentNumber"
    return header.under(sorted(tracers, key=lambda tracer: tracer.hint(key) != header.hint(key))[:1])


def suv_conversion(planes: Sequence[Plane], units: str, dosing: Dosing) -> Conversion:
    """What turns each plane's values from `units` into SUV.

    Raises:
        MedmeldError: With the reason, which quotes nothing from the header, if SUV is not possible.
    """
    header = planes[0].header
    corrections = header.codes("CorrectedImage")
    if header.code("AttenuationCorrected") == "NO" or (corrections and "ATTN" not in corrections):
        raise MedmeldError("it is not corrected for attenuation")
    if units == "g/ml" or units in SUV_KINDS:
        kind = SUV_KINDS.get(units) or header.code("SUVType") or "BW"
        return Conversion([dosing.body_weight_ratio(kind)] * len(planes))
    if bq_per_ml(units):
        return _from_activity(planes, units, dosing)
    if units == "counts" and "PHILIPS" in header.code("Manufacturer"):
        return _from_philips_counts(planes, dosing)
    raise MedmeldError(_NO_CONCENTRATION if units else "its header gives no units")


def _from_philips_counts(planes: Sequence[Plane], dosing: Dosing) -> Conversion:
    """By way of activity where that is possible, because the factor for SUV knows nothing of a corrected weight."""
    to_suv, to_activity = (
        [plane.header.hint(key) for plane in planes] for key in ("PhilipsSUVScale", "PhilipsActivityScale")
    )
    try:
        if min(to_activity) <= 0:
            raise MedmeldError(_NO_CONCENTRATION)
        conversion = _from_activity(planes, "Bq/ml", dosing)
    except MedmeldError:
        if min(to_suv) > 0 and planes[0].header.code("SUVType") in ("", "BW"):
            return Conversion(to_suv)
        raise
    return replace(conversion, factors=[a * b for a, b in zip(to_activity, conversion.factors, strict=True)])


def _from_activity(planes: Sequence[Plane], units: str, dosing: Dosing) -> Conversion:
    header = with_tracer(planes[0].header)
    correction = _correction(header)
    if correction == "ADMIN":
        return from_activity(units, dosing, [UNDATED] * len(planes), lambda scan: scan)
    if correction == "START":
        moments = [_corrected_to(planes, dosing)] * len(planes)
    elif correction == "NONE":
        moments = [_measured_at(plane, planes, dosing) for plane in planes]
    else:
        raise MedmeldError("its header does not say how decay was corrected")
    if not dosing.injected and dosing.is_long_lived and _may_have_one_date(header, dosing):
        raise MedmeldError(
            "the tracer is long-lived, and an anonymiser may have given its injection the scan's date (--injected)"
        )
    return from_activity(
        units, dosing, moments, lambda scan: dosing.injection_before(scan, _injections(header, scan, dosing))
    )


def stated_timing(planes: Sequence[Plane], dosing: Dosing) -> Timing:
    """Times that a reader of an export could only turn into a wrong SUV are left out."""
    header = with_tracer(planes[0].header)
    correction, seconds, scanned = _correction(header), 0.0, None
    injected, time = header.moment("RadiopharmaceuticalStartDateTime"), header.time("RadiopharmaceuticalStartTime")
    if correction == "START":
        with suppress(MedmeldError):
            scanned = _corrected_to(planes, dosing)
    elif len({(plane.acquired, plane.seconds) for plane in planes}) == 1:
        scanned, seconds = planes[0].acquired or series_start(header), planes[0].seconds
    else:
        scanned = series_start(header)
    is_activity = unit_name(header.code("Units")) not in ("g/ml", *SUV_KINDS)
    if is_activity and correction == "START" and not scanned:
        injected = time = None
    elif is_activity and dosing.half_life_s and dosing.is_long_lived and _may_have_one_date(header, dosing):
        injected, time = None, time or (injected and time_of_day(injected))
    return Timing(correction, dosing.dose_mbq, dosing.half_life_s, injected, time, scanned, seconds)


def _correction(header: Header) -> str:
    return header.code("DecayCorrection") or {"YES": "START", "NO": "NONE"}.get(header.code("DecayCorrected"), "")


def _may_have_one_date(header: Header, dosing: Dosing) -> bool:
    """Whether injection and scan share a date that may have been written over both, which would hide whole days."""
    day, born = header.day("RadiopharmaceuticalStartDateTime"), header.day("PatientBirthDate")
    # medmeld exports only times that it trusted.
    if day is None or day not in map(header.day, _SCAN_DATES) or read_stamp(header.text("DerivationDescription")):
        return False
    # Anonymisers take the date of birth first, and favour New Year's Day.
    is_untouched = born is not None and born != day and (1, 1) not in ((born.month, born.day), (day.month, day.day))
    is_untouched &= header.code("PatientIdentityRemoved") != "YES"
    return not is_untouched or dosing.half_life > _LATER_DAY_HALF_LIFE.total_seconds()


def _acquired(plane: Plane, planes: Sequence[Plane]) -> datetime | None:
    """When a plane was acquired, by its clock alone: a scan across midnight may have been given one date."""
    own, first = plane.acquired, planes[0].acquired
    return nearest_at(time_of_day(own), first) if own and first else own


def _measured_at(plane: Plane, planes: Sequence[Plane], dosing: Dosing) -> datetime:
    start, stated = _acquired(plane, planes), plane.header.moment("FrameReferenceDateTime")
    # A converter from classic files may copy any time there, so only a scanner's own is preferred.
    if start and plane.seconds > 0 and not (stated and plane.header.code("DecayCorrected")):
        return dosing.average_moment(start, plane.seconds)
    if stated:
        return nearest_at(time_of_day(stated), start) if start else stated
    raise MedmeldError("the time or duration of acquisition is missing")


def _corrected_to(planes: Sequence[Plane], dosing: Dosing) -> datetime:
    """The start of the scan. SeriesTime should give it, but is rewritten when images are reprocessed."""
    header = planes[0].header
    if stated := header.moment("DecayCorrectionDateTime"):
        return stated
    series = series_start(header)
    first = min(filter(None, (_acquired(plane, planes) for plane in planes)), default=series)
    if first is None:
        raise MedmeldError("the time of the scan is missing")
    maker = header.code("Manufacturer")
    is_ge = maker.startswith(("GE", "GENERAL ELECTRIC"))
    if is_ge or "SIEMENS" in maker:
        keyword = "GEScanDateTime" if is_ge else "SiemensDecayDateTime"
        private = header.moment(keyword)
        # Anonymisers that shift dates often miss the private ones.
        if (time := time_of_day(private) if private else header.time(keyword)) is not None:
            return nearest_at(time, first)
    opened = nearest_at(time_of_day(series), first) if series else first
    if series and abs(opened - first) < _SAME_MOMENT:
        return opened
    if not all(plane.header.text("FrameReferenceTime") for plane in planes):
        return first if series and series - first > timedelta(days=1) else min(opened, first)
    # GE counts this offset to a frame's start, and others to its average.
    moments = [_acquired(plane, planes) or first if is_ge else _measured_at(plane, planes, dosing) for plane in planes]
    offsets = [timedelta(milliseconds=plane.header.hint("FrameReferenceTime")) for plane in planes]
    starts = sorted(moment - offset for moment, offset in zip(moments, offsets, strict=True))
    if (starts[-1] - starts[0]).total_seconds() > _MOST_DISAGREEMENT_HALF_LIVES * dosing.half_life:
        raise MedmeldError("its frames disagree on the time that decay was corrected to")
    return starts[len(starts) // 2]


def _injections(header: Header, scan: datetime, dosing: Dosing) -> list[datetime]:
    """The moments that the header gives for the injection, the most trusted first."""
    moment, time = header.moment("RadiopharmaceuticalStartDateTime"), header.time("RadiopharmaceuticalStartTime")
    if time is None:
        return [moment] if moment else []
    if moment is None:
        return [UNDATED + time]
    # A zone cannot be undone where the scan's own is unknown, but the bare time is by the scanner's clock.
    if header.utc_offset("RadiopharmaceuticalStartDateTime") is not None and header.clock is None:
        moment = nearest_at(time, moment)
    elif not time_of_day(moment):  # The date was written without its time.
        moment += time
    disagreement = abs(nearest_at(time, moment) - moment).total_seconds() / dosing.half_life
    # Days before the scan, only one of the two can be meant: the date-time if the tracer is long-lived.
    are_rivals = not dosing.injected and abs(scan - moment) < timedelta(days=1)
    if are_rivals and disagreement > _MOST_DISAGREEMENT_HALF_LIVES:
        raise MedmeldError("its header gives two times of injection (--injected)")
    return [moment, UNDATED + time]
