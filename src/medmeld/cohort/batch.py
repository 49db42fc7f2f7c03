"""Fusing a whole cohort."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from medmeld.cohort import bids, summary, visits
from medmeld.cohort.case import DEFAULT_TIMEOUT_MINUTES, Case, CaseResult, Receipt, VolumeFormat
from medmeld.cohort.decisions import read_decisions
from medmeld.cohort.executors import run_here, run_on_cluster
from medmeld.cohort.folder import OutputFolder, digests_under
from medmeld.cohort.manifest import read_manifest
from medmeld.cohort.task import make_task
from medmeld.core.errors import MedmeldError
from medmeld.study.options import RunOptions
from medmeld.system.progress import track

# No case's name begins with a dot.
_SUMMARY = ".summary"
_DATASET = ".dataset"


def run_batch(
    cohort: Path,
    output: Path,
    options: RunOptions = RunOptions(),
    *,
    participants: Sequence[str] = (),
    compare: bool = False,
    volume_format: VolumeFormat = "nii.gz",
    with_reports: bool = True,
    workers: int | None = None,
    threads: int | None = None,
    memory: int | None = None,
    timeout_minutes: float = DEFAULT_TIMEOUT_MINUTES,
    scheduler: str | None = None,
    overwrite: bool = False,
    on_result: Callable[[CaseResult, int, int], None] = lambda result, done, total: None,
) -> list[CaseResult]:
    """Fuse or compare every case that is not yet finished, and write a summary and an index page.

    Args:
        cohort: A manifest, or a BIDS folder.
        output: The folder for the results. Decisions that the index page saved are read from it.
        options: How to read, register and fuse each case.
        participants: The labels of those in a BIDS folder who are to be done. The default is all.
        compare: Compare the sessions of a BIDS folder. A manifest says so by its columns.
        volume_format: The format of fused volumes.
        with_reports: Write each case's HTML report.
        workers: How many cases may run at once on this machine. The default is one for each core.
        threads: How many cores each case may use.
        memory: The bytes that this machine's cases, or each Dask worker's, may take together.
        timeout_minutes: After this long a case is ended, and fails.
        scheduler: The address of a Dask scheduler to run on.
        overwrite: Go on where files that no batch wrote are in the way. They are set aside.
        on_result: Called as each case ends, with how many have ended and how many there are.

    Returns:
        The result of each case, in the cohort's order. A case that fails raises nothing.
    """
    is_bids = cohort.is_dir()
    if is_bids and volume_format != "nii.gz":
        raise MedmeldError("BIDS derivatives are NIfTI. Leave out --format, or list the cases in a manifest.")
    if scheduler and workers:
        raise MedmeldError("The cluster decides how many cases run at once. Leave out --workers.")
    if participants and not is_bids:
        raise MedmeldError("--participant-label chooses from a BIDS folder. Take the others out of the manifest.")
    listed = bids.read_bids(cohort) if is_bids else read_manifest(cohort)
    cases = bids.of_participants(listed, participants) if participants else listed
    if compare and is_bids:
        listed, cases, is_bids = visits.visits_in(listed), visits.visits_in(cases), False
    is_compared = bool(cases[0].visits)
    if compare and not is_compared:
        raise MedmeldError(f"{cohort} lists no visits to compare. Give it the columns id, before and after.")
    if is_compared and volume_format != "nii.gz":
        raise MedmeldError("A batch of visits writes its differences as NIfTI. Leave out --format.")
    folder = OutputFolder(output.absolute(), overwrite)
    _check_apart(folder.path, cohort, cases)
    if len(cases) > 1 and options.dosing.known.keys() - {"half_life_s", "sex"}:
        raise MedmeldError(
            "A weight, height, dose or time of injection is one patient's. "
            "Give each case its own, in the manifest's columns weight_kg, height_cm, dose_mbq and injected."
        )
    decisions = read_decisions(folder.path)
    tasks = [make_task(case, options, folder, volume_format, with_reports) for case in cases]
    is_measured = any(task.options.regions or options.is_parcellated for task in tasks) and not is_compared
    folder.check_free(_SUMMARY, summary.files(is_measured=is_measured, is_compared=is_compared))
    arriving = (
        run_on_cluster(tasks, scheduler, threads, memory, 60 * timeout_minutes)
        if scheduler
        else run_here(tasks, workers, threads, memory, 60 * timeout_minutes)
    )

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
