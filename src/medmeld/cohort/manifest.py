"""Reading a cohort from a table, as spreadsheets save it."""

import os
import re
import unicodedata
from pathlib import Path, PureWindowsPath
from typing import Any

from medmeld.cohort.case import Case
from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.layers.layer import ANATOMICAL, OTHER, VIA
from medmeld.measuring.quantities import Quantities
from medmeld.system.spreadsheet import read_table

_PATH_COLUMNS = ("anatomical", "other")
_REQUIRED_COLUMNS = ("id", *_PATH_COLUMNS)
_OPTIONAL_PATH_COLUMNS = ("via", "transform", "regions")
_OPTION_COLUMNS = ("anatomical_series", "other_series", "regions_on", *_OPTIONAL_PATH_COLUMNS)
_NUMBER_COLUMNS = ("weight_kg", "height_cm", "dose_mbq")
_DOSING_COLUMNS = (*_NUMBER_COLUMNS, "injected")
_OPTIONAL_COLUMNS = (*_OPTION_COLUMNS, *_DOSING_COLUMNS, "fwhm_mm")
_NOT_GIVEN = ("na", "n/a", "nan")  # as R, BIDS and NumPy write an empty cell
_MOST_NAME_BYTES = 200  # file systems allow 255, and receipts add an ending
_UNSAFE_IN_NAME = re.compile(
    r"""[^\w .+=()-]               # what a file system or a shell gives a meaning to
    | ^[.-] | [. ]$                # hidden, like an option, or dropped by Windows
    | ^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).  # devices on Windows
    | \.(?=(csv|html)$)            # the batch's own files
    """,
    re.IGNORECASE | re.VERBOSE,
)


def read_manifest(path: Path) -> list[Case]:
    """The cases of a table with the columns id, anatomical and other. Paths are relative to the table."""
    cases: dict[str, tuple[int, Case]] = {}
    for line, row in read_table(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS):
        if not row["id"]:
            raise MedmeldError(f"{path}, line {line}, has no id. Give every case one.")
        row |= {column: "" for column in _OPTIONAL_COLUMNS if row[column].casefold() in _NOT_GIVEN}
        case = _case(row | {"regions_on": row["regions_on"].casefold()}, path, line)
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


def _case(row: dict[str, str], manifest: Path, line: int) -> Case:
    problem = ""
    path_columns = [*_PATH_COLUMNS, *filter(row.get, _OPTIONAL_PATH_COLUMNS)]
    for column in path_columns:
        if not row[column] or "\0" in row[column]:
            problem = f"Line {line} of the manifest has no path under {column}. Fill it in."
        elif os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", row[column]):
            problem = f"{row[column]} is on a Windows drive. Give it relative to the manifest."
    if row["regions_on"] not in ("", ANATOMICAL, OTHER, VIA):
        problem = (
            f"Line {line} of the manifest has {row['regions_on']!r} under regions_on. Write anatomical, other or via."
        )
    name = _UNSAFE_IN_NAME.sub(_percent_encoded, unicodedata.normalize("NFC", row["id"]))
    paths = {column: _locate(row[column], manifest.absolute().parent) for column in path_columns}
    options: dict[str, Any] = {column: paths.get(column, row[column]) for column in _OPTION_COLUMNS if row[column]}
    dosing = Dosing()
    try:
        dosing = _dosing(row)
        options |= {"fwhm": Quantities(fwhm_mm=_number(row, "fwhm_mm")).fwhm_mm} if row["fwhm_mm"] else {}
    except MedmeldError as error:
        problem = f"Line {line} of the manifest: {error}"
    return Case(row["id"], name, paths["anatomical"], paths["other"], options, problem=problem, dosing=dosing)


def _dosing(row: dict[str, str]) -> Dosing:
    values: dict[str, Any] = {column: row[column] for column in _DOSING_COLUMNS if row[column]}
    values |= {column: _number(row, column) for column in _NUMBER_COLUMNS if row[column]}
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
