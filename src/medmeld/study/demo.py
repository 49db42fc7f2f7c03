"""A generated patient's MRI and PET/CT, taken through to a measured tumour, a report and a figure."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from medmeld.core.image import LABELS, Image
from medmeld.io.save import save
from medmeld.layers.layer import OTHER
from medmeld.measuring.statistics import Row
from medmeld.phantom import Tissue, make_phantom
from medmeld.regions.labels import from_labels
from medmeld.regions.saving import save_regions
from medmeld.study.options import RunOptions
from medmeld.study.run import run
from medmeld.study.saving import Outputs
from medmeld.study.study import Study
from medmeld.system.outputs import check_output, staged_together

_VOXEL_MM = 1.5  # Coarser voxels would no longer look like an MRI.
_TUMOUR_MM = 24.0  # A tumour must be several times the PET's resolution for its SUV to be recovered.


class DemoFiles(NamedTuple):
    mri: Path
    pet: Path
    ct: Path
    tumour: Path
    fused: Path
    report: Path
    preview: Path
    figure: Path

    @classmethod
    def under(cls, folder: Path) -> "DemoFiles":
        inputs = "mri.nii.gz", "pet.nii.gz", "ct.nii.gz", "tumour.seg.nrrd"
        return cls(*(folder / name for name in (*inputs, "fused.nii.gz", "report.html", "preview.png", "figure.pdf")))

    @property
    def beside_fused(self) -> list[Path]:
        return Outputs(self.fused).paths(is_volume=True, extras=["measurements"])[1:]


class DemoResult(NamedTuple):
    """The tumour's numbers, and how far the PET lay from its known place before and after registration."""

    tumour: Row
    error_before_mm: float
    error_after_mm: float


def run_demo(files: DemoFiles, *, overwrite: bool = False) -> DemoResult:
    """Write all of the files or none."""
    paths = [*files, *files.beside_fused]
    for path in paths:
        check_output(path, overwrite=overwrite)
    phantom = make_phantom(_VOXEL_MM, lesion_mm=_TUMOUR_MM)
    outline = Image(phantom.labels == Tissue.LESION, phantom.mri.affine, LABELS)

    with staged_together(paths, overwrite=overwrite) as drafts:
        draft = DemoFiles(*(drafts[path] for path in files))
        for scan, path in ((phantom.mri, draft.mri), (phantom.pet, draft.pet), (phantom.pet_ct, draft.ct)):
            save(scan, path)
        save_regions(from_labels(outline, {1: "Tumour"}), draft.tumour, phantom.mri)
        options = RunOptions(via=draft.ct, regions=draft.tumour, audit=True)
        contents, _ = run(draft.mri, draft.pet, Outputs(draft.fused, draft.report, draft.preview), options)
        Study.open(draft.fused).figure().save(draft.figure)
        for written, path in zip(draft.beside_fused, files.beside_fused, strict=True):
            written.replace(drafts[path])
    found = contents.layers[OTHER].transform.matrix_part
    return DemoResult(contents.rows[0], phantom.error_mm(np.eye(4)), phantom.error_mm(found))
