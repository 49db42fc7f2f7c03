import json

import nibabel
import pytest

import medmeld
from medmeld.cohort.bids import read_bids
from medmeld.phantom import make_phantom


def test_each_pet_is_paired_with_the_nearest_mri(tmp_path):
    for name in """
        sub-01/anat/sub-01_T2w.nii.gz  sub-01/anat/sub-01_T1w.nii  sub-01/anat/._sub-01_T1w.nii
        sub-01/pet/sub-01_trc-FDG_pet.nii.gz  sub-01/pet/sub-01_trc-PIB_pet.nii.gz  sub-01/pet/sub-01_trc-PIB_pet.json
        sub-02/ses-a/anat/sub-02_ses-a_T1w.nii.gz  sub-02/ses-b/anat/sub-02_ses-b_T1w.nii.gz
        sub-02/ses-b/pet/sub-02_ses-b_pet.nii.gz  sub-02/ses-c/pet/sub-02_ses-c_pet.nii.gz
        sub-03/ses-mr/anat/sub-03_ses-mr_run-1_T1w.nii  sub-03/ses-mr/anat/sub-03_ses-mr_run-2_T1w.nii
        sub-03/ses-pet/pet/sub-03_ses-pet_pet.nii  sub-04/pet/sub-04_pet.nii  sub-05/anat/sub-05_T1w.nii
        derivatives/x/sub-01/pet/sub-01_pet.nii
    """.split():  # noqa: SIM905
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert {case.id: case.problem[:22] or case.anatomical.name for case in read_bids(tmp_path)} == {
        "sub-01_trc-FDG": "sub-01_T1w.nii",
        "sub-01_trc-PIB": "sub-01_T1w.nii",
        "sub-02_ses-b": "sub-02_ses-b_T1w.nii.gz",
        "sub-02_ses-c": "sub-02 has MRI in seve",
        "sub-03_ses-pet": "sub-03_ses-mr_run-1_T1w.nii",
        "sub-04": "sub-04 has no T1w, T2w",
    }


def test_a_folder_without_pet_is_refused(tmp_path):
    with pytest.raises(medmeld.MedmeldError, match="BIDS folder with PET, or a manifest"):
        read_bids(tmp_path)


def test_a_dataset_gets_derivatives(command, tmp_path):
    phantom, output = make_phantom(8), tmp_path / "derivatives/medmeld"
    medmeld.save(phantom.mri, tmp_path / "sub-01/anat/sub-01_T1w.nii.gz")
    medmeld.save(phantom.pet, tmp_path / "sub-01/pet/sub-01_trc-FDG_pet.nii.gz")
    assert "written over" in command("batch", tmp_path, "-o", tmp_path, "--overwrite").err
    outcome = command("batch", tmp_path, "-o", output, "--method", "blend", "--register", "none", "--no-reports")
    assert outcome.status == 0, outcome.err

    assert {path.name.removeprefix("sub-01_trc-FDG_") for path in (output / "sub-01/pet").iterdir()} == {
        *(f"space-T1w_desc-{kind}_pet.{end}" for kind in ("fused", "registered") for end in ("nii.gz", "json")),
        "from-pet_to-T1w_mode-image_xfm.tfm",
        "preview.png",
    }
    description = json.loads((output / "dataset_description.json").read_text())
    assert (description["DatasetType"], description["DatasetLinks"]) == ("derivative", {"raw": "../.."})
    stem = output / "sub-01/pet/sub-01_trc-FDG_space-T1w_desc-"
    sidecar = json.loads(stem.with_name(stem.name + "fused_pet.json").read_text())
    assert sidecar["Sources"][0] == "bids:raw:sub-01/anat/sub-01_T1w.nii.gz"
    fused, registered = (medmeld.load(f"{stem}{kind}_pet.nii.gz") for kind in ("fused", "registered"))
    assert fused.is_colour and registered.shares_grid(phantom.mri) and registered.units == "SUV"


def test_a_derivative_keeps_its_tracer_and_the_times_of_its_frames_and_nobodys_name(command, tmp_path):
    phantom, pet = make_phantom(8), tmp_path / "sub-01/pet/sub-01_pet.nii"
    medmeld.save(phantom.mri, tmp_path / "sub-01/anat/sub-01_T1w.nii")
    pet.parent.mkdir()
    nibabel.Nifti1Image(phantom.pet.data[..., None].repeat(3, 3), phantom.pet.affine).to_filename(pet)
    kept = {"TracerName": "PIB", "TracerRadionuclide": "C11", "TimeZero": "10:00:00", "InjectionStart": 0}
    times = {"FrameTimesStart": [0, 60, 360], "FrameDuration": [60, 300, 600]}
    pet.with_suffix(".json").write_text(json.dumps(kept | times | {"Units": "Bq/mL", "PatientName": "Quux"}))
    options = "--method", "blend", "--register", "none", "--no-reports", "--frame", "1-2"
    assert command("batch", tmp_path, "-o", tmp_path / "derivatives/a", *options).status == 0
    text = next(tmp_path.glob("derivatives/a/sub-01/pet/*registered_pet.json")).read_text()
    assert (kept | {"FrameTimesStart": [60], "FrameDuration": [900]}).items() <= json.loads(text).items()
    assert "Quux" not in text
