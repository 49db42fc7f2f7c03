"""Comparing two visits, in a study that is made for the purpose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from medmeld.core.choices import ComparedPart, RegistrationMode
from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.core.image import FUNCTIONAL_MODALITIES, Image
from medmeld.io.frames import Frame, Frames
from medmeld.io.save import check_format, save
from medmeld.io.sources import ScanSource, is_bare
from medmeld.io.transforms import TransformSource
from medmeld.layers.layer import AFTER, ANATOMICAL, BEFORE, Aligning
from medmeld.layers.loading import Reading, find_frames, read_scan
from medmeld.measuring.picks import Point
from medmeld.measuring.statistics import may_be_uptake
from medmeld.regions.reading import RegionSource
from medmeld.registration.steering import Part, Start
from medmeld.study.options import VisitOptions, aligning_of
from medmeld.study.saving import Outputs
from medmeld.study.stack import Exclusion
from medmeld.study.study import Study
from medmeld.system.outputs import check_output, staged_together
from medmeld.system.spreadsheet import write_csv

if TYPE_CHECKING:
    from medmeld.comparing.comparison import Comparison


@dataclass(frozen=True)
class ComparisonOutputs:
    """What is asked for."""

    table: Path | None = None
    report: Path | None = None
    difference: Path | None = None

    def __post_init__(self) -> None:
        Outputs(report=self.report)
        if self.table and self.table.suffix.lower() != ".csv":
            raise MedmeldError(f"The name {self.table} must end in .csv.")
        if self.difference and not self.difference.suffix:
            raise MedmeldError(f"The name {self.difference} must end in .nii.gz, .nii, .nrrd or .mha.")
        if self.difference:
            check_format(self.difference, is_volume=True)


def compare(
    before: ScanSource,
    after: ScanSource,
    *,
    on: "ScanSource | None" = None,
    regions: "RegionSource | Mapping[str, RegionSource] | None" = None,
    regions_on: str | None = None,
    part: ComparedPart = "auto",
    threshold: float | str | None = None,
    sphere: Point | None = None,
    sphere_mm: float = 30,
    exclude: Sequence[Exclusion] = (),
    parcellate: bool = False,
    via: "ScanSource | None" = None,
    register: RegistrationMode = "auto",
    transform: TransformSource | None = None,
    initial: "Start | None" = None,
    within: "Part | None" = None,
    allow_different_patients: bool = False,
    series: str | int | None = None,
    frame: Frame = None,
    modality: str | None = None,
    fill_gaps: bool = False,
    dosing: Dosing = Dosing(),
    lean_mass: bool = False,
) -> "Comparison":
    """What changed between two PETs or SPECTs of one tracer: a body's lesions, or a brain's clusters by SISCOM.

    Args:
        before: The earlier scan, or the one between seizures.
        after: The later scan, or the one during a seizure.
        on: An MRI or CT. Places and points are in its world, or else in that of `before`.
        regions: In a body they are followed, and in a brain they name the clusters. Those that were drawn on each
            visit are given as `{"before": ..., "after": ...}`, and paired by name.
        regions_on: Which scan they were drawn on, where nothing else shows it: `before`, `after` or `anatomical`.
        part: `"body"` or `"brain"`. By default a head is compared as a brain.
        threshold: In a body, where outlines end: a share of each maximum, or a value. The default is `"41%"`.
        sphere: In a body, the centre of a reference sphere, as for `measure`.
        sphere_mm: Its diameter.
        exclude: In a body, what to leave out, as for `measure`.
        parcellate: Name a brain's clusters by the regions that `medmeld.parcellate` finds in `on`.
        via: The CT that was taken with `after`. Through it, a body can be bent to fit `on`.
        register: How to align `after`, as `mode` in `register`. By default it is aligned rigidly with `before`.
        transform: Your own transform from `on`, or else from `before`, to `after`.
        initial: Where the alignment starts, in the same direction, as for `register`.
        within: The part of `on`, or else of `before`, to fit, as for `register`.
        allow_different_patients: Go on although the patient IDs differ.
        series: As for `load`, of both visits. If theirs differ, load each first.
        frame: Likewise.
        modality: Likewise.
        fill_gaps: Likewise.
        dosing: Likewise.
        lean_mass: Likewise.

    Returns:
        A row for each lesion or cluster, the greatest change first. Each has `region`; `status`, which is `matched`,
        `new` or `gone`, or in a brain `rise` or `fall`; `change`, as a share of the earlier value; and its place.

    Examples:
        >>> import numpy as np, medmeld
        >>> scans = [medmeld.Image(np.ones((30, 30, 30)), np.diag([4.0, 4, 4, 1]), "PET", "SUV") for _ in range(2)]
        >>> scans[0].data[10:15, 10:15, 10:15], scans[1].data[10:15, 10:15, 10:15] = 10, 7
        >>> (row,) = medmeld.compare(*scans, register="none")
        >>> row["status"], round(row["change"], 2), round(row["volume_ml_after"], 1)
        ('matched', -0.3, 8.0)
    """
    reading = Reading(
        series=series, frame=frame, modality=modality, fill_gaps=fill_gaps, dosing=dosing, lean_mass=lean_mass
    )
    study = study_of_visits(
        (before, after),
        (reading, reading),
        on,
        parcellate=parcellate,
        via=via,
        register=register,
        transform=transform,
        initial=initial,
        within=within,
        allow_different_patients=allow_different_patients,
    )
    return study.compare(
        BEFORE,
        AFTER,
        regions,
        on=regions_on,
        part=part,
        threshold=threshold,
        sphere=sphere,
        sphere_mm=sphere_mm,
        exclude=exclude,
    )


def study_of_visits(
    visits: tuple[ScanSource, ScanSource],
    readings: Sequence[Reading],
    on: "ScanSource | None" = None,
    on_series: str | None = None,
    *,
    parcellate: bool,
    allow_different_patients: bool,
    **aligning: Unpack[Aligning],
) -> Study:
    """The layers `BEFORE` and `AFTER`, after any `ANATOMICAL`.

    Two scans of one tracer fit each other more closely than either fits an MRI, so the later follows the earlier.
    """
    if on is None and (parcellate or aligning["via"] is not None):
        flag, needed = ("--parcellate", "T1") if parcellate else ("--via", "CT of the earlier visit")
        raise MedmeldError(f"{flag} needs an anatomical scan. Give the {needed} as --on (in Python, on=).")
    readings = _as_tracers(visits, readings)
    if on is None:
        study = Study(_tracer_in(visits[0], readings[0]), name=BEFORE, **readings[0])
        study.allow_different_patients = allow_different_patients
    else:
        reading: Reading = {"series": on_series} if on_series else {}
        study = Study(on, name=ANATOMICAL, allow_different_patients=allow_different_patients, **reading)
        study.add(
            visits[0], name=BEFORE, register="none" if aligning["register"] == "none" else "auto", **readings[0]
        ).align()
    if parcellate:
        study.parcellate(ANATOMICAL)
    # A start, a part and a transform are all in the reference's world, so they align the scan with that.
    if all(value is None for key, value in aligning.items() if key != "register"):
        aligning["via"] = BEFORE
    return study.add(visits[1], name=AFTER, **aligning, **readings[1])


def run_comparison(
    before: Path, after: Path, options: VisitOptions, outputs: ComparisonOutputs, *, overwrite: bool = False
) -> tuple[Study, "Comparison"]:
    """Go from two scans' files to the comparison's, as `medmeld compare` does. All of them are written, or none."""
    paths = [*filter(None, (outputs.table, outputs.report, outputs.difference))]
    for path in paths:
        check_output(path, overwrite=overwrite, inputs=(before, after))
    study = study_of_visits(
        (before, after),
        options.readings,
        options.on,
        options.on_series,
        parcellate=options.parcellate,
        allow_different_patients=options.allow_different_patients,
        **aligning_of(options),
    )
    asked = {name: getattr(options, name) for name in ("part", "threshold", "sphere", "sphere_mm", "exclude")}
    for layer, regions in ((BEFORE, options.before_regions), (AFTER, options.after_regions)):
        if regions:
            study.add_regions(regions, on=layer)
    rows = study.compare(BEFORE, AFTER, options.regions, on=options.regions_on, **asked)
    for path in filter(Path.exists, paths):
        check_output(path, overwrite=overwrite, inputs=study.files)
    with staged_together(paths, overwrite=overwrite) as drafts:
        if outputs.table:
            table = rows.table
            columns = list(table[0]) if table else ["region", "status", "change"]
            write_csv(drafts[outputs.table], columns, ([*row.values()] for row in table))
        if outputs.difference:
            save(rows.difference, drafts[outputs.difference])
        if outputs.report:
            from medmeld.report.page import write_report

            write_report(drafts[outputs.report], study.contents())
    return study, rows


def _as_tracers(visits: Sequence[ScanSource], readings: Sequence[Reading]) -> list[Reading]:
    """A visit that does not say what it is, and could be a tracer, is read as the other's kind, or else as a PET."""
    stated = [_modality(*each) for each in zip(visits, readings, strict=True)]
    kind = next((modality for modality in stated if modality in FUNCTIONAL_MODALITIES), "PT")
    return [
        reading
        if modality or not may_be_uptake(read_scan(source, **reading)[0].image)
        else reading | {"modality": kind}
        for source, reading, modality in zip(visits, readings, stated, strict=True)
    ]


def _modality(source: ScanSource, reading: Reading) -> str:
    held = _tracer_in(source, reading)
    return (
        (held.modality or held.scan.modality)
        if isinstance(held, Frames)
        else read_scan(held, **reading)[0].image.modality
    )


def _tracer_in(source: ScanSource, reading: Reading) -> "ScanSource | Frames":
    """Of a folder with a PET and its CT, the PET is meant."""
    return source if isinstance(source, Image) or is_bare(source) else find_frames(source, **reading)[0]
