"""Reading a cohort from a table, as spreadsheets save it."""

import os
import re
import unicodedata
from pathlib import Path, PureWindowsPath
from typing import Any

from medmeld.cohort.case import Case
from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.layers.layer import AFTER, ANATOMICAL, BEFORE, OTHER, VIA
from medmeld.measuring.quantities import Quantities
from medmeld.study.options import excluded_file
from medmeld.system.spreadsheet import has_columns, read_table

_NUMBER_COLUMNS = ("weight_kg", "height_cm", "dose_mbq")
_DOSING_COLUMNS = (*_NUMBER_COLUMNS, "injected")
_PATH_COLUMNS = (ANATOMICAL, OTHER, BEFORE, AFTER, VIA, "transform", "regions", "before_regions", "after_regions")
# The optional columns of each kind of table. Those that are named as an option are given to it as they are.
_SHARED_OPTIONS = (VIA, "transform", "regions", "regions_on")
_FUSING_OPTIONS = (*_SHARED_OPTIONS, "anatomical_series", "other_series")
_FUSING_COLUMNS = (*_FUSING_OPTIONS, *_DOSING_COLUMNS, "fwhm_mm")
_EACH_VISITS = ("before_regions", "after_regions", "before_series", "after_series")
_VISIT_OPTIONS = (*_SHARED_OPTIONS, *_EACH_VISITS, "part", "threshold", "sphere")
_VISIT_DOSING = tuple(f"{visit}_{column}" for visit in (BEFORE, AFTER) for column in _DOSING_COLUMNS)
_VISIT_COLUMNS = (*_VISIT_OPTIONS, *_VISIT_DOSING, ANATOMICAL, "exclude")
_NOT_GIVEN = ("na", "n/a", "nan")  # R, BIDS and NumPy write an empty cell so.
_MOST_NAME_BYTES = 200  # File systems allow 255, and receipts add an ending.
_UNSAFE_IN_NAME = re.compile(
    r"""[^\w .+=()-]               # what a file system or a shell gives a meaning to
    | ^[.-] | [. ]$                # hidden, like an option, or dropped by Windows
    | ^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).  # devices on Windows
    | \.(?=(csv|html)$)            # the batch's own files
    """,
    re.IGNORECASE | re.VERBOSE,
)


def read_manifest(path: Path) -> list[Case]:
    """The cases of a table with the columns id, anatomical and other; or id, before and after.

    Paths are relative to the table.
    """
    is_of_visits = has_columns(path, ("id", BEFORE, AFTER)) and not has_columns(path, ("id", ANATOMICAL, OTHER))
    scans, optional = ((BEFORE, AFTER), _VISIT_COLUMNS) if is_of_visits else ((ANATOMICAL, OTHER), _FUSING_COLUMNS)
    cases: dict[str, tuple[int, Case]] = {}
    for line, row in read_table(path, ("id", *scans), optional):
        if not row["id"]:
            raise MedmeldError(f"{path}, line {line}, has no id. Give every case one.")
        row |= {column: "" for column in optional if row[column].casefold() in _NOT_GIVEN}
        row |= {column: row[column].casefold() for column in ("regions_on", "part") if column in row}
        case = _case(row, scans, path.absolute().parent, line)
        if len(case.name.encode()) > _MOST_NAME_BYTES:
            raise MedmeldError(f"{path}, line {line}, has an id too long to name a folder. Shorten it.")
        first_line, first = cases.setdefault(case.name.casefold(), (line, case))
        if first is not case:
            raise MedmeldError(
                f"{path} has the id {first.id!r} on line {first_line} and {case.id!r} on line {line}. "
                "Make them differ, by more than letter case."
            )
    if not cases:
        raise MedmeldError(f"{path} lists no cases. Add one row for each, below the header.")
    return [case for _, case in cases.values()]


def _case(row: dict[str, str], scans: tuple[str, str], folder: Path, line: int) -> Case:
    """A row that is wrong gives a case with a `problem`, so that the others still run."""
    paths = {column: _locate(row[column], folder) for column in _PATH_COLUMNS if column in scans or row.get(column)}
    is_of_visits, dosing, problem = BEFORE in scans, Dosing(), ""
    columns = _VISIT_OPTIONS if is_of_visits else _FUSING_OPTIONS
    options: dict[str, Any] = {column: paths.get(column, row[column]) for column in columns if row[column]}
    for column in paths:
        if not row[column] or "\0" in row[column]:
            problem = f"Line {line} of the manifest has no path under {column}. Fill it in."
        elif os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", row[column]):
            problem = f"{row[column]} is on a Windows drive. Give it relative to the manifest."
    if (layer := row["regions_on"]) not in ("", *(layers := (*scans, ANATOMICAL if is_of_visits else VIA))):
        problem = f"Line {line} of the manifest has {layer!r} under regions_on. Write {' or '.join(layers)}."
    try:
        if is_of_visits:
            options |= {"on": paths.get(ANATOMICAL), "exclude": _excluded(row["exclude"], folder)}
            options |= {f"{visit}_dosing": _dosing(row, f"{visit}_") for visit in scans}
        else:
            dosing = _dosing(row)
            options |= {"fwhm": Quantities(fwhm_mm=_number(row, "fwhm_mm")).fwhm_mm} if row["fwhm_mm"] else {}
    except MedmeldError as error:
        problem = f"Line {line} of the manifest: {error}"
    name = _UNSAFE_IN_NAME.sub(_percent_encoded, unicodedata.normalize("NFC", row["id"]))
    return Case(row["id"], name, paths[scans[0]], paths[scans[1]], options, None, problem, dosing, is_of_visits)


def _excluded(cell: str, folder: Path) -> tuple[str, ...]:
    """Whatever begins with a file beside the table is that file."""
    located = {text: str(_locate(text, folder)) for text in map(str.strip, cell.split("|")) if text}
    return tuple(path if excluded_file(path) else text for text, path in located.items())


def _dosing(row: dict[str, str], prefix: str = "") -> Dosing:
    cells = {column: row[prefix + column] for column in _DOSING_COLUMNS if row[prefix + column]}
    values: dict[str, Any] = cells | {column: _number(cells, column) for column in _NUMBER_COLUMNS if column in cells}
    dosing = Dosing(**values)
    dosing.check()
    return dosing


def _number(row: dict[str, str], column: str) -> float:
    unit = column.partition("_")[2]
    # Three digits after a comma may be thousands.
    if not (number := re.fullmatch(rf"(?i)(\d+(\.\d*|,\d\d?)?(e[-+]?\d+)?)\s*({unit})?", row[column])):
        raise MedmeldError(f"{row[column]!r} under {column} is not a plain number. Write one such as 71.5.")
    return float(number[1].replace(",", "."))


def _percent_encoded(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())


def _locate(text: str, folder: Path) -> Path:
    # Unlike Path.expanduser, this leaves alone a file whose name merely begins with a tilde.
    return folder / os.path.expanduser(PureWindowsPath(text).as_posix())  # noqa: PTH111
