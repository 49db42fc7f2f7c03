import json
from dataclasses import replace
from functools import cache

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import medmeld
from medmeld.phantom import make_phantom
from medmeld.tissue.fit import Fit
from medmeld.tissue.weighting import UnknownWeightingError, stated_weighting
from tests.io.scanners import image

# CSF, grey matter and white matter, where the T1's white matter is 1.
LEVELS = {"t2": (1.0, 0.5, 0.37), "flair": (0.12, 0.62, 0.48), "pd": (0.8, 0.8, 0.7)}


@cache
def tissues_of(t1):
    return [found.data for found in medmeld.segment_tissues(t1, weighting="t1")]


def reweighted(t1, weighting):
    """A T1's head, with the tissues that `segment` finds in it given another contrast."""
    if weighting == "t1":
        return t1
    labels, *shares = tissues_of(t1)
    around = 0.6 * (labels == 0) * t1.data / np.median(t1.data[labels == 3])
    values = ndimage.gaussian_filter(np.tensordot(LEVELS[weighting], shares, 1) + around, 0.4)
    return replace(t1, data=np.abs(values + np.random.default_rng(0).normal(0, 0.015, values.shape)))


@pytest.fixture(scope="module")
def generated():
    return replace(make_phantom(voxel_mm=2).mri, header={})


@pytest.fixture(scope="module")
def real(shared):
    head = medmeld.load(shared / "data/volumes/head-t1-pd/t1.nii.gz")
    return medmeld.Image(head.data[:, :, ::3], head.affine @ np.diag([1, 1, 3, 1]))


@pytest.mark.parametrize("weighting", ["t1", "t2", "flair"])
@pytest.mark.parametrize("head", ["generated", "real"])
def test_a_head_is_labelled_rightly_with_no_option(head, weighting, request):
    t1 = request.getfixturevalue(head)
    scan, truth = reweighted(t1, weighting), tissues_of(t1)[0]
    labels = medmeld.segment(scan).data
    assert (labels == medmeld.segment(scan, weighting=weighting).data).all()
    assert np.bincount(labels[truth == 3]).argmax() == 3
    assert np.bincount(labels[truth == 2]).argmax() == 2


@pytest.mark.parametrize(("task", "weighting"), [("pet-mri", "t1"), ("ct-mri", "t2"), ("spect-mri", "t2")])
def test_the_atlas_slices_are_recognised(shared, task, weighting):
    """A slice at the very crown or in the midline may be refused, but none may be mistaken."""
    found = []
    for path in sorted((shared / "data/atlas/test" / task / "mri").glob("*.png")):
        try:
            found.append(Fit(medmeld.load(path).data.astype(np.float32), (1, 1), None).weighting)
        except UnknownWeightingError:
            found.append(None)
    assert set(found) <= {weighting, None}
    assert found.count(None) <= 2


def test_a_head_that_cannot_be_told_is_an_error_unless_the_user_says(shared, command, tmp_path):
    path = shared / "data/volumes/head-t1-pd/pd.nii.gz"
    outcome = command("segment", path, "-o", tmp_path / "labels.nii.gz")
    assert (outcome.status, list(tmp_path.iterdir())) == (1, [])
    assert "pd.nii.gz" in outcome.err
    assert "--weighting" in outcome.err
    scan = medmeld.load(path)
    assert "without tissue labels" in medmeld.fuse(scan, scan, "ta-cgan").notes[0]
    assert medmeld.segment(scan, weighting="t2").data.any()


@pytest.mark.parametrize(
    ("sequence", "repetition", "echo", "inversion", "expected"),
    [
        ("SE", 550, 12, None, "t1"),
        ("GR\\IR", 2300, 3, 900, "t1"),
        ("SE\\IR", 2000, 20, 860, "t1"),
        ("SE", 4000, 100, None, "t2"),
        ("SE\\IR", 9000, 120, 2500, "flair"),
        ("SE\\IR", 5000, 390, 1800, "flair"),
        ("SE", 9000, 120, None, None),  # perhaps a FLAIR
        ("SE", 3000, 15, None, None),  # proton density
        ("GR", 5, 2.5, None, None),  # spoiled, or balanced
        ("SE\\EP", 4000, 90, None, None),  # perhaps diffusion
    ],
)
def test_dicom_and_bids_times_give_the_weighting(sequence, repetition, echo, inversion, expected, tmp_path):
    times = {"RepetitionTime": repetition, "EchoTime": echo, "InversionTime": inversion}
    pixels = np.arange(64, dtype=np.uint16).reshape(8, 8)
    dataset = image(pixels, modality="MR", ScanningSequence=sequence.split("\\"), **times)
    dataset.save_as(tmp_path / "scan.dcm", enforce_file_format=True)
    assert stated_weighting(medmeld.load(tmp_path / "scan.dcm").header) == expected

    nibabel.save(nibabel.Nifti1Image(np.dstack([pixels] * 4), np.eye(4)), tmp_path / "scan.nii")
    fields = {key: time / 1000 for key, time in times.items() if time} | {"ScanningSequence": sequence}
    (tmp_path / "scan.json").write_text(json.dumps(fields))
    assert stated_weighting(medmeld.load(tmp_path / "scan.nii").header) == expected


def test_the_header_comes_before_the_image_and_the_user_before_both(generated, tmp_path):
    medmeld.save(generated, tmp_path / "sub-01_T2w.nii.gz")
    misnamed = medmeld.load(tmp_path / "sub-01_T2w.nii.gz")
    bare = replace(misnamed, header={})
    for given, used in ((None, "t2"), ("t1", "t1")):
        assert (medmeld.segment(misnamed, weighting=given).data == medmeld.segment(bare, weighting=used).data).all()
    with pytest.raises(UnknownWeightingError, match="says proton density"):
        medmeld.segment(replace(generated, header={"AcquisitionContrast": ("PROTON_DENSITY",)}))
