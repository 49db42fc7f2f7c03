"""medmeld batch"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from medmeld.cli.console import message, result
from medmeld.cli.options import Options
from medmeld.cohort.case import DEFAULT_TIMEOUT_MINUTES, CaseResult, VolumeFormat
from medmeld.study.options import RunOptions

_POSITIVE = Parameter(validator=validators.Number(gt=0))


def batch(
    cohort: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    participant_label: Annotated[
        list[str] | None, Parameter(consume_multiple=True, alias="--participant_label")
    ] = None,
    compare: bool = False,
    format: VolumeFormat = "nii.gz",
    no_reports: bool = False,
    workers: Annotated[int | None, _POSITIVE] = None,
    threads: Annotated[int | None, _POSITIVE] = None,
    memory: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=1e6))] = None,
    timeout: Annotated[float, _POSITIVE] = DEFAULT_TIMEOUT_MINUTES,
    scheduler: str | None = None,
    overwrite: bool = False,
    options: Options = RunOptions(),
) -> int:
    """Fuse a whole cohort, or compare its visits. Run it again to go on, or to redo what has changed.

    Args:
        cohort: A CSV manifest with the columns id, anatomical and other; or a BIDS folder with anat and pet.
            A manifest with the columns id, before and after lists visits to compare.
        output: The folder for the results, summary.csv, index.html and, with regions, measurements.csv. Put the
            decisions.json that the index saves there, and they appear in the tables.
        participant_label: Of a BIDS folder, do only these: 01 02, with or without sub-.
        compare: Of a BIDS folder, compare each later session's PET with the first, instead of fusing them.
        format: The format of fused volumes. Pictures are written as PNG.
        no_reports: Leave out each case's HTML report.
        workers: How many cases may run at once. The default is one for each core.
        threads: How many cores each case may use. With --workers or --scheduler, the default is one.
        memory: Gigabytes that the cases may take together. The default is what is free.
        timeout: The minutes after which a case is ended, and fails.
        scheduler: Run on the Dask cluster at this address.
        overwrite: Go on where files that no batch wrote are in the way. They are set aside.
    """
    from medmeld.cohort.batch import run_batch
    from medmeld.cohort.summary import files

    case_results = run_batch(
        cohort,
        output,
        options,
        participants=participant_label or (),
        compare=compare,
        volume_format=format,
        with_reports=not no_reports,
        workers=workers,
        threads=threads,
        memory=round(memory * 1e9) if memory else None,
        timeout_minutes=timeout,
        scheduler=scheduler,
        overwrite=overwrite,
        on_result=_announce,
    )
    counts = Counter(map(_what_happened, case_results))
    message(
        ", ".join(f"{counts[word]} {word}" for word in (_verb(case_results[0]), "already finished", "failed")) + "."
    )
    if doubtful := sum(case_result.status == "doubtful" for case_result in case_results):
        message(f"Doubtful alignments: {doubtful}. Check them by eye; they come first in the index.")
    records = [case_result.receipt.record for case_result in case_results]
    is_measured, is_compared = (any(each.get(key) for each in records) for key in ("measurements", "changes"))
    for name in files(is_measured=is_measured, is_compared=is_compared):
        result(output / name)
    return 1 if counts["failed"] else 0


def _verb(case_result: CaseResult) -> str:
    return "compared" if case_result.case.visits else "fused"


def _what_happened(case_result: CaseResult) -> str:
    return "failed" if case_result.error else _verb(case_result) if case_result.draft else "already finished"


def _announce(case_result: CaseResult, done: int, total: int) -> None:
    remark = case_result.error or ("The alignment is doubtful." if case_result.status == "doubtful" else "")
    message(f"[{done}/{total}] {case_result.case.id}: {_what_happened(case_result)}. {remark}".rstrip())
