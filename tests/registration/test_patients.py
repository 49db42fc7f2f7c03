"""Real scans, against the contours and landmarks that came with them."""

import numpy as np
import pytest

from benchmarks.known_answers import (
    TO_RAS,
    Trial,
    blurred,
    body_points,
    contour_centres,
    crop,
    in_one_frame,
    moved_header,
    random_move,
)
from medmeld import load, register
from medmeld.core.errors import RegistrationError
from medmeld.core.geometry import pose_matrix
from medmeld.space.transforms import as_transform, rigid_part

pytestmark = pytest.mark.filterwarnings("ignore:Doubtful")


def misses_mm(alignment, points, targets):
    return np.linalg.norm(as_transform(alignment.transform).map_points(points) - targets, axis=-1)


def test_the_thighs_tumour_is_found_in_a_whole_body_pet_through_its_ct(shared):
    folder = shared / "data/volumes/thigh-pet-mri"
    pet, ct = load(folder / "pet.zip"), load(shared / "data/tumours/STS_001/ct.nii.gz")
    turns = []
    for name in ("t1", "t2"):
        mri = load(folder / f"{name}.zip")
        found = register(mri, pet, via=ct)
        drawn, target = (contour_centres(folder / f"{each}-contours.dcm")[0] for each in (name, "pet"))
        assert misses_mm(found, drawn, target) < min(8, found.error_mm, found.error_at(drawn))
        assert found.mode == "deformable"
        turns.append(rigid_part(as_transform(found.transform), body_points(mri)[::50])[:3, :3])
    assert np.degrees(np.arccos((np.trace(turns[0] @ turns[1].T) - 1) / 2)) < 10


def test_without_its_ct_the_thigh_is_refused_unless_a_rigid_fit_is_asked_for(shared):
    t1, t2, pet = (load(shared / f"data/volumes/thigh-pet-mri/{name}.zip") for name in ("t1", "t2", "pet"))
    for mri in (t1, t2):
        with pytest.raises(RegistrationError, match="--via"):
            register(mri, pet)
    assert register(t1, pet, mode="rigid").doubtful


def test_a_whole_body_pet_ct_is_left_as_scanned(shared):
    found = register(*(load(shared / f"data/volumes/body-pet-ct/{name}.zip") for name in ("ct", "pet")))
    assert (found.mode, found.doubtful) == ("none", False)


def test_one_patients_ct_is_not_bent_onto_anothers_mri(shared):
    mri, ct = (load(shared / "data/tumours" / name) for name in ("STS_008/mri.nii.gz", "STS_038/ct.nii.gz"))
    with pytest.raises(RegistrationError, match="same anatomy"):
        register(mri, moved_header(ct, pose_matrix(np.eye(3), ct.geometry.centre, mri.geometry.centre)), mode="auto")


def test_two_contrasts_of_one_visit_are_left_alone(shared):
    t1, t2 = (load(shared / f"data/volumes/thigh-pet-mri/{name}.zip") for name in ("t1", "t2"))
    assert register(t1, t2, mode="auto").mode == "none"
    assert Trial(t1, t2, np.eye(4)).error_mm(register(t1, t2, mode="deformable").transform) < 1.5


def test_lung_landmarks_meet_as_closely_as_they_were_placed(shared):
    folder = shared / "data/volumes/lung-ct-pair"
    landmarks = np.loadtxt(folder / "landmarks.csv", delimiter=",", skiprows=1).reshape(-1, 2, 3) * TO_RAS
    found = register(load(folder / "baseline.mha"), load(folder / "followup.mha"), mode="auto")
    misses = misses_mm(found, landmarks[:, 0], landmarks[:, 1])
    # They lie on voxel centres, which alone puts them 1.2 mm apart.
    assert np.median(misses) < 1.3
    assert misses.mean() < 1.7


def test_liver_lesions_meet_in_two_spects(shared):
    folder = shared / "data/volumes/spect-lu177"
    found = register(load(folder / "scan1.zip"), load(folder / "scan2.zip"), mode="auto")
    assert misses_mm(found, *(contour_centres(folder / f"scan{day}-contours.dcm") for day in (1, 2))).max() < 4


@pytest.mark.parametrize("patient", ["002", "003", "012"])
def test_a_hybrid_alignment_is_kept_and_a_move_within_its_frame_is_corrected(shared, patient):
    ct, pet = in_one_frame(*(load(shared / f"data/volumes/sarcoma/STS_{patient}" / name) for name in ("ct", "pet")))
    assert register(ct, pet, mode="auto").mode == "none"
    move = random_move(pet, np.random.default_rng(0), 15, 0)
    trial = Trial(ct, moved_header(pet, move), move)
    found = register(trial.fixed, trial.moving, mode="auto")
    assert trial.error_mm(found.transform) < min(6, found.error_mm)


def test_the_top_of_a_head_is_not_led_astray_by_a_blurred_pet(shared):
    mri, pet = (load(shared / "data/volumes/brain-pet-mri-simulated" / kind) for kind in ("mri", "pet"))
    top = np.flatnonzero((mri.data > mri.data.mean()).any(axis=(0, 1)))[-1]
    slab, pet = crop(mri, np.s_[:, :, top - 60 : top]), crop(pet, np.s_[20:-20, :, 60:])
    for seed in (0, 1, 3):
        trial = Trial(slab, blurred(pet, 12, np.random.default_rng(seed)), np.eye(4))
        found = register(trial.fixed, trial.moving, mode="auto")
        assert trial.error_mm(found.transform) < min(5, found.error_mm)
