from dataclasses import replace

import numpy as np
import pytest

from medmeld import Image, load, load_regions, resample
from medmeld.core.geometry import apply_matrix
from medmeld.display.pair import make_pair
from medmeld.report.focus import find_landmarks


def landmarks(body, other, modality="PT", coverage=None, voxel_mm=4):
    """In the image's own axes."""
    affine = np.diag([voxel_mm] * 3 + [1.0])
    pair = make_pair(Image(body * 100.0, affine, "MR"), Image(other, affine, modality, coverage=coverage))
    return [None if voxel is None else tuple(np.roll(voxel, -1).tolist()) for voxel in find_landmarks(pair)]


@pytest.fixture
def body():
    mask = np.zeros((64, 64, 64))
    mask[4:25, 20:61, 10:51] = 1
    return mask


def test_a_lesion_wins_over_a_noisy_voxel_and_missing_data(body):
    uptake = body.copy()
    uptake[8:16, 30:40, 20:30], uptake[10, 33, 25], uptake[20, 55, 45], uptake[0] = 6, 7, 20, np.nan
    start, centre, hottest = landmarks(body, uptake, voxel_mm=1)
    assert centre == pytest.approx((14, 40, 30), abs=1)  # The outline has cells of 4 mm.
    assert start == hottest == (10, 33, 25)
    assert landmarks(body, uptake)[:2] == [(10, 33, 25), (14, 40, 30)]


def test_even_uptake_and_anatomical_pairs_open_on_the_centre(body):
    uptake = body * np.random.default_rng(0).uniform(1, 2, body.shape)
    assert landmarks(body, uptake)[0] == (14, 40, 30)
    assert landmarks(body, uptake, "MR") == [(14, 40, 30), (14, 40, 30), None]


def test_the_centre_is_in_the_body_where_both_scans_have_data(body):
    body[40:61, 20:61, 10:51] = 1
    coverage = np.indices(body.shape)[2] >= 40
    i, j, k = landmarks(body, body, "MR", coverage)[0]
    assert (body[i, j, k], j, k) == (1, 40, 45)


def starts_in(mask, anatomical, other):
    pair = make_pair(anatomical, other)
    return pair.other.stack(mask)[*find_landmarks(pair).start]


@pytest.mark.parametrize("is_field_cut_by_coverage", [False, True])
def test_a_hotter_spot_that_the_field_cuts_is_passed_over(is_field_cut_by_coverage):
    uptake, coverage = np.ones((64, 64, 64)), np.indices((64, 64, 64))[2] < (50 if is_field_cut_by_coverage else 64)
    uptake[8:16, 8:16, 8:16], uptake[40:56, 40:56, 44:] = 5, 30
    start, _, hottest = landmarks(np.ones_like(uptake), uptake * coverage, coverage=coverage)
    assert (uptake[start], uptake[hottest]) == (5, 30)


@pytest.mark.parametrize("place", [(90, 0, -330), (80, 10, 230), (0, -40, 200), (-100, 20, -80)])
@pytest.mark.parametrize("flip", [1, -1])
def test_a_faint_tumour_wins_over_the_brain_heart_kidneys_and_bladder(place, flip):
    affine = np.array([[6 * flip, 0, 0, -200 * flip], [0, 6, 0, -130], [0, 0, 6, -420], [0, 0, 0, 1]])
    x, y, z = apply_matrix(affine, np.indices((68, 44, 170)).T).T

    def ball(middle, radius):
        return (x - middle[0]) ** 2 + (y - middle[1]) ** 2 + (z - middle[2]) ** 2 < radius**2

    body = (x / 170) ** 2 + (y / 110) ** 2 < 1
    organs = 9 * ball((0, 0, 500), 70) + 12 * ball((-45, 30, 180), 45) + 60 * ball((0, 40, -200), 35)
    organs += 14 * ball((65, -50, 20), 30) + 11 * ball((-65, -50, 35), 30)
    tumour = ball(place, 15)
    assert starts_in(tumour, Image(body * 100.0, affine, "MR"), Image(body + organs + 4.0 * tumour, affine, "PT"))


def test_a_speck_does_not_win_over_a_tumour_on_the_midline():
    body, affine = np.ones((60, 40, 40)), np.diag([6.0, 6, 6, 1])
    uptake = body.copy()
    uptake[27:33, 18:24, 18:24], uptake[8:10, 8:10, 8:10] = 9, 2.8
    assert starts_in(
        uptake == 9, Image(body, affine, "MR"), Image(uptake * (np.indices(body.shape)[1] > 3), affine, "PT")
    )


def test_real_patients_open_in_the_tumour_and_not_the_bladder(shared):
    for patient in ("STS_001", "STS_012", "STS_029"):
        mri, pet, tumour = (load(shared / f"data/tumours/{patient}/{name}.nii.gz") for name in ("mri", "pet", "tumour"))
        assert starts_in(resample(tumour, mri, labels=True).data, mri, resample(pet, mri))
    whole_body = load(shared / "data/volumes/thigh-pet-mri/pet.zip")
    tumour = load_regions(shared / "data/volumes/thigh-pet-mri/pet-contours.dcm").masks(whole_body)["GTV_Mass"]
    assert starts_in(tumour, replace(whole_body, modality="MR"), whole_body)
