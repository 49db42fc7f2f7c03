import json

import nibabel
import numpy as np
import pytest

from medmeld import Dosing, load

F18 = 6586.2
# 70 kg and 280 MBq, one half-life before the scan: 2,000 Bq/ml is an SUV of 1.
FIELDS = {"Units": "Bq/mL", "TracerRadionuclide": "F18", "BodyWeight": 70, "TimeZero": "11:49:46"}
FIELDS |= {"InjectedRadioactivity": 280, "InjectedRadioactivityUnits": "MBq", "InjectionStart": -F18}
FIELDS |= {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0, "FrameTimesStart": [0], "FrameDuration": [60]}
# As dcm2niix writes it, with DICOM's own fields.
CONVERTED = dict.fromkeys(FIELDS) | {"Modality": "PT", "Units": "BQML", "PatientWeight": 70, "FrameDuration": [60]}
CONVERTED |= {"RadionuclideTotalDose": 280e6, "RadionuclideHalfLife": F18, "DecayCorrection": "START"}
CONVERTED |= {"RadiopharmaceuticalStartTime": "10:00:00"}


def pet(folder, value=2000, name="sub-1/pet/sub-1_trc-FDG_pet.nii", **changes):
    path = folder / name
    path.parent.mkdir(parents=True)
    nibabel.Nifti1Image(np.ones((3, 3, 3, 1), np.float32) * np.float32(value), np.eye(4)).to_filename(path)
    path.with_suffix(".json").write_text(json.dumps({k: v for k, v in (FIELDS | changes).items() if v is not None}))
    return path


@pytest.mark.parametrize(
    ("value", "changes"),
    [
        (2000, {}),
        (2, {"Units": "kBq/cc", "TracerRadionuclide": "^18^F"}),
        (2000 / 37, {"Units": "nCi/mL", "InjectedRadioactivity": 280 / 37, "InjectedRadioactivityUnits": "mCi"}),
        (4000, {"InjectionStart": 0, "TracerRadionuclide": None}),
        (4000, {"InjectionStart": 0, "FrameTimesStart": [3600]}),
        (4000, CONVERTED | {"DecayCorrection": "ADMIN"}),
        (2000, CONVERTED | {"SeriesTime": "11:49:46", "AcquisitionTime": "12:10:00.000000"}),
        (2000, CONVERTED | {"SeriesTime": "14:00:00", "AcquisitionTime": "11:49:46"}),
        (2000, CONVERTED | {"AcquisitionTime": "12:39:46", "DecayFactor": [2 ** (3030 / F18)]}),
        (2000, {"InjectionStart": 0, "RadiopharmaceuticalStartTime": "100000.00"}),
        (4000, {"ImageDecayCorrectionTime": -F18}),
        (2000, {"ImageDecayCorrected": False, "FrameTimesStart": [-30]}),
        (2000, {"BodyWeight": "n/a", "PatientWeight": "70"}),
        (1, {"Units": "g/mL", "BodyWeight": None}),
    ],
)
def test_every_way_of_describing_one_scan_gives_the_same_suv(tmp_path, value, changes):
    volume = load(pet(tmp_path, value, **changes))
    assert (volume.modality, volume.units, volume.data.max()) == ("PT", "SUV", pytest.approx(1, rel=1e-4))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"BodyWeight": None}, "weight"),
        ({"BodyWeight": 70000}, "weight"),
        ({"InjectedRadioactivityUnits": None}, "dose"),
        ({"InjectionStart": None}, "time of injection"),
        ({"InjectionStart": 0}, "starts at the injection"),
        (CONVERTED, "time of injection"),
        ({"TracerRadionuclide": "X99"}, "half-life"),
        ({"ImageDecayCorrected": None}, "how decay was corrected"),
        ({"AttenuationCorrection": "none"}, "attenuation"),
        ({"InjectionStart": -9e5}, "do not fit"),
    ],
)
def test_an_incomplete_sidecar_keeps_its_units_and_says_why(tmp_path, changes, reason):
    volume = load(pet(tmp_path, **changes))
    assert (volume.units, volume.data.max()) == ("Bq/ml", 2000) and reason in volume.notes[-1]


def test_typed_values_complete_a_sidecar(tmp_path):
    typed = Dosing(weight_kg=70, injected="10:00", height_cm=175, sex="F")
    volume = load(pet(tmp_path, BodyWeight=None, InjectionStart=None), dosing=typed, lean_mass=True)
    assert (volume.units, volume.data.max()) == ("SUL", pytest.approx(45.2 / 70, rel=1e-3))


def test_fields_are_inherited_from_above_and_the_nearest_wins(tmp_path):
    path = pet(tmp_path, [2000, 6000], **dict.fromkeys(FIELDS.keys() - {"BodyWeight"}))
    (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "pet.json").write_text(json.dumps(FIELDS | {"BodyWeight": 7}))
    (tmp_path / "trc-FDG_pet.json").write_text(json.dumps({"FrameDuration": [30, 10]}))
    (tmp_path / "trc-PIB_pet.json").write_text(json.dumps({"Units": "kBq/mL"}))
    volume = load(path, frame="mean")
    assert (volume.units, volume.data.max()) == ("SUV", pytest.approx(1.5))


def test_an_injection_that_a_converter_did_not_know_is_typed_in(tmp_path):
    assert load(pet(tmp_path, InjectionStart=0), dosing=Dosing(injected="10:00")).data == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize(
    "tables",
    [
        {"participants.tsv": "participant_id\tbody_weight\nsub-10\t99\nsub-1\t70\n"},
        {"participants.tsv": "participant_id\tbody_weight\nsub-1\t7.00E+01\n"},
        {
            "participants.tsv": "participant_id\tweight\nsub-1\t154.324\n",
            "participants.json": '{"weight": {"Units": "lbs"}}',
        },
        {
            "participants.tsv": "participant_id\tbody_weight\nsub-1\t50\n",
            "sub-1/sub-1_sessions.tsv": "session_id\tbody_weight\nses-a\t60\nses-b\t70,0\n",
        },
        {
            "participants.tsv": "participant_id\tbody_weight\nsub-1\t70\n",
            "sub-1/sub-1_sessions.tsv": "session_id\tbody_weight\nses-b\tn/a\n",
        },
    ],
)
def test_the_weight_comes_from_the_session_or_else_the_participant(tmp_path, tables):
    path = pet(tmp_path, BodyWeight=None, name="sub-1/ses-b/pet/sub-1_ses-b_pet.nii")
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    assert (load(path).units, load(path).data.max()) == ("SUV", pytest.approx(1, rel=1e-4))


def test_a_table_that_cannot_be_read_costs_only_the_suv(tmp_path):
    path = pet(tmp_path, BodyWeight=None)
    (tmp_path / "participants.tsv").write_text("subject\tweight\n1\t70\n")
    assert load(path).units == "Bq/ml"
