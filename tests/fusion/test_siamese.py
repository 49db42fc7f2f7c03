import numpy as np
import pytest
from scipy import ndimage

import medmeld
from medmeld.core.choices import MethodOptions
from medmeld.fusion.networks.inference import open_network
from medmeld.fusion.networks.siamese import weight_map


@pytest.fixture(scope="module")
def network():
    return open_network("siamese-cnn", MethodOptions())


def texture(shape):
    return ndimage.gaussian_filter(np.random.default_rng(0).random(shape, np.float32), 0.7)


def test_the_sharper_source_gets_the_weight(network):
    sharp = texture((41, 70))
    blurred = ndimage.gaussian_filter(sharp, 2)
    first, second = weight_map(network, np.stack([sharp, blurred]), np.stack([blurred, sharp]))
    assert 0.9 < first.min() <= first.max() <= 1 + 1e-6
    assert 0 <= second.min() <= second.max() < 0.1


def test_two_half_blurred_copies_give_back_the_sharp_picture():
    sharp = texture((64, 96))
    blurred, is_left = ndimage.gaussian_filter(sharp, 2), np.arange(96) < 48
    fused = medmeld.fuse(np.where(is_left, sharp, blurred), np.where(is_left, blurred, sharp), "siamese-cnn")
    assert np.abs(fused - sharp).mean() < 0.1 * np.abs(blurred - sharp).mean()


@pytest.mark.parametrize("shape", [(1, 1), (5, 40), (17, 19)])
def test_a_picture_fused_with_itself_is_unchanged(shape):
    picture = texture(shape)
    np.testing.assert_allclose(medmeld.fuse(picture, picture, "siamese-cnn"), picture, atol=1e-5)
