"""Registration, rigid beside ANTsPy where that is installed, and resampling beside SimpleITK."""

import importlib.util
from functools import cache

import numpy as np

import medmeld
from benchmarks.known_answers import moved_header, random_move
from benchmarks.timing import SHARED, Job, command
from medmeld.core.geometry import LPS_RAS

DEFORMED = {
    "a sarcoma": [SHARED / f"data/tumours/STS_012/{kind}.nii.gz" for kind in ("mri", "ct")],
    "the lung": [SHARED / f"data/volumes/lung-ct-pair/{visit}.mha" for visit in ("baseline", "followup")],
}


def itk_geometry(image):
    affine = LPS_RAS @ image.affine
    return affine[:3, 3].tolist(), list(image.spacing), affine[:3, :3] / image.spacing


def to_itk(image):
    import SimpleITK as sitk

    converted, (origin, spacing, direction) = sitk.GetImageFromArray(image.data.T), itk_geometry(image)
    converted.SetOrigin(origin)
    converted.SetSpacing(spacing)
    converted.SetDirection(direction.ravel().tolist())
    return converted


def jobs(inputs):
    if inputs.size == "slice":
        return
    repeats = 3 if inputs.size == "head" else 1

    @cache
    def scans():
        fixed, moving = inputs.scans
        return fixed, moved_header(moving, random_move(moving, np.random.default_rng(0), 15, 10))

    def ants_rigid():
        import ants

        fixed, moving = (ants.from_numpy(image.data, *itk_geometry(image)) for image in scans())
        ants.registration(fixed, moving, "Rigid", outprefix=str(inputs.folder / "ants"))

    @cache
    def itk_scans():
        return [to_itk(image) for image in scans()]

    def itk_resample():
        import SimpleITK as sitk

        fixed, moving = itk_scans()
        sitk.Resample(moving, fixed)

    def rigid():
        medmeld.register(*scans(), mode="rigid")

    def resample():
        medmeld.resample(*reversed(scans()))

    yield Job("register, rigid", rigid, repeats=repeats + 1)
    if inputs.size == "body":
        yield Job("resample", resample, repeats=2)
        return
    yield Job("register, affine", lambda: medmeld.register(*scans(), mode="affine"))
    yield Job("resample", resample, itk_resample, "SimpleITK")
    if importlib.util.find_spec("ants"):
        yield Job("register, rigid, first call", rigid, ants_rigid, "ANTsPy Rigid", repeats=1)
    for name, paths in DEFORMED.items():
        loaded = cache(lambda paths=paths: [*map(medmeld.load, paths)])
        yield Job(f"register, deformable: {name}", lambda loaded=loaded: medmeld.register(*loaded(), mode="deformable"))
        flags = "-o", inputs.folder / "bent.nii.gz", "--register", "deformable", "--overwrite"
        yield Job(f"medmeld fuse, deformable: {name}", command("fuse", *paths, *flags), repeats=2)
