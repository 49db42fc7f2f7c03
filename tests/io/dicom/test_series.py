import pickle
import shutil
import tracemalloc
import zipfile

import numpy as np
import PIL.Image
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from medmeld import Image, MedmeldError, load, save
from medmeld.core.image import require_same_patient
from medmeld.io import limits
from medmeld.io.discovery import find_scan, find_scans
from tests.io.scanners import image, item, ramp, stack, updated, write

CORONAL = (1, 0, 0, 0, 0, -1)


def is_ramp(volume, offset=0):
    return np.array_equal(volume.data.T, ramp() + offset)


@pytest.fixture
def disc(tmp_path):
    """One CT among all that a hospital's disc holds besides."""
    root = tmp_path / "disc"
    write(stack(series=3), root / "DICOM/PA1/SE3")
    write(stack(series=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), root / "DICOM/PA1/SE1")
    write(stack(series=2, SeriesDescription="AAHead_Scout"), root / "DICOM/PA1/SE2")
    page = np.arange(90, dtype=np.uint8).reshape(5, 6, 3)
    write([image(page, None, None, series=99) for _ in range(2)], root / "DICOM/PA1/SE99")
    report = image(page, series=98, SOPClassUID=uid.XRayRadiationDoseSRStorage, PixelData=None)
    write([report], root / "DICOM/PA1/SE3", "SR")
    (root / "README.TXT").write_text("Insert the disc.")
    (root / "DICOM/PA1/SE3/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (root / "DICOM/PA1/SE3/empty").touch()
    (root / "DICOM/loop").symlink_to(root)
    PIL.Image.fromarray(page).save(root / "logo.jpg")
    return root


def test_the_one_volume_on_a_disc_is_found(disc):
    assert is_ramp(load(disc))
    assert [scan.label for scan in find_scans(disc)] == ["1", "2", "3", "99"]
    assert find_scan(disc, 1).uid == "1.2.3.1"


def test_a_dicomdir_is_a_way_in(tmp_path):
    files = FileSet()
    for number, dataset in enumerate(stack(StudyDate="20250101", StudyTime="1200", StudyID="1")):
        files.add(updated(dataset, InstanceNumber=number))
    files.write(tmp_path)
    assert is_ramp(load(tmp_path / "DICOMDIR"))
    assert is_ramp(load(tmp_path))


def test_an_archive_is_read_without_unpacking_anything(tmp_path):
    archive = tmp_path / "inner/study.zip"
    archive.parent.mkdir()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path, place in zip(write(stack(), tmp_path / "ct").iterdir(), ["a/", "a/b/", "../", "/", ""], strict=True):
            packed.writestr(place + path.name, path.read_bytes())
            packed.writestr(f"__MACOSX/._{path.name}", b"\0\5\26\7")
    before = set(tmp_path.rglob("*"))
    assert is_ramp(load(archive))
    assert find_scan(archive).files == (archive,)
    assert set(tmp_path.rglob("*")) == before


@pytest.fixture
def study(tmp_path):
    write(stack(series=2, SeriesDescription="CT 3.0 soft"), tmp_path, "A")
    write(stack(ramp() + 1, series=12, SeriesDescription="CT 3.0 soft MPR"), tmp_path, "B")
    return write(stack(ramp() + 2, series=5, modality="PT", SeriesDescription="WB AC"), tmp_path, "C")


@pytest.mark.parametrize(
    ("series", "offset"), [(2, 0), ("012", 1), (" ct 3.0 SOFT", 0), ("mpr", 1), ("1.2.3.5", 2), ("pet", 2)]
)
def test_a_series_is_chosen_by_number_description_uid_or_modality(study, series, offset):
    assert is_ramp(load(study, series=series), offset)


@pytest.mark.parametrize(
    ("series", "cause"), [(None, "holds 3 scans"), ("soft", "2 scans that match"), (3, "No series")]
)
def test_an_unclear_choice_lists_the_candidates(study, series, cause):
    with pytest.raises(MedmeldError, match=rf"(?s){cause}.*--other-series.*12  CT  7 x 6 x 5  CT 3.0 soft MPR"):
        load(study, series=series)


def test_two_patients_are_never_one_volume_or_one_pair(tmp_path):
    write(stack(), tmp_path, "A")
    write(stack(PatientID="P7"), tmp_path, "B")
    with pytest.raises(MedmeldError, match="different patient IDs"):
        require_same_patient(load(tmp_path, series="1.1"), load(tmp_path, series="1.2"))


@pytest.mark.parametrize("stray", [image(ramp()[0], (10, -20, 32), CORONAL), image(ramp(1, 9, 9)[0], (10, -20, 40))])
def test_an_image_that_does_not_fit_its_series_is_left_out_and_reported(tmp_path, stray):
    volume = load(write([stray, *stack()], tmp_path))
    assert is_ramp(volume)
    assert volume.notes == ("Left out 1 image(s) of another orientation, size or kind, such as localizers.",)


def test_two_orientations_or_echoes_in_a_series_are_separate_scans(tmp_path):
    datasets = stack(EchoTime=10) + stack(ramp() + 1, EchoTime=80) + stack(ramp() + 2, None, CORONAL)
    write(datasets, tmp_path)
    assert is_ramp(load(tmp_path, series="TE 80"), 1)
    assert is_ramp(load(tmp_path, series="coronal"), 2)


def test_two_passes_over_one_part_are_not_shuffled_together(tmp_path):
    later = stack(ramp() + 1, [(10, -20, 30.6 + 2 * index) for index in range(5)], AcquisitionNumber=2)
    write(stack(AcquisitionNumber=1) + later, tmp_path)
    assert {int(load(tmp_path, series=label).data.min()) for label in ("1.1", "1.2")} == {0, 1}
    assert [scan.shape for scan in find_scans(tmp_path)] == [(7, 6, 5)] * 2


def test_a_position_imaged_twice_where_two_parts_meet_is_used_once(tmp_path):
    again = image(ramp()[0], (10, -20, 34), AcquisitionTime="1201")
    assert is_ramp(load(write([again, *stack(AcquisitionTime="1200")], tmp_path)))


def test_copies_of_the_same_files_are_not_time_points(tmp_path):
    shutil.copytree(write(stack(), tmp_path / "ct"), tmp_path / "ct - Copy")
    assert is_ramp(load(tmp_path))


def test_one_uid_on_every_slice_loses_none(tmp_path):
    assert is_ramp(load(write(stack(SOPInstanceUID="1.2.9"), tmp_path)))


def dynamic(clocks):
    """Three frames, numbered against time, that lasted 10, 10 and 60 seconds."""
    return [
        dataset
        for time, (clock, seconds) in enumerate(zip(clocks, (10, 10, 60), strict=True))
        for dataset in stack(
            ramp() + 8 * time, modality="PT", InstanceNumber=3 - time, ActualFrameDuration=1000 * seconds, **clock
        )
    ]


@pytest.mark.parametrize(
    "clocks",
    [
        [{"FrameReferenceTime": time} for time in (5000, 15000, 50000)],
        [{"AcquisitionTime": time} for time in (b"9:59:50", b"10:00:00", b"10:00:10")],
        [{"SeriesTime": "235950", "AcquisitionTime": time} for time in ("235950", "000000", "000010")],
    ],
)
def test_dynamic_frames_are_ordered_by_time_and_must_be_chosen(tmp_path, clocks):
    write(dynamic(clocks), tmp_path)
    assert is_ramp(load(tmp_path, frame=0))
    assert is_ramp(load(tmp_path, frame=2), 16)
    assert is_ramp(load(tmp_path, frame="mean"), (8 * 10 + 16 * 60) / 80)
    for frame in (None, 3, -1):
        with pytest.raises(MedmeldError, match=r"3 frames.*from 0 to 2, or mean, with --frame"):
            load(tmp_path, frame=frame)


def test_a_dynamic_series_with_a_hole_is_refused(tmp_path):
    datasets = dynamic([{"FrameReferenceTime": time, "AcquisitionNumber": time} for time in (1, 2, 3)])
    with pytest.raises(MedmeldError, match="from 2 to 3 images each"):
        load(write(datasets[1:], tmp_path), frame=0)


@pytest.mark.parametrize("kept", [210, 330, 400, -200, -20])
def test_a_truncated_end_slice_is_not_just_left_out(tmp_path, kept):
    write(stack()[:4], tmp_path)
    last = write(stack()[4:], tmp_path, "END") / "END0"
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(MedmeldError, match=r"END0.*damaged or cut short"):
        load(tmp_path)


def test_dicom_is_preferred_to_its_conversion_beside_it(tmp_path):
    save(Image(ramp().T + 1, np.eye(4)), write(stack(), tmp_path) / "converted.nii.gz")
    assert is_ramp(load(tmp_path))
    assert is_ramp(load(tmp_path, series="converted.nii.gz"), 1)


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_a_preamble_are_read(tmp_path, implicit):
    for number, dataset in enumerate(stack()):
        item(**{element.keyword: element.value for element in dataset}).save_as(
            tmp_path / str(number), implicit_vr=implicit, little_endian=True
        )
    assert is_ramp(load(tmp_path))


def test_headers_as_they_are_really_written_give_the_same_image(tmp_path):
    clean = {"StudyDate": "20250131", "StudyTime": "090500", "RescaleSlope": 0.5, "RescaleIntercept": -1024}
    expected = load(write(stack(**clean), tmp_path / "clean"))
    untidy = {"StudyDate": b"2025.01.31", "StudyTime": b"9:05:00", "RescaleSlope": b"0,5", "Modality": b"ct"}
    untidy |= {"RescaleIntercept": b" -1024,0", "PixelSpacing": b"0,8\\0,5", "SliceThickness": b"n/a"}
    found = load(write(stack(**untidy, PhotometricInterpretation=b"Monochrome2"), tmp_path / "untidy"))
    assert np.array_equal(found.data, expected.data) and found.shares_grid(expected)
    assert (found.modality, found.units, found.header) == ("CT", "HU", expected.header)


def test_the_header_is_plain_text_in_the_files_own_alphabet(tmp_path):
    volume = load(write(stack(SpecificCharacterSet="ISO_IR 144", PatientName="Фантом^Тест"), tmp_path))
    assert pickle.loads(pickle.dumps(volume.header))["PatientName"] == "Фантом^Тест"


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("MAX_VOXELS", 209, "210 voxels"), ("MAX_FILES", 4, "5 files"), ("MAX_ARCHIVE_BYTES", 999, "bytes when unpacked")],
)
def test_input_beyond_a_limit_is_refused(tmp_path, monkeypatch, limit, value, cause):
    archive = shutil.make_archive(tmp_path / "ct", "zip", write(stack(), tmp_path / "ct"))
    monkeypatch.setattr(limits, limit, value)
    for path in [archive] if "ARCHIVE" in limit else [archive, tmp_path / "ct"]:
        with pytest.raises(MedmeldError, match=f"{cause}.*at most {value}"):
            load(path)


def test_a_header_alone_is_enough_to_refuse_a_huge_series(tmp_path):
    with pytest.raises(MedmeldError, match="18,000,000,000 voxels"):
        load(write(stack(Rows=60000, Columns=60000), tmp_path))


def test_a_series_needs_little_more_memory_than_its_volume(tmp_path):
    write(stack(np.ones((100, 256, 256), np.uint16), RescaleIntercept=-1024), tmp_path)
    load(tmp_path / "IM0")
    tracemalloc.start()
    volume = load(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert volume.data.dtype == np.int16 and peak < 1.5 * volume.data.nbytes


def test_the_real_hospital_disc_has_one_volume(shared):
    folder = shared / "data/volumes/ct-hospital-disc"
    for path in (folder, folder / "DIRFILE"):
        volume = load(path)
        assert (find_scan(path).label, volume.shape, volume.spacing[2]) == ("201", (512, 512, 28), pytest.approx(5))


def test_slices_that_each_have_a_series_uid_are_one_volume(tmp_path):
    datasets = [updated(one, SeriesInstanceUID=f"1.2.3.9.{index}") for index, one in enumerate(stack())]
    assert np.array_equal(load(write(datasets, tmp_path)).data.T, ramp())


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_united_imagings_tiles_are_a_volume(tmp_path, syntax):
    slices = [*ramp(), np.zeros_like(ramp()[0])]
    tiled = image(np.block([slices[:3], slices[3:]]), modality="MR", Manufacturer="UIH", ImageType=["M", "VFRAME"])
    tiled.file_meta.TransferSyntaxUID = syntax
    with pytest.raises(MedmeldError, match="tiled"):
        load(write([tiled], tmp_path))
    places = [item(ImagePositionPatient=one.ImagePositionPatient) for one in stack()]
    tiled.private_block(0x0065, "Image Private Header", create=True).add_new(0x51, "SQ", places)
    found, expected = load(write([tiled], tmp_path)), load(write(stack(), tmp_path / "plain"))
    assert found.shares_grid(expected) and np.array_equal(found.data, expected.data)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_what_a_sequence_without_a_length_holds_is_not_taken_for_the_files_own(tmp_path, syntax):
    datasets = stack()
    for dataset in datasets:
        icon = item(Rows=2, Columns=2, BitsAllocated=8, PixelData=bytes(4), ContentSequence=[item(Rows=3), item()])
        updated(dataset, ReferencedStudySequence=[], ReferencedImageSequence=[icon, item(Rows=1)])
        for element in (
            dataset["ReferencedStudySequence"],
            dataset["ReferencedImageSequence"],
            icon["ContentSequence"],
        ):
            element.is_undefined_length = True
        icon.is_undefined_length_sequence_item = True
        dataset.file_meta.TransferSyntaxUID = syntax
    volume = load(write(datasets, tmp_path))
    assert is_ramp(volume) and volume.header["PatientID"] == "P0042"
