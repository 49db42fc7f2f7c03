"""Segmentations as highdicom writes them."""

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.sr.coding import Code

from medmeld import Image, MedmeldError, load, load_regions, measure, save_regions
from tests.io.scanners import item, stack, write

# Frames of 11 x 13 bits start in the middle of bytes.
SHAPE = (9, 11, 13)
OBLIQUE = (0.8, 0, 0.6, 0, 1, 0)
STUDY = dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), "")


def masks():
    first, second = np.zeros((2, *SHAPE), bool)
    first[1:3, 2:8, 3:9], first[1:3, 4, 5], first[7, 1, 1] = True, False, True
    second[2:6, 5:10, 7:13] = True
    return first, second


def segmentation(folder, pixels, kind, **options):
    sources = stack(np.zeros(SHAPE, np.int16), orientation=OBLIQUE, SliceThickness=3, **STUDY)
    tissue = Code("85756007", "SCT", "Tissue")
    described = [highdicom.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL") for n, name in enumerate("abc", 1)]
    ids = uid.generate_uid(), 7, uid.generate_uid(), 1
    highdicom.seg.Segmentation(sources, pixels, kind, described, *ids, *"wxyz", **options).save_as(folder / "seg")
    return folder / "seg", load(write(sources, folder / "ct"))


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("BINARY", uid.ImplicitVRLittleEndian),
        ("FRACTIONAL", uid.RLELossless),
        ("LABELMAP", uid.ExplicitVRLittleEndian),
        ("LABELMAP", uid.RLELossless),
    ],
)
def test_every_kind_gives_the_same_masks(tmp_path, kind, syntax):
    first, second = masks()
    second &= ~first | (kind != "LABELMAP")
    pixels = np.stack([first, second, np.zeros_like(first)], axis=-1).astype(np.uint8)
    if kind == "FRACTIONAL":
        pixels = np.where(pixels, 0.55, 0.45)
    path, ct = segmentation(tmp_path, pixels, kind, transfer_syntax_uid=syntax)
    found = load_regions(path).masks(ct)
    assert list(found) == ["a", "b", "c"] and not found["c"].any()
    assert np.array_equal(found["a"].T, first) and np.array_equal(found["b"].T, second)


def test_one_that_is_cut_short_is_refused(tmp_path):
    path, _ = segmentation(tmp_path, np.stack([*masks(), masks()[0]], axis=-1).astype(np.uint8), "BINARY")
    whole = path.read_bytes()
    for length in [*range(200, len(whole), 97), len(whole) - 3]:
        path.write_bytes(whole[:length])
        with pytest.raises(MedmeldError):
            load_regions(path)


def rewritten(path, change):
    dataset = pydicom.dcmread(path)
    change(dataset)
    dataset.save_as(path)
    return load_regions(path)


@pytest.mark.parametrize("thickness", [0.5, 1, 2, 10, None])
@pytest.mark.parametrize("planes", [[4], [3, 4], [2, 3, 4], [1, 2, 3, 7]])
def test_a_thickness_is_no_spacing(tmp_path, thickness, planes):
    pixels = np.zeros((*SHAPE, 3), np.uint8)
    pixels[planes, 2:7, 3:9, 0] = 1
    path, ct = segmentation(tmp_path, pixels, "BINARY")

    def change(dataset):
        (measures,) = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence
        measures.SliceThickness, measures.SpacingBetweenSlices = thickness, None

    regions = rewritten(path, change)
    for onto in (ct, Image(ct.data, ct.affine)):
        assert np.array_equal(regions.masks(onto)["a"].T, pixels[..., 0])
    if len(planes) > 2:
        assert regions.regions[0].shape.volume_ml == pytest.approx(pixels.sum() * 0.8 / 1000)


def test_a_label_maps_palette_does_not_change_its_numbers(tmp_path):
    labels = (masks()[0] * np.uint8(3)) | (masks()[1] & ~masks()[0])
    palette = highdicom.PaletteColorLUTTransformation.from_colors(
        ["black", "red", "green", "blue"], palette_color_lut_uid=uid.generate_uid()
    )
    path, ct = segmentation(tmp_path, labels, "LABELMAP", palette_color_lut_transformation=palette)
    found = load_regions(path).masks(ct)
    assert np.array_equal(found["c"].T, labels == 3) and np.array_equal(found["a"].T, labels == 1)


@pytest.mark.parametrize("named_by", ["padding", "code"])
def test_a_label_maps_background_need_not_be_0(tmp_path, named_by):
    path, ct = segmentation(tmp_path, masks()[0].astype(np.uint8), "LABELMAP")

    def change(dataset):
        dataset.PixelData = np.where(dataset.pixel_array, 0, 9).astype(np.uint8).tobytes()
        background, first = dataset.SegmentSequence[:2]
        background.SegmentNumber, first.SegmentNumber = 9, 0
        dataset.pop("PixelPaddingValue", None)
        if named_by == "padding":
            dataset.add_new("PixelPaddingValue", "US", 9)
            del background.SegmentedPropertyTypeCodeSequence

    found = rewritten(path, change).masks(ct)
    assert list(found) == ["a", "b", "c"] and np.array_equal(found["a"].T, masks()[0])


def test_a_fractional_one_of_0_and_1_is_a_mask(tmp_path):
    pixels = np.stack([*masks(), masks()[0]], axis=-1) / 255
    path, ct = segmentation(tmp_path, pixels, "FRACTIONAL")
    assert pydicom.dcmread(path).pixel_array.max() == 1
    assert np.array_equal(load_regions(path).masks(ct)["b"].T, masks()[1])


def written(regions, ct, folder):
    save_regions(regions, folder, ct)
    seg, structures = (pydicom.dcmread(folder / name) for name in ("SEG.dcm", "RTSTRUCT.dcm"))
    segment, (observation, *_) = seg.SegmentSequence[0], structures.RTROIObservationsSequence
    algorithms = {segment.SegmentAlgorithmType, structures.StructureSetROISequence[0].ROIGenerationAlgorithm}
    return algorithms, segment.SegmentedPropertyTypeCodeSequence[0].CodeValue, observation.RTROIInterpretedType


def test_a_regions_type_and_algorithm_survive_either_format(tmp_path):
    path, ct = segmentation(tmp_path, masks()[0].astype(np.uint8), "LABELMAP")

    def change(dataset):
        segment = dataset.SegmentSequence[1]
        segment.SegmentAlgorithmType, segment.SegmentAlgorithmName = "AUTOMATIC", "a network"
        target = item(CodeValue="228793007", CodingSchemeDesignator="SCT", CodeMeaning="Planning target volume")
        segment.SegmentedPropertyTypeCodeSequence = [target]

    expected = {"AUTOMATIC"}, "228793007", "PTV"
    assert written(rewritten(path, change), ct, tmp_path / "first") == expected
    again = load_regions(tmp_path / "first/RTSTRUCT.dcm")
    assert written(again, ct, tmp_path / "second") == expected
    assert again.regions[0].provenance.algorithm_name == "a network"


@pytest.mark.parametrize(("asked", "algorithm"), [({"threshold": 5}, "AUTOMATIC"), ({"at": [None]}, "SEMIAUTOMATIC")])
def test_no_person_drew_a_grown_region(tmp_path, asked, algorithm):
    pet = load(write(stack(masks()[1] * np.int16(9), modality="PT", **STUDY), tmp_path / "pet"))
    asked = {"at": [pet.geometry.to_world((9, 7, 3))]} if "at" in asked else asked
    assert written(measure(pet, **asked).regions, pet, tmp_path / "out")[0] == {algorithm}
