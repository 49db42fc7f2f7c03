"""A study in Python: its layers, its numbers, and what it saves."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import medmeld
from medmeld import Image, MedmeldError, RegistrationError, Study
from medmeld.phantom import Tissue, make_phantom
from medmeld.regions.labels import from_labels
from medmeld.space.transforms import Affine, DisplacementField
from tests.regions.drawing import block, scan, structure_set

pytestmark = pytest.mark.filterwarnings("ignore:Doubtful", "ignore:The slices have too few")
SHIFT = np.eye(4) + np.eye(4, k=3) * 200


@pytest.fixture(scope="module")
def head():
    return make_phantom(4, lesion_mm=24)


@pytest.fixture(scope="module")
def tumour(head):
    return from_labels(Image(head.labels == Tissue.LESION, head.mri.affine, "SEG"), {1: "Tumour"})


def in_frame(image, frame, patient="P0042"):
    return replace(image, header={"FrameOfReferenceUID": frame, "PatientID": patient})


def parents(study):
    return {name: layer.parent for name, layer in study.layers.items()}


def test_a_tracer_follows_its_own_ct_whichever_was_added_first(head):
    pet, ct = in_frame(head.pet, "1.2"), in_frame(head.pet_ct, "1.2")
    studies = Study(head.mri).add(pet).add(ct), Study(head.mri).add(ct).align().add(pet)
    for study in studies:
        assert parents(study) == {"mri": None, "pet": "ct", "ct": "mri"}
        assert all(head.error_mm(study[name].alignment.transform) < 1.5 for name in ("pet", "ct"))
        assert "through its CT" in study["pet"].alignment.verdict


def test_a_ct_in_the_pets_folder_is_found_and_held_once(head, tmp_path):
    for name, image in (("pet", head.pet), ("ct", head.pet_ct)):
        medmeld.save(in_frame(image, "1.2"), tmp_path / name)
    assert list(Study(head.mri).add(tmp_path).scans) == ["mri", "pet", "ct"]
    assert list(Study(head.mri).add(tmp_path).add(tmp_path, series="CT", name="low dose").scans) == [
        "mri",
        "pet",
        "low dose",
    ]
    assert list(Study(tmp_path).add(tmp_path).scans) == ["ct", "pet"]
    named = Study(head.mri).add(tmp_path).add(head.ct, name="ct")
    assert named.scans["ct"] is head.ct and parents(named)["pet"] == "ct-2"


def test_regions_that_are_measured_twice_are_held_once(head, tumour):
    study = Study(head.mri).add(head.pet, register="none")
    assert study.measure("pet", tumour) == study.measure("pet", tumour) == study.measure()


def test_a_dose_follows_the_scan_that_it_was_planned_on_and_no_other(head):
    dose = in_frame(replace(head.pet, modality="RTDOSE", units="Gy"), "1.2")
    mri = in_frame(head.mri, "3.4")
    study = Study(mri).add(dose).add(in_frame(head.pet_ct, "1.2"), transform=head.transform)
    assert parents(study)["dose"] == "ct" and np.allclose(study["dose"].alignment.transform, head.transform)
    with pytest.raises(RegistrationError, match="planned on"):
        Study(mri).add(dose).align()


def test_a_scan_that_cannot_be_aligned_is_named_or_left_out_with_what_follows_it(head):
    blank = Image(np.zeros((20, 20, 20), np.float32), np.eye(4), "CT", "HU")
    study = (
        Study(head.mri)
        .add(blank, name="empty")
        .add(head.ct, via="empty", register="none")
        .add(head.ct, register="none")
    )
    with pytest.raises(RegistrationError, match="Cannot align mri with empty"):
        study.align()
    assert list(study.align(leave_out=True).layers) == ["mri", "ct-2"]
    assert "blank" in study.left_out["empty"] and "follows empty" in study.left_out["ct"]


def test_two_patients_are_never_mixed_even_if_the_reference_names_nobody(head):
    study = Study(head.mri).add(in_frame(head.pet, "1.2", "Ann"))
    with pytest.raises(MedmeldError, match="different patient IDs"):
        study.add(in_frame(head.ct, "3.4", "Bob"))
    assert list(study.scans) == ["mri", "pet"]


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda study, head: study.add(head.ct, name="mri"), "a name of its own"),
        (lambda study, head: study.add(head.ct.data), "size of voxel"),
        (lambda study, head: study.add(head.ct, frame=2), "takes no frame"),
        (lambda study, head: study.measure("spect"), "Choose from mri"),
        (lambda study, head: study.fuse(), "needs two layers"),
    ],
)
def test_a_mistake_is_explained(head, act, cause):
    with pytest.raises(MedmeldError, match=cause):
        act(Study(head.mri), head)


def test_python_and_the_command_write_the_same_result(head, tumour, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name, image in (("mri", head.mri), ("pet", head.pet), ("ct", head.pet_ct)):
        medmeld.save(image, f"{name}.nii")
    medmeld.save_regions(tumour, "tumour.seg.nrrd", head.mri)
    flags = "--via", "ct.nii", "--regions", "tumour.seg.nrrd"
    assert command("fuse", "mri.nii", "pet.nii", *flags, "-o", "a.nii").status == 0
    study = Study("mri.nii").add("pet.nii", via="ct.nii")
    rows = study.measure("pet", "tumour.seg.nrrd")
    study.save("b.nii")
    for ending in ("nii", "registered.nii.gz", "tfm", "measurements.csv"):
        assert (tmp_path / f"a.{ending}").read_bytes() == (tmp_path / f"b.{ending}").read_bytes()
    measured = command("measure", "pet.nii", "tumour.seg.nrrd", "--like", "mri.nii", "--via", "ct.nii", "--json")
    assert (
        rows == json.loads(measured.out) == medmeld.measure("pet.nii", "tumour.seg.nrrd", like="mri.nii", via="ct.nii")
    )
    record = json.loads((tmp_path / "b.json").read_text())
    assert {name: layer["parent"] for name, layer in record["layers"].items()} == parents(study)
    assert (record["fused"], record["regions"][0]["layer"]) == (["mri", "pet"], "mri")


@pytest.fixture
def outlined(tmp_path, monkeypatch):
    """An MRI, and 200 mm away a PET with an outline of its own whose name has the patient's ID."""
    monkeypatch.chdir(tmp_path)
    uptake = np.random.default_rng(0).uniform(1, 9, scan().shape).astype(np.float32)
    mri = scan(np.random.default_rng(1).integers(0, 900, uptake.shape, np.int16), "MR", "")
    medmeld.save(replace(in_frame(mri, "7.7"), affine=np.linalg.inv(SHIFT) @ mri.affine), "mri")
    medmeld.save(scan(uptake), "pet")
    structure_set("rs", {"GTV P0042": block(20, 29, (8, 10, 12))})
    return tmp_path


def test_a_result_reopens_by_itself_with_every_layer_bend_window_and_outline(outlined):
    grid = medmeld.load("mri").geometry
    bend = DisplacementField(np.random.default_rng(2).normal(0, 0.2, (*grid.shape, 3)), grid).then(Affine(SHIFT))
    study = Study("mri").add("pet", transform=bend, window=(0, 7), colour_map="hot").add("mri", register="none")
    rows, fused = study.measure("mri-2", "rs"), study.fuse(method="blend")
    study.save("out.nii.gz")
    again = Study.open("out.nii.gz")
    assert parents(again) == parents(study) and again.measure("mri-2") == rows and again.measure() == study.measure()
    assert np.array_equal(again.fusion.image.data, fused.data) and np.array_equal(
        again.fuse(method="blend").data, fused.data
    )
    with zipfile.ZipFile("out.study") as store:
        assert b"P0042" not in store.read("contents.json") and b"7.7" not in store.read("contents.json")


def test_figure_evaluate_and_measure_of_a_result_use_its_alignment_and_regions(outlined, command):
    Study("mri").add("pet", transform=SHIFT)["pet"].alignment.save_transform("shift.tfm")
    flags = "--transform", "shift.tfm", "--regions", "rs", "--method", "blend"
    assert command("fuse", "mri", "pet", *flags, "-o", "out.nii").status == 0
    assert (
        json.loads(command("measure", "out.nii", "--json").out)
        == json.loads((outlined / "out.json").read_text())["measurements"]
    )
    alone, named = (command("evaluate", *scans, "out.nii", "--json").out for scans in ((), ("mri", "pet")))
    assert json.loads(alone)["qabf"] == json.loads(named)["qabf"] > 0
    drawings = []
    for inputs in (("mri", "pet", *flags), ("out.nii",), ("mri", "pet", "out.nii"), ("out.nii", "--regions", "rs")):
        assert command("figure", *inputs, "--dpi", 60, "-o", "a.svg", "--overwrite").status == 0
        drawings.append((outlined / "a.svg").read_text())
    assert len(set(drawings)) == 1 and "GTV (patient)" in drawings[0]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:200] + bytes(99) + data[299:]]
)
def test_a_damaged_study_file_is_named(outlined, command, damage):
    Study("mri").add("pet", transform=SHIFT).save("out.nii")
    (outlined / "out.study").write_bytes(damage((outlined / "out.study").read_bytes()))
    done = command("measure", "out.nii")
    assert done.status == 1 and "Cannot read out.study" in done.err


def test_fuse_needs_no_volume_for_a_report_but_needs_some_output(outlined, command):
    arguments = "fuse", "mri", "mri", "--register", "none", "--method", "blend"
    before = set(outlined.iterdir())
    assert "Nothing is asked for" in command(*arguments).err
    assert command(*arguments, "--report", "a.html", "--preview", "a.png").out.split() == ["a.html", "a.png"]
    assert {path.name for path in set(outlined.iterdir()) - before} == {"a.html", "a.png"}


def test_the_help_leads_with_what_most_people_need(command):
    text = command("fuse", "--help").out
    places = [
        text.index(flag) for flag in ("--report", "--regions", "--via", "--other-series", "--weight-kg", "--device")
    ]
    assert places == sorted(places)


def test_a_reopened_result_gives_the_verdict_that_it_recorded(tmp_path):
    head = make_phantom(4)
    study = Study(head.mri).add(head.pet, via=head.pet_ct)
    study.fuse(method="blend")
    study.save(tmp_path / "result.nii")
    verdicts = [each["pet"].alignment.verdict for each in (study, Study.open(tmp_path / "result.nii"))]
    assert verdicts[0] == verdicts[1] and "through its CT" in verdicts[0]
