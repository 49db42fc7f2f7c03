"""A table of measurements as people read it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_DECIMALS = 8  # A smaller number is easier to read with an exponent.
_HEADINGS = {
    "frame": "Frame",
    "start_s": "Start, s",
    "duration_s": "Length, s",
    "volume_ml": "Volume, ml",
    "mean": "Mean",
    "sd": "SD",
    "min": "Minimum",
    "max": "Maximum",
    "peak": "Peak",
    "total": "Total",
    "threshold": "Threshold",
    "metabolic_volume_ml": "Metabolic volume, ml",
    "metabolic_total": "Metabolic total",
    "suvr": "SUVR",
    "corrected_mean": "Corrected mean",
    "corrected_suvr": "Corrected SUVR",
    "asymmetry": "Asymmetry",
    "alignment_error_mm": "Alignment, mm",
}
_IN_BRIEF = {"suvr": "SUVR", "corrected_mean": "corrected mean", "corrected_suvr": "corrected SUVR"}


def significant(value: float | None, digits: int = 4) -> str:
    """A number to so many significant digits, but with all of its whole part."""
    if value is None or not math.isfinite(value):
        return "-"
    if isinstance(value, int) or not value:
        return f"{value:g}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:.{max(decimals, 0)}f}" if decimals <= _MOST_DECIMALS else f"{value:.{digits - 1}e}"


def numbers(rows: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """The headings of the columns that hold any number, and each row's cells."""
    keys = [key for key in _HEADINGS if any(row.get(key) is not None for row in rows)]
    # Composites have no threshold, and a brain's table has no use for one.
    if "threshold" in keys and any(row.get("structure") and row["mean"] and row["threshold"] is None for row in rows):
        keys = [key for key in keys if not key.startswith(("threshold", "metabolic"))]
    cells = [[significant(row.get(key), 1 if key == "alignment_error_mm" else 4) for key in keys] for row in rows]
    return [_HEADINGS[key] for key in keys], cells


def brief(row: Mapping[str, Any]) -> str:
    if row["mean"] is None:
        return "no voxels"
    volume, mean, maximum = (significant(row[key], 3) for key in ("volume_ml", "mean", "max"))
    return f"{volume} ml, mean {mean}, max {maximum} {row['units']}".strip() + "".join(
        f", {name} {significant(row[key], 3)}" for key, name in _IN_BRIEF.items() if row.get(key) is not None
    )
