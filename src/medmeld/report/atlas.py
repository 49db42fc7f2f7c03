"""A brain's regions in the report: a volume of their numbers, and a chart of left against right.

A hundred folded regions have too many outlines to trace beforehand, so the viewer traces those of the slice in sight.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from medmeld.measuring.findings import Findings
from medmeld.measuring.statistics import Columns
from medmeld.measuring.wording import significant
from medmeld.regions import freesurfer
from medmeld.report.legend import round_step
from medmeld.report.packing import Plan, Slab, pack_values
from medmeld.report.regions import Mark

# Fluid has no uptake to speak of, and would take up most of the chart's scale.
_NOT_CHARTED = freesurfer.both("Lateral-Ventricle", "Inf-Lat-Vent", "choroid-plexus", "vessel")
_MOST_TICKS = 8
_COLUMNS = {
    "suvr": ("SUVR", "asymmetry"),
    "corrected_suvr": ("Corrected SUVR", "corrected_asymmetry"),
    "mean": ("Mean", "asymmetry"),
    "corrected_mean": ("Corrected mean", "corrected_asymmetry"),
}


def with_atlas(slabs: list[Slab], plan: Plan, marks: Mapping[str, Mark]) -> list[Slab]:
    """The slabs with a layer that numbers the regions from 1, in the order of `atlas_entries`."""
    if not (shown := [mark for mark in marks.values() if mark.is_of_atlas]):
        return slabs
    numbers = np.zeros(plan.grid.shape, np.int32)
    for number, mark in enumerate(shown, 1):
        assert mark.patch
        mark.patch.fill(numbers, number)
    parts = np.split(numbers, range(plan.slab_slices, len(numbers), plan.slab_slices))
    return [slab | {"atlas": pack_values(part, 1)} for slab, part in zip(slabs, parts, strict=True)]


def atlas_entries(marks: Mapping[str, Mark]) -> list[dict[str, str]]:
    """What the viewer says of each region when it is pointed at."""

    def values(row: Columns) -> str:
        return ", ".join(f"{_COLUMNS[key][0]} {significant(row[key], 3)}" for key in _charted_keys(row))

    return [{"name": mark.row["region"], "values": values(mark.row)} for mark in marks.values() if mark.is_of_atlas]


def side_chart(findings: Sequence[Findings], marks: Mapping[str, Mark]) -> dict[str, Any] | None:
    """What sides.html reads: for each structure that has two sides, where their values lie along one scale."""
    landmarks = {mark.row["region"]: name for name, mark in marks.items() if mark.is_of_atlas}
    fluid = {region.name for each in findings for region in each.regions if region.label in _NOT_CHARTED}
    rows: list[Columns] = [row for each in findings for row in each.composites]
    rows += [row for each in findings for row in each.rows if row["region"] in landmarks]
    sides: dict[str, dict[str, Columns]] = {}
    for row in rows:
        if row.get("side") and row["mean"] is not None and row["region"] not in fluid:
            sides.setdefault(row["structure"], {})[row["side"]] = row
    if not (pairs := {name: pair for name, pair in sides.items() if len(pair) == 2}):
        return None
    keys = _charted_keys(rows[0])
    values = [row[key] for pair in pairs.values() for row in pair.values() for key in keys if (row[key] or 0) > 0]
    values = values or [0]
    step = round_step((max(values) - min(values)) / (_MOST_TICKS - 1) or 1)
    ticks = step * np.arange(np.floor(min(values) / step), np.floor(max(values) / step) + 2)

    def percent(value: float) -> float:
        return round(float(100 * (value - ticks[0]) / (ticks[-1] - ticks[0])), 1)

    def cell(pair: dict[str, Columns], key: str) -> dict[str, Any]:
        asymmetry = pair["left"][_COLUMNS[key][1]]
        dots = [
            {"side": side, "at": percent(row[key]), "landmark": landmarks.get(row["region"])}
            | {"tip": f"{row['region']}: {significant(row[key], 3)}"}
            for side, row in pair.items()
            if (row[key] or 0) > 0
        ]
        percentage = "" if asymmetry is None else f"{round(100 * asymmetry):+d}%".replace("+0", "0")
        return {"dots": dots, "asymmetry": percentage}

    return {
        "headings": [_COLUMNS[key][0] for key in keys],
        "ticks": [{"label": f"{tick:g}", "at": percent(tick)} for tick in ticks],
        "rows": [
            {"name": name.removeprefix("ctx-"), "cells": [cell(pair, key) for key in keys]}
            for name, pair in pairs.items()
        ],
    }


def _charted_keys(row: Columns) -> list[str]:
    """Ratios if there are any, or else means."""
    return [key for key in _COLUMNS if key in row and key.endswith("suvr") == ("suvr" in row)]
