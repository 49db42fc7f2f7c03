import cv2
import numpy as np
import pytest
from scipy import ndimage

from medmeld.multiscale.atrous import MAXFLAT, PYR
from medmeld.multiscale.nsst import Nsst, Scale, TightNsst, shear_filters

SCALES = (Scale(4, 8), Scale(8, 16), Scale(8, 16))


@pytest.fixture(scope="module")
def toolbox(shared):
    """Outputs of the authors' own program."""
    return dict(np.load(shared / "data/nsst-reference/nsst.npz"))


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("name", "pyramid", "scales"), [("pyr", PYR, 3), ("maxflat", MAXFLAT, 2)])
def test_pyramid_bands_match_the_toolbox(toolbox, name, pyramid, scales):
    assert_same(pyramid.split(toolbox["x"].astype(float), scales), toolbox[f"{name}_bands"])


@pytest.mark.parametrize(("size", "directions"), [(8, 4), (16, 8), (8, 8), (16, 16)])
def test_shear_filters_match_the_toolbox(toolbox, size, directions):
    assert_same(shear_filters(size, directions), toolbox[f"shear_n{size}_k{directions}"])


@pytest.mark.parametrize(
    ("variant", "transform"),
    [
        ("sum", Nsst(PYR, SCALES, cv2.BORDER_WRAP)),
        ("sum_zero", Nsst(PYR, SCALES, cv2.BORDER_CONSTANT)),
        ("tight", TightNsst(PYR, SCALES)),
    ],
)
def test_directional_bands_match_the_toolbox(toolbox, variant, transform):
    bands = np.array(list(transform.forward(toolbox["x"].astype(float))))[1:]
    assert_same(bands[[1, 6, 19]], toolbox[f"{variant}_bands"])
    np.testing.assert_allclose((bands**2).sum(axis=(1, 2)), toolbox[f"{variant}_energy"], rtol=1e-9)


@pytest.mark.parametrize(("pyramid", "centre"), [(PYR, 0.3406092167691145), (MAXFLAT, 0.3177420190660832)])
def test_the_low_pass_filter_has_the_published_centre_tap(pyramid, centre):
    assert pyramid.split(np.pad([[1.0]], 20), 1)[0][20, 20] == pytest.approx(centre, abs=1e-14)


def test_every_band_is_the_convolution_of_its_mirrored_scale():
    image = np.random.default_rng(0).random((29, 43))
    expected = [
        ndimage.convolve(detail, taps, mode="reflect")
        for scale, detail in zip(SCALES, PYR.split(image, 3)[1:], strict=True)
        for taps in shear_filters(scale.size, scale.directions)
    ]
    assert_same(list(Nsst(PYR, SCALES).forward(image))[1:], expected)


@pytest.mark.parametrize(("direction", "degrees"), list(enumerate([121, 96, 70, 49, 31, 6, 160, 139])))
def test_a_grating_lands_in_its_direction(direction, degrees):
    rows, columns = np.indices((48, 48))
    grating = np.cos(2.2 * (np.cos(np.radians(degrees)) * columns + np.sin(np.radians(degrees)) * rows))
    bands = list(Nsst(PYR, (Scale(8, 16),)).forward(grating))[1:]
    assert np.argmax([band.std() for band in bands]) == direction
