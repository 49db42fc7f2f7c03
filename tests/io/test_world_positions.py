"""An asymmetric marker keeps its place through every pair of formats. Other libraries write and read the files."""

from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from medmeld import Image, load, save
from tests.io.scanners import brightest, stack, write

FORMATS = (".nii.gz", ".nrrd", ".mha", "")
SHAPE, MARKER = (6, 5, 4), (4, 1, 3)
TO_LPS = np.array([-1, -1, 1])


def affines():
    tilt = Rotation.from_euler("xyz", (4, -7, 11), degrees=True).as_matrix()
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        yield nib.affines.from_matvec(tilt @ (np.eye(3)[:, order] * signs) * (0.5, 0.8, 2), (11, -23, 37))


def write_elsewhere(data, affine, path):
    directions, origin = affine[:3, :3].T * TO_LPS / np.c_[[0.5, 0.8, 2]], affine[:3, 3] * TO_LPS
    if path.suffix == ".gz":
        nib.save(nib.Nifti1Image(data, affine), path)
    elif path.suffix:
        image = sitk.GetImageFromArray(data.T)
        image.SetSpacing((0.5, 0.8, 2))
        image.SetDirection(directions.T.ravel())
        image.SetOrigin(origin)
        sitk.WriteImage(image, path, useCompression=True)
    else:
        write(stack(data.T, [origin + 2 * k * directions[2] for k in range(4)], directions[:2].ravel()), path)


def marker_elsewhere(path):
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path)
    values = sitk.GetArrayFromImage(image)
    index = np.unravel_index(values.argmax(), values.shape)
    assert index[3:] in ((), (0,))
    return image.TransformIndexToPhysicalPoint([int(at) for at in index[2::-1]]) * TO_LPS


@pytest.mark.parametrize("source", FORMATS)
def test_all_48_axis_orders_and_flips_through_every_pair_of_formats(tmp_path, source):
    data = np.zeros(SHAPE, np.int16)
    data[MARKER] = 100
    for number, affine in enumerate(affines()):
        expected = pytest.approx((affine @ [*MARKER, 1])[:3], abs=1e-3)
        write_elsewhere(data, affine, tmp_path / f"in{number}{source}")
        image = load(tmp_path / f"in{number}{source}")
        assert brightest(image) == expected
        for target in (*FORMATS, ".nii"):
            path = tmp_path / f"out{number}{target}"
            save(image, path)
            assert marker_elsewhere(path) == expected, (number, target)


@pytest.mark.parametrize("target", FORMATS)
def test_a_colour_marker_too(tmp_path, target):
    data = np.zeros((*SHAPE, 3), np.uint8)
    data[MARKER] = 200, 100, 50
    for number, affine in enumerate(affines()):
        path = tmp_path / f"out{number}{target}"
        save(Image(data, affine), path)
        expected = pytest.approx((affine @ [*MARKER, 1])[:3], abs=1e-3)
        assert marker_elsewhere(path) == expected and brightest(load(path)) == expected


@pytest.mark.parametrize("target", FORMATS)
def test_a_sheared_volume_comes_back_orthogonal_and_in_place(tmp_path, target):
    data = np.zeros((12, 12, 12), np.float32)
    data[8, 3, 9] = 1.5
    affine = np.array([[1, 0.1, 0.3, 5], [0, -1, -0.4, 6], [0.1, 0, 2, 7], [0, 0, 0, 1]])
    save(Image(data, affine), tmp_path / f"out{target}")
    image = load(tmp_path / f"out{target}")
    directions = image.affine[:3, :3] / image.spacing
    centre = np.average(np.indices(image.shape).reshape(3, -1), axis=1, weights=image.data.ravel())
    assert directions.T @ directions == pytest.approx(np.eye(3), abs=1e-6)
    assert image.affine @ [*centre, 1] == pytest.approx(affine @ [8, 3, 9, 1], abs=0.05)
