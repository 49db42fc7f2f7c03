"""The study of a command that names two scans, or a result."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

from medmeld.core.errors import MedmeldError
from medmeld.io.scan import FoundScan
from medmeld.layers.layer import ANATOMICAL, OTHER, VIA
from medmeld.layers.loading import find_frames, find_via, is_own_ct, read_scan
from medmeld.measuring.quantities import Quantities
from medmeld.report.contents import Contents
from medmeld.study.options import BrainOptions, FusionOptions, InputOptions, RunOptions, aligning_of
from medmeld.study.record import Record
from medmeld.study.reopening import OtherScansError, is_result, record_of
from medmeld.study.saving import Outputs, files_of_result, write_outputs
from medmeld.study.study import Study

Options = TypeVar("Options", bound=InputOptions)


def study_of(anatomical: Path, other: Path, options: InputOptions) -> Study:
    """The two scans as the layers `ANATOMICAL` and `OTHER`, with any CT that bridges them as `VIA`."""
    look = options.display
    study = Study(
        anatomical,
        name=ANATOMICAL,
        window=look["anatomical_window"],
        allow_different_patients=options.allow_different_patients,
        **options.anatomical_reading,
    ).add(
        other,
        name=OTHER,
        window=look["other_window"],
        colour_map=options.colour_map,
        grey=options.grey,
        **aligning_of(options),
        **options.other_reading,
    )
    fixed, moving = study.scans[ANATOMICAL], study.scans[OTHER]
    if (fixed.is_functional or fixed.is_colour) and not (moving.is_functional or moving.is_colour):
        raise MedmeldError(
            f"{anatomical} looks like the functional scan. Give the anatomical scan first, or say what it is with "
            "--anatomical-modality."
        )
    return _with_regions(study, options)


def find_layers(anatomical: Path, other: Path, options: InputOptions) -> dict[str, FoundScan]:
    """The scans that `study_of` would read, from their headers alone."""
    first, _ = find_frames(anatomical, is_anatomy=True, **options.anatomical_reading)
    second, ct = find_frames(other, **options.other_reading)
    if options.via:
        ct = find_via(options.via, second.scan, fill_gaps=options.fill_gaps)
    elif options.transform or options.register not in ("auto", "deformable") or is_own_ct(first.scan, second.scan):
        ct = None
    return {name: frames.scan for name, frames in ((ANATOMICAL, first), (OTHER, second), (VIA, ct)) if frames}


def run(
    anatomical: Path, other: Path, outputs: Outputs, options: RunOptions = RunOptions()
) -> tuple[Contents, list[Path]]:
    """Go from two scans' files to the fused result, as `medmeld fuse` does. Returns the files too."""
    from medmeld.fusion.catalogue import find_method

    method, for_method = find_method(options.method, options.weights), asdict(options.for_method)
    study = study_of(anatomical, other, options)
    study.check(outputs)
    with_brain(study, options, ANATOMICAL)
    study.fuse(OTHER, method, below=ANATOMICAL, **for_method)
    if options.audit:
        study.audit(method, **for_method)
    contents = study.contents()
    return contents, write_outputs(contents, outputs, study.files)


def with_brain(study: Study, options: BrainOptions, t1: str | None = None) -> Study:
    Quantities(fwhm_mm=options.fwhm)  # A mistyped resolution is refused before the work.
    if options.is_parcellated:
        study.parcellate(t1, template=options.template, atlas=options.atlas)
    return study.quantify(options.reference, fwhm_mm=options.fwhm)


def study_and_result(paths: Sequence[Path], options: InputOptions, *, is_scored: bool) -> tuple[Study, Path | None]:
    """The study of `RESULT`, `ANATOMICAL OTHER` or `ANATOMICAL OTHER RESULT`, and that result's path.

    A result with a run record brings its own alignment, windows and regions. One that `is_scored` may come with its
    registered scan as `OTHER`, or with a record of other scans; two scans on one grid are then taken as aligned.
    """
    scans, result = (paths, None) if len(paths) == 2 else (paths[:-1], paths[-1])
    if result and (not scans or is_result(result)):
        try:
            return _reopened(result, scans, options, is_scored), result
        except OtherScansError:
            if not (is_scored and scans):
                raise
            warnings.warn("The run record beside the fused image is of other scans, so it is not used.", stacklevel=2)
    return study_of(scans[0], scans[1], options).align(trust_grids=is_scored), result


def _reopened(result: Path, paths: Sequence[Path], options: InputOptions, is_scored: bool) -> Study:
    record, files, look = record_of(result), files_of_result(result), options.display
    is_registered = is_scored and bool(paths) and paths[1].resolve() == files.registered.resolve()
    options = options if is_registered else _read_as_recorded(options, record)
    readings = zip(paths, (options.anatomical_reading, options.other_reading), (True, False), strict=False)
    scans = [read_scan(path, is_anatomy=is_first, **reading)[0] for path, reading, is_first in readings]
    study = Study.from_record(result, record, scans, is_registered=is_registered)
    below, above = record["fused"]
    study.show(below, window=look["anatomical_window"])
    study.show(above, window=look["other_window"], colour_map=options.colour_map, grey=options.grey)
    if not (study.fusion or is_scored):
        raise MedmeldError(
            f"{result} was made with other windows or colours, so the colour bar would not fit it. "
            f"Leave it out, and keep its alignment with --transform {files.transform}."
        )
    return _with_regions(study, options)


def _read_as_recorded(options: Options, record: Record) -> Options:
    """`options`, with the run's own choices of how to read the scans wherever it has made none."""
    names = ("frame", "anatomical_frame", "fill_gaps", "allow_different_patients", "lean_mass")
    unset = [name for name in names if getattr(options, name) is getattr(InputOptions, name)]
    return replace(options, **{name: value for name, value in record["parameters"].items() if name in unset})


def _with_regions(study: Study, options: InputOptions) -> Study:
    if isinstance(options, FusionOptions) and options.regions:
        study.add_regions(options.regions, on=options.regions_on, replace_all=True)
    if isinstance(options, FusionOptions) and options.other_regions:
        study.add_regions(options.other_regions, on=study.fusion.above if study.fusion else OTHER)
    return study
