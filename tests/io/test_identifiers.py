import zipfile
from dataclasses import replace

import pydicom
import pytest

from medmeld import load, load_regions, measure, save
from medmeld.io.identifiers import without_identifiers
from tests.regions.drawing import block, scan, structure_set

PATIENT = {"PatientID": "RT-0815", "PatientName": "Müller-Ng^Al^J=山田^太郎", "PatientBirthDate": "19610307"}


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("GTV RT-0815", "GTV (patient)"),
        ("GTVrt_0815b", "GTV(patient)b"),
        ("ng_liver", "(patient)_liver"),
        ("MuellerGTV", "(patient)GTV"),
        ("GTVMuller2", "GTV(patient)2"),
        ("MU\u0308LLER al", "(patient) (patient)"),
        ("山田の肝臓", "(patient)の肝臓"),
        ("PTV 19610307", "PTV (patient)"),
        ("PTV 7.3.61 boost", "PTV (patient) boost"),
        ("03/07/1961", "(patient)"),
        ("b. 7 March 1961", "b. (patient)"),
        *[(kept, kept) for kept in ("Lung", "Adrenal", "J tube", "PTV 6103", "RT-08150")],
    ],
)
def test_a_name_loses_what_identifies_and_nothing_else(name, public):
    assert without_identifiers(name, [{}, PATIENT]) == public


def test_only_dicom_keeps_a_name_that_identifies(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, header = "Quux RT-0815 1961-03-07", {**scan().header, **PATIENT, "PatientName": "Quux"}
    for modality, units in (("MR", ""), ("PT", "SUV")):
        save(replace(scan(modality=modality, units=units), header=header), modality)
    structure_set("rs", {name: block(2, 9, (2, 4, 6))}, PatientID="RT-0815")
    fuse = "fuse", "MR", "PT", "--regions", "rs", "--method", "blend", "--register", "none"
    for arguments in (
        ("measure", "PT", "rs", "-o", "out/a.csv", "--save-regions", "out/a.seg.nrrd"),
        ("resample", "rs", "--like", "MR", "-o", "out/b.nii"),
        (*fuse, "-o", "out/c.nii", "--report", "out/c.html"),
        (*fuse, "-o", "dicom"),
    ):
        outcome = command(*arguments)
        assert outcome.status == 0 and "Quux" not in outcome.out + outcome.err
    written = [
        zipfile.ZipFile("out/c.study").read("contents.json"),
        *(path.read_bytes() for path in tmp_path.glob("out/*")),
    ]
    assert not [word for word in (b"Quux", b"RT-0815", b"1961-03") for content in written if word in content]
    assert pydicom.dcmread("dicom.registered/SEG.dcm").SegmentSequence[0].SegmentLabel == name
    assert measure("PT", "rs", reference=name)[0]["suvr"] == 1 and name in load_regions("rs").masks(load("PT"))
