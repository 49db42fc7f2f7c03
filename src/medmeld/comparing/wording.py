"""A table of changes as people read it."""

from typing import TYPE_CHECKING

from medmeld.measuring.statistics import PLACE_KEYS, Row
from medmeld.measuring.wording import significant

if TYPE_CHECKING:
    from medmeld.comparing.comparison import Comparison

_OF_BODY = {"peak": "Peak", "max": "Maximum", "mean": "Mean", "volume_ml": "Volume, ml", "total": "Total"}


def changes(rows: "Comparison") -> tuple[list[str], list[list[str]]]:
    """The headings, and each row's cells."""
    if rows.part == "body":
        headings = ["Status", *_OF_BODY.values()]
        cells = [[row["status"], *(_step(row, key) for key in _OF_BODY)] for row in rows]
    else:
        is_named = any("lies_in" in row for row in rows)
        headings = ["Status", "Change", "z", "p", "Volume, ml", *["Lies in"] * is_named]
        cells = [
            [row["status"], percent(row["change"]), f"{row['z']:+.1f}", _chance(row), significant(row["volume_ml"], 3)]
            + [row.get("lies_in") or "-"] * is_named
            for row in rows
        ]
    return [*headings, "Place, RAS mm"], [[*each, _place(row)] for row, each in zip(rows, cells, strict=True)]


def summary(rows: "Comparison") -> str:
    if not rows.burden:
        return f"Clusters: {len(rows)}." if rows else "No cluster stands out from the noise."
    counts = ", ".join(f"{sum(row['status'] == each for row in rows)} {each}" for each in ("matched", "new", "gone"))
    return (
        f"{counts}. Burden, with any normal uptake that is not excluded: "
        f"volume in ml {_step(rows.burden, 'volume_ml')}, total {_step(rows.burden, 'total')}. {rows.burden['note']}"
    ).strip()


def percent(share: float | None) -> str:
    return "-" if share is None else f"{round(100 * share):+d}%"


def _step(row: Row, key: str) -> str:
    before, after = (significant(row[f"{key}_{side}"], 3) for side in ("before", "after"))
    change = row[f"{key}_change"]
    return f"{before} to {after}" + f" ({percent(change)})" * (change is not None)


def _chance(row: Row) -> str:
    return "<0.001" if row["p_value"] < 0.001 else significant(row["p_value"], 2)


def _place(row: Row) -> str:
    return "-" if row[PLACE_KEYS[0]] is None else ",".join(str(round(row[key])) for key in PLACE_KEYS)
