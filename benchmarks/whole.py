"""Start-up, every method beside the yardstick, and whole runs of the command."""

import shutil
from functools import cache, partial
from pathlib import Path

import medmeld
from benchmarks.timing import SARCOMA, Job, command, python, shared_module

PLAIN_BLEND = Path(__file__).with_name("plain_blend.py")
NUMPY = python("-c", "import numpy"), "import numpy"


def jobs(inputs):
    @cache
    def yardstick():
        import cv2

        cv2.setNumThreads(1)
        return partial(shared_module("yardstick").fuse, *(scan.data / 255 for scan in inputs.scans))

    def fuse(method):
        return medmeld.fuse(*inputs.aligned, method=method)

    def fuse_command(*flags, name="fused.png" if inputs.size == "slice" else "fused.nii.gz"):
        return lambda: command("fuse", *inputs.paths, "-o", inputs.folder / name, "--overwrite", *flags)()

    def plain_blend():
        python(PLAIN_BLEND, *inputs.paths, inputs.folder / "blend.nii.gz", inputs.folder / "aligned.nii.gz")()

    if inputs.size == "slice":
        yield Job("import medmeld", python("-c", "import medmeld"), *NUMPY, repeats=5)
        yield Job("medmeld --help", command("--help"), *NUMPY, repeats=5)
        for method in medmeld.methods():
            yield Job(f"fuse: {method}", partial(fuse, method), lambda: yardstick()(), "yardstick", repeats=5)
    else:
        for method in ("meld", "nsst-pcnn", "ta-cgan") if inputs.size == "head" else ("meld",):
            yield Job(f"fuse: {method}", partial(fuse, method), repeats=2)
        peer = (plain_blend, "a plain SimpleITK blend") if inputs.size == "body" else ()
        yield Job("medmeld fuse --report", fuse_command("--report", inputs.folder / "report.html"), *peer)
        yield from _views(inputs)
        yield Job("medmeld fuse to DICOM", fuse_command(name=f"dicom-{inputs.size}"), repeats=2)
    for method in ("meld", "nsst-pcnn"):
        yield Job(f"medmeld fuse: {method}", fuse_command("--method", method), repeats=2)
    if inputs.size == "head":
        yield from _small_runs(inputs.folder)


def _views(inputs):
    """The small study is a sarcoma's MRI, CT, PET and outlines. Its peer fuses just two of them."""
    page = inputs.folder / "view.html"
    paths = [SARCOMA] if inputs.size == "head" else inputs.paths
    two = (SARCOMA / "mri", SARCOMA / "pet") if inputs.size == "head" else inputs.paths
    peer = command("fuse", *two, "--report", page, "--overwrite"), "fuse --report"
    yield Job("gather and report", lambda: medmeld.gather(*paths).study.report(page, overwrite=True), repeats=2)
    yield Job("medmeld view", command("view", *paths, "-o", page, "--overwrite"), *peer)


def _small_runs(folder):
    """On one cropped sarcoma, where loading and compiling code is most of the time."""
    ct, pet, contours, kernels = SARCOMA / "ct", SARCOMA / "pet", SARCOMA / "pet-contours.dcm", folder / "kernels"
    fuse = "fuse", ct, pet, "--regions", contours, "--overwrite", "-o"
    reported = command(*fuse, folder / "first.nii.gz", "--report", folder / "first.html", NUMBA_CACHE_DIR=str(kernels))

    def first_run():
        shutil.rmtree(kernels, ignore_errors=True)
        assert b"Compiling the code for" in reported().stderr

    yield Job("first run, which says what it compiles", first_run, reported, "the next run", repeats=1)
    starts = {
        "info": ("info", pet),
        "measure": ("measure", pet, contours),
        "resample": ("resample", pet, "--like", ct, "-o", folder / "moved.nii.gz", "--overwrite"),
        "fuse --regions": (*fuse, folder / "sarcoma.nii.gz"),
        "fuse --regions to DICOM": (*fuse, folder / "sarcoma-dicom"),
    }
    for name, arguments in starts.items():
        yield Job(f"start-up: medmeld {name}", command(*arguments), *NUMPY)
