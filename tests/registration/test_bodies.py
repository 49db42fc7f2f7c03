"""Deformation, the way through a CT, and what auto chooses, on a generated limb."""

import csv
import json
from dataclasses import replace
from html import escape

import numpy as np
import pytest
import SimpleITK as sitk

from benchmarks.known_answers import Trial, crop, in_one_frame, moved_header, random_move
from medmeld import MedmeldError, load, register, resample, save
from medmeld.core.errors import RegistrationError
from medmeld.core.geometry import LPS_RAS, Geometry
from medmeld.phantom import make_phantom
from medmeld.space.transforms import node_positions
from tests.io.scanners import stack, write
from tests.registration.conftest import BONE, TUMOUR

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def bent(limb):
    return register(limb.mri, limb.ct, mode="auto")


def test_auto_bends_a_body_and_states_an_error_that_holds(limb, bent):
    trial = Trial(limb.mri, limb.ct, limb.truth)
    assert (bent.mode, bent.doubtful) == ("deformable", False)
    assert trial.error_mm(bent.transform) < min(bent.error_mm, 0.5 * trial.error_mm(limb.move))


def test_nothing_folds_bone_stays_rigid_and_the_tumour_keeps_its_size(limb, bent):
    landed = bent.transform.map_points(node_positions(limb.mri.geometry))
    jacobians = np.stack(np.gradient(landed, *limb.mri.spacing, axis=(0, 1, 2)), axis=-1)
    volumes, stretches = np.linalg.det(jacobians), np.linalg.svd(jacobians[limb.labels == BONE], compute_uv=False)
    assert volumes.min() > 0
    assert np.abs(stretches - 1).mean() < 0.02
    assert volumes[limb.labels == TUMOUR].mean() == pytest.approx(1, abs=0.05)


def test_a_small_scan_is_bent_onto_a_larger_one(limb):
    part = crop(limb.mri, np.s_[:, :, 12:34])
    found, trial = register(limb.ct, part, mode="deformable"), Trial(limb.ct, part, limb.truth.inverse())
    assert trial.error_mm(found.transform) < 0.5 * trial.error_mm(np.linalg.inv(limb.move))
    assert found.transform.steps[0].geometry.contains(limb.ct.geometry.corners).all()


def test_another_persons_limb_is_not_bent_to_fit(limb, stranger):
    for mode in ("auto", "deformable"):
        with pytest.raises(RegistrationError):
            register(limb.mri, stranger.ct, mode=mode)


def test_a_head_stays_rigid_and_says_where_its_neck_has_bent():
    head = make_phantom(3.0)
    data = head.ct.data.copy()
    data[:, :, :14] = np.roll(data[:, :, :14], 2, axis=1)
    with pytest.warns(UserWarning, match=r"Near RAS \(.*, -[7-9]\d\)"):
        found = register(head.mri, moved_header(replace(head.ct, data=data), head.transform))
    assert found.mode == "rigid"
    assert head.error_mm(found.transform) < 1.5


def test_a_pet_follows_its_ct_in_one_resampling(limb, bent):
    found = register(limb.mri, limb.pet, mode="auto", via=limb.ct)
    np.testing.assert_array_equal(found.image.data, resample(limb.pet, limb.mri, bent.transform).data)
    assert found.verdict.startswith("Registered with deformation through its CT")
    assert np.mean(found.image.data[limb.labels == TUMOUR] > 3) > 0.95


def test_a_move_between_a_pet_and_its_ct_is_corrected_on_the_way(limb):
    move = random_move(limb.pet, np.random.default_rng(0), 15, 3)
    ct, pet = in_one_frame(limb.ct, moved_header(limb.pet, move))
    found = register(limb.mri, pet, mode="auto", via=ct)
    assert np.mean(found.image.data[limb.labels == TUMOUR] > 3) > 0.9


def test_a_pet_is_never_bent_on_its_own_uptake(limb):
    with pytest.raises(RegistrationError, match=r"never deformed.*--via"):
        register(limb.mri, limb.pet, mode="deformable")
    unnamed = replace(limb.ct, modality="", units="")
    assert register(limb.mri, unnamed, mode="auto").mode == "rigid"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda ct, _: moved_header(ct, random_move(ct, np.random.default_rng(0), 500, 0)), "do not overlap"),
        (lambda ct, _: replace(ct, header={"FrameOfReferenceUID": "1.9"}), "frames of reference differ"),
        (lambda ct, _: replace(ct, header={"PatientID": "B"}), "different patient IDs"),
        (lambda _, pet: pet, "Only a CT or MRI"),
    ],
)
def test_a_ct_that_is_not_the_pets_own_is_refused(limb, change, cause):
    pet = replace(limb.pet, header={"FrameOfReferenceUID": "1.2", "PatientID": "A"})
    with pytest.raises(MedmeldError, match=cause):
        register(limb.mri, pet, mode="auto", via=change(limb.ct, pet))


@pytest.fixture(scope="module")
def files(limb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limb")
    for name in ("mri", "ct", "pet"):
        save(getattr(limb, name), folder / f"{name}.nii")
    return folder


def test_simpleitk_gives_the_commands_result_and_so_does_the_saved_transform(command, files, tmp_path):
    scans, quick = (files / "mri.nii", files / "pet.nii"), ("--method", "blend")
    assert command("fuse", *scans, "--via", files / "ct.nii", "-o", tmp_path / "a.nii", *quick).status == 0
    transform = sitk.ReadTransform(tmp_path / "a.tfm")
    theirs = sitk.GetArrayFromImage(sitk.Resample(*map(sitk.ReadImage, scans[::-1]), transform)).T
    assert transform.GetName() == "DisplacementFieldTransform"
    assert command("fuse", *scans, "--transform", tmp_path / "a.tfm", "-o", tmp_path / "b.nii", *quick).status == 0
    for name in "ab":
        assert np.mean(np.abs(load(tmp_path / f"{name}.registered.nii.gz").data - theirs) > 0.005) < 1e-4
    assert list(json.loads((tmp_path / "a.json").read_bytes())["inputs"]) == ["anatomical", "other", "via"]
    assert "Using the alignment" in command("evaluate", *scans, tmp_path / "a.nii", "--metrics", "entropy").err


def test_the_verdict_is_the_same_everywhere_and_a_manifest_takes_via_and_transform(command, files, tmp_path):
    scans = files / "mri.nii", files / "pet.nii"
    flags = "--via", files / "ct.nii", "--method", "blend", "--report", tmp_path / "a.html"
    outcome = command("fuse", *scans, "-o", tmp_path / "a.nii", *flags)
    verdict = json.loads((tmp_path / "a.json").read_bytes())["registration"]["verdict"]
    assert " mm" in verdict and outcome.err.count(verdict) == 1
    assert escape(verdict) in (tmp_path / "a.html").read_text("utf-8")

    both = ",".join(map(str, scans))
    (tmp_path / "cohort.csv").write_text(f"id,anatomical,other,Via,Transform\nv,{both},{flags[1]},\nt,{both},,a.tfm")
    arguments = "batch", tmp_path / "cohort.csv", "-o", tmp_path / "out", "--method", "blend", "--no-reports"
    assert command(*arguments, "--workers", 1).status == 0
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig") as table:
        through, given = csv.DictReader(table)
    assert (through["verdict"], given["registration"]) == (verdict, "given")
    assert escape(verdict) in (tmp_path / "out/index.html").read_text("utf-8")


def test_a_ct_in_the_pets_folder_is_found_and_used(command, limb, files, tmp_path):
    for series, (scan, slope) in enumerate([(limb.ct, 1), (limb.pet, 0.001)], 1):
        grid = Geometry(scan.shape, LPS_RAS @ scan.affine)
        positions = grid.to_world(np.outer(range(scan.shape[2]), [0, 0, 1]))
        scaling = {"RescaleSlope": slope, "RescaleIntercept": 0, "PixelSpacing": [2, 2]}
        stored, orientation = np.rint(scan.data.T / slope).astype(np.int16), grid.directions.T[:2].ravel()
        slices = stack(stored, positions, orientation, modality=scan.modality, series=series, **scaling)
        write(slices, tmp_path / "study", scan.modality)
    outcome = command("fuse", files / "mri.nii", tmp_path / "study", "-o", tmp_path / "a.nii", "--method", "blend")
    assert "Registered with deformation through its CT" in outcome.err
    assert load(tmp_path / "a.registered.nii.gz").modality == "PT"
