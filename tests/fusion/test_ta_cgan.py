import json

import numpy as np
import pytest
from scipy import ndimage

import medmeld
from benchmarks.networks import optimum_for
from medmeld.display.colour_maps import colourise
from medmeld.display.pair import make_pair
from medmeld.fusion.method import Slab
from medmeld.fusion.networks import ta_cgan


def blobs(shape, sigma, seed):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), sigma)
    body = ndimage.gaussian_filter(np.pad(np.ones(np.subtract(shape, 16)), 8), sigma)
    return body * (values - values.min()) / np.ptp(values)


ADVERSARIAL = pytest.mark.parametrize("method", ["ta-cgan", "ta-cgan-no-labels"])


@pytest.mark.parametrize("is_colour", [False, True])
def test_the_tuned_weights_are_near_the_optimum_on_pictures_unlike_their_training(is_colour):
    mri, other = blobs((101, 150), 1, 0), blobs((101, 150), 4, 1)
    other = colourise(other, "inferno") if is_colour else other
    fused = medmeld.fuse(mri, other, "ta-cgan-tuned")
    assert 255 * np.abs(np.atleast_3d(fused) - optimum_for("ta-cgan-tuned", mri, other)).mean() < 4


@ADVERSARIAL
def test_the_adversary_adds_the_mris_detail_to_what_the_content_losses_give(shared, method):
    folder = shared / "data/atlas/test/pet-mri"
    mri, pet = (medmeld.load(folder / kind / "case30_061.png").data / 255 for kind in ("mri", "pet"))
    ours, content, blend = (
        medmeld.evaluate(mri, pet, fused, metrics=["qabf_colour", "spectral_discrepancy"])
        for fused in (medmeld.fuse(mri, pet, method), optimum_for(method, mri, pet), medmeld.fuse(mri, pet, "blend"))
    )
    assert ours["qabf_colour"] > 1.5 * content["qabf_colour"]
    assert ours["spectral_discrepancy"] < blend["spectral_discrepancy"]


@ADVERSARIAL
@pytest.mark.parametrize("second", ["ct", "pet"])
def test_no_lines_are_tied_to_the_networks_grid(shared, method, second):
    """Lines would stay where they are when the scans move, which must change next to no pixel by a third of white."""
    folder = shared / f"data/atlas/train/{second}-mri"
    name = sorted(path.name for path in (folder / "mri").iterdir())[60]
    scans = [medmeld.load(folder / kind / name).data for kind in ("mri", second)]
    still, moved = (
        np.roll(medmeld.fuse(*(np.roll(scan, shift, (0, 1)) for scan in scans), method), -shift, (0, 1))
        for shift in (0, 16)
    )
    assert np.percentile(np.abs(still.astype(int) - moved)[32:-32, 32:-32], 99.9) < 255 / 3


@pytest.mark.parametrize("most_voxels", [2**25, 2**15])
def test_a_volume_is_labelled_in_3d_and_each_slice_gets_its_own_labels(monkeypatch, most_voxels):
    monkeypatch.setattr(ta_cgan, "_MOST_VOXELS", most_voxels)
    radius = np.linalg.norm(np.mgrid[-1:1.2:61j, -1.1:1:55j, -1:1.3:47j], axis=0)
    truth = (radius < 0.9).astype(int) + (radius < 0.8) + (radius < 0.5)
    mri = np.take([0, 0.4, 0.6, 0.8], truth) + 0.02 * np.random.default_rng(0).random(truth.shape) * (truth > 0)
    pair = make_pair(mri, mri)
    positions = [30, 7, 18]
    slab = Slab(pair.anatomical[np.array(positions)], pair.other[np.array(positions)], positions)
    assert (ta_cgan._labeller(pair, "t1")(slab) == pair.anatomical.stack(truth)[positions]).mean() > 0.9


def test_air_stays_black():
    mri = np.zeros((256, 256), np.uint8)
    mri[:20, :20] = 200
    assert not medmeld.fuse(mri, np.dstack([mri] * 3), "ta-cgan")[128:, 128:].any()


def test_a_ct_volume_fuses_with_a_pet():
    ct = medmeld.Image(400 * blobs((40, 33, 20), 1, 0) - 160, np.eye(4), "CT", "HU")
    pet = medmeld.Image(blobs((40, 33, 20), 3, 1), np.eye(4), "PT")
    fused = medmeld.fuse(ct, pet, "ta-cgan").data
    assert np.corrcoef(fused.sum(3).ravel(), pet.data.ravel())[0, 1] > 0.9


def test_a_slice_whose_weighting_cannot_be_told_is_fused_without_labels(shared):
    untold = [medmeld.load(shared / f"data/atlas/train/spect-mri/{kind}/case03_040.png") for kind in ("mri", "spect")]
    with pytest.raises(medmeld.MedmeldError, match="Neither its header nor its contrast"):
        medmeld.segment(untold[0])
    fused, labelled = (medmeld.fuse(*untold, "ta-cgan", weighting=weighting) for weighting in (None, "t1"))
    assert "without tissue labels" in fused.notes[0]
    assert not labelled.notes
    scores = [medmeld.evaluate(*untold, each, metrics=["qabf_colour"])["qabf_colour"] for each in (fused, labelled)]
    assert scores[0] >= scores[1]


def test_the_record_says_when_there_were_no_labels(tmp_path, command):
    mri = medmeld.Image(blobs((40, 33, 20), 1, 0), np.eye(4), "MR")
    medmeld.save(mri, tmp_path / "mri.nii")
    medmeld.save(medmeld.Image(blobs((40, 33, 20), 3, 1), np.eye(4), "PT"), tmp_path / "pet.nii")
    files = tmp_path / "mri.nii", tmp_path / "pet.nii", "-o", tmp_path / "fused.nii"
    outcome = command("fuse", *files, "--method", "ta-cgan", "--register", "none", "--anatomical-modality", "CT")
    assert "without tissue labels" in outcome.err
    assert "without tissue labels" in json.loads((tmp_path / "fused.json").read_text())["notes"][0]
