"""One pair of scans in a cohort, and what became of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError

VolumeFormat = Literal["nii.gz", "nii", "nrrd", "mha", "dicom"]


class BatchError(MedmeldError):
    """Something is wrong with the whole batch, and no case is to blame."""


@dataclass(frozen=True)
class Case:
    """Two scans to fuse, or two visits to compare.

    Attributes:
        id: The user's own text.
        name: A form of `id` that is safe as a file name, and unique in the cohort.
        anatomical: An absolute path, as is `other`.
        options: This case's own values for fields of `RunOptions`, or of `VisitOptions`.
        bids_root: The BIDS dataset that the scans belong to, if any.
        problem: Why the case cannot run, where that is plain from the listing alone.
        dosing: This case's own weight, dose and time of injection.
        is_of_visits: Whether `anatomical` is the earlier of two visits to compare, and `other` the later.
    """

    id: str
    name: str
    anatomical: Path
    other: Path
    options: dict[str, Any] = field(default_factory=dict)
    bids_root: Path | None = None
    problem: str = ""
    dosing: Dosing = Dosing()
    is_of_visits: bool = False

    @property
    def paths(self) -> list[Path]:
        """Every input that the case names."""
        return [self.anatomical, self.other, *(value for value in self.options.values() if isinstance(value, Path))]


@dataclass(frozen=True)
class Receipt:
    """What a batch wrote, and from what. Paths are relative to the output folder, with forward slashes.

    Attributes:
        fingerprint: A digest of everything that decided the result.
        files: The SHA-256 of each file.
        links: Where the fused image, the report and the preview are.
        record: The run record.
        warnings: Those raised on the way.
    """

    fingerprint: str = ""
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    record: Mapping[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CaseResult:
    """The end of one case. `draft` holds new results; there is none if the case failed or was already finished."""

    case: Case
    receipt: Receipt = field(default_factory=Receipt)
    error: str = ""
    draft: Path | None = None

    @property
    def status(self) -> Literal["failed", "doubtful", "ok"]:
        if self.error:
            return "failed"
        return "doubtful" if self.receipt.record["registration"]["doubtful"] else "ok"
