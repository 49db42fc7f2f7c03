"""Which files a study writes, the checks that keep them from replacing anything else, and writing them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from medmeld.core.errors import MedmeldError
from medmeld.io.save import check_dicom_folder, check_format, in_other_formats, save
from medmeld.io.transforms import state_ends
from medmeld.measuring.carrying import between
from medmeld.measuring.quantities import Quantities
from medmeld.report.contents import Contents, Fusion
from medmeld.study.record import make_record, write_record
from medmeld.system.outputs import beside, check_output, staged_together
from medmeld.system.spreadsheet import write_rows
from medmeld.system.threads import alongside


class ResultFiles(NamedTuple):
    """The files that a result of volumes may have. One of pictures has only the first."""

    fused: Path
    registered: Path
    transform: Path
    record: Path
    store: Path
    measurements: Path
    dicom_objects: Path
    corrected: Path
    labels: Path
    names: Path
    standard: Path
    standard_transform: Path


# For each key of the run record, the files that a result has only with it.
EXTRAS = {
    "measurements": ("measurements",),
    "fwhm_mm": ("corrected",),
    "parcellation": ("labels", "names", "standard", "standard_transform"),
}


def extras_of(regions: object, brain: object, quantities: Quantities) -> list[str]:
    """Which of those a result has, by their names in `ResultFiles`."""
    given = {"measurements": regions, "fwhm_mm": regions and quantities.fwhm_mm, "parcellation": brain}
    return [role for key, roles in EXTRAS.items() if given[key] for role in roles]


def files_of_result(fused: Path) -> ResultFiles:
    endings = ".registered.nii.gz", ".tfm", ".json", ".study", ".measurements.csv", ".registered"
    of_brain = ".corrected.nii.gz", ".labels.nii.gz", ".labels.tsv", ".standard.nii.gz", ".standard.field.nii.gz"
    return ResultFiles(fused, *(beside(fused, ending) for ending in (*endings, *of_brain)))


@dataclass(frozen=True)
class Outputs:
    """What is asked for.

    Attributes:
        is_bids: The result is to be a BIDS derivative, which has no name for a table or a stored study.
    """

    fused: Path | None = None
    report: Path | None = None
    preview: Path | None = None
    overwrite: bool = False
    is_bids: bool = False

    def __post_init__(self) -> None:
        for path, suffixes in ((self.report, (".html", ".htm")), (self.preview, (".png",))):
            if path and path.suffix.lower() not in suffixes:
                raise MedmeldError(f"The name {path} must end in {suffixes[0]}.")

    def paths(self, *, is_volume: bool, extras: Sequence[str]) -> list[Path]:
        result = [self.fused] if self.fused else []
        if self.fused and is_volume:
            files = files_of_result(self.fused)
            result += [files.registered, files.transform, files.record]
            result += [files.store, *(getattr(files, role) for role in extras)]
            result = [path for path in result if not (self.is_bids and path in (files.store, files.measurements))]
            result += [files.dicom_objects] * (not self.fused.suffix)
        return [*result, *filter(None, (self.report, self.preview))]

    def check(self, inputs: Iterable[Path], *, is_volume: bool, extras: Sequence[str]) -> list[Path]:
        """Refuse what may not be written. Returns the files of an earlier result that this one would leave behind."""
        paths = self.paths(is_volume=is_volume, extras=extras)
        if len({path.resolve() for path in paths}) < len(paths):
            raise MedmeldError(f"Two outputs have the same name among {', '.join(map(str, paths))}. Rename one.")
        # Only what exists can be replaced, and a series has too many files to look at for nothing.
        inputs = [path for path in inputs if _exists(path)] if any(map(_exists, paths)) else []
        if self.fused:
            check_output(self.fused, overwrite=True, inputs=inputs)
            check_format(self.fused, is_volume=is_volume)
            if not self.fused.suffix:
                check_dicom_folder(files_of_result(self.fused).dicom_objects)
        for path in paths:
            check_output(path, overwrite=self.overwrite, inputs=inputs)
        return _left_behind(files_of_result(self.fused), paths, inputs) if self.fused and is_volume else []


def write_outputs(contents: Contents, outputs: Outputs, inputs: Iterable[Path]) -> list[Path]:
    """Write all of the files or none, and return their names."""
    extras = extras_of(contents.regions, contents.brain, contents.quantities)
    kind: dict[str, Any] = {"is_volume": contents.reference.image.is_volume, "extras": extras}
    paths, obsolete, fusion = outputs.paths(**kind), outputs.check(inputs, **kind), contents.fusion
    with staged_together(paths, overwrite=outputs.overwrite, obsolete=obsolete) as drafts, ExitStack() as background:
        if outputs.fused and fusion:
            files = files_of_result(outputs.fused)
            background.enter_context(alongside(partial(_write_store, contents, drafts.get(files.store))))
            write_result = partial(_write_result, contents, fusion, files, drafts)
            if outputs.report or outputs.preview:
                background.enter_context(alongside(write_result))
            else:
                write_result()
        if outputs.report:
            from medmeld.report.page import write_report

            write_report(drafts[outputs.report], contents)
        if outputs.preview and fusion:
            from medmeld.report.figure.figure import write_preview

            write_preview(drafts[outputs.preview], fusion.pair, fusion.image, contents.findings)
    return paths


def _write_store(contents: Contents, path: Path | None) -> None:
    if path:
        from medmeld.study.store import write_store

        write_store(path, contents.layers, contents.regions)


def _write_result(contents: Contents, fusion: Fusion, files: ResultFiles, drafts: Mapping[Path, Path]) -> None:
    if files.fused.suffix:
        save(fusion.image, drafts[files.fused])
    if files.record not in drafts:
        return
    from medmeld.io.volumes.nifti import write_nifti

    record, alignment = make_record(contents), contents.layers[fusion.above].alignment
    write_nifti(alignment.image, drafts[files.registered], rounded=True)
    alignment.save_transform(drafts[files.transform])
    state_ends(drafts[files.transform], record)
    write_record(record, drafts[files.record])
    if files.measurements in drafts:
        write_rows(drafts[files.measurements], contents.rows)
    measured = contents.layers[fusion.above]
    if matrix := next((each.matrix for each in reversed(contents.findings) if each.matrix), None):
        save(matrix.corrected(contents.layers[contents.findings[0].layer].image), drafts[files.corrected])
    if contents.brain:
        found, to_scan = contents.brain.parcellation, between(contents.layers[contents.brain.regions.layer], measured)
        found.save_labels(drafts[files.labels], drafts[files.names])
        save(found.in_standard_space(measured.image, to_scan), drafts[files.standard])
        found.save_transform(drafts[files.standard_transform], measured.image, to_scan)
    if not files.fused.suffix:
        from medmeld.study.archive import write_dicom_result

        write_dicom_result(contents, fusion, record, drafts[files.fused], drafts[files.dicom_objects])


def _left_behind(files: ResultFiles, paths: list[Path], inputs: list[Path]) -> list[Path]:
    """Refuse to take the record of a result in another format."""
    if not files.record.exists():
        return []
    kept = {path.resolve() for path in (*paths, *inputs)}
    if others := [path for path in in_other_formats(files.fused) if path.resolve() not in kept]:
        raise MedmeldError(
            f"{others[0]} would lose its record, transform and registered scan to {files.fused}. "
            "Choose another name, or remove that result first."
        )
    record = files.record.read_bytes()
    recorded = [key for key in EXTRAS if re.search(rf'"{key}": (?!null)'.encode(), record)]
    own = [getattr(files, role) for key in recorded for role in EXTRAS[key]]
    return [path for path in own if path.exists() and path.resolve() not in kept]


def _exists(path: Path) -> bool:
    return os.access(path, os.F_OK)  # Path.exists raises on a name that is too long.
