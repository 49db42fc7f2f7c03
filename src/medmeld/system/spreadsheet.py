"""Tables: read as spreadsheets save them, and written so that they are safe to open in one."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources.abc import Traversable
from pathlib import Path

from medmeld.core.errors import MedmeldError

_SEPARATORS = ",;\t|"
_MOST_BYTES = 50_000_000  # A manifest of 250,000 cases is about this large.
_MOST_TITLE_LINES = 100  # A file with more lines above its header is not a table.
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
# `write_csv` puts this before text that could be a formula.
_GUARD = re.compile(r"^'(?=[=+\-@])")
_TOTAL = re.compile(r"totals?\b", re.IGNORECASE)


def has_columns(path: Traversable, names: Sequence[str]) -> bool:
    return set(names) <= set(_find_header(_lines(path), names)[2])


def read_table(
    path: Traversable, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the named columns of each row, without titles, remarks and empty rows."""
    save_as = f"Save it as CSV UTF-8, with the columns {', '.join(required[:-1])} and {required[-1]}."
    lines, columns = _lines(path), (*required, *optional)
    start, separator, header = _find_header(lines, required)
    if missing := [name for name in required if name not in header]:
        raise MedmeldError(f"{path} has no column called {' or '.join(missing)}. {save_as}")
    if twice := [name for name in columns if header.count(name) > 1]:
        raise MedmeldError(f"{path} has two columns called {twice[0]}. Rename one.")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            line, cells = start + reader.line_num, [_GUARD.sub("", cell.strip()) for cell in cells]
            row = dict.fromkeys(columns, "")
            row.update((name, cell) for name, cell in zip(header, cells, strict=False) if name in row)
            first = "".join(cells[:1])
            # A table of labels may start with their colours, as in #ff0000.
            is_comment = first.startswith("#") and header[0] not in ("color", "colour")
            is_total = _TOTAL.match(first) and not all(row[name] for name in required[1:])
            if is_comment or is_total or not any(row.values()) or _column_names(cells) == header:
                continue
            if any("\n" in cell for cell in row.values()):
                raise MedmeldError(f"{path} has a quotation mark that runs on to line {line}. Close or remove it.")
            if any(cells[len(header) :]):
                raise MedmeldError(
                    f"{path}, line {line}, has more cells than the header. Put quotes around text with {separator!r}."
                )
            if any(_UNDECODABLE in cell for cell in row.values()):
                raise MedmeldError(f"{path}, line {line}, has letters that are not in UTF-8. {save_as}")
            yield line, row
    except csv.Error as error:
        raise MedmeldError(f"Cannot read {path} near line {start + reader.line_num}: {error}. {save_as}") from error


def _lines(path: Traversable) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise MedmeldError(f"Cannot read {path}: {error.strerror}. Check its name.") from error
    if len(content) > _MOST_BYTES:
        raise MedmeldError(f"{path} is too large for a table (over {_MOST_BYTES // 10**6} MB). Split it.")
    return [line + "\n" for line in content.decode(json.detect_encoding(content), "replace").splitlines()]


def _find_header(lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line with the most of the required columns: its number, its separator and its columns' names."""
    candidates = [
        (number, separator, _column_names(next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
        for number, line in enumerate((line[: csv.field_size_limit()] for line in lines[:_MOST_TITLE_LINES]), 1)
        for separator in _SEPARATORS
    ]
    return max(candidates, key=lambda candidate: len(set(required) & set(candidate[2])), default=(0, ",", []))


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().casefold()) for cell in cells]


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write a table with a column for every key that any row has."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_csv(path, columns, ([row.get(column) for column in columns] for row in rows))


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ",") -> None:
    """Write a table in which no text can become a formula. `None` and NaN are empty cells."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file, delimiter=separator).writerows([_cell(value) for value in row] for row in (columns, *rows))


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return None if value is None or math.isnan(value) else value
    text = str(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
