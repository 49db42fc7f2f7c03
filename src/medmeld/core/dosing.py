"""The patient's size and the injection, and how they turn activity into SUV."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from itertools import product
from numbers import Real
from typing import Any

from medmeld.core.errors import MedmeldError

# A time that comes without a date is put on this day.
UNDATED = datetime(1000, 1, 1)

# A dynamic scan starts just before the injection.
_EARLIEST_START = timedelta(minutes=-10)
# A tracer that lasts longer may be imaged days later, so a time of injection is not enough.
_SAME_DAY_HALF_LIFE = timedelta(hours=6)
# Late FDG is imaged after 3 half-lives and zirconium after a week, which is 2.2. Beyond that, a clock or a date is off.
_MOST_HALF_LIVES, _MOST_LONG_HALF_LIVES, _MOST_TYPED_HALF_LIVES = 4, 2.5, 10
# Rubidium and oxygen are imaged for longer than 4 half-lives.
_ALWAYS_SOON = timedelta(minutes=12)
# These reach from a mouse to the heaviest patient. What lies outside is in another unit.
_RANGES = {"weight_kg": (0.005, 500), "height_cm": (5, 280), "dose_mbq": (0.01, 2e4), "half_life_s": (10, 1e8)}
# Spreadsheets rewrite dates in these ways. With slashes and the year last, nothing tells the day from the month.
_TYPED_DATES = "%Y-%m-%d ", "%Y-%m-%dT", "%Y/%m/%d ", "%d.%m.%Y ", "%d %b %Y ", ""
_TYPED_TIMES = "%H:%M", "%H.%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"


@dataclass(frozen=True, kw_only=True)
class Dosing:
    """What SUV is worked out from. Whatever is left out is taken from the scan's header.

    Args:
        weight_kg: The patient's weight, where the PET's header lacks it or has it wrong.
        height_cm: The patient's height, for lean mass.
        sex: M or F, for lean mass.
        dose_mbq: The activity at the time of injection.
        injected: That time by the scanner's clock: 09:30, or 2025-01-31 09:30 for a long-lived tracer.
        half_life_s: The nuclide's half-life.
    """

    weight_kg: float | None = None
    height_cm: float | None = None
    sex: str | None = None
    dose_mbq: float | None = None
    injected: str | None = None
    half_life_s: float | None = None

    @property
    def known(self) -> dict[str, float | str]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def over(self, stated: "Dosing") -> "Dosing":
        """These values, with `stated` for the rest."""
        return replace(stated, **self.known)  # type: ignore[arg-type]

    @classmethod
    def as_stated(cls, sex: str, **numbers: float | None) -> "Dosing":
        """A file's values, without those that cannot be true."""
        possible: dict[str, Any] = {name: value for name, value in numbers.items() if _is_possible(name, value)}
        return cls(sex=sex or None, **possible)

    def check(self) -> None:
        """Refuse values that cannot have been meant."""
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not _is_possible(name, value):
                raise MedmeldError(
                    f"{value!r} cannot be the {name}, which lies from {low:g} to {high:g}. Check its unit."
                )
        if self.sex is not None and str(self.sex).upper() not in ("M", "F", "O", "MALE", "FEMALE"):
            raise MedmeldError(f"The sex must be M, F or O, not {self.sex!r}.")
        if self.injected is not None:
            typed_moment(self.injected)

    def suv_per_bq_ml(self, seconds_after_injection: float = 0.0) -> float:
        """The SUV of 1 Bq/ml at this time."""
        grams = 1000 * self._weight()
        if not self.dose_mbq:
            raise MedmeldError("the injected dose is missing (--dose-mbq)")
        decay = 2 ** (seconds_after_injection / self.half_life) if seconds_after_injection else 1.0
        return grams / (1e6 * self.dose_mbq) * decay

    @property
    def half_life(self) -> float:
        if not self.half_life_s:
            raise MedmeldError("the tracer's half-life is missing (--half-life-s)")
        return self.half_life_s

    @property
    def is_long_lived(self) -> bool:
        return self.half_life > _SAME_DAY_HALF_LIFE.total_seconds()

    def injection_before(self, scan: datetime, stated: Sequence[datetime]) -> datetime:
        """The typed moment of injection, or else the first of those `stated` that fits a scan at `scan`.

        Anonymisers overwrite dates and keep clock times, so the clock alone serves for a short-lived tracer.
        """
        moments = [typed_moment(self.injected)] if self.injected else list(stated)
        if not moments:
            raise MedmeldError("the time of injection is missing (--injected)")
        is_long_lived = self.is_long_lived
        most = _MOST_TYPED_HALF_LIVES if self.injected else _MOST_LONG_HALF_LIVES if is_long_lived else _MOST_HALF_LIVES
        candidates = [moment for moment in moments if is_dated(moment) and is_dated(scan)]
        if not is_long_lived and not (self.injected and candidates):
            day_before = scan - _EARLIEST_START - timedelta(hours=12)
            candidates += [nearest_at(time_of_day(moment), day_before) for moment in sorted(moments, key=is_dated)[:1]]
        if not candidates:
            raise MedmeldError("the tracer is long-lived and the date of injection or scan is missing (--injected)")
        return self.first_fitting(scan, candidates, most)

    def first_fitting(
        self, scan: datetime, moments: Sequence[datetime], half_lives: float = _MOST_TYPED_HALF_LIVES
    ) -> datetime:
        """The first moment of injection that is at most so many half-lives before the scan."""
        for moment in moments:
            delay = scan - moment
            if delay >= _EARLIEST_START and (
                delay <= _ALWAYS_SOON or delay.total_seconds() <= half_lives * self.half_life
            ):
                return moment
        raise MedmeldError("the times of injection and scan do not fit together (--injected)")

    def body_weight_ratio(self, kind: str) -> float:
        """Body weight over the measure of the body that a kind of SUV is normalised to, by DICOM's SUVType."""
        if kind == "BW":
            return 1.0
        weight, height = self._weight(), self.height_cm
        if not height:
            raise MedmeldError("the patient's height is missing (--height-cm)")
        if kind == "BSA":
            return 1000 * weight / (71.84 * weight**0.425 * height**0.725)
        squared, mass_index = (weight / height) ** 2, weight / (height / 100) ** 2
        masses = {
            "LBM": (1.10 * weight - 120 * squared, 1.07 * weight - 148 * squared),
            "LBMJAMES128": (1.10 * weight - 128 * squared, 1.07 * weight - 148 * squared),
            "LBMJANMA": (9270 * weight / (6680 + 216 * mass_index), 9270 * weight / (8780 + 244 * mass_index)),
            "IBW": (48.0 + 1.06 * (height - 152), 45.5 + 0.91 * (height - 152)),
        }
        if kind not in masses:
            raise MedmeldError("its kind of SUV is unknown")
        male, female = masses[kind]
        mass = {"M": male, "F": female, "O": (male + female) / 2}.get((self.sex or "")[:1].upper(), 0)
        if mass <= 0:
            raise MedmeldError("the patient's sex (--sex) or an adult's size is missing")
        return weight / mass

    def average_moment(self, start: datetime, seconds: float) -> datetime:
        """When the activity was what a frame's average shows, which is a little before its middle."""
        rate = math.log(2) / self.half_life
        return start + timedelta(seconds=math.log(rate * seconds / -math.expm1(-rate * seconds)) / rate)

    def _weight(self) -> float:
        if not self.weight_kg:
            raise MedmeldError("the patient's weight is missing (--weight-kg)")
        return self.weight_kg


def _is_possible(name: str, value: object) -> bool:
    low, high = _RANGES[name]
    return isinstance(value, Real) and low <= float(value) <= high


def typed_moment(text: str) -> datetime:
    """09:30 or 2025-01-31 09:30:15. A time alone is put on the day `UNDATED`."""
    # One digit after a point is a fraction of an hour.
    if not re.search(r"(?<![:\d])\d+\.\d$", spelled := str(text).strip()):
        for date, time in product(_TYPED_DATES, _TYPED_TIMES):
            with suppress(ValueError):
                moment = datetime.strptime(spelled, date + time)
                return moment if date else UNDATED + time_of_day(moment)
    raise MedmeldError(f"Cannot read the time {text!r}. Write 09:30, or 2025-01-31 09:30.")


def is_dated(moment: datetime) -> bool:
    return abs(moment - UNDATED) > timedelta(days=31)


def time_of_day(moment: datetime) -> timedelta:
    return moment - datetime(moment.year, moment.month, moment.day)


def nearest_at(time: timedelta, near: datetime) -> datetime:
    """The moment with this time of day that is nearest to `near`, which may be across midnight."""
    same_day = near - time_of_day(near) + time
    return same_day + timedelta(days=round((near - same_day) / timedelta(days=1)))
