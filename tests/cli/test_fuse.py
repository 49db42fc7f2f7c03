import json

import nibabel
import numpy as np
import pytest
import SimpleITK

import medmeld
from medmeld.phantom import make_phantom
from medmeld.study.record import read_record


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    folder, phantom = tmp_path_factory.mktemp("Jane Doe"), make_phantom(voxel_mm=3)
    medmeld.save(phantom.mri, folder / "mri.nii.gz")
    medmeld.save(phantom.pet, folder / "pet.nii.gz")
    return folder / "mri.nii.gz", folder / "pet.nii.gz", phantom


@pytest.fixture
def pictures(tmp_path):
    paths = tmp_path / "a.png", tmp_path / "b.png"
    for path, level in zip(paths, (100, 200), strict=True):
        medmeld.save(np.full((40, 50), level, np.uint8), path)
    return paths


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_refused(outcome, *words):
    assert outcome.status != 0
    assert (outcome.out, outcome.err.count("Error: ")) == ("", 1)
    assert all(word in outcome.err for word in words), outcome.err


def test_a_run_on_volumes_keeps_the_scan_the_transform_and_the_record(command, head, tmp_path):
    mri, pet, phantom = head
    outcome = command("fuse", mri, pet, "-o", tmp_path / "fused.nii.gz")
    assert outcome.status == 0
    assert sorted(outcome.out.splitlines()) == sorted(map(str, tmp_path.iterdir()))

    fused = nibabel.load(tmp_path / "fused.nii.gz")
    assert fused.shape == phantom.mri.shape
    np.testing.assert_allclose(fused.affine, phantom.mri.affine, atol=1e-3)
    fixed, moving, registered = map(SimpleITK.ReadImage, (mri, pet, tmp_path / "fused.registered.nii.gz"))
    again = SimpleITK.Resample(moving, fixed, SimpleITK.ReadTransform(tmp_path / "fused.tfm"))
    assert np.abs(SimpleITK.GetArrayFromImage(again) - SimpleITK.GetArrayFromImage(registered)).mean() < 0.01

    record = read_record(tmp_path / "fused.json")
    assert (record["method"], record["colour_map"], record["inputs"]["other"]["units"]) == ("meld", "brain", "SUV")
    assert phantom.error_mm(np.array(record["registration"]["transform"])) < 1.5
    assert "Jane" not in json.dumps(record)


def test_pictures_give_one_picture(command, pictures, tmp_path):
    assert command("fuse", *pictures, "-o", tmp_path / "new" / "f.png", "--method", "BLEND").status == 0
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["f.png"]
    assert (medmeld.load(tmp_path / "new" / "f.png").data == 150).all()


def test_an_output_is_replaced_only_on_request(command, pictures, tmp_path):
    output = tmp_path / "f.png"
    output.write_text("mine")
    assert_refused(command("fuse", *pictures, "-o", output), "--overwrite")
    assert output.read_text() == "mine"
    assert command("fuse", *pictures, "-o", output, "--overwrite").status == 0
    assert medmeld.load(output).shape == (40, 50)


def test_a_file_beside_the_output_is_guarded_too(command, head, tmp_path):
    (tmp_path / "fused.json").write_text("mine")
    before = contents(tmp_path)
    assert_refused(command("fuse", *head[:2], "-o", tmp_path / "fused.nrrd"), "fused.json", "--overwrite")
    assert contents(tmp_path) == before


def test_a_result_in_another_format_keeps_its_record(command, head, tmp_path):
    quick = *head[:2], "--register", "none", "--method", "blend", "--overwrite", "-o"
    assert command("fuse", *quick, tmp_path / "fused.nii.gz").status == 0
    before = contents(tmp_path)
    for other in ("fused.nrrd", "fused.nii", "fused"):
        assert_refused(command("fuse", *quick, tmp_path / other), "fused.nii.gz would lose its record")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("given", "output"), [("mri.nii", "mri.nii"), ("mri.nii", "mri.nrrd"), (".", "mri.nii")])
def test_no_input_is_replaced_nor_its_sidecar_nor_the_scan_in_its_folder(command, head, tmp_path, given, output):
    medmeld.save(head[2].mri, tmp_path / "mri.nii")
    (tmp_path / "mri.json").write_text('{"Modality": "MR"}')
    before = contents(tmp_path)
    outcome = command("fuse", tmp_path / given, head[1], "-o", tmp_path / output, "--overwrite")
    assert_refused(outcome, "would replace the input")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--method", "magic"], "magic"),
        (["--other-window", "1;2"], "LOW,HIGH"),
        (["--anatomical-window=5,1"], "low value below"),
        (["--colour-map", "tartan"], "tartan"),
        (["--report", "page.pdf"], ".html"),
        (["--preview", "f.png"], "same name"),
        (["--weights", "nowhere.onnx"], "nowhere.onnx"),
        (["--method", "blend", "--device", "cuda"], "not a network"),
        (["--register", "elastic"], "elastic"),
    ],
)
def test_a_bad_option_writes_nothing(command, pictures, tmp_path, monkeypatch, options, complaint):
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    assert_refused(command("fuse", *pictures, "-o", "f.png", *options), complaint)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("content", [None, b"", b"\x89PNG\r\n\x1a\n\0\0", b"a letter"])
def test_a_bad_file_is_named(command, pictures, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.png").write_bytes(content)
    assert_refused(command("fuse", pictures[0], tmp_path / "bad.png", "-o", tmp_path / "f.png"), "bad.png")
    assert not (tmp_path / "f.png").exists()


def test_unequal_pictures_are_named_with_their_sizes(command, pictures, tmp_path):
    medmeld.save(np.zeros((30, 30), np.uint8), tmp_path / "small.png")
    outcome = command("fuse", pictures[0], tmp_path / "small.png", "-o", tmp_path / "f.png")
    assert_refused(outcome, "a.png", "small.png", "40 x 50 and 30 x 30")


def test_the_functional_scan_first_is_refused(command, head, tmp_path):
    assert_refused(command("fuse", head[1], head[0], "-o", tmp_path / "f.nii"), "anatomical scan first")


def test_a_window_may_start_below_zero(command, pictures, tmp_path):
    arguments = "--method", "anatomical", "--anatomical-window", "-100,100"
    assert command("fuse", *pictures, "-o", tmp_path / "f.png", *arguments).status == 0
    assert (medmeld.load(tmp_path / "f.png").data == 255).all()


def test_a_record_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "fused.json").write_text('{"format_version": 99}')
    with pytest.raises(medmeld.MedmeldError, match="newer medmeld"):
        read_record(tmp_path / "fused.json")


@pytest.mark.parametrize(("first", "second", "grid"), [("mri", "pet", "mri"), ("ct", "mri", "ct")])
def test_real_scans_come_back_on_the_anatomical_grid(command, shared, tmp_path, first, second, grid):
    case = shared / "data/volumes/sarcoma/STS_002"
    assert command("fuse", case / first, case / second, "-o", tmp_path / "fused.nii.gz").status == 0
    fused = SimpleITK.ReadImage(tmp_path / "fused.nii.gz")
    source = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(case / grid)))
    assert fused.GetSize() == source.GetSize()
    for corner in ((0, 0, 0), source.GetSize()):
        np.testing.assert_allclose(*(x.TransformIndexToPhysicalPoint(corner) for x in (fused, source)), atol=0.05)
