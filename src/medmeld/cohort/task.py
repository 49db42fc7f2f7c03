"""Taking one case as far as a draft. This is the same on a laptop and on a cluster."""

import hashlib
import json
import warnings
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from medmeld.cohort import bids, visits
from medmeld.cohort.case import BatchError, Case, CaseResult, Receipt, VolumeFormat
from medmeld.cohort.folder import OutputFolder, digests_under, file_digest
from medmeld.cohort.pool import WorkerPool
from medmeld.core.errors import MedmeldError
from medmeld.layers.layer import ANATOMICAL, OTHER, VIA
from medmeld.measuring.quantities import Quantities
from medmeld.registration.steering import names_file
from medmeld.study.options import RunOptions

# At the peak of a run. The anatomical grid also holds the registered scan and the result.
_BYTES_PER_VOXEL = {ANATOMICAL: 20, OTHER: 8, VIA: 8}
_BRAIN_BYTES = 700_000_000  # for the template, its fit and the transfer matrix


@dataclass(frozen=True)
class Task:
    case: Case
    options: RunOptions
    folder: OutputFolder
    volume_format: VolumeFormat
    with_report: bool


class _Survey(NamedTuple):
    fingerprint: str
    is_finished: bool
    is_volume: bool
    memory: int


def attempt(pool: WorkerPool, task: Task) -> CaseResult:
    """Do a case in one of the pool's workers, unless its results are already there."""
    if task.case.problem:
        return CaseResult(task.case, error=task.case.problem)
    if not task.folder.drafts.is_dir():
        raise BatchError(f"A worker cannot see {task.folder.path}. Use a file system that all the workers share.")
    look, work = (_survey_visits, _compare) if task.case.visits else (_survey, _fuse)
    try:
        survey = pool.call(partial(look, task))
        if survey.is_finished:
            return CaseResult(task.case, task.folder.receipt(task.case.name))
        return pool.call(partial(work, task, survey), survey.memory)
    except BatchError:
        raise
    except MedmeldError as error:
        return CaseResult(task.case, error=str(error))


def _survey(task: Task) -> _Survey:
    from medmeld.cohort.preflight import describe_options
    from medmeld.regions.reading import files_of, find_regions
    from medmeld.study.run import find_layers

    case, options = task.case, task.options
    try:
        described = describe_options(options)
    except MedmeldError as error:
        raise BatchError(str(error)) from None
    layers = find_layers(case.anatomical, case.other, options)
    scans, is_volume = layers.values(), layers[ANATOMICAL].is_volume
    if options.transform and not options.transform.is_file():
        raise MedmeldError(f"There is no transform {options.transform}. Check its name.")
    regions = files_of(find_regions(options.regions)) if options.regions else ()
    deciding = {
        "recipe": described,
        "inputs": [sorted(map(file_digest, scan.files)) for scan in scans],
        "transform": options.transform and file_digest(options.transform),
        "regions": sorted(map(file_digest, regions)),
        "steering": [
            _digests(Path(str(each)).expanduser())
            for each in (options.start, options.within, options.other_regions)
            if names_file(each)
        ],
        # A file's name may decide what it is taken for.
        "meanings": [(scan.modality, scan.units) for scan in scans],
        "outputs": _destinations(task, is_volume),
    }
    fingerprint = hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()
    memory = sum(scan.voxels * _BYTES_PER_VOXEL[name] for name, scan in layers.items())
    memory += _BRAIN_BYTES * bool(options.is_parcellated or options.fwhm)
    return _Survey(fingerprint, _is_finished(task, fingerprint), is_volume, memory)


def _is_finished(task: Task, fingerprint: str) -> bool:
    receipt = task.folder.receipt(task.case.name)
    return receipt.fingerprint == fingerprint and all(task.folder.is_intact(*entry) for entry in receipt.files.items())


def _survey_visits(task: Task) -> _Survey:
    fingerprint, memory = visits.survey(task.case, with_report=task.with_report)
    return _Survey(fingerprint, _is_finished(task, fingerprint), True, memory + _BRAIN_BYTES * task.options.parcellate)


def _compare(task: Task, survey: _Survey) -> CaseResult:
    names = visits.destinations(task.case, with_report=task.with_report)
    task.folder.check_free(task.case.name, names.values())
    draft = task.folder.new_draft()
    return CaseResult(task.case, visits.compare_case(task.case, names, draft, survey.fingerprint), draft=draft)


def _digests(path: Path) -> list[str]:
    return sorted(digests_under(path).values()) if path.is_dir() else [file_digest(path)]


def _destinations(task: Task, is_volume: bool) -> dict[str, str]:
    """Where each result goes, relative to the output folder."""
    from medmeld.study.saving import EXTRAS, extras_of, files_of_result

    case, options = task.case, task.options
    if case.bids_root:
        names = bids.derivative_names(case, case.bids_root, has_own_template=bool(options.template))
        asked = extras_of(True, options.is_parcellated, Quantities(fwhm_mm=options.fwhm))
        names = {role: name for role, name in names.items() if role in asked or role not in chain(*EXTRAS.values())}
    else:
        files = {"fused": "fused.png", "report": "report.html", "preview": "preview.png"}
        if is_volume:
            fused = "fused" if task.volume_format == "dicom" else f"fused.{task.volume_format}"
            written = files_of_result(Path(fused))
            files |= {role: getattr(written, role).name for role in ("fused", "registered", "transform", "record")}
        names = {role: f"{case.name}/{file}" for role, file in files.items()}
    return {role: name for role, name in names.items() if task.with_report or role != "report"}


def _fuse(task: Task, survey: _Survey) -> CaseResult:
    from medmeld.study.record import make_record
    from medmeld.study.run import run
    from medmeld.study.saving import Outputs, files_of_result

    case, names = task.case, _destinations(task, survey.is_volume)
    task.folder.check_free(case.name, (name for name in names.values() if Path(name).suffix))
    draft = task.folder.new_draft()
    paths = {role: draft / name for role, name in names.items()}
    outputs = Outputs(paths["fused"], paths.get("report"), paths["preview"], is_bids=bool(case.bids_root))
    with warnings.catch_warnings(record=True, action="default") as raised:
        contents, _ = run(case.anatomical, case.other, outputs, task.options)
    record = make_record(contents)
    if case.bids_root:
        for role, written in files_of_result(paths["fused"])._asdict().items():
            if role in paths:
                paths[role].parent.mkdir(exist_ok=True)
                written.replace(paths[role])
        bids.write_sidecars(case, case.bids_root, record, contents.layers[OTHER], paths)
    cautions = [str(caution.message) for caution in raised if caution.category is UserWarning]
    return CaseResult(case, Receipt(survey.fingerprint, digests_under(draft), names, record, cautions), draft=draft)


def make_task(
    case: Case, options: RunOptions, folder: OutputFolder, volume_format: VolumeFormat, with_report: bool
) -> Task:
    """A task that means the same in any working directory."""
    if case.visits:
        return Task(visits.with_flags(case, options), options, folder, volume_format, with_report)
    paths: dict[str, Any] = {name: each.absolute() for name, each in vars(options).items() if isinstance(each, Path)}
    steering = {"start": options.start, "within": options.within}
    paths |= {name: str(Path(str(each)).expanduser().absolute()) for name, each in steering.items() if names_file(each)}
    if options.method:
        from medmeld.fusion.custom.python import absolute

        paths["method"] = absolute(options.method)
    options = replace(options, dosing=case.dosing.over(options.dosing), **(paths | case.options))
    return Task(case, options, folder, volume_format, with_report)
