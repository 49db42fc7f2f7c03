"""A cohort whose cases are two visits to compare."""

import hashlib
import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from medmeld import __version__
from medmeld.cohort.case import Case, Receipt
from medmeld.cohort.folder import digests_under, file_digest
from medmeld.core.errors import MedmeldError
from medmeld.study.options import RunOptions, VisitOptions, excluded_file

# The flags of a batch that mean the same for a comparison.
_SHARED = "register", "frame", "modality", "fill_gaps", "lean_mass", "allow_different_patients", "parcellate"
_FILES = {
    "changes": "changes.csv",
    "difference": "difference.nii.gz",
    "report": "report.html",
    "preview": "preview.png",
}
_BYTES_PER_VOXEL = 40  # of each scan, at the peak of a comparison


def visits_in(cases: Sequence[Case]) -> list[Case]:
    """Of a BIDS folder's cases, each later session's PET with the first whose name differs only in its session."""

    def without_session(case: Case) -> list[str]:
        return [part for part in case.name.split("_") if not part.startswith("ses-")]

    def in_order(case: Case) -> tuple[list[str], list[str]]:
        """Session 10 follows session 9."""
        return without_session(case), [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", case.name)
        ]

    compared = []
    for _, group in groupby(sorted(cases, key=in_order), without_session):
        first, *later = group
        options = VisitOptions(on=None if first.problem else first.anatomical, modality="PET")
        compared += [Case(each.id, each.name, first.other, each.other, visits=options) for each in later]
    if not compared:
        raise MedmeldError("No participant has PETs of one name in two sessions. Pair the visits in a manifest.")
    return compared


def with_flags(case: Case, flags: RunOptions) -> Case:
    """The case with the batch's own flags, which must all have a meaning for a comparison."""
    given = {each.name: value for each in fields(flags) if (value := getattr(flags, each.name)) != each.default}
    if unused := [name for name in given if name not in _SHARED]:
        raise MedmeldError(
            f"A batch of visits takes no --{unused[0].replace('_', '-')}. Leave it out, or make it a column."
        )
    return replace(case, visits=replace(case.visits or VisitOptions(), **given))


def destinations(case: Case, *, with_report: bool) -> dict[str, str]:
    return {role: f"{case.name}/{file}" for role, file in _FILES.items() if with_report or role != "report"}


def survey(case: Case, *, with_report: bool) -> tuple[str, int]:
    """A digest of all that decides the result, and the memory that it needs. Files count by their content."""
    from medmeld.layers.loading import find_frames

    options = case.visits or VisitOptions()
    sources = zip((case.anatomical, case.other), options.readings, strict=True)
    scans = [frames.scan for path, reading in sources for frames in find_frames(path, **reading) if frames]
    scans += [find_frames(options.on, is_anatomy=True, series=options.on_series)[0].scan] if options.on else []

    def content(value: object) -> object:
        if isinstance(value, Path) and not value.exists():
            raise MedmeldError(f"There is no {value}. Check its name.")
        if isinstance(value, Path):
            return sorted(digests_under(value).values()) if value.is_dir() else file_digest(value)
        return [*map(content, value)] if isinstance(value, tuple) else value

    choices = asdict(options) | {"on": None, "exclude": tuple(excluded_file(each) or each for each in options.exclude)}
    deciding = {
        "recipe": {name: content(value) for name, value in choices.items()} | {"version": __version__},
        "inputs": [[sorted(map(file_digest, scan.files)), scan.modality, scan.units] for scan in scans],
        "outputs": destinations(case, with_report=with_report),
    }
    fingerprint = hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()
    return fingerprint, _BYTES_PER_VOXEL * sum(scan.voxels for scan in scans)


def compare_case(case: Case, names: dict[str, str], draft: Path, fingerprint: str) -> Receipt:
    from medmeld.study.compare import ComparisonOutputs, run_comparison
    from medmeld.study.record import describe_alignment

    paths = {role: draft / name for role, name in names.items()}
    outputs = ComparisonOutputs(paths["changes"], paths.get("report"), paths["difference"])
    with warnings.catch_warnings(record=True, action="default") as raised:
        _, rows = run_comparison(case.anatomical, case.other, case.visits or VisitOptions(), outputs)
    paths["preview"].write_bytes(rows.difference._repr_png_())
    before, after = rows.layers
    record: dict[str, Any] = {
        "method": rows.part,
        "registration": describe_alignment(after.alignment),
        "inputs": {
            role: {
                "units": layer.image.units,
                "notes": [f"{layer.name.capitalize()}: {note}" for note in layer.image.notes],
            }
            for role, layer in (("anatomical", before), ("other", after))
        },
        "changes": rows.table,
    }
    cautions = [str(caution.message) for caution in raised if caution.category is UserWarning]
    return Receipt(fingerprint, digests_under(draft), names, record, cautions)
