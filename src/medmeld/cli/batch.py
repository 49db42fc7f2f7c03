"""medmeld batch"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medmeld.cli.console import message, result
from medmeld.cli.options import Options
from medmeld.cohort import summary
from medmeld.cohort.batch import BatchOptions, run_batch
from medmeld.cohort.case import CaseResult
from medmeld.study.options import RunOptions


def batch(
    cohort: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    running: Annotated[BatchOptions, Parameter(name="*")] = BatchOptions(),
    options: Options = RunOptions(),
) -> int:
    """Fuse a whole cohort, or compare its visits. Run it again to go on, or to redo what has changed.

    Args:
        cohort: A CSV manifest with the columns id, anatomical and other; or a BIDS folder with anat and pet.
            A manifest with the columns id, before and after lists visits to compare.
        output: The folder for the results, summary.csv, index.html and, with regions, measurements.csv. Put the
            decisions.json that the index saves there, and they appear in the tables.
    """
    outcomes = run_batch(cohort, output, options, running, _announce)
    counts = Counter(map(_what_happened, outcomes))
    message(", ".join(f"{counts[word]} {word}" for word in (_verb(outcomes[0]), "already finished", "failed")) + ".")
    if doubtful := sum(outcome.status == "doubtful" for outcome in outcomes):
        message(f"Doubtful alignments: {doubtful}. Check them by eye; they come first in the index.")
    records = [outcome.receipt.record for outcome in outcomes]
    is_measured, is_compared = (any(each.get(key) for each in records) for key in ("measurements", "changes"))
    for name in summary.files(is_measured=is_measured, is_compared=is_compared):
        result(output / name)
    return 1 if counts["failed"] else 0


def _verb(outcome: CaseResult) -> str:
    return "compared" if outcome.case.is_of_visits else "fused"


def _what_happened(outcome: CaseResult) -> str:
    return "failed" if outcome.error else _verb(outcome) if outcome.draft else "already finished"


def _announce(outcome: CaseResult, done: int, total: int) -> None:
    remark = outcome.error or ("The alignment is doubtful." if outcome.status == "doubtful" else "")
    message(f"[{done}/{total}] {outcome.case.id}: {_what_happened(outcome)}. {remark}".rstrip())
