"""Printing: results to standard output, progress and messages to standard error."""

import json
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from medmeld.measuring.wording import brief
from medmeld.system.progress import listening

if TYPE_CHECKING:
    from medmeld.layers.layer import Layer
    from medmeld.measuring.findings import Findings


def _printable(text: str) -> str:
    """Header text must not reach the terminal as control codes."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


def result(text: object) -> None:
    sys.stdout.write(_printable(str(text)) + "\n")


def message(text: object) -> None:
    sys.stderr.write(_printable(str(text)) + "\n")


def announce_layers(layers: Mapping[str, "Layer"], *, with_verdicts: bool = True) -> None:
    """Say how each scan was read and aligned. A doubt has already been a warning."""
    parents = {layer.parent for layer in layers.values()}
    for name, layer in layers.items():
        for note in layer.image.notes:
            message(f"Note on the {name} scan: {note}")
    for name, layer in layers.items():
        is_checked = layer.image.is_volume or layer.alignment.mode != "none"
        if with_verdicts and name not in parents and is_checked and not layer.alignment.doubtful:
            message(layer.alignment.verdict)


def announce_rows(findings: Iterable["Findings"]) -> None:
    # A brain has a hundred regions, for which its composites stand.
    for row in (row for each in findings for row in each.composites or each.rows):
        message(f"{row['region']}: {brief(row)}. {row['note']}".strip())


def result_json(value: Any) -> None:
    """Print strict JSON, in which an undefined number is null."""
    result(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))


def result_rows(rows: Sequence[Mapping[str, Any]], headings: Sequence[str], cells: Iterable[Sequence[str]]) -> None:
    """Print a table of regions, and then each of their notes once."""
    result_table(["Region", *headings], ([row["region"], *each] for row, each in zip(rows, cells, strict=True)))
    for note in dict.fromkeys(row["note"] for row in rows if row["note"]):
        result(f"Note on {', '.join(dict.fromkeys(row['region'] for row in rows if row['note'] == note))}: {note}")


def result_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], bold: Container[tuple[int, int]] = ()
) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row, cells in enumerate(rows):
        table.add_row(*(Text(_printable(str(cell)), "bold" * ((row, at) in bold)) for at, cell in enumerate(cells)))
    Console(width=None if sys.stdout.isatty() else 240).print(table)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the library's progress: bars on a terminal, one line per stage in a log."""
    with ExitStack() as stack:
        bars: Any = None
        tasks: dict[str, Any] = {}

        def log(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = None
                message(f"{label}...")

        def draw(label: str, done: int, total: int) -> None:
            nonlocal bars
            if not tasks:
                from rich.console import Console
                from rich.progress import Progress

                bars = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total)
            if done == total:
                bars.remove_task(tasks.pop(label))
                if not tasks:
                    stack.close()

        with listening(draw if sys.stderr.isatty() else log):
            yield
