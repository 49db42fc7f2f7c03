"""What headers say of a scan before its voxels are read, and the choice among several."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, modality_called
from medmeld.io import limits
from medmeld.io.files import File

_HOW_TO_CHOOSE = (
    "Choose one by its number, description or UID with --series, --like-series, --anatomical-series or --other-series "
    "(in Python, series=):"
)
_MOST_LISTED = 30


class Rank(IntEnum):
    """Which scans a path is taken to mean. Those of a later rank are read only if asked for, or alone."""

    SERIES = 0
    VOLUME_FILE = 1
    DOSE = 2
    SINGLE_IMAGE = 3
    ACCESSORY = 4
    REGIONS = 5


@dataclass(frozen=True, kw_only=True)
class FoundScan:
    """One scan that `find_scans` found.

    Attributes:
        files: Every file on disk that decides what is read.
        label: What `series=` chooses it by: its DICOM series number, or its file's name.
        shape: The grid that `load` gives.
        spacing: Millimetres along each axis; empty for a picture.
        durations: One weight for each time point: its seconds where they are known, or else 1.
        starts: The seconds from the first time point's start to each one's; empty if they are not known.
        header: A DICOM series' patient, study and acquisition, as in `Image.header`.
        missing_slices: How many slices are absent between the first and the last.
        problem: Why it cannot be read, with a remedy; empty if it can.
        read: Yields the time points asked for, which must be in rising order.
        with_dosing: The same scan, with typed values for its SUV in place of its header's.
        file: The one file that it is read from, for a volume's file, an RTSTRUCT or a SEG.
    """

    files: tuple[Path, ...]
    label: str
    rank: Rank
    description: str = ""
    uid: str = ""
    frame_of_reference: str = ""
    modality: str = ""
    units: str = ""
    shape: tuple[int, ...] = ()
    spacing: tuple[float, ...] = ()
    durations: Sequence[float] = (1.0,)
    starts: Sequence[float] = ()
    header: Mapping[str, Any] = field(default_factory=dict, repr=False)
    missing_slices: int = 0
    notes: tuple[str, ...] = ()
    problem: str = ""
    read: Callable[[Sequence[int]], Iterator[Image]] = field(default=lambda frames: iter(()), repr=False)
    with_dosing: Callable[[Dosing], "FoundScan"] | None = field(default=None, repr=False)
    file: File | None = None

    def __post_init__(self) -> None:
        if self.shape and min(self.shape) < 1:
            raise ValueError(f"its header gives the size {self.size}")
        limits.require_few_voxels(self.voxels)
        if not self.is_volume:
            limits.require_within(self.voxels, limits.MAX_PIXELS, "pixels", "Crop it or reduce its resolution.")

    @property
    def is_volume(self) -> bool:
        return len(self.shape) == 3

    @property
    def voxels(self) -> int:
        """How many voxels one time point has."""
        return math.prod(self.shape)

    @property
    def gap_problem(self) -> str:
        """Why it is read only on request; empty if no slice is missing."""
        return (
            f"It lacks about {self.missing_slices} slice(s). Export the series again, "
            "or interpolate across the gap with --fill-gaps (in Python, fill_gaps=True)."
        ) * bool(self.missing_slices)

    def place_in(self, path: Path) -> str:
        """Its file, or the folder or archive of its files, as seen from the `path` that it was found at."""
        own = Path(str(self.file)) if self.file else Path(os.path.commonpath(self.files))
        return own.relative_to(path).as_posix() if path in own.parents else own.name

    @property
    def size(self) -> str:
        return " x ".join(map(str, self.shape))


def labelled_apart(scans: Sequence[FoundScan]) -> list[FoundScan]:
    """Scans that share a label become 4.1, 4.2 and so on."""
    totals, seen = Counter(scan.label for scan in scans), Counter[str]()
    labelled = []
    for scan in scans:
        seen[scan.label] += 1
        labelled.append(replace(scan, label=f"{scan.label}.{seen[scan.label]}") if totals[scan.label] > 1 else scan)
    return labelled


def choose_scan(scans: Sequence[FoundScan], series: str | int | None) -> FoundScan:
    """The one scan that is asked for or, if none is, the one that is plainly meant."""
    matches = scans if series is None else _matching(scans, str(series).strip().casefold())
    if not matches:
        raise MedmeldError(f"No series matches {series!r}. {_HOW_TO_CHOOSE}{_listing(scans)}")
    candidates = foremost(matches)
    if len(candidates) > 1:
        matching = "" if series is None else f" that match {series!r}"
        raise MedmeldError(f"It holds {len(candidates)} scans{matching}. {_HOW_TO_CHOOSE}{_listing(candidates)}")
    return candidates[0]


def foremost(scans: Sequence[FoundScan]) -> list[FoundScan]:
    """The scans of the first rank present."""
    best = min(scan.rank for scan in scans)
    return [scan for scan in scans if scan.rank == best]


def _matching(scans: Sequence[FoundScan], wanted: str) -> list[FoundScan]:
    is_number = wanted.replace(".", "").isdecimal()
    tests: list[Callable[[FoundScan], bool]] = [
        lambda scan: wanted in (scan.label.casefold(), scan.uid),
        lambda scan: is_number and wanted.lstrip("0") in (scan.label, scan.label.partition(".")[0]),
        lambda scan: wanted == scan.description.casefold(),
        lambda scan: bool(scan.modality) and modality_called(wanted) == scan.modality,
        # A series number that is not there must not find "CT 3.0 mm".
        lambda scan: not is_number and wanted in scan.description.casefold(),
    ]
    return next((found for test in tests if (found := list(filter(test, scans)))), [])


def _listing(scans: Sequence[FoundScan]) -> str:
    lines = ["  ".join(filter(None, (s.label, s.modality, s.size, s.description))) for s in scans[:_MOST_LISTED]]
    if len(scans) > _MOST_LISTED:
        lines.append(f"and {len(scans) - _MOST_LISTED} more, which medmeld info lists")
    return "".join(f"\n  {line}" for line in lines)
