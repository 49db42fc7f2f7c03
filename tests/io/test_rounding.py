"""The registered scan keeps the precision that a scanner gave it, and no more."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK

from medmeld import Image, load, resample, save
from medmeld.io.volumes.nifti import write_nifti


def enlarged_pet(hottest):
    """Noisy air around a noisy body with one hot spot, on a grid four times as fine that reaches beyond it."""
    random = np.random.default_rng(0)
    data = random.exponential(5e-4, (24, 24, 12)).astype(np.float32)
    data[6:18, 6:18] = random.uniform(0.05, 2, (12, 12, 12))
    data[10:13, 10:13, 4:7] = hottest
    grid = Image(np.zeros((96, 96, 52), np.uint8, order="F"), np.eye(4))
    return resample(Image(data, np.diag([4.0, 4, 4, 1]), "PT", "SUV"), grid)


@pytest.mark.parametrize("order", "CF")
def test_uptake_stays_within_a_thousandth_in_a_third_of_the_room(tmp_path, order):
    pet = enlarged_pet(35)
    write_nifti(replace(pet, data=pet.data.copy(order)), tmp_path / "rounded.nii.gz", rounded=True)
    write_nifti(pet, tmp_path / "exact.nii.gz")
    assert (tmp_path / "rounded.nii.gz").stat().st_size < (tmp_path / "exact.nii.gz").stat().st_size / 3
    assert np.array_equal(load(tmp_path / "exact.nii.gz").data, pet.data)

    ours, is_tissue = load(tmp_path / "rounded.nii.gz"), pet.data > 0.015
    assert np.array_equal(ours.coverage, pet.coverage) and not pet.coverage.all()
    np.testing.assert_allclose(ours.data[is_tissue], pet.data[is_tissue], rtol=1e-3)
    np.testing.assert_allclose(ours.data, pet.data, rtol=1e-3, atol=35 / 2**16)
    in_itk = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / "rounded.nii.gz")).T
    assert np.array_equal(in_itk[pet.coverage], ours.data[pet.coverage])
    in_nibabel = nibabel.load(tmp_path / "rounded.nii.gz").get_fdata()
    np.testing.assert_array_equal(in_nibabel, np.where(pet.coverage, ours.data, np.nan))


def test_a_hot_bladder_does_not_coarsen_the_tissue(tmp_path):
    pet = enlarged_pet(300)
    write_nifti(pet, tmp_path / "a.nii.gz", rounded=True)
    np.testing.assert_allclose(load(tmp_path / "a.nii.gz").data[pet.data > 0.12], pet.data[pet.data > 0.12], rtol=1e-3)


@pytest.mark.parametrize(("modality", "dtype"), [("CT", np.int16), ("SEG", np.float32), ("PT", np.uint16)])
def test_labels_and_whole_numbers_stay_exact(tmp_path, modality, dtype):
    data = np.arange(3000, dtype=dtype).reshape(10, 20, 15)
    write_nifti(Image(data, np.eye(4), modality), tmp_path / "a.nii.gz", rounded=True)
    assert np.array_equal(nibabel.load(tmp_path / "a.nii.gz").get_fdata(), data)


def test_fuse_rounds_the_registered_scan(tmp_path, command):
    pet = enlarged_pet(35)
    save(pet, tmp_path / "pet.nii")
    save(Image(np.indices(pet.shape, np.int16).sum(axis=0), pet.affine, "MR"), tmp_path / "mri.nii")
    scans, quick = (tmp_path / "mri.nii", tmp_path / "pet.nii"), ("--method", "blend", "--register", "none")
    assert command("fuse", *scans, *quick, "-o", tmp_path / "a.nii").status == 0
    write_nifti(pet, tmp_path / "rounded.nii", rounded=True)
    assert np.array_equal(load(tmp_path / "a.registered.nii.gz").data, load(tmp_path / "rounded.nii").data)
