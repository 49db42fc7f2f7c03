import csv
import io
import json
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from medmeld import Image, load, load_regions, measure, save
from medmeld.cli.app import main
from medmeld.phantom import Tissue, make_phantom
from medmeld.regions.reading import as_regions
from medmeld.space.itk import save_transform
from medmeld.space.transforms import Affine
from tests.regions.drawing import AFFINE, block, scan, structure_set
from tests.unjudged import given_transforms_are_not_judged  # noqa: F401

SHIFT = np.eye(4) + np.eye(4, k=3) * 200
NAMES = "=cmd|' /C calc'!A0", 'GTV "P0042", <b>'
SHOWN = 'GTV "(patient)", <b>'


@pytest.fixture
def study(tmp_path, monkeypatch):
    """An MRI with two regions, and a PET that lies 200 mm away with a lesion of SUV 8 in the second."""
    monkeypatch.chdir(tmp_path)
    uptake = np.ones(scan().shape, np.float32)
    uptake[20:30, 20:30, 4:7] = 8
    save(scan(np.random.default_rng(0).integers(0, 900, uptake.shape, np.int16), "MR", ""), "mri")
    save(
        replace(scan(uptake, affine=SHIFT @ AFFINE), header={"PatientID": "P0042", "FrameOfReferenceUID": "7.7"}), "pet"
    )
    save_transform(Affine(SHIFT), tmp_path / "shift.tfm")
    structure_set("rs", dict(zip(NAMES, (block(2, 9, (2, 4, 6)), block(20, 29, (8, 10, 12))), strict=True)))
    return tmp_path


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_regions_of_the_mri_are_measured_on_the_pet_and_their_names_stay_text(study, command):
    done = command("measure", "pet", "rs", "--like", "mri", "--transform", "shift.tfm", "--json", "-o", "table.csv")
    rows = json.loads(done.out)
    assert [(row["region"], row["mean"], row["units"]) for row in rows] == [(NAMES[0], 1, "SUV"), (SHOWN, 8, "SUV")]
    assert [(row["region"], row["total"]) for row in table(study / "table.csv")] == [
        ("'" + NAMES[0], "0.384"),
        (SHOWN, "4.8"),
    ]
    assert "already exists" in command("measure", "mri", "rs", "-o", "table.csv").err


def test_a_spot_grown_on_the_pet_travels_back_to_the_mri(study, command):
    assert "Spot 1  0.6000" in command("measure", "pet", "--threshold", 4, "--save-regions", "spot").out
    (row,) = json.loads(command("measure", "mri", "spot", "--like", "pet", "--transform", "shift.tfm", "--json").out)
    assert row["mean"] == pytest.approx(load("mri").data[20:30, 20:30, 4:7].mean())
    moved = command("resample", "spot", "--like", "mri", "--transform", "shift.tfm", "-o", "spot.nii.gz")
    assert moved.out.split() == ["spot.nii.gz", "spot.tsv"]
    assert np.array_equal(load_regions("spot.nii.gz").masks(load("mri"))["Spot 1"], load("pet").data > 4)
    picked = command("measure", "pet", "--at", "-25,-25,10", "--like", "mri", "--transform", "shift.tfm", "--json")
    assert json.loads(picked.out)[0]["volume_ml"] == pytest.approx(0.6)


def test_fuse_measures_and_draws_regions_and_keeps_the_patient_out_of_their_names(study, command):
    outputs = "-o", "out.nii", "--report", "out.html", "--preview", "out.png", "--method", "blend"
    done = command("fuse", "mri", "pet", "--transform", "shift.tfm", "--regions", "rs", *outputs)
    assert "0.600 ml, mean 8.00, max 8.00 SUV" in done.err and "out.measurements.csv" in done.out
    rows = json.loads((study / "out.json").read_text())["measurements"]
    assert (
        [row["mean"] for row in rows] == [float(row["mean"]) for row in table(study / "out.measurements.csv")] == [1, 8]
    )
    page = (study / "out.html").read_text()
    assert rows[1]["region"] == 'GTV "(patient)", <b>' and "P0042" not in page and ", &lt;b&gt;" in page
    preview = np.asarray(PIL.Image.open(study / "out.png"))
    assert (preview == (0, 220, 255)).all(axis=2).sum() > 500


@pytest.mark.parametrize(
    ("attributes", "cause"), [({"PatientID": "another"}, "different patients"), ({"frame": "9.9"}, "none of the scans")]
)
def test_fuse_refuses_strange_regions_and_writes_nothing(study, command, attributes, cause):
    structure_set("rs", {"a": block(2, 9, (2,))}, **attributes)
    before = set(study.iterdir())
    done = command("fuse", "mri", "pet", "--regions", "rs", "-o", "out")
    assert done.status == 1 and cause in done.err and set(study.iterdir()) == before


def test_info_lists_regions(study, command):
    assert "RTSTRUCT  " + NAMES[1].replace("P0042", "(patient)") in command("info", "rs").out
    (found,) = json.loads(command("info", study, "--json").out)["regions"]
    assert [(each["name"], each["volume_ml"]) for each in found["regions"]] == [
        (NAMES[0], pytest.approx(0.384)),
        (NAMES[1].replace("P0042", "(patient)"), pytest.approx(0.6)),
    ]


def test_a_batch_gathers_its_measurements_and_redoes_a_case_whose_regions_changed(study, command):
    rows = ["id,anatomical,other,transform,regions,weight_kg", "a,mri,pet,shift.tfm,rs,", "b,mri,pet,shift.tfm,,70"]
    (study / "cohort.csv").write_text("\n".join([*rows, "c,mri,pet,shift.tfm,rs,heavy"]))
    arguments = "batch", "cohort.csv", "-o", "results", "--method", "blend", "--no-reports", "--workers", 1
    done = command(*arguments)
    assert "results/measurements.csv" in done.out and "'heavy' under weight_kg" in done.err
    assert [(row["id"], row["mean"]) for row in table(study / "results/measurements.csv")] == [
        ("a", "1.0"),
        ("a", "8.0"),
    ]
    assert "weight_kg" in table(study / "results/summary.csv")[1]["notes"]
    structure_set("rs", {"new": block(2, 9, (2,))})
    assert "1 fused, 1 already finished" in command(*arguments).err
    assert [row["region"] for row in table(study / "results/measurements.csv")] == ["new"]
    assert "one patient's" in command(*arguments, "--weight-kg", 70).err


def test_like_registers_the_two_scans():
    phantom = make_phantom(voxel_mm=2.5)
    tissues = Image(phantom.labels, phantom.mri.affine)
    rows = measure(phantom.pet, tissues, like=phantom.mri)
    truth = measure(phantom.pet, as_regions(tissues).moved(phantom.transform, phantom.pet, inverse=True))
    lesion = rows.regions.index(str(Tissue.LESION.value))
    assert rows[lesion]["mean"] == pytest.approx(truth[lesion]["mean"], rel=0.05)
    assert measure(phantom.pet, tissues)[lesion]["mean"] < 0.8 * truth[lesion]["mean"]


def test_no_result_is_left_beside_anothers_record(study, command):
    arguments = "fuse", "mri", "pet", "--transform", "shift.tfm", "--method", "blend", "--overwrite", "-o"
    assert command(*arguments, "x.nii.gz", "--regions", "rs").status == 0
    for output in ("x.nrrd", "x"):
        assert "x.nii.gz would lose its record" in command(*arguments, output).err
    assert (study / "x.measurements.csv").exists() and command(*arguments, "x.nii.gz").status == 0
    endings = "json", "nii.gz", "registered.nii.gz", "study", "tfm"
    assert sorted(path.name for path in study.glob("x*")) == [f"x.{ending}" for ending in endings]


def test_a_terminal_without_a_names_letters_still_gets_the_table(study, monkeypatch):
    structure_set("rs", {"Läsion": block(2, 9, (2,))})
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["measure", "mri", "rs"]) == 0 and rb"L\xe4sion" in terminal.buffer.getvalue()


def test_a_mask_that_fits_both_scans_is_asked_about_and_a_manifest_can_answer(study, command):
    uptake, shift = load("pet").data, np.eye(4) + np.eye(4, k=3) * 9
    save(Image(load("mri").data, AFFINE, "MR"), "mri.nii")
    save(Image(uptake, AFFINE, "PT", "SUV"), "pet.nii")
    save(Image(uptake > 2, AFFINE), "spot.nii")
    save_transform(Affine(shift), study / "near.tfm")
    asked = command("fuse", "mri.nii", "pet.nii", "--transform", "near.tfm", "--regions", "spot.nii", "-o", "a.nii")
    assert asked.status == 1 and "--regions-on anatomical or other" in asked.err
    rows = (f"{name},mri.nii,pet.nii,near.tfm,spot.nii,Other\n" for name in ("a", "# b", "#c"))
    (study / "cases.csv").write_text("id,anatomical,other,transform,regions,regions_on\n" + "".join(rows))
    assert command("batch", "cases.csv", "-o", "out", "--method", "blend", "--no-reports").status == 0
    assert [(row["id"], row["mean"]) for row in table(study / "out/measurements.csv")] == [("a", "8.0")]


@pytest.mark.parametrize(
    "flags", [("--onto", "near.nii", "--labels"), ("--like", "near.nii", "--interpolation", "nearest")]
)
def test_resample_takes_pythons_names_and_the_released_ones(study, command, flags):
    save(Image(load("mri").data, AFFINE + np.eye(4, k=3) * 0.3), "near.nii")
    assert "as a label map" in command("resample", "mri", *flags, "-o", "out.nii").err
    assert np.array_equal(load("out.nii").data, load("mri").data)
