import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_multiotsu

from medmeld.tissue.morphology import close, dilate, distance_to, fill_holes, otsu_thresholds


@given(st.integers(0, 1000), st.sampled_from([(1, 1), (0.7, 1.3), (1, 1, 1), (0.9, 0.9, 2.4)]))
def test_distances_match_scipy_within_their_reach(seed, spacing):
    mask = np.random.default_rng(seed).random((17, 12, 9)[: len(spacing)]) < 0.02
    mask.flat[seed % mask.size] = True
    exact = ndimage.distance_transform_edt(~mask, spacing)
    np.testing.assert_allclose(distance_to(mask, 4.3, spacing), exact.clip(max=4.3), atol=0.01)
    clear = abs(exact - 3.05) > 0.01
    assert (dilate(mask, 3.05, spacing) == (exact <= 3.05))[clear].all()
    assert close(mask, 2, spacing)[mask].all()


def test_a_tube_that_is_open_at_its_ends_is_filled():
    tube = np.zeros((9, 9, 9), bool)
    tube[:, 2:7, 2:7] = True
    hollow = tube.copy()
    hollow[:, 3:6, 3:6] = False
    assert (fill_holes(hollow) == tube).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_otsu_matches_scikit_image(classes):
    random = np.random.default_rng(0)
    values = random.normal(random.choice([30, 70, 100], 20_000), 10)
    np.testing.assert_allclose(otsu_thresholds(values, classes), threshold_multiotsu(values, classes), atol=1.5)
