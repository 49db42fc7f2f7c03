"""What was not measured stays so, from reading to the table."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from medmeld import Image, load, measure, resample, save
from medmeld.io.dicom.export import write_dicom
from tests.io.scanners import stack, write

AFFINE = np.diag([2.0, 2, 2, 1])
WHOLE = Image(np.ones((20, 12, 10), np.uint8), AFFINE)
KINDS = [("PT", "SUV", np.float32(5.5)), ("CT", "HU", np.int16(40)), ("MR", "", np.uint16(40000))]


def half(modality, units, value):
    """A scan that covers the first half of `WHOLE`, on that grid."""
    return resample(Image(np.full((10, 12, 10), value), AFFINE, modality, units), WHOLE)


def assert_half(scan, value):
    (row,) = measure(scan, WHOLE)
    assert (row["mean"], row["coverage"]) == (pytest.approx(value, rel=1e-4), 0.5)


@pytest.mark.parametrize(("modality", "units", "value"), KINDS)
@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "folder", "own class", "nibabel", "SimpleITK"])
def test_half_a_scan_keeps_its_mean_through_every_format(tmp_path, name, modality, units, value):
    scan, held = half(modality, units, value), tmp_path / name
    if name in ("nibabel", "SimpleITK"):
        held = scan.to_nibabel() if name == "nibabel" else scan.to_sitk()
    elif name == "own class":
        write_dicom(scan, held, in_own_class=True)
    else:
        save(scan, held)
    assert_half(load(held), value)
    assert np.all(load(held).data[10:] == scan.background)


def test_other_programs_find_nan_but_in_a_ct_air(tmp_path):
    for kind in KINDS[:2]:
        save(half(*kind), tmp_path / f"{kind[0]}.nii")
    assert np.isnan(nibabel.load(tmp_path / "PT.nii").get_fdata()[10:]).all()
    assert sitk.ReadImage(tmp_path / "CT.nii").GetPixel(15, 5, 5) == -1001


def test_a_gap_does_not_dim_its_rim_when_it_is_resampled():
    moved = resample(half(*KINDS[0]), replace(WHOLE, affine=AFFINE + np.eye(4, k=3) * 0.8))
    assert moved.coverage.mean() == 0.5 and moved.data[moved.coverage] == pytest.approx(5.5)


def test_a_frame_that_lacks_a_voxel_has_no_part_in_its_mean(tmp_path):
    frames = np.full((20, 12, 4, 2), 5, np.float32)
    frames[10:], frames[:4, :, :, 1] = np.nan, np.nan
    nibabel.Nifti1Image(frames, AFFINE).to_filename(tmp_path / "pet.nii")
    mean = load(tmp_path / "pet.nii", frame="mean")
    assert mean.coverage.mean() == 0.5 and np.all(mean.data[:10] == 5)


def test_a_scanners_padding_is_not_measured_as_air(tmp_path):
    stored = np.full((4, 6, 8), 40, np.int16)
    stored[..., 4:] = -2000
    slices = stack(stored)
    for each in slices:
        each.add_new("PixelPaddingValue", "SS", -2000)
    ct = load(write(slices, tmp_path))
    (row,) = measure(ct, Image(np.ones(ct.shape, bool), ct.affine))
    assert (row["mean"], row["coverage"]) == (40, 0.5)
