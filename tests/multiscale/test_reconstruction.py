"""What holds for every transform."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from medmeld.multiscale.atrous import MAXFLAT, PYR
from medmeld.multiscale.decomposition import TwoScale
from medmeld.multiscale.nsct import Nsct
from medmeld.multiscale.nsst import Nsst, Scale, TightNsst
from medmeld.multiscale.pyramid import Haar, LaplacianPyramid, gaussian_pyramid, laplacian_pyramid

SCALES = (Scale(4, 8), Scale(8, 16), Scale(8, 16))
TRANSFORMS = {
    "nsst": Nsst(PYR, SCALES),
    "periodic nsst": Nsst(MAXFLAT, SCALES, cv2.BORDER_WRAP),
    "tight nsst": TightNsst(MAXFLAT, SCALES),
    "nsct": Nsct(),
    "pyramid": LaplacianPyramid(),
    "haar": Haar(),
    "two-scale": TwoScale(lambda image: ndimage.uniform_filter(image, 5)),
}
each_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
RNG = np.random.default_rng(0)


@each_transform
@given(rows=st.integers(1, 45), columns=st.integers(1, 45))
def test_any_shape_is_reconstructed(transform, rows, columns):
    image = np.random.default_rng(rows).random((rows, columns)) * 255
    original = image.copy()
    np.testing.assert_allclose(transform.inverse(transform.forward(image), image.shape), original, rtol=0, atol=1e-10)
    np.testing.assert_array_equal(image, original)


@each_transform
def test_single_precision_stays_single(transform):
    image = RNG.random((37, 24), np.float32)
    bands = list(transform.forward(image))
    rebuilt = transform.inverse(bands, image.shape)
    assert {band.dtype for band in [*bands, rebuilt]} == {np.dtype(np.float32)}
    np.testing.assert_allclose(rebuilt, image, atol=1e-5)


@each_transform
def test_a_constant_has_no_detail(transform):
    low, *details = transform.forward(np.full((21, 34), 7.0))
    assert np.ptp(low) < 1e-10
    assert max(np.abs(detail).max() for detail in details) < 1e-10


@pytest.mark.parametrize("name", ["nsst", "nsct", "pyramid"])
def test_one_edge_leaves_no_ghost_on_the_other(name):
    image = np.zeros((40, 200))
    image[:, :3] = RNG.random((40, 3))
    for band in TRANSFORMS[name].forward(image):
        assert np.abs(band[:, -2:]).max() < 1e-9


def test_haar_keeps_energy_and_gives_the_textbook_coefficients():
    image = RNG.random((32, 48))
    assert sum((band**2).sum() for band in Haar().forward(image)) == pytest.approx((image**2).sum())
    assert [band.item() for band in Haar(1).forward(np.array([[1.0, 2], [4, 8]]))] == [7.5, -2.5, -4.5, 1.5]


def test_the_pyramid_uses_burt_and_adelsons_kernel():
    def blur(image, gain):
        taps = gain * np.array([1, 4, 6, 4, 1]) / 16
        return ndimage.convolve(image, np.outer(taps, taps), mode="mirror")

    image = RNG.random((20, 26))
    reduced = blur(image, 1)[::2, ::2]
    spread = np.zeros_like(image)
    spread[::2, ::2] = reduced
    np.testing.assert_allclose(gaussian_pyramid(image, 2)[1], reduced, atol=1e-12)
    np.testing.assert_allclose(laplacian_pyramid(image, 2)[0], image - blur(spread, 2), atol=1e-12)
