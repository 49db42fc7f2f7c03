"""What holds for the classical methods in particular."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import medmeld
from medmeld.display.pair import make_pair
from medmeld.fusion.classical.methods import METHODS
from medmeld.fusion.classical.scheme import match_histogram, sample_positions

NAMES = [method.name for method in METHODS]
RNG = np.random.default_rng(0)


def blobs(shape, sigma=1.5):
    noise = ndimage.gaussian_filter(RNG.random(shape), sigma)
    return ((noise - noise.min()) / np.ptp(noise)).astype(np.float32)


def orange(levels):
    return levels[..., None] * np.float32([1, 0.8, 0.3])


def each_but(*names):
    return pytest.mark.parametrize("method", [name for name in NAMES if name not in names])


def grey_picture(path):
    return np.asarray(Image.open(path).convert("L"))


A, B = blobs((2, 45, 52))


@each_but("lsdl")
def test_a_scan_fused_with_itself_comes_back(method):
    np.testing.assert_allclose(medmeld.fuse(A, A, method), A, atol=1e-5)


def test_lsdl_loses_little_of_a_real_slice(shared):
    mri = grey_picture(sorted((shared / "data/atlas/train/ct-mri/mri").iterdir())[20]) / 255
    assert -10 * np.log10(np.mean((medmeld.fuse(mri, mri, "lsdl") - mri) ** 2)) > 35


# The first two are lopsided by design, the next two give their many ties to the first scan, and LSDL learns in order.
@each_but("nihs", "ihs-retina", "nsst-pcnn", "nsst-papcnn", "lsdl")
def test_the_order_of_the_scans_hardly_matters(method):
    assert np.abs(medmeld.fuse(A, B, method) - medmeld.fuse(B, A, method)).mean() < 0.005


@each_but("nihs", "ihs-retina")
def test_what_only_one_scan_shows_arrives(method):
    a, b = A.copy(), B.copy()
    a[:, 26:] = b[:, :26] = 0
    fused = medmeld.fuse(a, b, method)
    for source, side in ((a, np.s_[:, :18]), (b, np.s_[:, 34:])):
        assert np.corrcoef(fused[side].ravel(), source[side].ravel())[0, 1] > 0.9


@pytest.mark.parametrize("name", ["case16_010.png", "case16_016.png", "case33_014.png"])
def test_nsst_papcnn_gives_the_authors_pictures(shared, name):
    ct, mri = (grey_picture(shared / "data/atlas/test/ct-mri" / kind / name) for kind in ("ct", "mri"))
    theirs = grey_picture(shared / "data/nsst-reference/papcnn" / name)
    difference = np.abs(medmeld.fuse(ct, mri, "nsst-papcnn").astype(int) - theirs)
    assert difference.max() <= 1
    assert np.count_nonzero(difference) < 50


def test_the_anatomy_is_stretched_over_the_range_of_the_colours():
    colours = orange(0.2 + 0.6 * B)
    intensity = colours.mean(axis=2)
    expected = (A - A.min()) / np.ptp(A) * np.ptp(intensity) + intensity.min()
    np.testing.assert_allclose(medmeld.fuse(0.1 + A / 2, colours, "nihs").mean(axis=2), expected, atol=1e-5)


def test_histogram_matching_keeps_order_and_black():
    anatomy, intensity = np.float32([0.3, 0, 0.1, 0.2, 0.2]), np.float32([0.5, 0.6, 0.7, 0.8, 1])
    np.testing.assert_allclose(match_histogram(anatomy, intensity)(anatomy), [1, 0, 0.6, 0.8, 0.8])


@pytest.mark.parametrize("method", ["nsst-pcnn", "nsst-icm"])
def test_the_guard_keeps_near_black_from_becoming_vivid(method):
    colours = np.zeros((*A.shape, 3), np.float32)
    colours[..., 1], colours[0, 0] = 2 / 255, 1
    guarded, bare = (np.ptp(medmeld.fuse(A, colours, method, colour_guard=on), axis=2) for on in (True, False))
    assert guarded.max() < 3 / 255
    assert bare.max() > 0.5


@each_but()
def test_a_stack_of_one_slice_repeated_is_fused_as_the_picture_is(method):
    a, b = A[:24, :30], orange(B[:24, :30])
    volume = medmeld.fuse(*(np.stack([source] * 2, axis=2) for source in (a, b)), method)
    assert np.abs(volume[:, :, 1] - medmeld.fuse(a, b, method)).mean() < 0.01


@each_but()
def test_uptake_in_one_corner_changes_nothing_far_away_and_faint_noise_stays_faint(method):
    anatomy = np.repeat(blobs((12, 240, 1)), 4, axis=2)
    uptake = np.zeros_like(anatomy)
    uptake[:, :8, 0], uptake[:, :8, 1] = 1, 0.3
    uptake[:, :, 2] = RNG.random(anatomy.shape[:2]) / 255
    far = medmeld.fuse(anatomy, orange(uptake), method)[:, 180:]
    assert np.abs(far - far[:, :, 3:]).mean(axis=(0, 1, 3)).max() < 0.01


def test_the_sample_finds_a_scan_that_fills_few_slices():
    anatomy = medmeld.Image(blobs((16, 16, 300)), np.eye(4))
    other = replace(anatomy, data=anatomy.data * (np.arange(300) == 171))
    positions = sample_positions(make_pair(anatomy, other))
    assert 171 in positions
    assert 4 <= len(positions) <= 10
