import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from medmeld import Image, MedmeldError, measure
from medmeld.measuring.statistics import sphere_weights
from tests.io.scanners import stack, write
from tests.regions.drawing import AFFINE, block, scan, square, structure_set

KEYS = "volume_ml", "mean", "max", "peak", "total", "metabolic_volume_ml", "metabolic_total"
SARCOMAS = {
    "002": (54.28, 7.370, 21.676, 17.518, 400.0, 18.78, 269.9),
    "003": (79.90, 5.816, 10.265, 9.276, 464.7, 62.69, 425.5),
    "012": (78.92, 2.900, 5.386, 4.516, 228.9, 59.17, 197.5),
}


def labelled(*boxes):
    labels = np.zeros(scan().shape, np.uint8)
    for label, box in enumerate(boxes, 1):
        labels[box] = label
    return Image(labels, AFFINE)


@pytest.mark.parametrize("patient", SARCOMAS)
@pytest.mark.parametrize("regions", ["pet-contours.dcm", "tumour-on-pet.nii.gz"])
def test_the_sarcomas_give_their_reference_values(shared, patient, regions):
    folder = shared / f"data/volumes/sarcoma/STS_{patient}"
    (row,) = measure(folder / "pet", folder / regions)
    assert [row[key] for key in KEYS] == pytest.approx(SARCOMAS[patient], rel=3e-4)
    assert (round(row["max"], 3), row["units"], row["note"]) == (SARCOMAS[patient][2], "SUV", "")


@pytest.mark.parametrize(
    ("patient", "theirs"),
    [
        ("002", (54.27713, 7.3696, 21.6757, 18.7627)),
        ("003", (79.89985, 5.8163, 10.2653, 9.8276)),
        ("012", (78.92188, 2.9003, 5.3859, 4.7939)),
    ],
)
def test_the_conventions_are_those_of_mirp(shared, monkeypatch, patient, theirs):
    """mirp 2.7.0's morph_vol_approx, stat_mean, stat_max and loc_peak_glob. Its sphere is made of whole voxels."""

    def whole_voxels(spacing):
        inside = np.linalg.norm((np.moveaxis(np.indices((5, 5, 5)), 0, -1) - 2) * spacing[::-1], axis=-1) <= 6.2035
        return (inside / inside.sum()).astype(np.float32)

    monkeypatch.setattr("medmeld.measuring.statistics.sphere_weights", whole_voxels)
    folder = shared / f"data/volumes/sarcoma/STS_{patient}"
    (row,) = measure(folder / "pet", folder / "tumour-on-pet.nii.gz")
    assert [row[key] for key in KEYS[:4]] == pytest.approx(theirs, abs=1e-4)


@given(st.integers(0, 999), st.permutations(range(3)), st.sampled_from([np.float32, np.int16]))
def test_any_layout_gives_simpleitks_statistics(seed, order, dtype):
    random = np.random.default_rng(seed)
    values = random.uniform(-50, 900, (9, 12, 7)).astype(dtype)
    labels = random.integers(0, 4, (3, 4, 7), np.uint8).repeat(3, 0).repeat(3, 1)
    affine = np.diag([*random.uniform(2, 5, 3), 1])
    theirs = sitk.LabelStatisticsImageFilter()
    theirs.Execute(*map(sitk.GetImageFromArray, (values, labels)))
    for row in measure(Image(values, affine), Image(labels.transpose(order), affine[:, [*order, 3]])):
        label = int(row["region"])
        assert row["volume_ml"] == pytest.approx(theirs.GetCount(label) * np.linalg.det(affine) / 1000)
        assert (row["mean"], row["max"]) == (pytest.approx(theirs.GetMean(label)), theirs.GetMaximum(label))
        voxel = np.linalg.solve(affine, [row["max_r_mm"], row["max_a_mm"], row["max_s_mm"], 1])[:3]
        assert values[*voxel.round().astype(int)] == row["max"]
        assert values.min() < row["peak"] < values.max()


@pytest.mark.parametrize("spacing", [(1.0, 1.0, 1.0), (0.4, 0.4, 5.2), (4.0, 3.0, 2.0), (20.0, 20.0, 20.0)])
def test_the_sphere_holds_one_millilitre(spacing):
    weights = sphere_weights(spacing)
    assert weights.sum() == pytest.approx(1) and np.allclose(weights, weights[::-1, ::-1, ::-1], atol=1e-7)
    if max(spacing) < 5:
        assert weights.max() == pytest.approx(np.prod(spacing) / 1000, rel=2e-3)


def test_the_peak_reaches_out_of_the_region_but_not_out_of_the_scan():
    values = np.full(scan().shape, 2, np.float32)
    values[20, 20, 6] = 1002
    beside, corner = measure(scan(values), labelled(np.s_[21, 20, 6], np.s_[:3, :3, 0]))
    assert (beside["max"], beside["peak"], corner["peak"]) == (2, pytest.approx(4, rel=2e-3), pytest.approx(2))


@pytest.mark.parametrize(("threshold", "voxels"), [(None, 6), ("50%", 6), ("80 %", 3), (2.5, 8), ("2,5", 8), (11, 0)])
def test_the_metabolic_volume_is_what_reaches_the_threshold(threshold, voxels):
    values = np.zeros(scan().shape, np.float32)
    values[:10, 0, 0] = range(10, 0, -1)
    (row,) = measure(scan(values), labelled(np.s_[:10, 0, 0]), threshold=threshold)
    assert [row[key] * 500 for key in KEYS[-2:]] == pytest.approx([voxels, values[:voxels, 0, 0].sum()])


def test_ratios_are_to_the_mean_of_the_reference(tmp_path):
    values = np.full(scan().shape, 2, np.float32)
    values[:10] = 5
    path = structure_set(tmp_path / "rs", {"a": block(2, 5, (2, 4, 6)), "Cerebellum": block(20, 30, (4,)), "no": []})
    assert [row["suvr"] for row in measure(scan(values), path, reference="cerebellum")] == [2.5, 1, None]
    for name, cause in (("pons", "Choose from: a, Cerebellum, no"), ("no", "no voxel")):
        with pytest.raises(MedmeldError, match=cause):
            measure(scan(values), path, reference=name)


def test_regions_that_the_scan_cuts_misses_or_dwarfs_say_so(tmp_path):
    speck = [square(7, 7, 4) * (0.25, 0.25, 1) + (10.5, 10.5, 0)]
    regions = {"cut": block(2, 9, range(-8, 8, 2)), "gone": block(50, 60, (4,)), "speck": speck}
    cut, gone, speck = measure(scan(), structure_set(tmp_path / "rs", regions))
    assert (cut["coverage"], cut["volume_ml"]) == (0.5, pytest.approx(0.512)) and "only 50%" in cut["note"]
    assert (gone["coverage"], gone["mean"]) == (0, None) and "outside" in gone["note"]
    assert (speck["mean"], speck["volume_ml"]) == (1, pytest.approx(2 / 16000)) and "smaller than a" in speck["note"]


def test_voxels_without_a_value_are_not_counted_as_zero():
    values, covered = np.full(scan().shape, 3, np.float32), np.ones(scan().shape, bool)
    values[:, :, 0], values[:, :, 1], covered[:, :, 1] = np.nan, 0, False
    (row,) = measure(replace(scan(values), coverage=covered), labelled(np.s_[:, :, :8]))
    assert (row["mean"], row["peak"], row["coverage"]) == (3, pytest.approx(3), 0.75)


@pytest.mark.parametrize(
    ("attributes", "heights", "cause"),
    [
        ({"PatientID": "another"}, (4,), "different patients"),
        ({"frame": "9.9"}, (4,), "another frame of reference.*--like"),
        ({}, (400,), "No region lies within"),
    ],
)
def test_regions_of_another_patient_or_place_are_refused(tmp_path, attributes, heights, cause):
    with pytest.raises(MedmeldError, match=cause):
        measure(scan(), structure_set(tmp_path / "rs", {"a": block(2, 9, heights)}, **attributes))


def test_a_dynamic_nifti_gives_a_curve_for_each_region(tmp_path):
    frames = np.ones((*scan().shape, 3), np.float32) * (0, 4, 2)
    frames[:10] *= 3
    nibabel.Nifti1Image(frames, AFFINE).to_filename(tmp_path / "pet.nii")
    (tmp_path / "pet.json").write_text(json.dumps({"FrameTimesStart": [0, 10, 90], "FrameDuration": [10, 60, 300]}))
    rows = measure(tmp_path / "pet.nii", labelled(np.s_[:5], np.s_[20:]), reference="2")
    found = [[row[key] for key in ("region", "frame", "start_s", "duration_s", "mean", "suvr")] for row in rows]
    assert found[:3] == [["1", 0, 0, 10, 0, None], ["1", 1, 10, 60, 12, 3], ["1", 2, 90, 300, 6, 3]]
    assert [row["mean"] for row in rows[3:]] == [0, 4, 2]


def test_a_dynamic_series_is_timed_by_its_clock_across_midnight(tmp_path):
    times = [("235900", 30e3, 60e3), ("000000", 120e3, 120e3), ("001000", 810e3, 300e3)]
    datasets = [
        dataset
        for value, (clock, middle, length) in enumerate(times, 1)
        for dataset in stack(
            np.full((3, 4, 4), value, np.int16),
            [(0, 0, 2 * k) for k in range(3)],
            modality="PT",
            AcquisitionTime=clock,
            FrameReferenceTime=middle,
            ActualFrameDuration=int(length),
        )
    ]
    rows = measure(write(datasets, tmp_path), labelled(np.s_[:2, :2, :2]))
    assert [(row["start_s"], row["duration_s"], row["mean"]) for row in rows] == [
        (0, 60, 1),
        (60, 120, 2),
        (660, 300, 3),
    ]
