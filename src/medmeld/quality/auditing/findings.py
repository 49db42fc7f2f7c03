"""What a lesion audit found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError

SOURCES = ("anatomical", "other")
PAIRINGS = ("alike", "opposite")
# These two are shares of a lesion's contrast.
LOST_BELOW = 0.25  # This is half of what the 50% blend keeps.
CLIPPED_BELOW = 0.75  # With less than this left, the limit of a window or of a scan has changed the lesion.
_NOTABLE_SHARE = 0.001  # Stray pixels in less of the body than this are no structure.


class MissingResultError(MedmeldError):
    """A method that ran elsewhere gave nothing for one pair of slices."""

    def __init__(self, folder: Path | str, name: str) -> None:
        super().__init__(
            f"{folder} has no result named {name}. Fuse every pair that --export wrote, "
            "and give the same scans and options as then."
        )
        self.name = name


class Lesion(NamedTuple):
    """One planted lesion and its fate.

    Attributes:
        source: One of `SOURCES` or, if it is in both scans, of `PAIRINGS`.
        size: Its diameter.
        contrast: A signed share of the window.
        place: Its slice, row and column.
        transfer: The share that arrived. The blend gives 0.5.
        shown: The share that the window let through, which `transfer` includes.
    """

    source: str
    size: float
    contrast: float
    place: tuple[int, int, int]
    transfer: float
    shown: float = 1.0

    @property
    def is_lost(self) -> bool:
        return self.transfer < LOST_BELOW

    @property
    def is_lost_to_window(self) -> bool:
        """Lost, after the window had already taken over a quarter of it."""
        return self.is_lost and self.shown < CLIPPED_BELOW


class Example(NamedTuple):
    """A lesion's surroundings, from 0 to 1: the source without and with it, then the fused image likewise."""

    lesion: Lesion
    patches: tuple[np.ndarray, ...]
    centre: tuple[int, int]  # The lesion lies at this row and column of them.
    width: int  # It is this many pixels wide.


class Outcome(NamedTuple):
    """The fate of some lesions: how many, their median transfer, and the share of which under a quarter arrived."""

    lesions: int
    transfer: float
    lost: float

    @classmethod
    def of(cls, lesions: Sequence[Lesion]) -> "Outcome":
        if not lesions:
            return cls(0, np.nan, np.nan)
        transfer = np.median([lesion.transfer for lesion in lesions])
        return cls(len(lesions), float(transfer), float(np.mean([lesion.is_lost for lesion in lesions])))


class Outline(NamedTuple):
    """How much of a real region's outline shows. The figures are NaN if neither scan shows any of it."""

    name: str
    points: int  # Either scan alone shows the outline at this many places.
    kept: float  # This is the median there of the fused contrast over the better scan's.
    hidden: float  # At this share of them, under a third is kept.
    grain: float  # This is the fine texture inside the region, over the 50% blend's.

    def __str__(self) -> str:
        if not self.points:
            return f"Neither scan shows the outline of {self.name}."
        return f"The outline of {self.name} keeps {self.kept:.0%} of its contrast; {self.hidden:.1%} of it is hidden."


def _for_json(figures: Outcome | Outline) -> dict[str, str | float | None]:
    fields = figures._asdict().items()
    return {key: None if isinstance(value, float) and np.isnan(value) else value for key, value in fields}


_GROUPINGS: dict[str, Callable[[Lesion], float | str]] = {
    "size": lambda lesion: lesion.size,
    "contrast": lambda lesion: abs(lesion.contrast),
    "sign": lambda lesion: "brighter" if lesion.contrast > 0 else "darker",
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of `audit`. Printing it gives a table.

    Attributes:
        size_unit: `"mm"` for volumes and `"px"` for pictures.
        lesions: Every lesion that was planted in one scan.
        added_structure: The share of the body that shows structure which neither source has.
        worst: The lesions of which least arrived, with pictures.
        paired: Every lesion that was planted in both scans at once.
        outlines: The fate of each real region, if any were given.
        missing: For a method that ran elsewhere, a missing result of each round that was left out.
    """

    method: str
    size_unit: str
    lesions: tuple[Lesion, ...]
    added_structure: float
    worst: tuple[Example, ...]
    paired: tuple[Lesion, ...] = ()
    outlines: tuple[Outline, ...] = ()
    missing: tuple[str, ...] = ()

    @property
    def anatomical(self) -> Outcome:
        """The fate of the lesions planted in the anatomical scan."""
        return Outcome.of(self._planted_in("anatomical"))

    @property
    def other(self) -> Outcome:
        """The fate of the lesions planted in the other scan."""
        return Outcome.of(self._planted_in("other"))

    @property
    def alike(self) -> Outcome:
        """The fate of the lesions that are brighter in both scans, or darker in both."""
        return Outcome.of(self._planted_in("alike"))

    @property
    def opposite(self) -> Outcome:
        """The fate of the lesions that are brighter in one scan and darker in the other."""
        return Outcome.of(self._planted_in("opposite"))

    @property
    def adds_structure(self) -> bool:
        """Whether more than a thousandth of the body shows structure that neither source has."""
        return self.added_structure > _NOTABLE_SHARE

    def lost_to_window(self, source: str) -> float:
        """The part of one source's `lost` that its window clipped or dimmed."""
        lesions = self._planted_in(source)
        return sum(lesion.is_lost_to_window for lesion in lesions) / max(1, len(lesions))

    def breakdown(self, source: str, by: str) -> dict[float | str, Outcome]:
        """One source's outcomes by `"size"`, `"contrast"` or `"sign"`."""
        group = _GROUPINGS[by]
        return {
            value: Outcome.of([lesion for lesion in self._planted_in(source) if group(lesion) == value])
            for value in sorted(set(map(group, self.lesions)))
        }

    def to_dict(self) -> dict[str, Any]:
        """The findings, ready for JSON."""
        findings: dict[str, Any] = {"method": self.method, "size_unit": self.size_unit}
        for source in SOURCES:
            findings[source] = _for_json(getattr(self, source)) | {"lost_to_window": self.lost_to_window(source)}
            for by in _GROUPINGS:
                findings[source][f"by_{by}"] = {
                    value if isinstance(value, str) else f"{value:g}": _for_json(outcome)
                    for value, outcome in self.breakdown(source, by).items()
                }
        findings |= {pairing: _for_json(getattr(self, pairing)) for pairing in PAIRINGS}
        findings["outlines"] = list(map(_for_json, self.outlines))
        findings["rounds_left_out"] = len(self.missing)
        return findings | {"added_structure": self.added_structure, "adds_structure": self.adds_structure}

    def _planted_in(self, source: str) -> list[Lesion]:
        return [lesion for lesion in (*self.lesions, *self.paired) if lesion.source == source]

    def __repr__(self) -> str:
        rows = {"All": (self.anatomical, self.other)}
        for by, label in (("size", "{:g} " + self.size_unit), ("contrast", "{:.0%} contrast"), ("sign", "{}")):
            first, second = (self.breakdown(source, by) for source in SOURCES)
            rows |= {label.format(value): (first[value], second[value]) for value in first}

        def cells(outcome: Outcome) -> str:
            figures = f"{outcome.transfer:10.2f}{outcome.lost:8.1%}" if outcome.lesions else f"{'-':>10}{'-':>8}"
            return f"{outcome.lesions:11}{figures}"

        verdict = "adds structure that neither scan has" if self.adds_structure else "adds no structure of note"
        return "\n".join(
            (
                f"Lesion audit of {self.method}",
                f"{'':14}{'In the anatomical scan':>29}{'In the other scan':>29}",
                " " * 14 + f"{'Lesions':>11}{'Transfer':>10}{'Lost':>8}" * 2,
                *(f"{label:14}{cells(first)}{cells(second)}" for label, (first, second) in rows.items()),
                f"{'Lost to window':14}" + "".join(f"{self.lost_to_window(source):29.1%}" for source in SOURCES),
                f"{'':14}{'In both, alike':>29}{'In both, opposite':>29}",
                f"{'All':14}{cells(self.alike)}{cells(self.opposite)}",
                "Transfer is the median share of a lesion that arrives; lost means that under a quarter did.",
                f"The method {verdict} ({self.added_structure:.1%} of the body).",
                *map(str, self.outlines),
            )
        )
