import warnings
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.known_answers import crop, error_mm, in_one_frame, moved_header, moved_voxels, random_move
from medmeld import Image, MedmeldError, load, register, resample, save
from medmeld.core.errors import RegistrationError
from medmeld.phantom import make_phantom
from medmeld.registration.rigid import starts
from medmeld.system.threads import thread_limit

# A doubtful result warns, and so fails any test that does not expect it.
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(3.0, seed=1)


@pytest.fixture(scope="module")
def alignment(phantom):
    return register(phantom.mri, phantom.pet)


def test_the_pet_comes_back_in_its_own_units(phantom, alignment):
    assert phantom.error_mm(alignment.transform) < min(0.5, alignment.error_mm)
    assert (alignment.mode, alignment.doubtful) == ("rigid", False)
    assert 0.5 < alignment.quality < 1
    rotation = alignment.transform[:3, :3]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-9)
    assert alignment.image.shares_grid(phantom.mri)
    assert (alignment.image.modality, alignment.image.units) == ("PT", "SUV")
    hottest = np.unravel_index(alignment.image.data.argmax(), phantom.mri.shape)
    assert np.linalg.norm((phantom.mri.affine @ [*hottest, 1])[:3] - phantom.lesion) < 4


@pytest.mark.parametrize("threads", [1, 3])
def test_the_result_is_repeatable_with_any_number_of_threads(phantom, alignment, threads):
    with thread_limit(threads):
        np.testing.assert_array_equal(register(phantom.mri, phantom.pet).transform, alignment.transform)


def test_simpleitk_reproduces_the_image_from_the_saved_transform(phantom, alignment, tmp_path):
    save(phantom.mri, tmp_path / "mri.nii")
    save(phantom.pet, tmp_path / "pet.nii")
    alignment.save_transform(tmp_path / "pet.tfm")
    mri, pet = (sitk.ReadImage(tmp_path / name) for name in ("mri.nii", "pet.nii"))
    theirs = sitk.Resample(pet, mri, sitk.ReadTransform(tmp_path / "pet.tfm"), sitk.sitkLinear)
    np.testing.assert_allclose(sitk.GetArrayFromImage(theirs).T, alignment.image.data, atol=1e-3)
    with pytest.raises(MedmeldError, match="already exists"):
        alignment.save_transform(tmp_path / "pet.tfm")


@pytest.mark.parametrize(("mm", "degrees"), [(1000, 10), (50, 60), (0, 110), (20, 180)])
def test_the_headers_need_be_no_guide(phantom, mm, degrees):
    move = random_move(phantom.pet, np.random.default_rng(degrees), mm, degrees)
    found = register(phantom.mri, moved_header(phantom.pet, move))
    assert phantom.error_mm(np.linalg.solve(move, found.transform)) < 0.5


def with_table(ct):
    data = np.pad(ct.data, ((25, 25), (25, 15), (0, 0)), constant_values=-1000)
    data[10:-10, 18:20] = data[10:-10, 10:12] = 400
    x, y = np.ogrid[: data.shape[0], : data.shape[1]]
    data[np.hypot(x - 55, y - 57) > 55] = -3024
    affine = ct.affine.copy()
    affine[:, 3] = ct.affine @ [-25, -25, 0, 1]
    return replace(ct, data=data, affine=affine)


def in_whole_body(pet):
    random = np.random.default_rng(0)
    trunk = ndimage.gaussian_filter(random.standard_normal((*pet.shape[:2], 200), np.float32), 4)
    trunk = np.pad(np.exp(trunk / trunk.std())[6:-6, 14:-14], ((6, 6), (14, 14), (0, 0)))
    affine = pet.affine.copy()
    affine[:, 3] = pet.affine @ [0, 0, -200, 1]
    return replace(pet, data=np.concatenate([trunk, pet.data], axis=2), affine=affine)


def thick_and_oblique(mri):
    affine = random_move(mri, np.random.default_rng(0), 0, 15) @ mri.affine @ np.diag([1, 1, 2.5, 1])
    return resample(mri, Image(np.empty((*mri.shape[:2], 25), bool), affine))


def in_rgb(pet):
    level = pet.data / pet.data.max()
    return replace(pet, data=(255 * np.stack([level**0.5, level, level**2], axis=-1)).astype(np.uint8))


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param(lambda p: (crop(p.mri, np.s_[:, :, 28:42]), p.pet), id="slab"),
        pytest.param(lambda p: (p.mri, crop(p.pet, np.s_[:, :, 28:48])), id="slab of PET"),
        pytest.param(lambda p: (p.mri, in_whole_body(p.pet)), id="whole body"),
        pytest.param(lambda p: (thick_and_oblique(p.mri), p.pet), id="thick oblique slices"),
        pytest.param(lambda p: (with_table(p.ct), p.pet), id="CT with table and padding"),
        pytest.param(lambda p: (p.mri, in_rgb(p.pet)), id="RGB"),
        pytest.param(lambda p: (p.mri, replace(p.pet, data=np.where(p.pet.data > 0.3, p.pet.data, np.nan))), id="NaN"),
        pytest.param(lambda p: (p.mri, replace(p.pet, data=p.pet.data * np.float32(1e-9))), id="tiny values"),
        pytest.param(lambda p: (replace(p.mri, data=p.mri.data - 32768), p.pet), id="offset values"),
    ],
)
def test_awkward_scans(phantom, pair):
    assert phantom.error_mm(register(*pair(phantom)).transform) < 1


def test_a_single_slice_finds_its_place_in_a_volume(phantom):
    one_slice = crop(phantom.mri, np.s_[:, :, 26:27])
    with warnings.catch_warnings(action="ignore"):
        found = register(one_slice, moved_header(phantom.ct, phantom.transform))
    assert error_mm(one_slice, found.transform, phantom.transform) < 1


def test_blur_is_no_excuse_for_keeping_wrong_headers():
    phantom = make_phantom(6)
    with warnings.catch_warnings(action="ignore"):
        assert phantom.error_mm(register(phantom.mri, phantom.pet).transform) < 2


def test_affine_recovers_scale_and_shear(phantom):
    distortion = np.array([[1.12, 0.05, 0, 0], [0, 0.93, 0.04, 0], [0, 0, 1.08, 0], [0, 0, 0, 1]])
    found = register(phantom.mri, moved_header(phantom.pet, distortion), mode="affine")
    assert found.mode == "affine"
    assert phantom.error_mm(np.linalg.solve(distortion, found.transform)) < 1


@pytest.mark.parametrize("mode", ["rigid", "affine"])
def test_pictures_are_registered_in_their_plane_on_request(mode):
    phantom = make_phantom(2.0)
    mri, pet = phantom.mri.data[:, :, 52], resample(phantom.pet, phantom.mri, phantom.transform).data[:, :, 52]
    moved = np.pad(ndimage.rotate(pet, 25, order=1), ((9, 0), (0, 4)))
    found = register(mri, moved, mode=mode)
    assert np.corrcoef(found.image.data.ravel(), pet.ravel())[0, 1] > 0.98
    np.testing.assert_allclose(found.transform[2], [0, 0, 1, 0], atol=1e-4)


def ball(shape):
    radius = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) / shape - 0.5, axis=-1)
    return ndimage.gaussian_filter((radius < 0.32).astype(np.float32), 1)


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        pytest.param(np.zeros_like, "blank", id="zeros"),
        pytest.param(lambda pet: np.full_like(pet, np.nan), "blank", id="NaN"),
        pytest.param(lambda pet: np.random.default_rng(0).random(pet.shape, np.float32), "same anatomy", id="noise"),
        pytest.param(lambda pet: ball(pet.shape), "same anatomy", id="ball"),
        pytest.param(lambda pet: pet[:2, :2, :2] + np.eye(2, dtype=np.float32), "same anatomy", id="eight voxels"),
        pytest.param(lambda pet: pet[::-1], "mirror image.*left and right", id="left for right"),
        pytest.param(lambda pet: pet[:, ::-1], "mirror image.*front and back", id="front for back"),
        pytest.param(lambda pet: pet[:, :, ::-1], "mirror image.*order of its slices", id="slices reversed"),
    ],
)
def test_a_scan_that_cannot_be_aligned_is_refused(phantom, voxels, cause):
    with pytest.raises(RegistrationError, match=cause):
        register(phantom.mri, replace(phantom.pet, data=voxels(phantom.pet.data)))


def test_auto_checks_a_shared_frame_of_reference_and_corrects_only_a_clear_move(phantom):
    mri, pet = (replace(scan, header={"FrameOfReferenceUID": "1.2"}) for scan in (phantom.mri, phantom.pet))
    aligned = moved_header(pet, np.linalg.inv(phantom.transform))
    same = register(mri, aligned, mode="auto")
    assert (same.mode, same.moved_mm) == ("none", 0)
    assert same.error_mm <= 2
    np.testing.assert_array_equal(same.image.data, resample(aligned, mri).data)
    assert phantom.error_mm(register(mri, pet, mode="auto").transform) < 0.5
    other = register(mri, replace(phantom.pet, header={"FrameOfReferenceUID": "1.3", "StudyID": "7"}), mode="auto")
    assert other.mode == "rigid"
    assert other.image.header == {"FrameOfReferenceUID": "1.2", "StudyID": "7"}


def test_a_hybrid_pair_in_place_is_not_searched_widely_but_its_mirror_image_is_caught(phantom, monkeypatch):
    ct, pet = in_one_frame(phantom.ct, moved_header(phantom.pet, np.linalg.inv(phantom.transform)))
    with pytest.raises(RegistrationError, match="mirror image"):
        register(ct, moved_header(pet, np.diag([-1, 1, 1, 1])), mode="auto")
    monkeypatch.delattr(starts, "rotations")
    assert register(ct, pet, mode="auto").mode == "none"


def test_auto_takes_pictures_as_aligned():
    picture = Image(np.eye(8))
    assert register(picture, picture, mode="auto").image.data is picture.data
    with pytest.raises(MedmeldError, match="differ in size"):
        register(picture, np.eye(9), mode="auto")


def test_bad_requests_are_explained(phantom):
    far = moved_header(phantom.pet, random_move(phantom.pet, np.random.default_rng(0), 1000, 0))
    with pytest.raises(RegistrationError, match="do not overlap"):
        register(phantom.mri, far, mode="none")
    with pytest.raises(MedmeldError, match="two of one kind"):
        register(phantom.mri, np.eye(8))
    with pytest.raises(MedmeldError, match="'elastic'"):
        register(phantom.mri, phantom.pet, mode="elastic")


def test_different_patients_need_permission(phantom):
    mri, ct = replace(phantom.mri, header={"PatientID": "A"}), replace(phantom.ct, header={"PatientID": "B"})
    with pytest.raises(MedmeldError, match="different patient IDs"):
        register(mri, ct, mode="none")
    assert register(mri, ct, mode="none", allow_different_patients=True).image.data is ct.data


def test_the_simulated_pet_comes_back_within_a_third_of_a_millimetre(shared):
    mri, pet = (load(shared / "data/volumes/brain-pet-mri-simulated" / kind) for kind in ("mri", "pet"))
    move = random_move(pet, np.random.default_rng(0), 30, 20)
    assert error_mm(mri, register(mri, moved_voxels(pet, move)).transform, move) < 0.3


def test_two_real_contrasts_agree_both_ways(shared):
    t1, pd = (load(shared / f"data/volumes/head-t1-pd/{name}.nii.gz") for name in ("t1", "pd"))
    there, back = register(t1, pd), register(pd, t1)
    assert there.quality > 0.65
    assert error_mm(t1, back.transform @ there.transform, np.eye(4)) < 0.1


def test_files_with_no_frame_are_kept_as_scanned_only_if_they_are_a_ct_and_its_tracer(shared):
    ct, mri, pet = (load(shared / "data/volumes/sarcoma/STS_012" / name) for name in ("ct", "mri", "pet.nii.gz"))
    np.testing.assert_array_equal(register(ct, pet).transform, np.eye(4))
    # The MRI is of another visit. By way of the CT, its headers leave the tumour 9 mm off.
    with pytest.raises(RegistrationError, match=r"--register none"):
        register(mri, pet)


def test_a_thigh_is_not_a_head(shared, phantom):
    with pytest.raises(RegistrationError, match="same anatomy"):
        register(phantom.mri, load(shared / "data/volumes/sarcoma/STS_012/pet"))
