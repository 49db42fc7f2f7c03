import nibabel as nib
import numpy as np
import pydicom
import pytest

from medmeld import Dosing, MedmeldError, load
from medmeld.io.dicom.export import write_dicom
from tests.io.scanners import enhanced, item, stack, updated, write

HALF_LIFE = 6000
# 70 kg and 280 MBq, one half-life before the scan: 2,000 Bq/ml is an SUV of 1.
TRACER = {"RadionuclideTotalDose": 280e6, "RadionuclideHalfLife": HALF_LIFE, "RadiopharmaceuticalStartTime": "100000"}
SCAN = {"SeriesDate": "20250102", "SeriesTime": "114000", "AcquisitionDate": "20250102", "AcquisitionTime": "114000"}
SCAN |= {"Units": "BQML", "DecayCorrection": "START", "PatientWeight": 70, "PatientSize": 1.75, "PatientSex": "F"}
STORED = np.full((2, 2, 2), 2000, np.int16)


def pet(tracer=None, **scan):
    drug = [item(**TRACER | (tracer or {}))]
    return stack(STORED, modality="PT", RadiopharmaceuticalInformationSequence=drug, **SCAN | scan)


def suv(datasets, folder):
    volume = load(write(datasets, folder))
    assert (volume.units, volume.notes) == ("SUV", ())
    return volume.data[0, 0].tolist()


@pytest.mark.parametrize(
    ("tracer", "scan"),
    [
        ({}, {}),
        ({"RadionuclideTotalDose": 280}, {"PatientWeight": 70000}),
        ({"RadionuclideTotalDose": 140e6}, {"DecayCorrection": "ADMIN"}),
        ({"RadiopharmaceuticalStartTime": "230000"}, {"SeriesTime": "004000", "AcquisitionTime": "004000"}),
        ({"RadiopharmaceuticalStartDateTime": "20241230114000", "RadionuclideHalfLife": 3 * 86400}, {}),
        ({"RadiopharmaceuticalStartDateTime": "20250102090000+0000"}, {"TimezoneOffsetFromUTC": "+0100"}),
        ({"RadiopharmaceuticalStartDateTime": b"2025-01-02T10:00:00", "RadiopharmaceuticalStartTime": None}, {}),
        ({"RadiopharmaceuticalStartDateTime": "20250102"}, {}),
        ({"RadiopharmaceuticalStartDateTime": "20250102100000"}, {"SeriesDate": None, "AcquisitionDate": None}),
        ({"RadiopharmaceuticalStartTime": b"10:00"}, {"SeriesDate": b"2025.01.02", "SeriesTime": b"11:40:00,0"}),
        (
            {"RadionuclideTotalDose": b"2,8E8"},
            {"Units": b"bqml", "DecayCorrection": b"Start", "PatientWeight": b"70,0"},
        ),
        ({"RadiopharmaceuticalStartDateTime": "20190101100000"}, {}),
        ({"RadiopharmaceuticalStartDateTime": "19000101000000"}, {}),
        ({"RadiopharmaceuticalStartDateTime": "19000101120000"}, {}),
        (
            {"RadiopharmaceuticalStartDateTime": "20250102000000", "RadiopharmaceuticalStartTime": "020000"},
            {"SeriesTime": "034000", "AcquisitionTime": "034000"},
        ),
        ({"RadiopharmaceuticalStartDateTime": "20250102090000+0000"}, {}),
        ({}, {"SeriesTime": "112000", "FrameReferenceTime": 0, "Manufacturer": "GE MEDICAL"}),
        ({}, {"SeriesTime": "153000"}),
        ({}, {"SeriesDate": "20250105", "SeriesTime": "080000"}),
        ({}, {"SeriesTime": None}),
        ({}, {"AcquisitionTime": None}),
        ({}, {"AcquisitionTime": "115000"}),
        (
            {},
            {
                "SeriesTime": "1500",
                "AcquisitionTime": "1150",
                "FrameReferenceTime": 630e3,
                "ActualFrameDuration": 60000,
            },
        ),
        (
            {},
            {
                "SeriesTime": "1500",
                "AcquisitionTime": "1150",
                "FrameReferenceTime": 600e3,
                "Manufacturer": "GE MEDICAL",
            },
        ),
        ({}, {"DecayCorrection": "NONE", "AcquisitionTime": "113930", "ActualFrameDuration": 60000}),
    ],
)
def test_every_way_of_recording_one_scan_gives_the_same_suv(tmp_path, tracer, scan):
    assert suv(pet(tracer, **scan), tmp_path) == pytest.approx([1, 1], rel=1e-4)


@pytest.mark.parametrize(("maker", "tag"), [("GE MEDICAL SYSTEMS", 0x0009100D), ("SIEMENS", 0x00711022)])
def test_a_makers_own_time_of_correction_comes_first(tmp_path, maker, tag):
    datasets = pet(Manufacturer=maker, SeriesTime="1200", AcquisitionTime="1200")
    for dataset in datasets:
        dataset.add_new(tag, "DT", "19990909114000")
    assert suv(datasets, tmp_path) == pytest.approx([1, 1])


def test_uncorrected_beds_each_decay_to_their_own_time(tmp_path):
    first, second = pet(DecayCorrection="NONE", ActualFrameDuration=10)
    assert suv([first, updated(second, AcquisitionTime="132000")], tmp_path) == pytest.approx([1, 2], rel=1e-4)


@pytest.mark.parametrize(
    ("scan", "body"),
    [
        ({"SUVType": None}, 70),
        ({"SUVType": "LBM", "PatientSex": "M"}, 57.8),
        ({"SUVType": "LBMJAMES128", "PatientSex": "M"}, 56.52),
        ({"SUVType": "LBM", "PatientSize": 175}, 51.22),
        ({"SUVType": "LBMJANMA"}, 45.2),
        ({"SUVType": "IBW"}, 66.43),
        ({"Units": "CM2ML"}, 18.48),
    ],
)
def test_other_kinds_of_suv_become_body_weight(tmp_path, scan, body):
    assert suv(pet(**{"Units": "GML", "RescaleSlope": 0.0005} | scan), tmp_path) == pytest.approx([70 / body] * 2, 1e-3)


def test_enhanced_pet_gives_its_units_in_a_mapping(tmp_path):
    units = [item(CodeValue="Bq/ml")]
    mapping = {"RealWorldValueMappingSequence": {"MeasurementUnitsCodeSequence": units, "RealWorldValueSlope": 2.0}}
    dataset = enhanced(
        STORED,
        [(0, 0, 0), (0, 0, 2)],
        [mapping] * 2,
        modality="PT",
        PatientWeight=70,
        DecayCorrected="YES",
        DecayCorrectionDateTime="20250102114000",
        RadiopharmaceuticalInformationSequence=[item(**TRACER)],
    )
    assert suv([dataset], tmp_path) == pytest.approx([2, 2])


@pytest.mark.parametrize(
    ("tracer", "scan", "units", "reason"),
    [
        ({}, {"PatientWeight": None}, "Bq/ml", "weight"),
        ({}, {"PatientWeight": 0}, "Bq/ml", "weight"),
        ({}, {"PatientWeight": 700}, "Bq/ml", "weight"),
        ({"RadionuclideTotalDose": b"unknown"}, {}, "Bq/ml", "dose"),
        ({"RadionuclideHalfLife": None}, {}, "Bq/ml", "half-life"),
        ({"RadiopharmaceuticalStartTime": None}, {}, "Bq/ml", "time of injection"),
        ({"RadiopharmaceuticalStartTime": "123000"}, {}, "Bq/ml", "do not fit"),
        ({"RadiopharmaceuticalStartDateTime": "20241217114000", "RadionuclideHalfLife": 282276}, {}, "Bq/ml", "fit"),
        ({"RadiopharmaceuticalStartTime": "000000"}, {}, "Bq/ml", "do not fit"),
        ({"RadiopharmaceuticalStartDateTime": "20250102090000"}, {}, "Bq/ml", "two times of injection"),
        ({}, {"SeriesTime": "153000", "FrameReferenceTime": 300e3}, "Bq/ml", "duration"),
        ({}, {"AttenuationCorrected": "NO", "Units": "GML"}, "g/ml", "attenuation"),
        ({"RadionuclideHalfLife": 282276}, {}, "Bq/ml", "long-lived"),
        ({}, {"DecayCorrection": None}, "Bq/ml", "how decay was corrected"),
        ({}, {"CorrectedImage": ["DECY", "NORM"]}, "Bq/ml", "attenuation"),
        ({}, {"Units": "CNTS"}, "counts", "not a concentration"),
        ({}, {"Units": "GML", "SUVType": "LBM", "PatientSex": None}, "g/ml", "sex"),
    ],
)
def test_an_incomplete_header_keeps_native_units_and_says_why(tmp_path, tracer, scan, units, reason):
    volume = load(write(pet(tracer, **scan), tmp_path))
    assert (volume.units, volume.data.max()) == (units, 2000)
    assert reason in volume.notes[0]


@pytest.mark.parametrize(
    ("tracer", "scan", "typed"),
    [
        ({}, {"PatientWeight": None}, {"weight_kg": 70}),
        ({}, {"PatientWeight": 7}, {"weight_kg": 70}),
        ({"RadionuclideTotalDose": None, "RadionuclideHalfLife": None}, {}, {"dose_mbq": 280, "half_life_s": 6000}),
        ({"RadiopharmaceuticalStartTime": None}, {}, {"injected": "10:00"}),
        ({"RadionuclideHalfLife": 3 * 86400}, {}, {"injected": "2024-12-30 11:40"}),
    ],
)
def test_typed_values_stand_in_for_the_headers(tmp_path, tracer, scan, typed):
    volume = load(write(pet(tracer, **scan), tmp_path), dosing=Dosing(**typed))
    assert (volume.units, volume.data.max()) == ("SUV", pytest.approx(1))
    assert volume.notes == (f"Typed in, for SUV: {', '.join(typed)}.",)


@pytest.mark.parametrize(("sex", "lean"), [("F", 45.2), ("M", 55.86)])
def test_lean_mass_is_janmahasatians(tmp_path, sex, lean):
    volume = load(write(pet(PatientSex=None), tmp_path), lean_mass=True, dosing=Dosing(sex=sex))
    assert (volume.units, volume.data.max()) == ("SUL", pytest.approx(lean / 70, rel=1e-3))


@pytest.mark.parametrize(
    ("scan", "asked", "reason"),
    [
        ({"PatientSize": None}, {"lean_mass": True}, "height is missing"),
        ({"PatientWeight": None}, {"dosing": Dosing(dose_mbq=280)}, "weight is missing"),
        ({}, {"dosing": Dosing(dose_mbq=280e6)}, "Check its unit"),
        ({}, {"dosing": Dosing(injected="25:00")}, "Write 09:30"),
        ({}, {"dosing": Dosing(injected="2025-01-01 10:00")}, "do not fit"),
        ({"Modality": "CT"}, {"lean_mass": True}, "needs a PET"),
    ],
)
def test_suv_that_was_asked_for_and_is_not_possible_is_an_error(tmp_path, scan, asked, reason):
    with pytest.raises(MedmeldError, match=reason):
        load(write(pet(**scan), tmp_path), **asked)


@pytest.mark.parametrize(
    ("half_life", "day", "scan", "is_trusted"),
    [
        (45721, "20250102", {"PatientBirthDate": "19570412"}, True),
        (45721, "20250102", {}, False),
        (45721, "20250102", {"PatientBirthDate": "20250102"}, False),
        (45721, "20250102", {"PatientBirthDate": "19570101"}, False),
        (45721, "20250102", {"PatientBirthDate": "19570412", "PatientIdentityRemoved": "YES"}, False),
        (45721, "20000101", {"PatientBirthDate": "19570412"}, False),
        (282276, "20250102", {"PatientBirthDate": "19570412"}, False),
    ],
)
def test_one_date_for_a_long_lived_tracer_and_its_scan_must_be_shown_true(tmp_path, half_life, day, scan, is_trusted):
    tracer = {"RadionuclideHalfLife": half_life, "RadiopharmaceuticalStartDateTime": f"{day}100000"}
    folder = write(pet(tracer, SeriesDate=day, AcquisitionDate=day, **scan), tmp_path)
    volume = load(folder)
    assert volume.units == "SUV" if is_trusted else volume.units == "Bq/ml" and "anonymiser" in volume.notes[0]
    typed = load(folder, dosing=Dosing(injected=f"{day[:4]}-{day[4:6]}-{day[6:]} 10:00"))
    write_dicom(typed, tmp_path / "export", in_own_class=True)
    for each in (typed, load(tmp_path / "export")):
        assert each.data.max() == pytest.approx(2 ** (6000 / half_life) / 2, rel=1e-4)


def test_philips_counts_follow_a_typed_weight_and_need_none(tmp_path):
    datasets = pet(Units="CNTS", Manufacturer="Philips Medical Systems", PatientWeight=None)
    for dataset in datasets:
        dataset.add_new(0x70531000, "DS", 0.001)
        dataset.add_new(0x70531009, "DS", 2)
    assert suv(datasets, tmp_path) == pytest.approx([2, 2])
    assert load(tmp_path, dosing=Dosing(weight_kg=35)).data.max() == pytest.approx(1)


def test_the_seventeen_reference_objects(shared):
    folder = shared / "data/volumes/pet-suv-reference"
    mask = nib.load(folder / "mask.nii.gz")
    objects = sorted(folder.glob("DRO_?_?"))
    assert len(objects) == 17
    for path in objects:
        volume = load(path)
        inside = volume.data[np.asarray(mask.dataobj) > 0]
        # This one stores 5, 26 and 105, which no factor turns into 0.2, 1 and 4: allow half a stored step.
        rounding = 0.019 if path.name == "DRO_2_3" else 0
        assert volume.units == "SUV" and volume.affine == pytest.approx(mask.affine)
        assert np.percentile(inside, [0, 50, 100]) == pytest.approx([0.2, 1, 4], rel=0.01, abs=rounding), path.name


@pytest.mark.parametrize(("patient", "peak"), [("002", 21.68), ("003", 10.27), ("012", 9.47)])
def test_real_suv_matches_its_nifti(shared, patient, peak):
    ours, theirs = (load(shared / f"data/volumes/sarcoma/STS_{patient}" / name) for name in ("pet", "pet.nii.gz"))
    assert (ours.units, theirs.modality, ours.data.max()) == ("SUV", "PT", pytest.approx(peak, abs=0.005))
    assert ours.shares_grid(theirs) and np.allclose(ours.data, theirs.data, atol=1e-4)


def test_the_stripped_phantom_says_why_it_has_no_suv(shared):
    phantom = load(shared / "data/volumes/pet-phantom")
    assert phantom.units == "" and "SUV is not possible because its header gives no units" in phantom.notes[0]


def exported(datasets, folder):
    write_dicom(load(write(datasets, folder / "source")), folder / "out", in_own_class=True)
    return pydicom.dcmread(folder / "out/IM00001.dcm")


@pytest.mark.parametrize(
    "scan",
    [
        {"PatientWeight": None},
        {"PatientWeight": None, "DecayCorrection": "ADMIN"},
        {"PatientWeight": None, "DecayCorrection": "NONE", "ActualFrameDuration": 600_000},
        {"DecayCorrection": "ADMIN"},
        {"Units": "GML"},
    ],
    ids=str,
)
def test_an_export_has_the_dose_and_the_times_of_its_source(tmp_path, scan):
    source = pet(**scan)
    written = exported(source, tmp_path)
    (tracer,) = written.RadiopharmaceuticalInformationSequence
    assert (tracer.RadionuclideTotalDose, tracer.RadionuclideHalfLife) == (280e6, HALF_LIFE)
    assert (float(tracer.RadiopharmaceuticalStartTime), float(written.SeriesTime)) == (100000, 114000)
    assert (written.SeriesDate, written.DecayCorrection) == ("20250102", source[0].DecayCorrection)
    before, after = (load(tmp_path / name, dosing=Dosing(weight_kg=70)).data for name in ("source", "out"))
    assert after == pytest.approx(before, rel=1e-4)


@pytest.mark.parametrize(
    ("tracer", "scan"),
    [
        ({}, {"CorrectedImage": ["DECY"]}),
        ({"RadiopharmaceuticalStartDateTime": "20250102090000"}, {}),
        ({"RadiopharmaceuticalStartDateTime": "20250102100000", "RadionuclideHalfLife": 3 * 86400}, {}),
        ({}, {"SeriesTime": None, "AcquisitionTime": None}),
    ],
)
def test_an_export_gives_no_suv_that_its_source_did_not(tmp_path, tracer, scan):
    exported(pet(tracer, **scan), tmp_path)
    assert load(tmp_path / "source").units == load(tmp_path / "out").units == "Bq/ml"
