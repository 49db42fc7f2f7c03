"""What each release wrote still opens whole. The files are of a generated head, in a folder for each format version."""

import json
from pathlib import Path

import numpy as np
import pytest

from medmeld import MedmeldError, Study, load, measure, resample
from medmeld.study.record import FORMAT_VERSION, read_record

RUN = Path(__file__).parent / "fixtures/v1/run"
RUN_2 = Path(__file__).parent / "fixtures/v2/run"
RUN_3 = Path(__file__).parent / "fixtures/v3/run"


def test_a_run_record_keeps_all_that_it_held():
    stored, record = json.loads((RUN / "fused.json").read_bytes()), read_record(RUN / "fused.json")
    assert (stored.pop("format_version"), record["format_version"]) == (1, FORMAT_VERSION)
    assert stored.pop("registration").items() <= record["registration"].items()
    assert stored.items() <= record.items()
    assert record["registration"]["verdict"].startswith("Doubtful. Registered rigidly, but the error could not be")


def test_a_transform_gives_the_registered_scan_again():
    mri, pet, registered = (load(RUN / f"{name}.nii.gz") for name in ("mri", "pet", "fused.registered"))
    assert (registered.modality, registered.units) == ("PT", "SUV")
    np.testing.assert_allclose(resample(pet, mri, RUN / "fused.tfm").data, registered.data, atol=1e-4)


@pytest.mark.parametrize("other", ["pet", "fused.registered"])
def test_evaluate_gives_the_scores_that_the_release_gave(command, other):
    outcome = command("evaluate", RUN / "mri.nii.gz", RUN / f"{other}.nii.gz", RUN / "fused.nii.gz", "--json")
    scores = json.loads(outcome.out)
    assert "Using the alignment" in outcome.err
    assert [scores[key] for key in ("qabf", "ssim", "scd")] == pytest.approx([0.4481, 0.5184, 0.5526], abs=1e-3)


def test_a_record_of_version_2_keeps_all_that_it_held():
    stored, record = json.loads((RUN_2 / "fused.json").read_bytes()), read_record(RUN_2 / "fused.json")
    assert (stored.pop("format_version"), record["format_version"]) == (2, FORMAT_VERSION)
    assert stored.items() <= record.items()


@pytest.mark.filterwarnings("ignore:Doubtful")
@pytest.mark.parametrize("run", [RUN, RUN_2])
def test_an_earlier_result_reopens_with_its_two_scans(run):
    study = Study.open(run / "fused.nii.gz", run / "mri.nii.gz", run / "pet.nii.gz")
    np.testing.assert_allclose(
        study["other"].alignment.image.data, load(run / "fused.registered.nii.gz").data, atol=1e-4
    )
    assert study["other"].alignment.doubtful and len(study.figure().panels) == 3
    with pytest.raises(MedmeldError, match="Give the two scans too"):
        measure(run / "fused.nii.gz")


@pytest.mark.filterwarnings("ignore:Doubtful", "ignore:The slices have too few")
def test_a_result_of_version_2_gives_the_numbers_that_its_release_gave():
    study = Study.open(RUN_2 / "fused.nii.gz", RUN_2 / "mri.nii.gz", RUN_2 / "pet.nii.gz")
    scores, (row,) = study.evaluate(), study.measure(regions=RUN_2 / "tumour.seg.nrrd")
    assert [scores[key] for key in ("qabf", "ssim", "scd")] == pytest.approx([0.6476, 0.6250, 1.3005], abs=1e-3)
    (stored,) = read_record(RUN_2 / "fused.json")["measurements"]
    assert [row[key] for key in ("volume_ml", "mean", "max")] == [stored[key] for key in ("volume_ml", "mean", "max")]


def test_a_result_of_version_3_reopens_by_itself_with_its_deformation_masks_and_contours():
    study, record = Study.open(RUN_3 / "fused.nii.gz"), read_record(RUN_3 / "fused.json")
    assert record == json.loads((RUN_3 / "fused.json").read_bytes())
    keys = "region", "volume_ml", "mean", "max", "alignment_error_mm"
    for row, stored in zip(study.measure(), record["measurements"], strict=True):
        assert [row[key] for key in keys] == pytest.approx([stored[key] for key in keys])
    registered = load(RUN_3 / "fused.registered.nii.gz").data
    np.testing.assert_allclose(study["pet"].alignment.image.data, registered, rtol=1e-3, atol=1e-3)
