"""What a reader decided of each case. The index page saves the file; a batch only ever reads it."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from medmeld.cohort.case import CaseResult
from medmeld.core.errors import MedmeldError

FORMAT_VERSION = 1
# A browser calls a second download "decisions (1).json".
PATTERN = "decisions*.json"

_CHOICES = "accepted", "rejected", ""
_MOST_BYTES = 100_000_000  # This holds about 400,000 cases.
_DIGEST_LETTERS = 16
# These may change while the images and the numbers do not.
_DESCRIPTIONS = "report", "preview", "record", "sidecar"


class Decision(NamedTuple):
    """One entry of the file.

    Attributes:
        result: The `result_key` of what the reader saw.
        decision: `accepted`, `rejected`, or empty for a remark alone or a decision that was taken back.
        time: In UTC, as ISO 8601, which sorts as text.
    """

    id: str
    result: str
    decision: str
    remark: str
    time: str


def result_key(outcome: CaseResult) -> str:
    """A digest of the case's id, images, transforms and numbers."""
    receipt = outcome.receipt
    described = {receipt.links.get(role) for role in _DESCRIPTIONS}
    files = sorted(digest for name, digest in receipt.files.items() if name not in described)
    held = json.dumps([outcome.case.id, files, receipt.record.get("measurements")], sort_keys=True)
    return hashlib.sha256(held.encode()).hexdigest()[:_DIGEST_LETTERS]


def read_decisions(folder: Path) -> list[Decision]:
    """The latest decision on each result, from every file of decisions in a batch's folder, the oldest first."""
    entries = [each for path in sorted(folder.glob(PATTERN)) if path.is_file() for each in _read(path)]
    latest = {each.result: each for each in sorted(entries, key=lambda each: each.time)}
    return sorted(latest.values(), key=lambda each: each.time)


def standing(outcomes: Sequence[CaseResult], decisions: Sequence[Decision]) -> list[dict[str, str]]:
    """Each case's `decision` and `remark`. A decision on an earlier result has `lapsed`, and its remark stays."""
    by_result, by_id = {each.result: each for each in decisions}, {each.id: each for each in decisions}

    def columns(outcome: CaseResult) -> dict[str, str]:
        if current := by_result.get(result_key(outcome)):
            return {"decision": current.decision, "remark": current.remark}
        earlier = by_id.get(outcome.case.id)
        return {
            "decision": "lapsed" if earlier and earlier.decision else "",
            "remark": earlier.remark if earlier else "",
        }

    return list(map(columns, outcomes))


def _read(path: Path) -> list[Decision]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is over {_MOST_BYTES // 10**6} MB")
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise MedmeldError(f"{path} was saved from a newer medmeld's index. Upgrade medmeld.")
        entries = [Decision(*(each[key] for key in Decision._fields)) for each in stored["decisions"]]
        for each in entries:
            if each.decision not in _CHOICES or not all(isinstance(value, str) for value in each):
                raise ValueError(f"the entry for {each.id!r} is not text, or is neither accepted nor rejected")
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise MedmeldError(
            f"Cannot read the decisions in {path}: {cause}. Save them again from the index, or move the file away."
        ) from error
    return entries
