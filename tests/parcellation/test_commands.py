"""From a T1 and a PET to the table, through each command."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK

import medmeld
from medmeld.parcellation import parcellate
from medmeld.phantom import make_phantom

FAST = "--register", "none", "--method", "blend"


@pytest.fixture
def scans(head, parcellation, tmp_path, monkeypatch):
    """The head in files. Its parcellation is not found anew, except by a batch's own workers."""
    monkeypatch.setattr(parcellate, "fit_atlas", lambda *_: parcellation)
    monkeypatch.chdir(tmp_path)
    medmeld.save(head.t1, "t1.nii")
    medmeld.save(head.pet, "pet.nii")
    return tmp_path


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_saved_labels_keep_their_names_and_give_a_corrected_table(command, scans, head):
    assert command("parcellate", "t1.nii", "-o", "labels.nii.gz").out.split() == ["labels.nii.gz", "labels.tsv"]
    options = "--like", "t1.nii", "--register", "none", "--reference", "cerebellar-cortex", "--fwhm", 6, "--json"
    rows = json.loads(command("measure", "pet.nii", "labels.nii.gz", *options, "--save-corrected", "rbv.nii").out)
    assert rows == json.loads(command("measure", "pet.nii", "--parcellate", *options).out)
    rows = {row["region"]: row for row in rows}
    assert rows["cerebellar-cortex"]["suvr"] == rows["cerebellar-cortex"]["corrected_suvr"] == 1
    assert abs(rows["frontal"]["corrected_mean"] - 10) < abs(rows["frontal"]["mean"] - 10) / 2
    assert rows["Left-parietal"]["asymmetry"] < -0.15 and abs(rows["Left-frontal"]["asymmetry"]) < 0.03
    in_putamen = medmeld.load("rbv.nii").data[medmeld.load("labels.nii.gz").data == 12].mean()
    assert in_putamen == pytest.approx(rows["Left-Putamen"]["corrected_mean"], rel=0.02)


def test_a_result_holds_standard_space_and_reopens_in_suvr(command, scans, head):
    outcome = command("fuse", "t1.nii", "pet.nii", "-o", "f.nii", "--parcellate", "--reference", "pons", *FAST)
    assert outcome.status == 0, outcome.err
    standard = SimpleITK.ReadImage("f.standard.nii.gz")
    field = SimpleITK.DisplacementFieldTransform(
        SimpleITK.ReadImage("f.standard.field.nii.gz", SimpleITK.sitkVectorFloat64)
    )
    theirs = SimpleITK.Resample(SimpleITK.ReadImage("pet.nii"), standard, field)
    assert np.abs(SimpleITK.GetArrayFromImage(theirs) - SimpleITK.GetArrayFromImage(standard)).max() < 0.05

    pons = next(float(row["mean"]) for row in table(scans / "f.measurements.csv") if row["region"] == "Pons")
    shown = medmeld.Study.open("f.nii").pair().other
    assert shown.image.units == "SUVR" and shown.image.data.max() == pytest.approx(head.pet.data.max() / pons)
    (other,) = medmeld.measure("f.nii", medmeld.Image(head.truth == 9, head.t1.affine, "SEG"))
    assert other["suvr"] == pytest.approx(other["mean"] / pons)
    assert command("fuse", "t1.nii", "pet.nii", "-o", "f.nii", "--overwrite", *FAST).status == 0
    assert not [*scans.glob("f.standard*"), *scans.glob("f.labels*")]


def test_every_patient_has_one_scale_of_suvr(scans, head):
    def shown(pet):
        return medmeld.Study(head.t1).add(pet, register="none").parcellate().quantify("cerebellum").pair().other

    usual, other_dose = shown(head.pet), shown(replace(head.pet, data=head.pet.data * 900, units="Bq/ml"))
    assert np.allclose(usual[40], other_dose[40], atol=0.01)
    assert shown(replace(head.pet, data=head.pet.data**2)).window == usual.window == (0, 2.5)


def test_a_tumour_is_measured_against_the_brains_reference(scans, head):
    tumour = medmeld.Image(head.truth == 9, head.t1.affine, "SEG")
    study = (
        medmeld.Study(head.t1).add(head.pet, register="none").add_regions(tumour, on="mri").parcellate().parcellate()
    )
    rows = study.measure(reference="cerebellum")
    (cerebellum,) = (row for row in rows if row["region"] == "cerebellum")
    assert rows[0]["suvr"] == pytest.approx(head.pet.data[tumour.data].mean() / cerebellum["mean"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("measure pet.nii --parcellate", "Name that with --like"),
        ("measure pet.nii --like t1.nii --parcellate --save-corrected c.nii", "Give --fwhm"),
        ("fuse t1.nii pet.nii -o f.nii --reference pons", "Give --parcellate or --regions"),
        ("fuse t1.nii pet.nii -o f.nii --parcellate --fwhm 0", "from 0.3 to 30 mm"),
        ("parcellate t1.nii -o t1.nii --overwrite", "t1.nii"),
    ],
)
def test_a_mistake_gets_its_remedy_and_writes_nothing(command, scans, arguments, cause):
    before = {path: path.read_bytes() for path in scans.iterdir()}
    outcome = command(*arguments.split())
    assert outcome.status == 1 and cause in outcome.err
    assert {path: path.read_bytes() for path in scans.iterdir()} == before


def test_a_bids_cohort_gives_one_table_whoever_is_chosen(command, head, tmp_path):
    for name, mri, pet in (("01", head.t1, head.pet), ("02", make_phantom(8).mri, make_phantom(8).pet)):
        medmeld.save(mri, tmp_path / f"raw/sub-{name}/anat/sub-{name}_T1w.nii")
        medmeld.save(pet, tmp_path / f"raw/sub-{name}/pet/sub-{name}_trc-FDG_pet.nii")
    output = tmp_path / "out"
    batch = "batch", tmp_path / "raw", "-o", output, "--no-reports", *FAST, "--participant-label"
    assert "no PET of sub-03" in command(*batch, "01", "03").err
    assert command(*batch, "02").status == 0
    outcome = command(*batch, "sub-01", "--parcellate", "--reference", "cerebellum", "--fwhm", 6)
    assert outcome.status == 0, outcome.err

    assert [row["id"] for row in table(output / "summary.csv")] == ["sub-01_trc-FDG", "sub-02_trc-FDG"]
    (row,) = (row for row in table(output / "measurements.csv") if row["region"] == "Left-parietal")
    assert (row["participant_id"], row["tracer"], row["side"]) == ("sub-01", "FDG", "left")
    assert float(row["corrected_suvr"]) > float(row["suvr"])
    assert "Left-Putamen" in medmeld.load_regions(output / "sub-01/anat/sub-01_space-T1w_desc-trcFDG_dseg.nii.gz").names
    for name in ("space-MNI152NLin2009cAsym_desc-registered_pet", "space-T1w_desc-corrected_pet"):
        assert all((output / f"sub-01/pet/sub-01_trc-FDG_{name}.{end}").exists() for end in ("nii.gz", "json"))
