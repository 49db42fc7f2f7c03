import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import block_reduce

from medmeld.core.blocks import block_maximum, block_mean
from medmeld.report.focus import hottest_voxels
from medmeld.report.packing import block_picture

sizes = st.tuples(*[st.integers(1, 7)] * 3)


@given(sizes, sizes, st.sampled_from("CF"))
def test_blocks_agree_with_scikit_image(shape, block, order):
    data, factors = np.asarray(np.random.default_rng(0).normal(size=shape), order=order), np.array(block)
    highest = block_reduce(data, block, np.nanmax, cval=np.nan)
    assert block_mean(data, factors) == pytest.approx(block_reduce(data, block, np.nanmean, cval=np.nan), abs=1e-5)
    assert (block_maximum(data, factors) == highest).all()
    voxels = hottest_voxels(data, np.argwhere(np.ones(highest.shape)), factors)
    assert (data[tuple(voxels.T)] == highest.ravel()).all()


@pytest.mark.parametrize("shape", [(7, 23, 31), (7, 23, 31, 3)])
@pytest.mark.parametrize("factors", [(1, 2, 2), (2, 3, 7), (3, 1, 1)])
def test_a_picture_shrinks_to_its_blocks_means(shape, factors):
    picture = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    shrunk, means = (merge(picture, np.array(factors)) for merge in (block_picture, block_mean))
    assert shrunk.shape == means.shape
    assert shrunk[:, :-1, :-1] == pytest.approx(means[:, :-1, :-1], abs=1)
