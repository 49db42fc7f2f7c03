"""The report, and a cohort on one and on two workers."""

import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import medmeld
from benchmarks.timing import Job, command

CASES = 40


def jobs(inputs):
    @cache
    def study():
        anatomical, other = inputs.scans
        return medmeld.Study(anatomical).add(other, register="none")

    def page():
        study().report(inputs.folder / "report.html", overwrite=True)

    # The first call also loads and fuses the scans, so there must be a second.
    yield Job("report", page, repeats=2)
    if inputs.size == "head":
        for name, run in (("worker", _batch), ("Dask worker", _batch_on_cluster)):
            two, one = (partial(run, inputs.folder, workers=workers) for workers in (2, 1))
            yield Job(f"batch of {CASES} heads, two {name}s", two, one, f"one {name}", repeats=1)


def _manifest(folder):
    """Every case is one generated head, 60 x 75 x 61, which each registers and fuses afresh."""
    from medmeld.phantom import make_phantom

    manifest = folder / "cohort/cohort.csv"
    if not manifest.exists():
        phantom = make_phantom(3)
        medmeld.save(phantom.mri, manifest.with_name("mri.nii.gz"))
        medmeld.save(phantom.pet, manifest.with_name("pet.nii.gz"))
        rows = (f"{case},mri.nii.gz,pet.nii.gz\n" for case in range(CASES))
        manifest.write_text("id,anatomical,other\n" + "".join(rows))
    return manifest


def _batch(folder, **flags):
    output = Path(tempfile.mkdtemp(dir=folder))
    command("batch", _manifest(folder), "-o", output, *(f"--{name}={value}" for name, value in flags.items()))()
    shutil.rmtree(output)


def _batch_on_cluster(folder, workers):
    from distributed import LocalCluster

    # Threads suffice, as the cases run in processes of their own.
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        _batch(folder, scheduler=cluster.scheduler_address)
