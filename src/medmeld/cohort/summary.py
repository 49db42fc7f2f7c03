"""The tables and the index page that end a batch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from medmeld.cohort.bids import entities_of
from medmeld.cohort.case import CaseResult
from medmeld.cohort.decisions import FORMAT_VERSION, Decision, result_key, standing
from medmeld.system.spreadsheet import write_rows

FILES = _TABLE, _INDEX, _MEASUREMENTS, _CHANGES = "summary.csv", "index.html", "measurements.csv", "changes.csv"

_COLUMNS = (
    "id",
    "status",
    "error",
    "method",
    "registration",
    "quality",
    "units",
    "fused",
    "report",
    "preview",
    "notes",
    "verdict",
    "error_mm",
    "moved_mm",
)
# Each group's heading and class in style.css, in the order of the page.
_GROUPS = {
    "doubtful": ("Doubtful alignment: check these by eye", "doubt"),
    "failed": ("Failed", "bad"),
    "unchecked": ("Alignment not checked: look at these too", "doubt"),
    "ok": ("Done, largest estimated error first", "good"),
}


def write_summary(folder: Path, outcomes: Sequence[CaseResult], decisions: Sequence[Decision] = ()) -> None:
    """Write the files. They depend on the results and the decisions alone, not on which run made them."""
    from medmeld.report.templating import write_page

    decided = standing(outcomes, decisions)
    rows = [_row(outcome) | decision for outcome, decision in zip(outcomes, decided, strict=True)]
    write_rows(folder / _TABLE, rows)
    if measured := _measurements(outcomes, decided):
        write_rows(folder / _MEASUREMENTS, measured)
    if changes := _changes(outcomes, decided):
        write_rows(folder / _CHANGES, changes)
    cases: list[dict[str, Any]] = [
        row | {"group": _group(row), "result": result_key(outcome)} for row, outcome in zip(rows, outcomes, strict=True)
    ]
    cases.sort(key=lambda row: (-(row["error_mm"] or 0), row["quality"] is None, row["quality"]))
    stored = {"format_version": FORMAT_VERSION, "decisions": [each._asdict() for each in decisions]}
    tables = [_TABLE, *[_MEASUREMENTS] * bool(measured), *[_CHANGES] * bool(changes)]
    write_page(folder / _INDEX, "index.html", cases=cases, groups=_GROUPS, tables=tables, stored=stored)


def files(*, is_measured: bool, is_compared: bool) -> tuple[str, ...]:
    """What `write_summary` writes. There is a table of measurements or of changes only if a case has any."""
    return _TABLE, _INDEX, *[_MEASUREMENTS] * is_measured, *[_CHANGES] * is_compared


def _group(row: dict[str, Any]) -> str:
    return "unchecked" if row["status"] == "ok" and row["error_mm"] is None else row["status"]


def _measurements(outcomes: Sequence[CaseResult], decided: Sequence[dict[str, str]]) -> list[dict[str, Any]]:
    return [
        {
            "id": outcome.case.id,
            **(entities_of(outcome.case) if outcome.case.bids_root else {}),
            "status": outcome.status,
            **row,
            **decision,
        }
        for outcome, decision in zip(outcomes, decided, strict=True)
        for row in outcome.receipt.record.get("measurements", ())
    ]


def _changes(outcomes: Sequence[CaseResult], decided: Sequence[dict[str, str]]) -> list[dict[str, Any]]:
    return [
        {"id": outcome.case.id, "alignment": outcome.status, **row, **decision}
        for outcome, decision in zip(outcomes, decided, strict=True)
        for row in outcome.receipt.record.get("changes", ())
    ]


def _row(outcome: CaseResult) -> dict[str, Any]:
    row: dict[str, Any] = dict.fromkeys(_COLUMNS)
    row.update(id=outcome.case.id, status=outcome.status, error=outcome.error)
    if outcome.error:
        return row
    record, links = outcome.receipt.record, outcome.receipt.links
    notes = [note for scan in record["inputs"].values() for note in scan["notes"]]
    cautions = [text for text in outcome.receipt.warnings if text != record["registration"]["verdict"]]
    row.update(
        method=record["method"],
        registration=record["registration"]["mode"],
        **{key: record["registration"][key] for key in ("quality", "verdict", "error_mm", "moved_mm")},
        units=record["inputs"]["other"]["units"],
        notes=" ".join([*notes, *cautions]),
        **{role: links.get(role) for role in ("fused", "report", "preview")},
    )
    if audit := record.get("audit"):
        row.update({f"{role}_lesions_lost": audit[role]["lost"] for role in ("anatomical", "other")})
    return row
