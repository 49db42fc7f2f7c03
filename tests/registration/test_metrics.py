from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from benchmarks.known_answers import random_move
from medmeld.phantom import make_phantom
from medmeld.registration.kernels import gaussian, interpolate, matrix_gradient, mutual_information, to_positions
from medmeld.registration.rigid.metrics import EdgeAgreement, MutualInformation
from medmeld.registration.rigid.optimise import match_at
from medmeld.registration.rigid.pyramid import build_pyramid


@pytest.mark.parametrize("kind", [MutualInformation, EdgeAgreement])
def test_the_analytic_gradient_matches_finite_differences(kind):
    phantom = make_phantom(5)
    level = build_pyramid(phantom.mri, phantom.pet)[1]
    metric = kind(level)
    points, score = metric.restricted_to(np.ones(len(metric.points), bool))
    matrix = level.moving.to_voxels @ random_move(phantom.mri, np.random.default_rng(0), 3, 5)
    found = interpolate(level.moving.intensities, to_positions(matrix, points))
    gradient = matrix_gradient(score(found[0])[1], found, points)
    for row in range(3):
        for column, step in enumerate([1e-5, 1e-5, 1e-5, 5e-4]):
            nudge = np.zeros((4, 4))
            nudge[row, column] = step
            up, down = (
                score(interpolate(level.moving.intensities, to_positions(matrix + way, points))[0])[0]
                for way in (nudge, -nudge)
            )
            margin = 0.02 * np.abs(gradient[:, column]).max()
            assert gradient[row, column] == pytest.approx((up - down) / (2 * step), abs=margin)


def test_mutual_information_is_the_entropy_of_a_relabelling_and_zero_for_independence():
    rows = np.repeat(np.arange(4, dtype=np.int32), 4)
    found = np.float32([0.9, 0.1, 0.6, 0.3])[rows]
    assert mutual_information(rows, found, 32)[0] == pytest.approx(np.log(4))
    found = np.tile(np.float32([0.9, 0.1, 0.6, 0.3]), 4)
    assert mutual_information(rows, found, 32)[0] == pytest.approx(0, abs=1e-9)


def test_edge_agreement_runs_from_zero_for_noise_to_one_for_the_same_scan():
    mri = make_phantom(5).mri
    noise = replace(mri, data=np.random.default_rng(0).random(mri.shape, np.float32))
    same, unrelated = (match_at(EdgeAgreement(build_pyramid(mri, other)[1]), np.eye(4)) for other in (mri, noise))
    assert same.value > 0.97
    assert abs(unrelated.value) < 0.05


@given(st.integers(0, 1000), st.tuples(*[st.integers(1, 9)] * 3), st.tuples(*[st.floats(0, 3)] * 3))
def test_the_blur_is_scipys(seed, shape, deviations):
    data = np.random.default_rng(seed).random(shape, np.float32)
    expected = ndimage.gaussian_filter(data, deviations, mode="nearest", truncate=2.5)
    np.testing.assert_allclose(gaussian(data, np.array(deviations)), expected, atol=1e-5)
