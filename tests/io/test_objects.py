"""nibabel's and SimpleITK's images go in wherever a scan does, and come back out."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import medmeld
from medmeld import Image, MedmeldError
from medmeld.phantom import make_phantom

FORMS = {"path": str, "nibabel": nibabel.load, "SimpleITK": SimpleITK.ReadImage}


def oblique(seed, dtype="f4", channels=()):
    random = np.random.default_rng(seed)
    linear = Rotation.random(rng=random).as_matrix() * random.uniform(0.5, 4, 3) * random.choice([-1, 1], 3)
    data = random.uniform(0, 200, (5, 6, 7, *channels)).astype(dtype)
    affine = nibabel.affines.from_matvec(linear, random.uniform(-99, 99, 3))
    return Image(data, affine) if channels else Image(data, affine, "PT", "SUV")


@given(st.integers(0, 999), st.sampled_from([("f4", ()), (">i2", ()), ("u1", (3,))]))
def test_a_volume_comes_back_from_either_library_as_it_was(seed, kind):
    scan = oblique(seed, *kind)
    for held in (scan.to_nibabel(), scan.to_sitk()):
        again = medmeld.load(held)
        assert again.shares_grid(scan) and np.array_equal(again.data, scan.data)
        assert (again.modality, again.units) == (scan.modality, scan.units)


def test_simpleitk_finds_each_voxel_at_its_place_in_lps():
    scan, voxel = oblique(1), (4, 2, 5)
    held = scan.to_sitk()
    assert held.GetPixel(voxel) == scan.data[voxel]
    assert held.TransformIndexToPhysicalPoint(voxel) == pytest.approx(scan.geometry.to_world(voxel) * [-1, -1, 1])


@pytest.mark.parametrize("form", FORMS)
def test_every_function_gives_what_it_gives_for_the_loaded_file(form, tmp_path):
    head, paths = make_phantom(6), [tmp_path / f"{name}.nii.gz" for name in "abc"]
    # SimpleITK reads a NIfTI's NaN as 0, so the file has none.
    pet = replace(medmeld.resample(head.pet, head.mri, head.transform), coverage=None)
    for scan, path in zip((head.mri, pet, Image(pet.data > 4, pet.affine)), paths, strict=True):
        medmeld.save(scan, path)

    def results(mri, pet, mask):
        fused = medmeld.fuse(mri, pet, "blend")
        yield from (fused.data, fused.affine, medmeld.resample(pet, mri, head.transform).data)
        yield medmeld.evaluate(mri, pet, fused, metrics=["ssim"])["ssim"]
        yield medmeld.audit(mri, pet, "blend", regions=mask, rounds=1).other.lost
        yield medmeld.segment(mri, weighting="t1").data

    for found, expected in zip(results(*map(FORMS[form], paths)), results(*map(medmeld.load, paths)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_moved_simpleitk_image_registers_as_moved():
    fixed, moving = (make_phantom(4).mri.to_sitk() for _ in range(2))
    moving.SetOrigin(np.add(moving.GetOrigin(), (20, 0, 0)))
    assert medmeld.register(fixed, moving, mode="rigid").transform[:3, 3] == pytest.approx([-20, 0, 0], abs=0.5)


def test_nibabels_affine_counts_as_it_stands_and_its_scale_once(tmp_path):
    stored = nibabel.Nifti1Image(oblique(2).data, np.eye(4), dtype="i2")
    nibabel.save(stored, tmp_path / "pet.nii")
    held = nibabel.load(tmp_path / "pet.nii")
    held.affine[0, 3] = 20
    scan = medmeld.load(held)
    assert (scan.affine[0, 3], scan.modality, held.header["srow_x"][3]) == (20, "PT", 0)
    np.testing.assert_allclose(scan.data, oblique(2).data, atol=0.01)


def test_time_points_and_pictures_are_read():
    frames = np.stack([np.full((5, 6, 7), level, "f4") for level in (1, 3)])
    joined = SimpleITK.JoinSeries([SimpleITK.GetImageFromArray(frame) for frame in frames])
    for held in (joined, nibabel.Nifti1Image(frames.T, np.eye(4))):
        assert medmeld.load(held, frame=1).data.mean() == 3
    picture = np.arange(12, dtype="u1").reshape(3, 4)
    assert np.array_equal(medmeld.load(Image(picture).to_sitk()).data, picture)


class Unknown:
    spacing = 2, 2, 2

    def __array__(self, dtype=None, copy=None):
        return np.ones((9, 9, 9))


@pytest.mark.parametrize(
    ("held", "cause"),
    [
        (nibabel.Nifti1Image(np.ones((9, 9, 9)), None), "no orientation"),
        (nibabel.AnalyzeImage(np.ones((9, 9, 9)), np.eye(4)), "no orientation"),
        (Unknown(), "would lose its place"),
    ],
)
def test_an_object_whose_geometry_cannot_be_read_is_refused(held, cause):
    with pytest.raises(MedmeldError, match=cause):
        medmeld.register(held, held)
    with pytest.raises(MedmeldError, match="would lose its place"):
        Image(held)


@pytest.mark.parametrize("function", [medmeld.evaluate, medmeld.audit])
def test_two_patients_are_refused_as_fuse_refuses_them(function):
    first, second = (Image(np.eye(40), header={"PatientID": name}) for name in "ab")
    with pytest.raises(MedmeldError, match="different patient IDs"):
        function(first, second, first if function is medmeld.evaluate else "blend")
