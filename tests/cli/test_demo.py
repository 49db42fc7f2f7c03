import re

import numpy as np
import pytest

from medmeld import MedmeldError, load
from medmeld.phantom.head import LESION_CENTRE
from medmeld.study import demo

FILES = {"mri.nii.gz", "pet.nii.gz", "ct.nii.gz", "tumour.seg.nrrd", "report.html", "preview.png", "figure.pdf"}
FILES |= {"fused.nii.gz", "fused.registered.nii.gz", "fused.tfm", "fused.json", "fused.measurements.csv"}
FILES |= {"fused.study"}


@pytest.fixture(autouse=True)
def small_head(monkeypatch):
    monkeypatch.setattr(demo, "_VOXEL_MM", 4.0)


def test_the_demo_runs_everything_and_says_what_to_open(command, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "fused.tfm").write_text("an earlier run's")
    refused = command("demo", "-o", tmp_path)
    assert (refused.status, "--overwrite" in refused.err) == (1, True)

    outcome = command("demo", "-o", tmp_path, "--overwrite")
    assert outcome.status == 0
    assert {path.name for path in tmp_path.iterdir()} == FILES | {"notes.txt"}
    assert f"Open {tmp_path / 'report.html'}" in outcome.out
    before, after = map(float, re.findall(r"([\d.]+) mm", outcome.out))
    assert before > 15 and after < 1
    volume_ml, maximum = map(float, re.search(r"([\d.]+) ml.*max ([\d.]+) SUV", outcome.out).groups())
    assert (volume_ml, maximum) == pytest.approx((np.pi / 6 * 2.4**3, 16), rel=0.1)
    registered = load(tmp_path / "fused.registered.nii.gz")
    hottest = registered.geometry.to_world(np.argwhere(registered.data > 12)).mean(axis=0)
    assert np.linalg.norm(hottest - LESION_CENTRE) < 2
    assert load(tmp_path / "fused.nii.gz").is_colour


def test_a_failed_demo_leaves_no_files(command, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise MedmeldError("The disk is full.")

    monkeypatch.setattr(demo, "run", fail)
    assert command("demo", "-o", tmp_path).status == 1
    assert not list(tmp_path.iterdir())
