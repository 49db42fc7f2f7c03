"""Taking one case as far as a draft. This is the same on a laptop and on a cluster."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from medmeld.cohort import bids
from medmeld.cohort.case import BatchError, Case, CaseResult, Receipt, VolumeFormat
from medmeld.cohort.folder import OutputFolder, digests_under, file_digest
from medmeld.cohort.pool import WorkerPool
from medmeld.core.errors import MedmeldError
from medmeld.io.scan import FoundScan
from medmeld.layers.layer import ANATOMICAL, OTHER
from medmeld.measuring.quantities import Quantities
from medmeld.registration.steering import names_file
from medmeld.study.options import RunOptions, VisitOptions, excluded_file

# These are at the peak of a run. The anatomical grid also holds the registered scan and the result.
_BYTES_PER_ANATOMICAL_VOXEL, _BYTES_PER_OTHER_VOXEL, _BYTES_PER_COMPARED_VOXEL = 20, 8, 40
_BRAIN_BYTES = 700_000_000  # The template, its fit and the transfer matrix take this much.
_FLAGS_OF_VISITS = "register", "frame", "modality", "fill_gaps", "lean_mass", "allow_different_patients", "parcellate"


@dataclass(frozen=True)
class Task:
    case: Case
    options: RunOptions | VisitOptions
    folder: OutputFolder
    volume_format: VolumeFormat
    with_report: bool


class _Survey(NamedTuple):
    """What the headers show of a case. `fingerprint` and `links` are as in its `Receipt`."""

    fingerprint: str
    links: dict[str, str]
    is_finished: bool
    memory: int


def options_of(case: Case, flags: RunOptions) -> RunOptions | VisitOptions:
    """The batch's flags with the case's own columns, in a form that means the same in any working directory."""
    if case.is_of_visits:
        given = {each.name: value for each in fields(flags) if (value := getattr(flags, each.name)) != each.default}
        if unused := [name.replace("_", "-") for name in given if name not in _FLAGS_OF_VISITS]:
            raise MedmeldError(f"A batch of visits takes no --{unused[0]}. Leave it out, or make it a column.")
        return VisitOptions(**case.options | given)
    paths: dict[str, Any] = {name: each.absolute() for name, each in vars(flags).items() if isinstance(each, Path)}
    steering = {"start": flags.start, "within": flags.within}
    paths |= {name: str(Path(str(each)).expanduser().absolute()) for name, each in steering.items() if names_file(each)}
    if flags.method:
        from medmeld.fusion.custom.python import absolute

        paths["method"] = absolute(flags.method)
    return replace(flags, dosing=case.dosing.over(flags.dosing), **(paths | case.options))


def attempt(pool: WorkerPool, task: Task) -> CaseResult:
    """Do a case in one of the pool's workers, unless its results are already there."""
    if task.case.problem:
        return CaseResult(task.case, error=task.case.problem)
    if not task.folder.drafts.is_dir():
        raise BatchError(f"A worker cannot see {task.folder.path}. Use a file system that all the workers share.")
    try:
        survey = pool.call(partial(_survey, task))
        if survey.is_finished:
            return CaseResult(task.case, task.folder.receipt(task.case.name))
        return pool.call(partial(_draft, task, survey), survey.memory)
    except BatchError:
        raise
    except MedmeldError as error:
        return CaseResult(task.case, error=str(error))


def _survey(task: Task) -> _Survey:
    from medmeld.cohort.preflight import choices_of, describe_options
    from medmeld.study.run import find_layers

    case, options = task.case, task.options
    if isinstance(options, VisitOptions):
        scans = _scans_of_visits(case, options)
        memory = _BYTES_PER_COMPARED_VOXEL * sum(scan.voxels for scan in scans) + _BRAIN_BYTES * options.parcellate
        recipe = choices_of(options)
    else:
        try:
            recipe = describe_options(options)
        except MedmeldError as error:
            raise BatchError(str(error)) from None
        anatomical, *others = scans = [*find_layers(case.anatomical, case.other, options).values()]
        memory = _BYTES_PER_ANATOMICAL_VOXEL * anatomical.voxels
        memory += _BYTES_PER_OTHER_VOXEL * sum(scan.voxels for scan in others)
        memory += _BRAIN_BYTES * bool(options.is_parcellated or options.fwhm)
    # A file's name may decide what it is taken for, so its modality and units count too.
    inputs = [(sorted(map(file_digest, scan.files)), scan.modality, scan.units) for scan in scans]
    links = _destinations(task, scans[0].is_volume)
    deciding = json.dumps([recipe, inputs, _digests_of_named_files(options), links], sort_keys=True)
    fingerprint, receipt = hashlib.sha256(deciding.encode()).hexdigest(), task.folder.receipt(case.name)
    is_finished = receipt.fingerprint == fingerprint and all(task.folder.is_intact(*f) for f in receipt.files.items())
    return _Survey(fingerprint, links, is_finished, memory)


def _scans_of_visits(case: Case, options: VisitOptions) -> list[FoundScan]:
    from medmeld.layers.loading import find_frames, find_via

    sources = zip((case.anatomical, case.other), options.readings, strict=True)
    scans = [frames.scan for path, reading in sources for frames in find_frames(path, **reading) if frames]
    scans += [find_via(options.via, scans[-1], fill_gaps=options.fill_gaps).scan] if options.via else []
    return scans + ([find_frames(options.on, is_anatomy=True, series=options.on_series)[0].scan] if options.on else [])


def _digests_of_named_files(options: RunOptions | VisitOptions) -> list[list[str]]:
    """Of the transforms and the regions, which count by their content wherever they lie."""
    from medmeld.regions.reading import files_of, find_regions

    if options.transform and not options.transform.is_file():
        raise MedmeldError(f"There is no transform {options.transform}. Check its name.")
    drawings = [value for name, value in vars(options).items() if name.endswith("regions") and value]
    drawings += [options.within] * names_file(options.within)
    drawings += [file[0] for file in map(excluded_file, getattr(options, "exclude", ())) if file]
    transforms = [[Path(str(each))] for each in (options.transform, options.start) if names_file(each)]
    return [sorted(map(file_digest, files)) for files in (*transforms, *map(files_of, map(find_regions, drawings)))]


def _destinations(task: Task, is_volume: bool) -> dict[str, str]:
    """Where each result goes, relative to the output folder."""
    from medmeld.study.saving import EXTRAS, extras_of, files_of_result

    case, options = task.case, task.options
    files = {"fused": "fused.png"}
    if isinstance(options, VisitOptions):
        files = {"changes": "changes.csv", "difference": "difference.nii.gz"}
    elif is_volume:
        written = files_of_result(Path("fused" if task.volume_format == "dicom" else f"fused.{task.volume_format}"))
        files = {role: getattr(written, role).name for role in ("fused", "registered", "transform", "record")}
    files |= {"report": "report.html", "preview": "preview.png"}
    names = {role: f"{case.name}/{file}" for role, file in files.items()}
    if case.bids_root and isinstance(options, RunOptions):
        names = bids.derivative_names(case, case.bids_root, has_own_template=bool(options.template))
        asked = extras_of(True, options.is_parcellated, Quantities(fwhm_mm=options.fwhm))
        names = {role: name for role, name in names.items() if role in asked or role not in chain(*EXTRAS.values())}
    return {role: name for role, name in names.items() if task.with_report or role != "report"}


def _draft(task: Task, survey: _Survey) -> CaseResult:
    case, options = task.case, task.options
    task.folder.check_free(case.name, (name for name in survey.links.values() if Path(name).suffix))
    draft = task.folder.new_draft()
    paths = {role: draft / name for role, name in survey.links.items()}
    with warnings.catch_warnings(record=True, action="default") as raised:
        record = _compare(case, options, paths) if isinstance(options, VisitOptions) else _fuse(case, options, paths)
    cautions = [str(caution.message) for caution in raised if caution.category is UserWarning]
    receipt = Receipt(survey.fingerprint, digests_under(draft), survey.links, record, cautions)
    return CaseResult(case, receipt, draft=draft)


def _fuse(case: Case, options: RunOptions, paths: dict[str, Path]) -> Mapping[str, Any]:
    from medmeld.study.record import make_record
    from medmeld.study.run import run
    from medmeld.study.saving import Outputs, files_of_result

    outputs = Outputs(paths["fused"], paths.get("report"), paths["preview"], is_bids=bool(case.bids_root))
    contents, _ = run(case.anatomical, case.other, outputs, options)
    record = make_record(contents)
    if case.bids_root:
        for role, written in files_of_result(paths["fused"])._asdict().items():
            if role in paths:
                paths[role].parent.mkdir(exist_ok=True)
                written.replace(paths[role])
        bids.write_sidecars(case, case.bids_root, record, contents.layers[OTHER], paths)
    return record


def _compare(case: Case, options: VisitOptions, paths: dict[str, Path]) -> Mapping[str, Any]:
    """Gives as much of a run record as the summary reads."""
    from medmeld.study.compare import ComparisonOutputs, run_comparison
    from medmeld.study.record import describe_alignment

    outputs = ComparisonOutputs(paths["changes"], paths.get("report"), paths["difference"])
    _, rows = run_comparison(case.anatomical, case.other, options, outputs)
    paths["preview"].write_bytes(rows.difference._repr_png_())
    inputs = {
        role: {"units": each.image.units, "notes": [f"{each.name.capitalize()}: {note}" for note in each.image.notes]}
        for role, each in zip((ANATOMICAL, OTHER), rows.layers, strict=True)
    }
    registration = describe_alignment(rows.layers[1].alignment)
    return {"method": rows.part, "registration": registration, "inputs": inputs, "changes": rows.table}
