"""A table of changes as people read it."""

from medmeld.comparing.comparison import Comparison
from medmeld.measuring.statistics import PLACE_KEYS, Columns
from medmeld.measuring.wording import significant

_OF_BODY = {"peak": "Peak", "max": "Maximum", "mean": "Mean", "volume_ml": "Volume, ml", "total": "Total"}


def changes(rows: Comparison) -> tuple[list[str], list[list[str]]]:
    """The headings, and each row's cells."""
    cells = [_cells(row, rows.part) for row in rows]
    return [*cells[0]] if cells else [], [[*each.values()] for each in cells]


def summary(rows: Comparison) -> str:
    if not (burden := rows.burden):
        return f"Clusters: {len(rows)}." if rows else "No cluster stands out from the noise."
    counts = ", ".join(f"{sum(row['status'] == each for row in rows)} {each}" for each in ("matched", "new", "gone"))
    steps = f"volume in ml {_step(burden, 'volume_ml')}, total {_step(burden, 'total')}"
    return f"{counts}. Burden, with any normal uptake that is not excluded: {steps}. {burden['note']}".strip()


def percent(share: float | None) -> str:
    return "-" if share is None else f"{round(100 * share):+d}%"


def _cells(row: Columns, part: str) -> dict[str, str]:
    if part == "body":
        cells = {heading: _step(row, key) for key, heading in _OF_BODY.items()}
    else:
        chance = "<0.001" if row["p_value"] < 0.001 else significant(row["p_value"], 2)
        cells = {"Change": percent(row["change"]), "z": f"{row['z']:+.1f}", "p": chance}
        cells |= {"Volume, ml": significant(row["volume_ml"], 3)}
        cells |= {"Lies in": row["lies_in"] or "-"} if "lies_in" in row else {}
    place = "-" if row[PLACE_KEYS[0]] is None else ",".join(str(round(row[key])) for key in PLACE_KEYS)
    return {"Status": row["status"], **cells, "Place, RAS mm": place}


def _step(row: Columns, key: str) -> str:
    before, after = (significant(row[f"{key}_{side}"], 3) for side in ("before", "after"))
    change = row[f"{key}_change"]
    return f"{before} to {after}" + f" ({percent(change)})" * (change is not None)
