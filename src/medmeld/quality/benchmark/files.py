"""The files that a benchmark leaves."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from medmeld.quality.benchmark import tables
from medmeld.quality.benchmark.summary import Statistic, TaskSummary, measures
from medmeld.quality.benchmark.trial import PairResult, Pictures
from medmeld.quality.plots import draw_sheet, draw_trade_off
from medmeld.system.spreadsheet import write_csv

TRADE_OFF = "trade-off.png"


def file_names(*, with_audit: bool) -> list[str]:
    names = ["summary.json", "summary.csv", "summary.md", "summary.tex", "pairs.csv", "sheet.png"]
    return [*names, TRADE_OFF] if with_audit else names


def write_files(
    paths: dict[str, Path],
    about: dict[str, Any],
    summary: dict[str, TaskSummary],
    rows: Sequence[PairResult],
    found: Sequence[tables.Table],
    pictures: dict[str, Pictures],
) -> None:
    keys = measures(rows)
    write_csv(
        paths["pairs.csv"], (*PairResult._fields[:-1], *keys), ((*row[:-1], *map(row.values.get, keys)) for row in rows)
    )
    write_csv(
        paths["summary.csv"],
        ("task", "pairs", "cases", "method", "against", "measure", *Statistic.__annotations__),
        (
            (task, about_task["pairs"], about_task["cases"], method, about_task["against"], key, *figure.values())
            for task, about_task in summary.items()
            for method, figures in about_task["methods"].items()
            for key, figure in figures.items()
        ),
    )
    texts = {
        "summary.json": json.dumps(about | {"tasks": summary}, indent=2, allow_nan=False) + "\n",
        "summary.md": tables.markdown(found),
        "summary.tex": tables.latex(found),
    }
    for name, text in texts.items():
        paths[name].write_text(text, encoding="utf-8", errors="backslashreplace")
    draw_sheet(pictures, paths["sheet.png"])
    if TRADE_OFF in paths:
        draw_trade_off(
            {task: dict(_trade_off(one, about["labels"])) for task, one in summary.items()}, paths[TRADE_OFF]
        )


def _trade_off(summary: TaskSummary, labels: dict[str, str]) -> Iterator[tuple[str, tuple[float, float]]]:
    for method, figures in summary["methods"].items():
        first, second, score = (figures[key]["mean"] for key in ("lost_anatomical", "lost_other", "qabf"))
        if first is not None and second is not None and score is not None:
            yield labels[method], (max(first, second), score)
