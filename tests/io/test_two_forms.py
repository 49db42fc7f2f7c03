"""A NIfTI whose qform and sform disagree lies in one place here and may lie in another in ITK."""

import shutil
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from medmeld import Image, load, register, resample, save
from medmeld.core.geometry import Geometry
from medmeld.space.transforms import DisplacementField

SHAPE = (12, 14, 16)
SFORM = np.array([[2.0, 0, 0, -10], [0, 2, 0, -12], [0, 0, 2, -14], [0, 0, 0, 1]])
TURN = np.array([[0.8, -0.6, 0, 25], [0.6, 0.8, 0, -7], [0, 0, 1, 3], [0, 0, 0, 1]])
INNER = np.s_[3:-3, 3:-3, 3:-3]


@pytest.fixture(params=[("mni", "scanner"), ("scanner", "aligned"), ("aligned", "talairach")], ids=str)
def files(request, tmp_path):
    paths = tmp_path / "fixed.nii", tmp_path / "moving.nii"
    for path, code, turn in zip(paths, request.param, (TURN, TURN @ TURN), strict=True):
        file = nibabel.Nifti1Image(np.tensordot([1, 20, 400], np.indices(SHAPE), 1).astype(np.float32), None)
        file.set_sform(SFORM, code)
        file.set_qform(turn @ SFORM, "scanner")
        file.to_filename(path)
    return paths


def in_itk(files, transform):
    fixed, moving = map(sitk.ReadImage, files)
    return sitk.GetArrayFromImage(sitk.Resample(moving, fixed, transform)).T[INNER]


@pytest.mark.parametrize("name", ["matrix.tfm", "field.tfm", "field.nii.gz"])
def test_a_saved_transform_does_the_same_in_itk_and_for_any_scan_in_its_space(files, tmp_path, name):
    fixed, moving = map(load, files)
    transform = np.eye(4) + np.eye(4, k=3) * 1.5
    if "field" in name:
        transform = DisplacementField(np.random.default_rng(0).uniform(0, 0.5, (*SHAPE, 3)), Geometry(SHAPE, SFORM))
    replace(register(fixed, moving, mode="none"), transform=transform).save_transform(path := tmp_path / name)
    right = pytest.approx(resample(moving, fixed, transform).data[INNER], abs=0.5)
    is_image = name.endswith(".gz")
    read = sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64)) if is_image else None
    assert in_itk(files, read or sitk.ReadTransform(path)) == right
    assert resample(moving, fixed, path).data[INNER] == right
    assert resample(Image(moving.data, SFORM), Image(fixed.data, SFORM), path).data[INNER] == right


@pytest.mark.parametrize("name", ["a.tfm", "a.mat"])
def test_itks_own_transform_does_the_same_here(files, tmp_path, name):
    transform = sitk.CenteredTransformInitializer(*map(sitk.ReadImage, files), sitk.Euler3DTransform(), 0)
    sitk.WriteTransform(transform, tmp_path / name)
    ours = resample(load(files[1]), load(files[0]), tmp_path / name)
    assert ours.coverage[INNER].all() and ours.data[INNER] == pytest.approx(in_itk(files, transform), abs=0.5)


def test_another_programs_affine_with_no_centre_does_as_in_itk(files, tmp_path):
    centred = sitk.Euler3DTransform(
        sitk.CenteredTransformInitializer(*map(sitk.ReadImage, files), sitk.Euler3DTransform(), 0)
    )
    transform = sitk.AffineTransform(centred.GetMatrix(), centred.GetTranslation())
    sitk.WriteTransform(transform, tmp_path / "a.tfm")
    ours = resample(load(files[1]), load(files[0]), tmp_path / "a.tfm")
    assert ours.coverage[INNER].all() and ours.data[INNER] == pytest.approx(in_itk(files, transform), abs=0.5)


def test_a_transform_of_the_first_release_is_known_by_its_record_and_keeps_its_meaning(files, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/v1/run/fused.json", tmp_path / "a.json")
    (tmp_path / "a.tfm").write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        "Parameters: 1.0 0.0 0.0 0.0 1.0 0.0 0.0 0.0 1.0 0.0 0.0 2.0\nFixedParameters: 0 0 0\n"
    )
    fixed, moving = map(load, files)
    assert resample(moving, fixed, tmp_path / "a.tfm").data[INNER] == pytest.approx(moving.data[INNER] + 400)


def test_a_result_lies_on_its_scan_here_and_in_itk(files, tmp_path):
    save(resample(load(files[1]), load(files[0])), tmp_path / "result.nii")
    assert load(tmp_path / "result.nii").affine == pytest.approx(SFORM)
    result, fixed = sitk.ReadImage(tmp_path / "result.nii"), sitk.ReadImage(files[0])
    assert result.GetOrigin() + result.GetDirection() == pytest.approx(
        fixed.GetOrigin() + fixed.GetDirection(), abs=1e-4
    )
