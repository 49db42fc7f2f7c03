"""Parcellating a real 1 mm head, and correcting a PET of it for partial volumes."""

from functools import cache

import numpy as np
from scipy import ndimage

import medmeld
from benchmarks.timing import SHARED, Job, command

T1 = SHARED / "data/brains/ecog/t1.nii.gz"
FWHM_MM = 6


def jobs(inputs):
    """The PET has voxels of 2 mm at the size of a head, and of 1 mm at the large size."""
    if inputs.size == "slice":
        return
    step, labels = 2 if inputs.size == "head" else 1, cache(lambda: medmeld.parcellate(T1))

    @cache
    def pet():
        uptake = np.select([np.isin(labels().data, (2, 41)), labels().data > 0], [3, 10]).astype(np.float32)
        blurred = ndimage.gaussian_filter(uptake, FWHM_MM / 2.355)[::step, ::step, ::step]
        path = inputs.folder / f"brain-{inputs.size}/pet.nii.gz"
        affine = labels().affine @ np.diag([step, step, step, 1])
        medmeld.save(medmeld.Image(blurred, affine, "PT", "SUV"), path, overwrite=True)
        return path

    def to_report():
        outputs = "-o", pet().with_name("fused.nii.gz"), "--report", pet().with_name("report.html"), "--overwrite"
        command("fuse", T1, pet(), "--parcellate", "--reference", "cerebellum", "--fwhm", FWHM_MM, *outputs)()

    if inputs.size == "head":
        yield Job("parcellate", lambda: medmeld.parcellate(T1), repeats=2)
        yield Job("medmeld parcellate", command("parcellate", T1, "-o", inputs.folder / "labels.nii.gz", "--overwrite"))
    yield Job("measure and correct", lambda: medmeld.measure(pet(), labels(), fwhm_mm=FWHM_MM), repeats=2)
    yield Job("medmeld fuse --parcellate --fwhm --report", to_report, repeats=2)
