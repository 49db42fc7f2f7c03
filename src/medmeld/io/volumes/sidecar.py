"""The BIDS sidecars of a volume: its units, its frames' times, and the injection."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product
from typing import Any, cast

import numpy as np

from medmeld.core.dosing import UNDATED, Dosing, nearest_at, time_of_day, typed_moment
from medmeld.core.errors import MedmeldError
from medmeld.io.files import File, reading, sibling
from medmeld.io.uptake import Conversion, Timing, becquerels, from_activity, unit_name
from medmeld.system.spreadsheet import read_table

# A scan lies at most in subject, session and data type, below the dataset's root.
_MOST_LEVELS = 4
# These are in seconds. BIDS names the nuclide, but has no field for its half-life.
_HALF_LIVES = {
    "F18": 6586.2, "C11": 1221.8, "O15": 122.24, "N13": 597.9, "GA68": 4062.6, "RB82": 75.5, "CU64": 45721.0,
    "ZR89": 282276.0, "I124": 360806.0,
}  # fmt: skip
_KILOGRAMS = {"": 1.0, "kg": 1.0, "kilogram": 1.0, "g": 1e-3, "gram": 1e-3, "lb": 0.45359237, "pound": 0.45359237}
# Only tracers that decay within minutes are imaged in one short frame from the moment of their injection.
_FLEETING_HALF_LIFE_S, _SHORT_FRAME_S, _AT_INJECTION_S = 900, 1800, 60
_CONTRASTS = {"T1w": ("T1",), "T2w": ("T2",), "FLAIR": ("FLUID_ATTENUATED",), "PDw": ("PROTON_DENSITY",)}


def stem_of(name: str) -> str:
    return re.sub(r"\.\w+(\.gz)?$", "", name, flags=re.IGNORECASE)


def companions(file: File, extension: str) -> list[File]:
    """The files with this extension that apply to `file`, the nearest last.

    They are the one of its own name and, in a BIDS dataset, those above it whose entities it has.
    """
    stem = stem_of(file.name)
    *entities, suffix = stem.split("_")
    found = []
    for folder in reversed(_folders_up_to_root(file)):
        matching = [
            (len(words), other)
            for other in folder.iterdir()
            if other.name.endswith(suffix + extension)
            and (words := stem_of(other.name).split("_"))[-1] == suffix
            and set(words[:-1]) <= set(entities)
        ]
        found += [other for _, other in sorted(matching, key=lambda pair: pair[0])]
    own = sibling(file, stem + extension)
    return [*(other for other in found if other.name != own.name), *([own] if own.is_file() else [])]


def _folders_up_to_root(file: File) -> list[File]:
    """The folders from the file's own to its dataset's root; none if it is in no dataset."""
    folders, folder = [], file.absolute() if hasattr(file, "absolute") else file
    for _ in range(_MOST_LEVELS * file.name.startswith(("sub-", "tpl-", "atlas-", "space-"))):
        folders.append(folder := cast(File, folder.parent))
        if (folder / "dataset_description.json").is_file():
            return folders
        if not re.match("sub-|ses-|tpl-|cohort-", folder.name) and len(folders) > 1:
            # Many datasets lack the description, but are laid out as if they had it.
            return folders if folders[-2].name.startswith(("sub-", "tpl-")) else folders[:1]
    return []


def _listed_weights(file: File) -> Iterator[tuple[File, float]]:
    """The kilograms in each table of the dataset that has the subject's weight: the session's first."""
    entities = {word.partition("-")[0]: word for word in stem_of(file.name).split("_")}
    tables = (f"{entities.get('sub')}_sessions", "session_id", "ses"), ("participants", "participant_id", "sub")
    for (stem, key, entity), folder in product(tables, _folders_up_to_root(file)):
        if not (table := folder / f"{stem}.tsv").is_file():
            continue
        described = [json.loads(each.read_bytes()) for each in companions(table, ".json")]
        for _, row in read_table(table, [key], ("body_weight", "weight")):
            for column in ("body_weight", "weight") if row[key] == entities.get(entity) else ():
                unit = next((each[column].get("Units", "") for each in described[::-1] if column in each), "")
                scale = _KILOGRAMS.get(unit.lower().removesuffix("s"))
                if scale and re.fullmatch(r"\d+([.,]\d*)?([eE][-+]?\d\d?)?", row[column]):
                    yield table, scale * float(row[column].replace(",", "."))


@dataclass(frozen=True)
class Sidecar:
    """The fields of a volume's JSON files, with the nearer laid over the farther."""

    files: tuple[File, ...]
    fields: dict[str, Any]

    @classmethod
    def of(cls, file: File) -> "Sidecar":
        files, fields = companions(file, ".json"), dict[str, Any]()
        for source in files:
            with reading(source):
                content = json.loads(source.read_bytes())
            fields |= content if isinstance(content, dict) else {}
        sidecar = cls(tuple(files), fields)
        if sidecar.units and sidecar.number("BodyWeight", "PatientWeight") is None:
            # A table that cannot be read leaves the weight missing, which the scan's note then says.
            with suppress(MedmeldError, ValueError, AttributeError):
                for table, weight in _listed_weights(file):
                    return cls((*files, table), fields | {"BodyWeight": weight})
        return sidecar

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value.strip() if isinstance(value, str) and value.strip().lower() != "n/a" else ""

    def numbers(self, key: str) -> tuple[float, ...]:
        try:
            numbers = tuple(np.ravel(self.fields[key]).astype(float).tolist())
        except (KeyError, TypeError, ValueError):
            return ()
        return numbers if all(map(math.isfinite, numbers)) else ()

    def number(self, *keys: str) -> float | None:
        """The first of these fields that holds a number."""
        return next((numbers[0] for numbers in map(self.numbers, keys) if numbers), None)

    @property
    def units(self) -> str:
        return unit_name(self.text("Units"))

    @property
    def is_pet(self) -> bool:
        return bool({"TracerName", "InjectedRadioactivity"} & self.fields.keys())

    def sequence(self, name: str) -> dict[str, Any]:
        """For `Image.header`: the contrast that a BIDS `name` ends in, the sequence and the tracer.

        Times are in ms.
        """
        times = {key: 1000 * (self.number(key) or 0) for key in ("RepetitionTime", "EchoTime", "InversionTime")}
        terms = {
            "AcquisitionContrast": _CONTRASTS.get(stem_of(name).rpartition("_")[2], ()),
            "Radiopharmaceutical": self.text("TracerName") or self.text("Radiopharmaceutical"),
            "ScanningSequence": tuple(re.findall("[A-Z]+", self.text("ScanningSequence"))),
        }
        return {key: value for key, value in (times | terms).items() if value}

    def durations(self, frames: int) -> tuple[float, ...]:
        """Each frame's seconds; empty unless all are known."""
        durations = self.numbers("FrameDuration")
        return durations if len(durations) == frames and min(durations) > 0 else ()

    def starts(self, frames: int) -> tuple[float, ...]:
        """The seconds from the first frame's start to each one's; empty unless all are known."""
        starts = self.numbers("FrameTimesStart")
        return tuple(start - starts[0] for start in starts) if len(starts) == frames else ()

    @property
    def dosing(self) -> Dosing:
        """The fields of BIDS, or else those that dcm2niix copies from DICOM."""
        activity, unit = self.number("InjectedRadioactivity"), becquerels(self.text("InjectedRadioactivityUnits"))
        nuclide = self.text("TracerRadionuclide").upper()
        symbol = "".join(re.findall("[A-Z]+", nuclide) + re.findall(r"\d+", nuclide))
        return Dosing.as_stated(
            self.text("PatientSex"),
            weight_kg=self.number("BodyWeight", "PatientWeight"),
            height_cm=100 * (self.number("PatientSize") or 0),
            dose_mbq=(activity * unit if activity and unit else self.number("RadionuclideTotalDose") or 0) / 1e6,
            half_life_s=self.number("RadionuclideHalfLife") or _HALF_LIVES.get(symbol),
        )

    def suv_conversion(self, units: str, dosing: Dosing, frames: int) -> Conversion:
        """What turns each frame's concentration into SUV. BIDS counts its times in seconds from TimeZero.

        Raises:
            MedmeldError: With the reason, if SUV is not possible.
        """
        if re.fullmatch(r"no(ne)?|nac|not?[ _-].*|uncorrected", self.text("AttenuationCorrection").lower()):
            raise MedmeldError("it is not corrected for attenuation")
        # dcm2niix copies this from DICOM, and it needs no time at all.
        if self.text("DecayCorrection").upper() == "ADMIN":
            return from_activity(units, dosing, [UNDATED] * frames, lambda scan: scan)
        zero, start = self._zero(dosing), self.number("InjectionStart")
        clock = self._clock("RadiopharmaceuticalStartTime")
        if dosing.injected and not zero:
            raise MedmeldError("its sidecar has no TimeZero to set the time of injection against")
        if not (dosing.injected or (clock and zero)) and self._lacks_uptake_time(dosing, frames):
            raise MedmeldError(
                "its one short frame starts at the injection, which is what converters write when they do not know "
                "its time (--injected)"
            )

        def injection(scan: datetime) -> datetime:
            if dosing.injected or start is None or (clock and zero and not start):
                return dosing.injection_before(scan, [clock] if clock and zero else [])
            return dosing.first_fitting(scan, [(zero or UNDATED) + timedelta(seconds=start)])

        return from_activity(units, dosing, list(self._moments(zero or UNDATED, dosing, frames)), injection)

    def timing(self, dosing: Dosing) -> Timing:
        """For an export, which has clock times only if the sidecar has one."""
        zero, start, corrected_to = self._zero(dosing), self.number("InjectionStart"), self._corrected_to
        injected = typed_moment(dosing.injected) if dosing.injected else self._clock("RadiopharmaceuticalStartTime")
        if not injected and zero and start is not None and not self._lacks_uptake_time(dosing, 1):
            injected = zero + timedelta(seconds=start)
        is_admin = self.text("DecayCorrection").upper() == "ADMIN"
        correction = "ADMIN" if is_admin else "NONE" if corrected_to is None else "START"
        scanned = zero and zero + timedelta(seconds=0 if is_admin else corrected_to or 0)
        return Timing(correction, dosing.dose_mbq, dosing.half_life_s, injected if zero else None, None, scanned)

    def _clock(self, key: str) -> datetime | None:
        """A time of day, which dcm2niix may leave as DICOM spells it."""
        with suppress(MedmeldError):
            return typed_moment(re.sub(r"^(\d\d)(\d\d)(\d\d)", r"\1:\2:\3", self.text(key)))
        return None

    def _zero(self, dosing: Dosing) -> datetime | None:
        """The moment from which its times count: TimeZero, or else the start of the scan as dcm2niix has it."""
        series, acquired = self._clock("SeriesTime"), self._clock("AcquisitionTime")
        if zero := self._clock("TimeZero"):
            return zero
        # A series that was made later than its acquisition is a reconstruction, with a time of its own.
        if series and not (acquired and nearest_at(time_of_day(series), acquired) > acquired):
            return series
        # The first slice may be of a later bed, or of the late part of a long scan. Its decay factor tells how late.
        factor, seconds = self.number("DecayFactor") or 0, self.number("FrameDuration")
        if acquired and factor > 1 and seconds and dosing.half_life_s and self.text("DecayCorrection") == "START":
            decayed = timedelta(seconds=dosing.half_life_s * math.log2(factor))
            return min(acquired, dosing.average_moment(acquired, seconds) - decayed)
        return acquired

    def _lacks_uptake_time(self, dosing: Dosing, frames: int) -> bool:
        """Whether a static scan of a tracer that needs time to be taken up is said to start at its injection."""
        start, injection = self.number("FrameTimesStart", "ScanStart"), self.number("InjectionStart")
        is_fdg = re.search("fdg|glucose", self.text("TracerName") + self.text("Radiopharmaceutical"), re.IGNORECASE)
        is_slow = bool(is_fdg) or (dosing.half_life_s or 0) > _FLEETING_HALF_LIFE_S
        is_short = frames == 1 and sum(self.numbers("FrameDuration")) <= _SHORT_FRAME_S
        return (
            is_slow
            and is_short
            and start is not None
            and injection is not None
            and (abs(start - injection) < _AT_INJECTION_S)
        )

    @property
    def _corrected_to(self) -> float | None:
        """In seconds, if it is corrected for decay."""
        time = self.number("ImageDecayCorrectionTime")
        if str(self.fields.get("ImageDecayCorrected")).lower() == "true" and time is not None:
            return time
        return 0.0 if self.text("DecayCorrection").upper() == "START" else None

    def _moments(self, zero: datetime, dosing: Dosing, frames: int) -> Iterator[datetime]:
        """The moment whose activity each frame shows."""
        stated = str(self.fields.get("ImageDecayCorrected", self.text("DecayCorrection"))).lower()
        starts, durations = self.numbers("FrameTimesStart"), self.durations(frames)
        if (time := self._corrected_to) is not None:
            yield from [zero + timedelta(seconds=time)] * frames
        elif stated in ("false", "none") and len(starts) == len(durations) == frames:
            for start, seconds in zip(starts, durations, strict=True):
                yield dosing.average_moment(zero + timedelta(seconds=start), seconds)
        else:
            raise MedmeldError(
                "no sidecar says how decay was corrected (ImageDecayCorrected, ImageDecayCorrectionTime)"
            )
