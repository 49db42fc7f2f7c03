"""`medmeld view`: from whatever a user points at to one page."""

import json
import re
import shutil
import stat
import warnings
from dataclasses import replace
from pathlib import Path
from urllib.request import url2pathname

import numpy as np
import pytest

import medmeld
from medmeld import Image
from medmeld.phantom import Tissue, make_phantom
from medmeld.regions.labels import from_labels
from medmeld.study.gathering import gather

pytestmark = pytest.mark.filterwarnings("ignore:The slices have too few", "ignore:Doubtful")
AS_THEY_LIE = "--register", "none"


@pytest.fixture(scope="module")
def head():
    return make_phantom(5, lesion_mm=24)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(scan, folder, frame="1.2", patient="Ann"):
    medmeld.save(replace(scan, header={"PatientID": patient, "FrameOfReferenceUID": frame}), folder)


def layers_of(page):
    settings = json.loads(re.search(r'id="settings"[^>]*>(.*?)</script>', Path(page).read_text())[1])
    return [settings["scans"][key]["name"] for key in settings["layers"]]


def test_a_folder_of_series_zips_copies_and_outlines_gives_one_page(head, command):
    export(head.mri, "disc/mri", "3.4")
    export(head.pet_ct, "disc/ct")
    export(head.pet, "pet")
    shutil.make_archive("disc/later/pet", "zip", "pet")
    medmeld.save(medmeld.load("pet"), "disc/pet.nii")
    medmeld.save(Image(np.zeros((30, 30, 30), np.int16), np.eye(4), "MR"), "disc/t2.nii")
    outline = from_labels(Image(head.labels == Tissue.LESION, head.mri.affine, "SEG"), {1: "Tumour"})
    medmeld.save_regions(outline, "disc/contours", medmeld.load("disc/mri"))
    done = command("view", "disc", "-o", "page.html")
    assert (done.status, done.out, layers_of("page.html")) == (0, "page.html\n", ["MRI", "PET", "CT"]), done.err
    assert re.search(r"PET: disc/later/pet.zip.*through its CT", done.err)
    assert re.search(r"Left out: disc/pet.nii. It is a copy", done.err)
    assert re.search(r"Left out: disc/t2.nii. .*blank", done.err) and "T2 is left out" in Path("page.html").read_text()
    (maximum,) = re.findall(r"Tumour: .* max ([\d.]+) SUV", done.err)
    assert float(maximum) == pytest.approx(head.pet.data.max(), rel=0.01)


def test_without_an_output_the_page_opens_from_a_private_folder(head, command, monkeypatch, tmp_path):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    medmeld.save(head.ct, "ct.nii")
    done = command("view", "ct.nii")
    page = Path(url2pathname(opened[0].removeprefix("file://")))
    assert (done.out, layers_of(page)) == (f"{page}\n", ["CT"])
    assert not page.parent.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    assert command("view", "ct.nii", "-o", "page.html").status == 0 and len(opened) == 1


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (("all/a/mri", "all/a/pet.nii", "all/b/ct", "all/b/pet.nii"), "a"),
        (("all/sub-1_T1w.nii", "all/sub-1_pet.nii", "all/sub-2_ct.nii", "all/sub-2_pet.nii"), "sub-1"),
        (("all/a/mri.nii", "all/a/pet.nii", "all/b/ct.nii", "all/b/pet.nii"), "all/a"),
    ],
)
def test_two_patients_are_never_mixed_whether_ids_subjects_or_folders_part_them(head, command, names, chosen):
    for scan, name in zip((head.mri, head.pet, head.ct, head.pet), names, strict=True):
        export(scan, name, patient=name.split("/")[1])
    refused = command("view", "all", "-o", "page.html", *AS_THEY_LIE)
    assert refused.status == 1 and "may be of 2 patients" in refused.err and not Path("page.html").exists()
    assert command("view", "all", "--patient", chosen, "-o", "page.html", *AS_THEY_LIE).status == 0
    assert layers_of("page.html")[1:] == ["PET"]


def test_an_open_choice_is_asked_or_given(head):
    for number, scan in enumerate((head.mri, replace(head.mri, data=head.mri.data[::-1]), head.ct)):
        export(scan, f"disc/{number}")
    export(head.mri, "disc/other", patient="Bob")
    questions = []

    def last(question, answers):
        questions.append((question, len(answers)))
        return answers.index("Ann") if "Ann" in answers else len(answers) - 1

    gathered = gather("disc", register="none", ask=last)
    assert questions == [("Which patient?", 2), ("Which scan should the others be aligned with?", 2)]
    assert sorted(each.place.name for each in gathered.layers.values()) == ["0", "1", "2"]
    for on in ("disc/2", "CT"):
        assert gather("disc", register="none", patient="Ann", on=on).study.reference.name == "ct"


def test_an_earlier_result_is_no_layer_but_opens_by_itself(head, command):
    medmeld.save(head.mri, "case/mri.nii")
    medmeld.save(head.pet, "case/pet.nii")
    assert command("fuse", "case/mri.nii", "case/pet.nii", "-o", "case/out.nii", *AS_THEY_LIE).status == 0
    for path in ("case", "case/out.nii"):
        done = command("view", path, "-o", "page.html", "--overwrite", *AS_THEY_LIE)
        assert layers_of("page.html") == ["MRI", "PET"] and done.err.count("earlier result") == 2 * (path == "case")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Give a folder"),
        (("missing",), "no such file"),
        (("mask.nii",), "no scan"),
        (("mask.nii", "-o", "a.pdf"), ".html"),
    ],
)
def test_nothing_to_show_is_one_clear_error(head, command, arguments, cause):
    medmeld.save(Image(head.labels, head.mri.affine, "SEG"), "mask.nii")
    done = command("view", *arguments)
    assert (done.status, done.err.count("Error: ")) == (1, 1) and cause in done.err


@pytest.mark.parametrize(
    ("folder", "layers", "outlined"),
    [("sarcoma/STS_002", ["T1", "PET", "CT", "Error of PET"], ["PET", "T1"]), ("ct-hospital-disc", ["CT"], [])],
)
def test_real_folders(command, shared, folder, layers, outlined):
    done = command("view", shared / "data/volumes" / folder, "-o", "page.html")
    assert (layers_of("page.html"), sorted(re.findall(r"Regions on the (\w+)", done.err))) == (layers, outlined)


def test_a_pet_that_the_images_cannot_place_is_shown_only_where_outlines_bear_it_out(shared):
    folder = shared / "data/volumes/thigh-pet-mri"
    assert list(gather(folder / "t1.zip", folder / "pet.zip", *folder.glob("*.dcm")).study.left_out) == ["pet"]
    study = gather(folder).study
    masses = {each.layer: each.on(study.reference, study.layers).masks(study.reference.image) for each in study.regions}
    centres = [np.argwhere(masses[layer]["GTV_Mass"]).mean(axis=0) for layer in ("t1", "pet")]
    assert np.linalg.norm(np.subtract(*centres) * study.reference.image.spacing) < 8
    assert study["pet"].alignment.verdict.startswith("Doubtful. Registered rigidly through the MRI")
    assert study["pet"].alignment.doubtful


def test_a_warning_while_gathering_is_given_but_a_verdict_only_beside_its_scan(head, command, monkeypatch):
    def with_warnings(*paths, **options):
        gathered = gather(*paths, **options)
        for text in ("A region vanished.", gathered.study["pet"].alignment.verdict):
            warnings.warn(text, stacklevel=1)
        return gathered

    monkeypatch.setattr("medmeld.study.gathering.gather", with_warnings)
    medmeld.save(head.mri, "mri.nii")
    medmeld.save(head.pet, "pet.nii")
    done = command("view", "mri.nii", "pet.nii", "-o", "page.html", *AS_THEY_LIE)
    assert re.findall("Warning: (.*)", done.err) == ["A region vanished."]
