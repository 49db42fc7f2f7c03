"""Reading the time points of a scan. Most scans have one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io.files import UnreadableError, quiet, reading
from medmeld.io.meaning import as_modality, modality_code, without_non_finite
from medmeld.io.scan import FoundScan
from medmeld.io.uptake import as_asked

Frame = int | str | range | None

_RANGE = re.compile(r"(\d{1,9})(?:\s*(?:[-\N{EN DASH}]|\.\.|to)\s*(\d{1,9}))?")


@dataclass(frozen=True)
class Frames:
    """Some time points of a scan, read one at a time as they are iterated over.

    Attributes:
        poses: For each, the matrix to it from where the patient lay for longest, or `None`; empty until they are found.
    """

    scan: FoundScan
    path: Path
    chosen: range
    modality: str = ""
    dosing: Dosing = Dosing()
    lean_mass: bool = False
    poses: Sequence[np.ndarray | None] = field(default=(), compare=False, repr=False)

    @property
    def durations(self) -> list[float]:
        return [self.scan.durations[index] for index in self.chosen]

    def __iter__(self) -> Iterator[Image]:
        images = self.scan.read(self.chosen)
        for _ in self.chosen:
            with reading(self.path), quiet:
                image = next(images)
                image = without_non_finite(as_modality(image, self.modality) if self.modality else image)
                if self.dosing.known or self.lean_mass:
                    image = as_asked(image, self.dosing, self.lean_mass)
            yield image


def choose_frames(
    scan: FoundScan,
    path: Path,
    frame: Frame,
    *,
    modality: str | None = None,
    fill_gaps: bool = False,
    dosing: Dosing = Dosing(),
    lean_mass: bool = False,
) -> Frames:
    """The frames that `load` is asked for, of the scan found at `path`."""
    code = modality_code(modality) if modality else ""
    dosing.check()
    with reading(path), quiet:
        if problem := scan.problem or (not fill_gaps and scan.gap_problem):
            raise MedmeldError(problem)
        if dosing.known and scan.with_dosing:
            scan = scan.with_dosing(dosing)
        return Frames(scan, path, _chosen(frame, len(scan.durations)), code, dosing, lean_mass)


def examined(scan: FoundScan) -> FoundScan:
    """`scan` with what only its voxels can tell: damage, values that are not finite, or that it is a CT."""
    if scan.problem or scan.gap_problem:
        return scan
    try:
        with reading(scan.files[0]), quiet:
            (image,) = map(without_non_finite, scan.read([0]))
    except UnreadableError as error:
        return replace(scan, problem=error.brief)
    return replace(scan, modality=image.modality, units=image.units, notes=image.notes)


def _chosen(frame: Frame, count: int) -> range:
    choice, chosen = str(frame).strip().lower(), frame if isinstance(frame, range) else range(0)
    if choice == "mean" or (frame is None and count == 1):
        chosen = range(count)
    elif ends := _RANGE.fullmatch(choice):
        chosen = range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    if not chosen or chosen.step != 1 or chosen.start < 0 or chosen.stop > count:
        asked = "" if frame is None else f", and no frame {frame!r}"
        raise MedmeldError(
            f"It has {count} frame{'s' * (count > 1)}{asked}. Choose from 0 to {count - 1}, or mean, with --frame "
            "or --anatomical-frame (in Python, frame=). FIRST-LAST gives the mean of a range."
        )
    return chosen
