"""RT Dose, after DICOM PS3.3 C.8.8.3."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.data import get_testdata_file

from medmeld import Image, MedmeldError, load, measure, save
from tests.io.scanners import AXIAL, brightest, image, stack, write

STORED = np.full((4, 6, 7), 2_000_000, np.uint32)
STORED[2, 1, 5] = 4_000_000_000


def dose(offsets=(0, 3, 6, 9), orientation=AXIAL, stored=STORED, position=(10, 20, 30), **attributes):
    usual = {"DoseUnits": "GY", "DoseGridScaling": 1e-8, "DoseSummationType": "PLAN", "series": 7}
    usual |= {"SOPClassUID": uid.RTDoseStorage, "GridFrameOffsetVector": list(offsets)}
    return image(stored, position, orientation, modality="RTDOSE", **usual | attributes)


@pytest.mark.parametrize(
    ("offsets", "orientation", "hottest_lps"),
    [
        ((0, 3, 6, 9), AXIAL, (12.5, 20.8, 36)),
        ((30, 33, 36, 39), AXIAL, (12.5, 20.8, 36)),
        ((0, -3, -6, -9), AXIAL, (12.5, 20.8, 24)),
        ((0, 2, 4, 10), AXIAL, (12.5, 20.8, 34)),
        ((0, 3, 6, 9), (-1, 0, 0, 0, 1, 0), (7.5, 20.8, 24)),
    ],
    ids=["relative", "absolute", "falling", "uneven", "feet first"],
)
def test_each_plane_lies_at_its_offset_in_gray(tmp_path, offsets, orientation, hottest_lps):
    found = load(write([dose(offsets, orientation)], tmp_path))
    assert (found.modality, found.units) == ("RTDOSE", "Gy")
    assert (found.data.min(), found.data.max()) == pytest.approx((0.02, 40))
    assert brightest(found) * (-1, -1, 1) == pytest.approx(hottest_lps)


def test_a_dose_of_one_file_a_plane_is_one_volume(tmp_path):
    planes = [dose((), stored=plane, position=(0, 0, 3 * k)) for k, plane in enumerate(STORED)]
    assert pytest.approx(STORED * 1e-8) == load(write(planes, tmp_path / "all")).data.T
    assert load(write(planes[:1], tmp_path / "one")).data == pytest.approx(0.02)


def test_the_plans_dose_is_meant_and_not_a_beams_nor_in_place_of_the_ct(tmp_path):
    beams = [dose(DoseSummationType="BEAM", DoseGridScaling=scaling) for scaling in (3e-9, 7e-9)]
    assert load(write([*beams, dose()], tmp_path / "doses")).data.max() == pytest.approx(40)
    write(stack(), tmp_path / "ct")
    assert load(tmp_path).modality == "CT" and load(tmp_path, series="dose").data.max() == pytest.approx(40)
    with pytest.raises(MedmeldError, match="2 scans"):
        load(write(beams, tmp_path / "beams"))


@pytest.mark.parametrize("lost", ["DoseGridScaling", "GridFrameOffsetVector"])
def test_a_dose_without_its_scale_or_its_planes_is_refused(tmp_path, lost):
    with pytest.raises(MedmeldError, match=lost):
        load(write([dose(**{lost: None})], tmp_path))


@pytest.mark.parametrize("name", ["dose.nii.gz", "folder"])
def test_a_dose_is_measured_and_saved_in_gray(tmp_path, name):
    save(load(write([dose()], tmp_path / "source")), tmp_path / name)
    again = load(tmp_path / name)
    (row,) = measure(again, Image(again.data > 1, again.affine))
    assert (again.modality, row["units"], row["mean"]) == ("RTDOSE", "Gy", pytest.approx(40))


@pytest.mark.parametrize("name", ["rtdose.dcm", "rtdose_expb.dcm", "rtdose_rle.dcm"])
def test_pydicoms_sample_is_relative(name):
    path = get_testdata_file(name, download=False)
    dataset, found = pydicom.dcmread(path), load(path)
    assert (found.units, found.spacing) == ("relative dose", (10, 10, 5))
    assert pytest.approx(dataset.pixel_array * float(dataset.DoseGridScaling)) == found.data.T


@pytest.mark.skipif(not shutil.which("plastimatch"), reason="needs plastimatch")
def test_a_dose_that_plastimatch_wrote_comes_back(tmp_path):
    given = Image(np.float32(STORED.T * 1e-8), np.diag([-2.0, -2.5, 3, 1]) + 7 * np.eye(4, k=3))
    save(given, tmp_path / "dose.mha")
    arguments = "convert", "--input-dose-img", tmp_path / "dose.mha", "--output-dicom", tmp_path / "out"
    subprocess.run(["plastimatch", *arguments], check=True, capture_output=True)
    found = load(tmp_path / "out")
    assert found.units == "Gy" and found.shares_grid(given) and found.data == pytest.approx(given.data, abs=1e-3)
