import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from medmeld import Image, MedmeldError, resample
from medmeld.system.threads import thread_limit


def shift(x, y=0, z=0):
    matrix = np.eye(4)
    matrix[:3, 3] = x, y, z
    return matrix


def grid(shape, spacing=(1, 1, 1), origin=(0, 0, 0)):
    return Image(np.zeros(shape, np.uint8), shift(*origin) @ np.diag([*spacing, 1.0]))


@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(*[st.integers(1, 9)] * 3),
    order=st.permutations(range(3)),
    flip=st.integers(0, 2),
)
def test_matches_scipy_for_any_pose_and_memory_layout(seed, shape, order, flip):
    random = np.random.default_rng(seed)
    data = np.flip(random.random(shape, np.float32).transpose(order), flip)
    moving = Image(data, np.diag([2.0, -2.5, 3.0, 1.0]))
    onto = replace(grid((9, 8, 7), origin=(-3, -5, -2)), data=np.zeros((9, 8, 7), order="CF"[seed % 2]))
    transform = shift(*random.normal(0, 2, 3))
    transform[:3, :3] = Rotation.from_rotvec(random.normal(0, 0.5, 3)).as_matrix()

    result = resample(moving, onto, transform)

    matrix = np.linalg.inv(moving.affine) @ transform @ onto.affine
    voxels = np.moveaxis(np.indices(onto.shape), 0, -1) @ matrix[:3, :3].T + matrix[:3, 3]
    inside = ((voxels >= -0.5) & (voxels < np.array(data.shape) - 0.5)).all(axis=-1)
    expected = ndimage.affine_transform(data, matrix, output_shape=onto.shape, order=1, mode="nearest")
    np.testing.assert_allclose(result.data, expected * inside, atol=1e-5)
    np.testing.assert_array_equal(True if result.coverage is None else result.coverage, inside)
    assert result.shares_grid(onto)


def test_a_scan_already_on_the_grid_is_not_touched():
    moving = Image(np.arange(24).reshape(2, 3, 4), np.eye(4))
    assert resample(moving, grid((2, 3, 4))).data is moving.data


def test_ct_stays_compact_and_is_surrounded_by_air():
    ct = Image(np.tile(np.int16([0, 101]), (2, 2, 1)), np.eye(4), "CT", "HU")
    result = resample(ct, grid((2, 2, 3), origin=(0, 0, 0.25)))
    assert result.data.dtype == np.int16
    assert result.data[0, 0].tolist() == [25, 101, -1000]
    assert result.coverage[0, 0].tolist() == [True, True, False]


def test_an_unsigned_ct_is_surrounded_by_air_too():
    ct = Image(np.full((2, 2, 2), 40, np.uint16), np.eye(4), "CT", "HU")
    assert resample(ct, grid((2, 2, 3))).data[0, 0].tolist() == [40, 40, -1000]


@pytest.mark.parametrize("dtype", ["bool", "int64", ">i2", "float16"])
def test_counts_of_any_type_are_not_rounded(dtype):
    counts = Image(np.tile([0, 1], (2, 2, 1)).astype(dtype), np.eye(4), "NM")
    result = resample(counts, grid((2, 2, 1), origin=(0, 0, 0.25)))
    assert result.coverage is None
    np.testing.assert_array_equal(result.data, np.float32(0.25))


def test_thick_slices_hold_the_mean_of_what_they_span():
    data = np.random.default_rng(0).random((4, 4, 40), np.float32)
    result = resample(Image(data, np.eye(4)), grid((4, 4, 8), (1, 1, 5), (0, 0, 2)))
    np.testing.assert_allclose(result.data, data.reshape(4, 4, 8, 5).mean(axis=3), atol=1e-6)


def test_nan_and_uncovered_voxels_stay_uncovered():
    data, coverage = np.ones((2, 2, 8), np.float32), np.ones((2, 2, 8), bool)
    data[..., 2], coverage[..., 6:] = np.nan, False
    result = resample(Image(data, np.eye(4), coverage=coverage), grid((2, 2, 7), origin=(0, 0, 1)))
    assert result.data[0, 0].tolist() == [1, 0, 1, 1, 1, 1, 1]
    assert result.coverage[0, 0].tolist() == [True, False, True, True, True, False, False]
    assert np.isnan(data[..., 2]).all()


def test_rgb_pictures_move_channel_by_channel():
    picture = Image(np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8))
    result = resample(picture, picture, shift(2, 1))
    assert result.data.dtype == np.uint8
    np.testing.assert_array_equal(result.data[:4, :4], picture.data[2:, 1:])
    assert result.coverage.sum() == 16


def test_the_number_of_threads_changes_nothing():
    moving, results = Image(np.random.default_rng(0).random((40, 9, 9), np.float32), np.eye(4)), []
    for count in (1, 3):
        with thread_limit(count):
            results.append(resample(moving, moving, shift(0.3, 0.2, 0.1)).data)
    np.testing.assert_array_equal(*results)


def test_bad_requests_are_explained():
    volume = grid((4, 4, 4))
    with pytest.raises(MedmeldError, match="two of one kind"):
        resample(Image(np.zeros((4, 4))), volume)
    with pytest.raises(MedmeldError, match="4 x 4"):
        resample(volume, volume, np.eye(3))


@pytest.mark.parametrize("seed", range(5))
def test_labels_on_a_parallel_grid_are_those_of_one_that_is_all_but_parallel(seed):
    random = np.random.default_rng(seed)
    labels = Image(random.integers(1, 9, (7, 8, 9)), np.eye(4), "SEG")
    affine = np.eye(4)
    affine[:3] = np.column_stack([random.permutation(np.diag(random.uniform(-1.5, 1.5, 3))), random.uniform(0, 6, 3)])
    turned = affine + np.pad(np.full((3, 3), 1e-8), (0, 1))
    with warnings.catch_warnings(action="ignore"):
        parallel, general = (resample(labels, Image(np.ones((6, 9, 11)), each)) for each in (affine, turned))
    assert np.array_equal(parallel.data, general.data) and np.array_equal(parallel.coverage, general.coverage)
