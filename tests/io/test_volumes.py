import gzip
import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from medmeld import Image, MedmeldError, load, save
from medmeld.io.discovery import find_scan
from medmeld.io.volumes import writing
from medmeld.system.threads import thread_limit

FILES = (".nii.gz", ".nii", ".nrrd", ".mha")
AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 3, 30], [0, 0, 0, 1]])
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.integers(1, 100, (6, 5, 4)).astype(np.int16)
RGB = RANDOM.integers(0, 256, (6, 5, 4, 3), dtype=np.uint8)
HOUNSFIELD = np.where(VALUES > 50, VALUES - 60, -1000).astype(np.int16)


def nifti(path, data=VALUES, change=lambda file: None):
    file = nib.Nifti1Image(data, AFFINE)
    change(file)
    nib.save(file, path)
    return path


@pytest.mark.parametrize("suffix", FILES)
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "<i2", ">u2", "i4", "i8", "f2", "f4", "f8"])
def test_every_type_is_written_as_another_library_reads_it(tmp_path, suffix, dtype):
    data, path = VALUES.astype(dtype), tmp_path / f"a{suffix}"
    save(Image(data, AFFINE), path)
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)).T, data)
    assert np.array_equal(load(path).data, data)


@pytest.mark.parametrize("suffix", [*FILES, ""])
@pytest.mark.parametrize("axis", range(3))
def test_colour_survives_in_any_memory_order(tmp_path, monkeypatch, suffix, axis):
    monkeypatch.setattr(writing, "_VOXELS_PER_ROUND", 30)
    monkeypatch.setattr(writing, "_VOXELS_IN_CACHE", 15)
    view = np.moveaxis(np.moveaxis(RGB, axis, 0).copy(), 0, axis)
    save(Image(view, np.diag([2, 3, 4, 1])), tmp_path / f"a{suffix}")
    assert np.array_equal(load(tmp_path / f"a{suffix}").data, RGB)


def test_nibabel_sees_colour_and_two_equal_transforms(tmp_path):
    save(Image(RGB, AFFINE), tmp_path / "a.nii.gz")
    file = nib.load(tmp_path / "a.nii.gz")
    assert np.array_equal(np.asarray(file.dataobj)["G"], RGB[..., 1])
    for affine, code in (file.get_qform(coded=True), file.get_sform(coded=True)):
        assert code == 1 and affine == pytest.approx(AFFINE, abs=1e-5)


@pytest.mark.parametrize("suffix", FILES)
def test_colour_from_itk_is_judged_by_content(tmp_path, suffix):
    for data, expected in ((RGB, RGB), (RGB[..., [0, 0, 0]], RGB[..., 0])):
        sitk.WriteImage(sitk.GetImageFromArray(data.swapaxes(0, 2), isVector=True), tmp_path / f"a{suffix}")
        assert np.array_equal(load(tmp_path / f"a{suffix}").data, expected)


def test_the_same_image_gives_the_same_bytes_on_any_number_of_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_VOXELS_PER_ROUND", 50_000)
    data = RANDOM.integers(0, 9, (100, 100, 40)).astype(np.float32)
    for threads in (1, 3):
        with thread_limit(threads):
            save(data, tmp_path / f"{threads}.nii.gz")
    packed = (tmp_path / "1.nii.gz").read_bytes()
    assert packed == (tmp_path / "3.nii.gz").read_bytes()
    assert gzip.decompress(packed)[352:] == data.T.tobytes()


@pytest.mark.parametrize("suffix", FILES)
def test_meaning_survives_and_identifiers_do_not(tmp_path, suffix):
    path = tmp_path / f"ct{suffix}"
    save(Image(VALUES, AFFINE, "PET", "Bq/ml", inverted=True, header={"PatientID": "P0042"}), path)
    back = load(path)
    assert (back.modality, back.units, back.inverted, back.notes, back.header) == ("PT", "Bq/ml", True, (), {})
    assert b"P0042" not in (gzip.decompress if suffix == ".nii.gz" else bytes)(path.read_bytes())


def test_a_fused_image_is_not_taken_for_what_its_name_says(tmp_path):
    save(Image(VALUES.astype(np.uint8), AFFINE), tmp_path / "pet.nii.gz")
    assert load(tmp_path / "pet.nii.gz").modality == ""


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("PET.NII", VALUES, "PT "),
        ("sub-ct1_space-T1w_pet.nii.gz", VALUES, "PT "),
        ("case3-SUV.nii", VALUES, "PT SUV"),
        ("pet_to_mri.nii", VALUES, "PT "),
        ("pet2t1.nii", VALUES, "PT "),
        ("spect 01.nii", VALUES, "NM "),
        ("sub-01_T1w.nii", VALUES, "MR "),
        ("ct.nii", HOUNSFIELD, "CT HU"),
        ("ct.nii", VALUES, "CT "),
        ("pet_ct.nii", VALUES, "PT "),
        ("pet_ct.nii", HOUNSFIELD, "CT HU"),
        ("scan.nii", HOUNSFIELD, "CT HU"),
        ("phase.nii", np.linspace(-4096, 4096, 8000).reshape(20, 20, 20), " "),
        ("peter_spectrum_pt7.nii", VALUES, " "),
        ("pet_fused.nii", VALUES, " "),
        ("pet_mri.nii", VALUES, " "),
        *(
            (f"{name}.nii", VALUES, "PT ")
            for name in ("av45", "rPET", "swrpet", "sub01PET", "pib", "brainPET", "FDGPET")
        ),
        ("DaTSPECT.nii", VALUES, "NM "),
        ("wT1.nii", VALUES, "MR "),
        *((f"{name}.nii", VALUES, " ") for name in ("PETMR_anat", "carpet", "SUSPECT", "retrospect", "Peter")),
    ],
)
def test_modality_is_inferred_from_whole_words_and_values(tmp_path, name, data, expected):
    image = load(nifti(tmp_path / "a.nii", data).rename(tmp_path / name))
    assert f"{image.modality} {image.units}" == expected
    assert [note[:11] for note in image.notes] == [f"Taken as {image.modality}"] * bool(image.modality)


def test_the_argument_comes_before_the_sidecar_and_that_before_the_name(tmp_path):
    path = nifti(tmp_path / "ct.nii.gz", HOUNSFIELD)
    (tmp_path / "ct.json").write_text(json.dumps({"Modality": "PT", "Units": "Bq/mL"}), encoding="utf-8-sig")
    found = [(image.modality, image.units) for image in (load(path), load(path, modality="ct"))]
    assert found == [("PT", "Bq/ml"), ("CT", "HU")]
    assert find_scan(path).files == (path, tmp_path / "ct.json")
    with pytest.raises(MedmeldError, match="No modality is called 'xray'"):
        load(path, modality="xray")


def test_values_that_are_not_finite_become_background_and_are_counted(tmp_path):
    data = HOUNSFIELD.astype(np.float32)
    data[0, :3, 0] = np.nan, np.inf, -np.inf
    image = load(nifti(tmp_path / "a.nii", data))
    assert image.data[0, :3, 0].tolist() == [-1000] * 3
    assert image.notes[-1] == "3 voxels are not finite, and count as not measured."


def test_the_sform_wins_a_conflict_and_says_so(tmp_path):
    image = load(nifti(tmp_path / "a.nii", change=lambda file: file.header.set_qform(np.diag([1.5, 2, 3, 1]), 1)))
    assert np.array_equal(image.affine, AFFINE) and "qform and sform disagree" in image.notes[0]


def test_an_uncoded_sform_is_ignored_and_no_transform_at_all_is_refused(tmp_path):
    file = nib.Nifti1Image(VALUES, None)
    nib.save(file, tmp_path / "a.nii")
    with pytest.raises(MedmeldError, match="left cannot be told from its right"):
        load(tmp_path / "a.nii")
    file.header.set_qform(AFFINE, 1)
    file.header.set_sform(np.eye(4), 0)
    nib.save(file, tmp_path / "a.nii")
    assert load(tmp_path / "a.nii").affine == pytest.approx(AFFINE, abs=1e-5)


@pytest.mark.parametrize(("slope", "intercept", "dtype"), [(1, -1024, "i2"), (0.5, 3, "f4"), (1, 32700, "f4")])
def test_nifti_scaling_is_applied(tmp_path, slope, intercept, dtype):
    image = load(nifti(tmp_path / "a.nii", change=lambda file: file.header.set_slope_inter(slope, intercept)))
    assert image.data.dtype == dtype and np.array_equal(image.data, VALUES * float(slope) + intercept)


def test_other_forms_of_nifti(tmp_path):
    nib.save(nib.Nifti2Image(VALUES, AFFINE), tmp_path / "two.nii.gz")
    nib.save(nib.Nifti1Image(VALUES, AFFINE, nib.Nifti1Header(endianness=">"), dtype=">i2"), tmp_path / "big.nii")
    nifti(tmp_path / "trailing.nii", VALUES[..., None, None])
    nifti(tmp_path / "a.nii.gz").rename(tmp_path / "packed.nii")
    note = nib.nifti1.Nifti1Extension("comment", b"a remark")
    nifti(tmp_path / "extended.nii", change=lambda file: file.header.extensions.append(note))
    paths = [*tmp_path.iterdir(), nifti(tmp_path / "pair.hdr")]
    (tmp_path / "inside").mkdir()
    for path in [*paths, shutil.make_archive(tmp_path / "a", "zip", nifti(tmp_path / "inside/a.nii.gz").parent)]:
        image = load(path)
        assert np.array_equal(image.data, VALUES) and np.array_equal(image.affine, AFFINE), path
    assert load(nifti(tmp_path / "m.nii", change=lambda file: file.header.set_xyzt_units("meter"))).spacing[2] == 3000


@pytest.mark.parametrize("suffix", [*FILES, ".nhdr", ".mhd"])
def test_a_fourth_axis_is_time(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(sitk.JoinSeries([sitk.GetImageFromArray(VALUES.T * time) for time in (1, 5)]), path)
    (tmp_path / "a.json").write_text('{"FrameDuration": [30, 10]}')
    assert np.array_equal(load(path, frame=1).data, VALUES * 5)
    assert np.array_equal(load(path, frame="mean").data, VALUES * 2)
    with pytest.raises(MedmeldError, match="2 frames"):
        load(path)


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ("type: signed short int\nencoding: raw\nendian: big", VALUES.T.astype(">i2").tobytes()),
        ("type: int16_t\nencoding: GZ\nendian: little", gzip.compress(VALUES.T.tobytes())),
        ("type: unsigned int\nencoding: ascii", " ".join(map(str, VALUES.T.ravel())).encode()),
    ],
    ids=["raw", "gzip", "text"],
)
def test_nrrd_as_other_programs_write_it(tmp_path, fields, content):
    header = f"NRRD0005\n# A remark\n{fields}\ndimension: 3\nsizes: 6 5 4\nspace: RAS\nspace origin: (10, -20, 30)\n"
    header += "space directions: (0,1.5,0) (-2,0,0) (0,0,3)\nsizes:=a user's own key\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.replace("\n", "\r\n").encode() + content)
    image = load(tmp_path / "a.nrrd")
    assert np.array_equal(image.data, VALUES) and np.array_equal(image.affine, AFFINE)


def test_a_header_alone_is_enough_to_refuse_a_huge_volume(tmp_path):
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    with pytest.raises(MedmeldError, match="729,000,000,000 voxels"):
        load(tmp_path / "a.mha")
