import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest

from medmeld import Image, MedmeldError, load, save
from tests.io.scanners import ramp, stack, write

RANDOM = np.random.default_rng(0)
# Odd sizes give pixel data of odd length.
RGB = RANDOM.integers(0, 256, (7, 5, 3, 3), dtype=np.uint8)
UNTIDY = {
    "StudyDate": b"2025.01.31",
    "StudyTime": b"9:05",
    "PatientSex": b"female",
    "StudyID": b"a study ID that is too long",
}


@pytest.fixture
def source(tmp_path):
    attributes = {"RescaleIntercept": -1024, "WindowCenter": 40, "WindowWidth": 400, "BodyPartExamined": "KNEE"}
    attributes |= {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Phäntom^Test"}
    return load(write(stack(ramp(3, 5, 7), **attributes, **UNTIDY), tmp_path / "ct"))


def exported(image, folder):
    save(image, folder)
    return [pydicom.dcmread(path) for path in sorted(folder.iterdir())]


def test_each_slice_has_the_very_bytes_that_pydicom_would_write(source, tmp_path):
    for dataset in exported(Image(RGB, source.affine, header=source.header), tmp_path / "fused"):
        assert all(element.keyword for element in dataset.iterall())  # decoded, so that it is encoded anew
        dataset.save_as(tmp_path / "again", enforce_file_format=True)
        assert (tmp_path / "again").read_bytes() == Path(dataset.filename).read_bytes()


def test_a_fused_series_joins_the_study_and_inherits_nothing_else(source, tmp_path):
    fused = Image(RGB, source.affine, header=source.header)
    datasets, again = exported(fused, tmp_path / "fused"), exported(fused, tmp_path / "again")
    first = datasets[0]
    assert (first.PatientID, first.StudyInstanceUID, first.FrameOfReferenceUID) == ("P0042", "1.2.3", "1.2.4")
    assert (first.PatientName, first.PatientSex, first.StudyDate) == ("Phäntom^Test", "F", "20250131")
    assert (first.ImageType[0], first.SOPClassUID.name) == ("DERIVED", "Secondary Capture Image Storage")
    assert not {"RescaleSlope", "RescaleIntercept", "WindowCenter", "WindowWidth"}.intersection(first.dir())
    assert len({dataset.SOPInstanceUID for dataset in datasets + again}) == 6
    assert len({dataset.SeriesInstanceUID for dataset in datasets + again} - {"1.2.3.1"}) == 2
    assert len(first.PixelData) == 106 and np.array_equal(datasets[1].pixel_array, RGB[:, :, 1].swapaxes(0, 1))
    assert load(tmp_path / "fused").shares_grid(source)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")
@pytest.mark.parametrize(
    "header", ["source", {}, {"BodyPartExamined": "KNEE", "Laterality": "L"}, {"BodyPartExamined": "HEAD"}]
)
@pytest.mark.parametrize("kind", ["colour", "grey", "ct", "pet"])
def test_dciodvfy_finds_no_error(source, tmp_path, header, kind):
    image = {
        "colour": Image(RGB, source.affine),
        "grey": Image(RGB[..., 0], source.affine),
        "ct": source,
        "pet": Image(RGB[..., 0] / 7, source.affine, "PT", "SUV", inverted=True),
    }[kind]
    save(replace(image, header=source.header if header == "source" else header), tmp_path / "out")
    verdict = subprocess.run(["dciodvfy", tmp_path / "out/IM00002.dcm"], capture_output=True, text=True).stderr
    assert "SCImage" in verdict and "Error" not in verdict, verdict


@pytest.mark.parametrize(
    ("values", "tolerance"),
    [
        (np.array([-1024, 0, 3071], np.int16), 0),
        (np.array([0, 1, 65535], np.uint16), 0),
        (np.array([-1024, 0, 60000], np.float32), 0),
        (np.array([0, 0.123, 21.68], np.float32), 21.68 / 130000),
        (np.array([-3e-7, 0, 1e-8]), 3e-7 / 65000),
        (np.array([0, 7, 10**7], np.int32), 10**7 / 130000),
    ],
)
def test_quantitative_values_are_kept(tmp_path, values, tolerance):
    first = exported(Image(np.tile(values, (2, 2, 1)).T, np.eye(4), "PT", "Bq/ml"), tmp_path / "out")[0]
    back = load(tmp_path / "out")
    assert (back.modality, back.units) == ("PT", "Bq/ml")
    for found in (back.data[:, 0, 0], pydicom.pixels.apply_modality_lut(first.pixel_array, first)[0]):
        assert np.abs(found.astype(float) - values).max() <= tolerance


def test_a_name_is_cut_by_its_letters_and_not_its_bytes(tmp_path):
    name = "Ж" * 60 + "^Ж=" + "山" * 70
    (dataset,) = exported(Image(RGB[:, :, :1], np.eye(4), header={"PatientName": name}), tmp_path / "out")
    assert dataset.PatientName == name[:-6]


def test_nan_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(MedmeldError, match="NaN"):
        save(np.full((2, 2, 2), np.nan), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_overwrite_replaces_only_an_earlier_export(source, tmp_path):
    folder = tmp_path / "out"
    save(source, folder)
    save(replace(source, data=source.data[:, :, :2]), folder, overwrite=True)
    assert load(folder).shape == (7, 5, 2)

    (folder / "notes.txt").write_text("mine")
    look_alike = tmp_path / "scanner"
    look_alike.mkdir()
    shutil.copy(tmp_path / "ct/IM0", look_alike / "IM00001.dcm")
    before = set(tmp_path.rglob("*"))
    for path in (folder, look_alike, tmp_path / "ct", tmp_path):
        with pytest.raises(MedmeldError, match="not a medmeld export"):
            save(source, path, overwrite=True)
    assert set(tmp_path.rglob("*")) == before


def test_an_export_of_the_first_release_is_read_and_replaced(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "fixtures/v1/dicom", tmp_path / "old")
    old = load(folder)
    assert (old.modality, old.units, old.spacing) == ("PT", "SUV", (2, 3, 4))
    assert old.data == pytest.approx(np.arange(12).reshape(3, 2, 2) / 7, abs=1e-4)
    save(replace(old, data=old.data[:, :, :1]), folder, overwrite=True)
    assert load(folder).shape == (3, 2, 1)


@pytest.mark.parametrize("name", ["Sato^Hana=佐藤\u3000花", "de\u00a0Vries^Jan", "محمد\u200cعلی^حسنی"])
def test_a_name_keeps_its_own_kinds_of_space(tmp_path, name):
    save(Image(np.ones((2, 2, 2), np.int16), np.eye(4), header={"PatientName": name}), tmp_path / "out")
    assert pydicom.dcmread(tmp_path / "out/IM00001.dcm").PatientName == name
