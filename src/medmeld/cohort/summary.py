"""The tables and the index page that end a batch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from medmeld.cohort.bids import entities_of
from medmeld.cohort.case import CaseResult
from medmeld.cohort.decisions import FORMAT_VERSION, Decision, result_key, standing
from medmeld.system.spreadsheet import write_rows

FILES = _TABLE, _INDEX, _MEASUREMENTS, _CHANGES = "summary.csv", "index.html", "measurements.csv", "changes.csv"

_LINKS = "fused", "report", "preview"
_VERDICT = "verdict", "error_mm", "moved_mm"
_COLUMNS = "id", "status", "error", "method", "registration", "quality", "units", *_LINKS, "notes", *_VERDICT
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

    tables: dict[str, list[dict[str, Any]]] = {_TABLE: [], _MEASUREMENTS: [], _CHANGES: []}
    cases: list[dict[str, Any]] = []
    for outcome, decision in zip(outcomes, standing(outcomes, decisions), strict=True):
        case, record, row = outcome.case, outcome.receipt.record, _row(outcome) | decision
        tables[_TABLE].append(row)
        whose = {"id": case.id, **(entities_of(case) if case.bids_root else {}), "status": outcome.status}
        tables[_MEASUREMENTS] += [whose | each | decision for each in record.get("measurements", ())]
        # A change has a status of its own.
        whose = {"id": case.id, "alignment": outcome.status}
        tables[_CHANGES] += [whose | each | decision for each in record.get("changes", ())]
        group = "unchecked" if outcome.status == "ok" and row["error_mm"] is None else outcome.status
        cases.append(row | {"group": group, "result": result_key(outcome)})
    written = [name for name, rows in tables.items() if rows]
    for name in written:
        write_rows(folder / name, tables[name])
    cases.sort(key=lambda row: (-(row["error_mm"] or 0), row["quality"] is None, row["quality"]))
    stored = {"format_version": FORMAT_VERSION, "decisions": [each._asdict() for each in decisions]}
    write_page(folder / _INDEX, "index.html", cases=cases, groups=_GROUPS, tables=written, stored=stored)


def files(*, is_measured: bool, is_compared: bool) -> tuple[str, ...]:
    """What `write_summary` writes. There is a table of measurements or of changes only if a case has any."""
    return _TABLE, _INDEX, *[_MEASUREMENTS] * is_measured, *[_CHANGES] * is_compared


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
        **{key: record["registration"][key] for key in ("quality", *_VERDICT)},
        units=record["inputs"]["other"]["units"],
        notes=" ".join([*notes, *cautions]),
        **{role: links.get(role) for role in _LINKS},
    )
    if audit := record.get("audit"):
        row.update({f"{role}_lesions_lost": audit[role]["lost"] for role in ("anatomical", "other")})
    return row
