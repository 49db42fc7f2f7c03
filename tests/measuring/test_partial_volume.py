from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import medmeld
from medmeld.regions.reading import as_regions

FWHM_MM = 6
UPTAKE = {"1": 2, "2": 9, "3": 5}


@pytest.fixture(scope="module")
def ball():
    """A core in a thin shell of two halves, then a gap, and then a hot rind that is not labelled."""
    offsets = np.indices((80, 80, 80)) - 39.5
    radius = np.linalg.norm(offsets, axis=0)
    labels = np.select([radius < 16, (radius < 19) & (offsets[0] < 0), radius < 19], [1, 2, 3]).astype(np.uint8)
    rind = (radius > 23) & (radius < 29)
    uptake = np.array([0, *UPTAKE.values()], np.float32)[labels] + 6 * rind
    mri = medmeld.Image(100 * np.float32((labels > 0) | rind), np.eye(4), "MR")
    return medmeld.Image(labels, np.eye(4), "SEG"), mri, ndimage.gaussian_filter(uptake, FWHM_MM / 2.355)


def scanned(blurred, degrees=0, spacing=(2, 2, 2)):
    affine, shape = np.eye(4), (80 // np.array(spacing)).astype(int)
    affine[:3, :3] = Rotation.from_rotvec([degrees, degrees, 0], degrees=True).as_matrix() * spacing
    affine[:3, 3] = 40 - affine[:3, :3] @ (shape / 2)
    return medmeld.Image(ndimage.affine_transform(blurred, affine, output_shape=shape), affine, "PT", "SUV")


def corrected(pet, labels, mri):
    return medmeld.measure(pet, labels, like=mri, register="none", fwhm_mm=FWHM_MM)


@pytest.mark.parametrize(("degrees", "spacing"), [(0, (2, 2, 2)), (20, (1.5, 2, 3.3))])
def test_the_uptake_of_thin_regions_is_recovered_on_any_grid(ball, degrees, spacing):
    labels, mri, blurred = ball
    rows = corrected(scanned(blurred, degrees, spacing), labels, mri)
    assert {row["region"]: row["corrected_mean"] for row in rows} == pytest.approx(UPTAKE, rel=0.02)
    assert rows[1]["mean"] < 0.6 * UPTAKE["2"]


def test_the_corrected_image_is_sharp_and_keeps_what_the_model_lacks(ball):
    labels, mri, blurred = ball
    spot = np.zeros_like(blurred)
    spot[40, 40, 40] = 500
    image = corrected(scanned(blurred + ndimage.gaussian_filter(spot, FWHM_MM / 2.355)), labels, mri).corrected_image()
    assert image.shares_grid(mri) and image.units == "SUV" and not image.data[labels.data == 0].any()
    assert image.data[labels.data == 2] == pytest.approx(UPTAKE["2"], rel=0.06)
    assert image.data[40, 40, 40] > 1.5 * UPTAKE["1"]


def test_regions_may_overlap_or_be_cut_off_and_voxels_may_be_missing(ball):
    labels, mri, blurred = ball
    (shell,) = as_regions(replace(labels, data=labels.data > 1))
    (far,) = as_regions(medmeld.Image(np.ones((4, 4, 4), bool), np.eye(4) + 70 * np.eye(4, k=3), "SEG"))
    regions = medmeld.Regions((*as_regions(labels), replace(shell, name="shell"), replace(far, name="far")))
    pet = scanned(blurred)
    pet = replace(pet, data=np.where(np.arange(25) == 20, np.nan, pet.data[:30, :, :25]))
    found = {row["region"]: row["corrected_mean"] for row in corrected(pet, regions, mri)}
    assert found.pop("far") is None
    assert found == pytest.approx(UPTAKE | {"shell": 7}, rel=0.03)


@pytest.mark.parametrize("fwhm_mm", [0, -6, 600, float("nan"), "6"])
def test_an_impossible_resolution_is_refused(ball, fwhm_mm):
    with pytest.raises(medmeld.MedmeldError, match="the scan's resolution, from"):
        medmeld.measure(scanned(ball[2]), ball[0], fwhm_mm=fwhm_mm)


def test_a_corrected_mean_below_zero_says_why():
    labels = np.ones((30, 30, 30), np.uint8)
    labels[14:16, 14:16, 14:16] = 2
    # The scan is sharper than it is said to be, so the cold speck is corrected too far.
    pet = medmeld.Image(np.where(labels == 2, 0.5, 5.0), np.diag([2.0, 2, 2, 1]), "PT")
    around, speck = medmeld.measure(pet, medmeld.Image(labels, pet.affine), fwhm_mm=6)
    assert speck["corrected_mean"] < 0 and "below zero" in speck["note"] and around["note"] == ""
