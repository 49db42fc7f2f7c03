"""Fusing a whole cohort, or comparing its visits."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from medmeld.cohort import bids, summary
from medmeld.cohort.case import Case, CaseResult, Receipt, VolumeFormat
from medmeld.cohort.decisions import read_decisions
from medmeld.cohort.executors import run_here, run_on_cluster
from medmeld.cohort.folder import OutputFolder, digests_under
from medmeld.cohort.manifest import read_manifest
from medmeld.cohort.task import Task, options_of
from medmeld.core.errors import MedmeldError
from medmeld.study.options import RunOptions
from medmeld.system.progress import track

# No case's name begins with a dot.
_SUMMARY = ".summary"
_DATASET = ".dataset"
_POSITIVE = Parameter(validator=validators.Number(gt=0))


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """Which cases a batch does, what it writes, and where it runs.

    Args:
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

    participant_label: Annotated[list[str] | None, Parameter(consume_multiple=True, alias="--participant_label")] = None
    compare: bool = False
    format: VolumeFormat = "nii.gz"
    no_reports: bool = False
    workers: Annotated[int | None, _POSITIVE] = None
    threads: Annotated[int | None, _POSITIVE] = None
    memory: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=1e6))] = None
    # This is several times what the slowest method needs for a whole body on one core.
    timeout: Annotated[float, _POSITIVE] = 120
    scheduler: str | None = None
    overwrite: bool = False


def run_batch(
    cohort: Path,
    output: Path,
    options: RunOptions,
    batch: BatchOptions,
    on_result: Callable[[CaseResult, int, int], object] = lambda result, done, total: None,
) -> list[CaseResult]:
    """Fuse or compare every case of a manifest or a BIDS folder that is not yet finished, and write the summary.

    `on_result` is called as each case ends, with how many have ended and how many there are. A case that fails raises
    nothing, but has an `error` in its result.
    """
    is_bids, participants = cohort.is_dir(), batch.participant_label
    if is_bids and batch.format != "nii.gz":
        raise MedmeldError("BIDS derivatives are NIfTI. Leave out --format, or list the cases in a manifest.")
    if batch.scheduler and batch.workers:
        raise MedmeldError("The cluster decides how many cases run at once. Leave out --workers.")
    if participants and not is_bids:
        raise MedmeldError("--participant-label chooses from a BIDS folder. Take the others out of the manifest.")
    listed = bids.read_bids(cohort) if is_bids else read_manifest(cohort)
    cases = bids.of_participants(listed, participants) if participants else listed
    if batch.compare and is_bids:
        listed, cases, is_bids = bids.visits_in(listed), bids.visits_in(cases), False
    is_compared = cases[0].is_of_visits
    if batch.compare and not is_compared:
        raise MedmeldError(f"{cohort} lists no visits to compare. Give it the columns id, before and after.")
    if is_compared and batch.format != "nii.gz":
        raise MedmeldError("A batch of visits writes its differences as NIfTI. Leave out --format.")
    folder = OutputFolder(output.absolute(), batch.overwrite)
    _check_apart(folder.path, cohort, cases)
    if len(cases) > 1 and options.dosing.known.keys() - {"half_life_s", "sex"}:
        raise MedmeldError(
            "A weight, height, dose or time of injection is one patient's. "
            "Give each case its own, in the manifest's columns weight_kg, height_cm, dose_mbq and injected."
        )
    decisions = read_decisions(folder.path)
    tasks = [Task(case, options_of(case, options), folder, batch.format, not batch.no_reports) for case in cases]
    is_measured = any(task.options.regions or options.is_parcellated for task in tasks) and not is_compared
    folder.check_free(_SUMMARY, summary.files(is_measured=is_measured, is_compared=is_compared))
    limits = batch.threads, round(batch.memory * 1e9) if batch.memory else None, 60 * batch.timeout
    if batch.scheduler:
        arriving = run_on_cluster(tasks, batch.scheduler, *limits)
    else:
        arriving = run_here(tasks, batch.workers, *limits)

    ended: dict[str, CaseResult] = {}
    with folder.held(), closing(arriving):
        if is_bids:
            _publish(folder, _DATASET, lambda draft: bids.describe_dataset(draft, cohort, output))
        for result in track(arriving, f"{'Comparing' if is_compared else 'Fusing'} the cohort", len(cases)):
            ended[result.case.name] = result = _commit(result, folder)
            on_result(result, len(ended), len(cases))
        results = [ended[case.name] for case in cases]
        # Participants who were done in other runs stay in the tables.
        everyone = (ended.get(case.name) or CaseResult(case, folder.receipt(case.name)) for case in listed)
        done = [result for result in everyone if result.error or result.receipt.record]
        _publish(folder, _SUMMARY, lambda draft: summary.write_summary(draft, done, decisions))
    return results


def _check_apart(output: Path, cohort: Path, cases: Sequence[Case]) -> None:
    """Results may neither replace an input, nor land inside one and be read with it next time."""
    output = output.resolve()
    if cohort.resolve() in (output, *(output / name for name in summary.FILES)):
        raise MedmeldError(f"The results would be written over {cohort}. Choose another output folder.")
    places = {output, *output.parents, *(output / case.name for case in cases)}
    names = {case.name for case in cases}
    for case in cases:
        for scan in () if case.problem else map(Path.resolve, case.paths):
            parts = scan.relative_to(output).parts if scan.is_relative_to(output) else ()
            is_result = (
                len(parts) > 1 and parts[0] in names and parts[1].split(".")[0] in ("fused", "preview", "difference")
            )
            if scan in places or is_result:
                raise MedmeldError(f"The results would be written into or over {scan}. Choose another output folder.")


def _commit(result: CaseResult, folder: OutputFolder) -> CaseResult:
    """Make the folder agree with a result."""
    name = result.case.name
    # A summary must not outlast the results that it describes, even if this run is killed.
    if result.draft or (result.error and folder.receipt(name).files):
        folder.remove(_SUMMARY)
    if result.draft:
        try:
            folder.publish(name, result.draft, result.receipt)
        except MedmeldError as error:
            result = CaseResult(result.case, error=str(error))
    if result.error:
        folder.withdraw(name)
    return result


def _publish(folder: OutputFolder, name: str, write: Callable[[Path], None]) -> None:
    draft = folder.new_draft()
    write(draft)
    folder.publish(name, draft, Receipt(files=digests_under(draft)))
