from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.comparing import place, random_move
from medmeld import Image, MedmeldError, compare
from medmeld.phantom import Tissue, make_phantom

RISE, FALL = np.array([42.0, -25, 25]), np.array([-40.0, 20, 15])


@cache
def head():
    phantom = make_phantom(voxel_mm=3.5)
    grid = phantom.mri.geometry
    places = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    uptake = np.select([phantom.labels == Tissue.GREY, phantom.labels == Tissue.WHITE], [100.0, 35.0])
    return phantom.mri, places - places[uptake > 0].mean(axis=0), uptake


def spect(*foci, seed=0, noise=0.02, blur_mm=5, gain=1):
    mri, places, uptake = head()
    for centre, factor in foci:
        uptake = uptake * np.where(np.linalg.norm(places - centre, axis=-1) < 16, factor, 1)
    mean = ndimage.gaussian_filter(uptake, blur_mm / 3.5)
    counts = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=mean.shape), 0.85)
    return Image(gain * (mean + noise * 10 * np.sqrt(mean) * counts / counts.std()), mri.affine, "NM", "counts")


def offset():
    return head()[0].affine[:3, 3] - head()[1][0, 0, 0]


def test_a_rise_and_a_fall_are_found_in_order_whatever_the_dose_and_the_pose():
    after = spect((RISE, 1.4), (FALL, 0.75), seed=1, gain=3)
    move = random_move(np.random.default_rng(0), after.geometry.centre, 8, 15)
    sides = Image(1 + (head()[1][..., 0] > 0).astype(np.uint8), head()[0].affine)
    rise, fall, *rest = rows = compare(spect(), replace(after, affine=move @ after.affine), regions=sides)
    assert (rows.part, rise["status"], fall["status"], rise["lies_in"], fall["lies_in"]) == (
        "brain",
        "rise",
        "fall",
        "2",
        "1",
    )
    assert np.linalg.norm([place(rise) - offset() - RISE, place(fall) - offset() - FALL], axis=1).max() < 10
    assert 0.2 < rise["change"] < 0.4 and -0.25 < fall["change"] < -0.12 and 8 < rise["volume_ml"] < 30
    assert fall["p_value"] < 0.001 and not rest
    assert rows.difference.data.max() == pytest.approx(rise["z"], rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_the_edge_slight_misalignment_and_another_blur_make_no_cluster(seed):
    before, after = spect(noise=0), spect(noise=0, blur_mm=5.5)
    move = random_move(np.random.default_rng(seed), after.geometry.centre, 1.5, 2)
    assert compare(before, replace(after, affine=move @ after.affine), register="none") == []


def test_a_scan_that_misses_the_crown_makes_no_cluster_there():
    before = spect(noise=0)
    assert compare(before, replace(before, data=before.data[..., :-18]), register="none", part="brain") == []


def test_the_stated_chance_is_about_how_often_noise_alone_makes_a_cluster():
    scans = [spect(seed=seed, noise=0.08) for seed in range(21)]
    firsts = [compare(scans[n], scans[n + 1], register="none")[:1] for n in range(20)]
    chances = np.array([rows[0]["p_value"] if rows else 1 for rows in firsts])
    # Each bound leaves under 1% of a binomial distribution beyond it.
    assert (chances < 0.05).sum() <= 4 and 4 <= (chances < 0.5).sum() <= 16


def test_a_head_takes_a_threshold_only_as_a_body():
    scans = spect((RISE, 8)), spect((RISE, 6), seed=1)
    with pytest.raises(MedmeldError, match="--part body"):
        compare(*scans, threshold=200)
    with pytest.warns(UserWarning, match="not both known to be in SUV"):
        (row,) = compare(*scans, threshold=200, part="body", register="none")
    assert row["change"] == pytest.approx(-0.25, abs=0.03)
