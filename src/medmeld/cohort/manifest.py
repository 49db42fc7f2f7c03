"""Reading a cohort from a table, as spreadsheets save it."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from medmeld.cohort.case import Case
from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.layers.layer import ANATOMICAL, OTHER, VIA
from medmeld.measuring.quantities import Quantities
from medmeld.study.options import VisitOptions, excluded_file
from medmeld.system.spreadsheet import has_columns, read_table

_PATH_COLUMNS = ("anatomical", "other")
_REQUIRED_COLUMNS = ("id", *_PATH_COLUMNS)
_OPTIONAL_PATH_COLUMNS = ("via", "transform", "regions")
_OPTION_COLUMNS = ("anatomical_series", "other_series", "regions_on", *_OPTIONAL_PATH_COLUMNS)
_NUMBER_COLUMNS = ("weight_kg", "height_cm", "dose_mbq")
_DOSING_COLUMNS = (*_NUMBER_COLUMNS, "injected")
_OPTIONAL_COLUMNS = (*_OPTION_COLUMNS, *_DOSING_COLUMNS, "fwhm_mm")
_VISITS = ("before", "after")
_VISIT_PATHS = ("anatomical", "via", "transform", "regions", "before_regions", "after_regions")
_VISIT_TEXTS = ("before_series", "after_series", "regions_on", "part", "threshold", "sphere")
_VISIT_DOSING = tuple(f"{visit}_{column}" for visit in _VISITS for column in _DOSING_COLUMNS)
_VISIT_COLUMNS = (*_VISIT_PATHS, *_VISIT_TEXTS, *_VISIT_DOSING, "exclude")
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
    """The cases of a table with the columns id, anatomical and other; or id, before and after.

    Paths are relative to the table.
    """
    is_of_visits = has_columns(path, ("id", *_VISITS)) and not has_columns(path, _REQUIRED_COLUMNS)
    required, optional = (("id", *_VISITS), _VISIT_COLUMNS) if is_of_visits else (_REQUIRED_COLUMNS, _OPTIONAL_COLUMNS)
    cases: dict[str, tuple[int, Case]] = {}
    for line, row in read_table(path, required, optional):
        if not row["id"]:
            raise MedmeldError(f"{path}, line {line}, has no id. Give every case one.")
        row |= {column: "" for column in optional if row[column].casefold() in _NOT_GIVEN}
        case = (_visits if is_of_visits else _case)(row | {"regions_on": row["regions_on"].casefold()}, path, line)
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
    paths, problem = _paths(row, _PATH_COLUMNS, _OPTIONAL_PATH_COLUMNS, manifest, line)
    if row["regions_on"] not in ("", ANATOMICAL, OTHER, VIA):
        problem = (
            f"Line {line} of the manifest has {row['regions_on']!r} under regions_on. Write anatomical, other or via."
        )
    options: dict[str, Any] = {column: paths.get(column, row[column]) for column in _OPTION_COLUMNS if row[column]}
    dosing = Dosing()
    try:
        dosing = _dosing(row)
        options |= {"fwhm": Quantities(fwhm_mm=_number(row, "fwhm_mm")).fwhm_mm} if row["fwhm_mm"] else {}
    except MedmeldError as error:
        problem = f"Line {line} of the manifest: {error}"
    return Case(row["id"], _name(row), paths["anatomical"], paths["other"], options, problem=problem, dosing=dosing)


def _visits(row: dict[str, str], manifest: Path, line: int) -> Case:
    paths, problem = _paths(row, _VISITS, _VISIT_PATHS, manifest, line)
    options: dict[str, Any] = {column: row[column] for column in _VISIT_TEXTS if row[column]}
    options |= {"part": row["part"].casefold() or "auto", "on": paths.get("anatomical")}
    options |= {column: paths.get(column) for column in _VISIT_PATHS[1:]}
    # Whatever begins with a file beside the table is that file.
    excluded = [
        (each, str(_locate(each, manifest.absolute().parent)))
        for each in map(str.strip, row["exclude"].split("|"))
        if each
    ]
    options["exclude"] = tuple(path if excluded_file(path) else text for text, path in excluded)
    try:
        for visit in _VISITS:
            options[f"{visit}_dosing"] = _dosing({column: row[f"{visit}_{column}"] for column in _DOSING_COLUMNS})
    except MedmeldError as error:
        problem = f"Line {line} of the manifest: {error}"
    return Case(row["id"], _name(row), paths["before"], paths["after"], problem=problem, visits=VisitOptions(**options))


def _paths(
    row: dict[str, str], required: Sequence[str], optional: Sequence[str], manifest: Path, line: int
) -> tuple[dict[str, Path], str]:
    """The paths by column, and any problem with one."""
    columns, problem = [*required, *filter(row.get, optional)], ""
    for column in columns:
        if not row[column] or "\0" in row[column]:
            problem = f"Line {line} of the manifest has no path under {column}. Fill it in."
        elif os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", row[column]):
            problem = f"{row[column]} is on a Windows drive. Give it relative to the manifest."
    return {column: _locate(row[column], manifest.absolute().parent) for column in columns}, problem


def _name(row: dict[str, str]) -> str:
    return _UNSAFE_IN_NAME.sub(_percent_encoded, unicodedata.normalize("NFC", row["id"]))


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
