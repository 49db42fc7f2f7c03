"""Transform files, against SimpleITK in both directions."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from medmeld import Image, MedmeldError, Transform, load, resample, save
from medmeld.io.dicom.objects import Title
from medmeld.io.dicom.registration import write_registration
from medmeld.io.transforms import transform_from
from medmeld.space.itk import save_transform
from medmeld.space.transforms import Affine, node_positions
from tests.space.examples import GRID, random_field, random_pose, smooth_scan

CENTRE, SHIFT, FLIP = (3, -8, 5), (2, 4, -3), np.array([-1, -1, 1])
POINTS = smooth_scan().geometry.lattice(5)


def euler(is_zyx):
    transform = sitk.Euler3DTransform(CENTRE, 0.1, -0.2, 0.3, SHIFT)
    transform.SetComputeZYX(is_zyx)
    return transform


LINEAR = {
    "affine": sitk.AffineTransform((1.1, 0.1, 0, -0.05, 0.9, 0.2, 0, 0.1, 1), SHIFT, CENTRE),
    "euler": euler(False),
    "euler zyx": euler(True),
    "versor rigid": sitk.VersorRigid3DTransform((1, 2, 3), 0.4, SHIFT, CENTRE),
    "versor": sitk.VersorTransform((1, 2, 3), 0.4, CENTRE),
    "similarity": sitk.Similarity3DTransform(1.2, (3, 1, 2), 0.3, SHIFT, CENTRE),
    "scale": sitk.ScaleTransform(3, (1.1, 0.9, 1.2)),
    "scale versor": sitk.ScaleVersor3DTransform((1.2, 0.8, 1.1), (3, 1, 2), 0.3, SHIFT, CENTRE),
    "skew versor": sitk.ScaleSkewVersor3DTransform((1.2, 0.8, 1), np.arange(6) / 30, (3, 1, 2), 0.3, SHIFT, CENTRE),
    "composed": sitk.ComposeScaleSkewVersor3DTransform((1.2, 0.8, 1), (0.1, 0.2, 0.3), (3, 1, 2), 0.3, SHIFT, CENTRE),
    "translation": sitk.TranslationTransform(3, SHIFT),
}


def their_field():
    field = sitk.GetImageFromArray(random_field(np.random.default_rng(0)).vectors.astype(float) + SHIFT, isVector=True)
    field.SetSpacing((11, 12, 10))
    field.SetDirection(sitk.Euler3DTransform(CENTRE, 0.1, 0, 0.1).GetMatrix())
    field.SetOrigin((-48, -55, -60))
    return field


def assert_same_mapping(path, theirs):
    expected = np.array([theirs.TransformPoint(point) for point in (POINTS * FLIP).tolist()]) * FLIP
    np.testing.assert_allclose(
        transform_from(path, smooth_scan(), smooth_scan()).map_points(POINTS), expected, atol=1e-3
    )


@pytest.mark.parametrize("suffix", [".tfm", ".txt", ".mat", ".h5"])
@pytest.mark.parametrize("kind", LINEAR)
def test_linear_transforms_are_read(tmp_path, kind, suffix):
    sitk.WriteTransform(LINEAR[kind], str(tmp_path / f"t{suffix}"))
    assert_same_mapping(tmp_path / f"t{suffix}", LINEAR[kind])


@pytest.mark.parametrize(
    ("name", "parameters", "fixed"),
    [
        ("QuaternionRigidTransform", "0.1 0.5 0.5 0.7 2 4 -3", "3 -8 5"),
        ("CenteredAffineTransform", "1.1 0.1 0 0 0.9 0.2 0 0.1 1 3 -8 5 2 4 -3", "3 -8 5"),
        ("CenteredEuler3DTransform", "0.1 -0.2 0.3 3 -8 5 2 4 -3", "3 -8 5 0"),
        ("ScaleLogarithmicTransform", "0.1 -0.2 0.3", "3 -8 5"),
        ("ScalableAffineTransform", "1.1 0.1 0 0 0.9 0.2 0 0.1 1 2 4 -3", "3 -8 5"),
        ("FixedCenterOfRotationAffineTransform", "1.1 0.1 0 0 0.9 0.2 0 0.1 1 2 4 -3", "3 -8 5"),
    ],
)
def test_classes_that_simpleitk_only_reads_are_read(tmp_path, name, parameters, fixed):
    # SimpleITK takes these classes only inside a composite.
    lines = "#Insight Transform File V1.0", "Transform: CompositeTransform_double_3_3"
    lines += f"Transform: {name}_double_3_3", f"Parameters: {parameters}"
    (tmp_path / "t.tfm").write_text("\n".join([*lines, f"FixedParameters: {fixed}", ""]))
    assert_same_mapping(tmp_path / "t.tfm", sitk.ReadTransform(tmp_path / "t.tfm"))


def test_ants_results_are_read_as_a_composite_as_a_list_or_by_the_warp_alone(tmp_path):
    theirs = sitk.CompositeTransform([LINEAR["affine"], sitk.DisplacementFieldTransform(their_field())])
    sitk.WriteTransform(theirs, tmp_path / "Composite.h5")
    sitk.WriteTransform(LINEAR["affine"], tmp_path / "a_0GenericAffine.mat")
    for name in ("a_1Warp.nii.gz", "a_1InverseWarp.nii.gz"):
        sitk.WriteImage(their_field(), tmp_path / name)
    assert_same_mapping(tmp_path / "Composite.h5", theirs)
    assert_same_mapping([tmp_path / "a_1Warp.nii.gz", tmp_path / "a_0GenericAffine.mat"], theirs)
    with pytest.warns(UserWarning, match="0GenericAffine.mat is applied too"):
        assert_same_mapping(tmp_path / "a_1Warp.nii.gz", theirs)
    back = sitk.CompositeTransform([sitk.DisplacementFieldTransform(their_field()), LINEAR["affine"].GetInverse()])
    with pytest.warns(UserWarning):
        assert_same_mapping(tmp_path / "a_1InverseWarp.nii.gz", back)


def test_two_transforms_on_the_command_line_are_told_how_to_be_one(command):
    outcome = command("resample", "a", "--like", "b", "-o", "c", "--transform", "warp", "--transform", "affine")
    assert outcome.status == 2 and "antsApplyTransforms" in outcome.err


def foreign_field(path, vectors, intent, name, kind=0):
    image = nibabel.Nifti1Image(np.float32(vectors[:, :, :, None]), GRID.affine)
    image.header.set_intent(intent, name=name)
    image.header["intent_p1"] = kind
    image.to_filename(path)
    return path


@pytest.mark.parametrize(("name", "kind"), [("NREG_TRANS", 0), ("NREG_TRANS", 1), ("Mapping", 0)])
def test_niftyregs_and_spms_fields_are_positions_or_shifts_in_ras(tmp_path, name, kind):
    random, nodes = np.random.default_rng(0), node_positions(GRID)
    truth = random_field(random).then(random_pose(random, 20))
    vectors = truth.map_points(nodes) - kind * nodes
    vectors[0, 0, 0] = np.nan
    found = transform_from(foreign_field(tmp_path / "y.nii", vectors, "vector", name, kind), *[smooth_scan()] * 2)
    assert isinstance(found, Transform) and found.map_points(POINTS) == pytest.approx(
        truth.map_points(POINTS), abs=1e-3
    )


@pytest.mark.parametrize(
    ("intent", "name", "kind", "remedy"),
    [("vector", "NREG_TRANS", 2, "reg_transform"), ("vector", "Velocity", 0, "as ITK"), ("none", "", 0, "as ITK")],
)
def test_vectors_of_any_other_meaning_are_refused(tmp_path, intent, name, kind, remedy):
    path = foreign_field(tmp_path / "u.nii", np.zeros((*GRID.shape, 3)), intent, name, kind)
    with pytest.raises(MedmeldError, match=remedy):
        resample(smooth_scan(), smooth_scan(), path)


@pytest.mark.parametrize("name", ["t.tfm", "t.nii.gz", "REG.dcm"])
def test_a_shear_before_a_field_is_exported_as_the_same_transform(tmp_path, name):
    shear, scan = np.eye(4), smooth_scan()
    shear[0, 1:3] = 0.15, -0.1
    chain = Affine(shear).then(random_field(np.random.default_rng(0)))
    if name == "REG.dcm":
        write_registration(chain, scan, scan, tmp_path / name, Title(1, "test"))
    else:
        save_transform(chain, tmp_path / name)
    assert transform_from(tmp_path / name, scan, scan).map_points(POINTS) == pytest.approx(
        chain.map_points(POINTS), abs=0.15
    )


@pytest.mark.parametrize("is_one_grid", [False, True])
@pytest.mark.parametrize("known_by", ["comment", "record"])
def test_a_runs_own_transform_leads_its_way_however_the_scans_are_named(command, tmp_path, is_one_grid, known_by):
    random, first = np.random.default_rng(0), smooth_scan()
    pose, paths = random_pose(random, 4), [tmp_path / name for name in ("a.nii", "b.nii")]
    scans = [Image(data, first.affine, "MR") for data in (first.data, 2 * first.data[not is_one_grid :])]
    for scan, path in zip(scans, paths, strict=True):
        save(scan, path)
    save_transform(Affine(pose), tmp_path / "given.tfm")
    command("fuse", *paths, "--transform", tmp_path / "given.tfm", "--method", "blend", "-o", tmp_path / "run.nii")
    if known_by == "record":
        (tmp_path / "given.tfm").replace(tmp_path / "run.tfm")
    else:
        (tmp_path / "run.json").unlink()
    for inverse in (False, True):
        there = transform_from(tmp_path / "run.tfm", *map(load, paths), inverse=inverse)
        back = transform_from(tmp_path / "run.tfm", *map(load, paths[::-1]), inverse=inverse)
        assert there.matrix == pytest.approx(pose) and back.matrix == pytest.approx(np.linalg.inv(pose))
    assert sitk.ReadTransform(tmp_path / "run.tfm").IsLinear()


def test_a_composite_is_applied_from_its_last_part_even_as_windows_saves_it(tmp_path):
    theirs = sitk.CompositeTransform(
        [LINEAR["euler"], LINEAR["affine"], sitk.DisplacementFieldTransform(their_field())]
    )
    sitk.WriteTransform(theirs, str(tmp_path / "t.tfm"))
    (tmp_path / "T").write_bytes(b"\xef\xbb\xbf" + (tmp_path / "t.tfm").read_bytes().replace(b"\n", b"\r\n"))
    assert_same_mapping(tmp_path / "T", theirs)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_displacement_images_are_read(tmp_path, suffix):
    sitk.WriteImage(their_field(), tmp_path / f"warp{suffix}")
    assert_same_mapping(tmp_path / f"warp{suffix}", sitk.DisplacementFieldTransform(their_field()))


def test_a_nifti_of_displacement_intent_is_read_as_itk_reads_it(tmp_path):
    sitk.WriteImage(their_field(), tmp_path / "vector.nii")
    image = nibabel.load(tmp_path / "vector.nii")
    image.header.set_intent("displacement vector")
    image.to_filename(tmp_path / "warp.nii")
    assert_same_mapping(tmp_path / "warp.nii", sitk.DisplacementFieldTransform(sitk.ReadImage(tmp_path / "warp.nii")))


@pytest.mark.parametrize("name", ["warp.tfm", "warp.nii.gz"])
def test_simpleitk_applies_a_saved_field_to_give_our_result(tmp_path, name):
    random, scan, path = np.random.default_rng(0), smooth_scan(), tmp_path / name
    chain = random_field(random).then(Affine(random_pose(random, 5)))
    save_transform(chain, path)
    save(scan, tmp_path / "scan.nii")
    theirs = sitk.ReadTransform(path) if name.endswith("tfm") else sitk.DisplacementFieldTransform(sitk.ReadImage(path))
    result = sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(tmp_path / "scan.nii"), theirs)).T
    np.testing.assert_allclose(result, resample(scan, scan, chain).data, atol=1e-4)
    np.testing.assert_allclose(result, resample(scan, scan, path).data, atol=1e-4)


def bad_files(folder):
    def written(name, transform):
        sitk.WriteTransform(transform, str(folder / name))
        return (folder / name).read_text("latin-1")

    text = written("good.tfm", LINEAR["affine"])
    written("flat.tfm", sitk.Euler2DTransform())
    written("spline.tfm", sitk.BSplineTransform(3))
    written("singular.tfm", sitk.AffineTransform((1, 0, 0, 1, 0, 0, 0, 0, 1), SHIFT))
    (folder / "short.tfm").write_text(text[: text.index("0.9")])
    (folder / "nan.tfm").write_text(text.replace("0.9", "nan"))
    (folder / "comma.tfm").write_text(text.replace("0.9", "0,9"))
    (folder / "flirt.mat").write_text("1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n")
    (folder / "empty.tfm").touch()
    save(smooth_scan(), folder / "scan.mha")
    nibabel.Nifti1Image(np.zeros((*GRID.shape, 3)), GRID.affine).to_filename(folder / "fnirt.nii")
    sitk.WriteImage(their_field()[:3, :4, :4], folder / "small.nii")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("flat.tfm", "2 dimensions"),
        ("spline.tfm", "BSplineTransform"),
        ("singular.tfm", "flattens"),
        ("short.tfm", "4 numbers where 12"),
        ("nan.tfm", "not finite"),
        ("comma.tfm", "0,9"),
        ("flirt.mat", "not an ITK transform"),
        ("empty.tfm", "not an ITK transform"),
        ("scan.mha", "a displacement has 3"),
        ("fnirt.nii", "as ITK writes"),
        ("small.nii", "covers only"),
        ("absent.tfm", "no such file"),
    ],
)
@pytest.mark.parametrize("verb", ["fuse", "resample"])
def test_a_bad_transform_gets_one_error_and_nothing_is_written(command, tmp_path, verb, name, cause):
    bad_files(tmp_path)
    scan, output = tmp_path / "scan.mha", tmp_path / "out/result.nii"
    outcome = command(
        verb, scan, *["--like"] * (verb == "resample"), scan, "--transform", tmp_path / name, "-o", output
    )
    assert (outcome.status, outcome.err.count("Error: ")) == (1, 1)
    assert name in outcome.err and cause in outcome.err
    assert not output.parent.exists()


def test_the_command_carries_a_float_mask_there_and_back(command, tmp_path):
    random, scan = np.random.default_rng(0), smooth_scan()
    mask = np.zeros(scan.shape, np.float32)
    mask[6:16, 5:15, 5:13] = 5
    nibabel.Nifti1Image(mask, scan.affine).to_filename(tmp_path / "gtv_pet.nii")
    save_transform(random_field(random).then(Affine(random_pose(random, 4))), tmp_path / "t.tfm")
    common = "--like", tmp_path / "gtv_pet.nii", "--transform", tmp_path / "t.tfm", "-o"
    assert command("resample", tmp_path / "gtv_pet.nii", *common, tmp_path / "there.nii").status == 0
    assert command("resample", tmp_path / "there.nii", "--inverse", *common, tmp_path / "back.nii").status == 0
    there, back = (load(tmp_path / name).data for name in ("there.nii", "back.nii"))
    assert np.unique(there).tolist() == np.unique(back).tolist() == [0, 5]
    assert np.sum(back != mask) < 0.2 * np.sum(there != mask)


def test_a_matrix_has_no_image_form(tmp_path):
    with pytest.raises(MedmeldError, match="not a field"):
        save_transform(Affine(np.eye(4)), tmp_path / "warp.nii.gz")
    assert not any(tmp_path.iterdir())
