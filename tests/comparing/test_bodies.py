import csv
import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from benchmarks.comparing import CERVIX, ball, follow_up, place
from medmeld import Image, MedmeldError, Study, compare, load, measure, save
from tests.unjudged import given_transforms_are_not_judged  # noqa: F401

AFFINE = np.diag([4.0, 4, 4, 1])
PLACES = 4.0 * np.moveaxis(np.indices((56, 40, 60)), 0, -1)
LIVER, A, B, C = (80, 80, 170), (150, 70, 60), (70, 90, 70), (150, 90, 120)
SHIFT = np.eye(4) + np.eye(4, k=3) * 40
FDG = {"Radiopharmaceutical": "FDG -- fluorodeoxyglucose", "RadionuclideHalfLife": 6588.0}


def pet(*lesions, seed=0, gain=1, **header):
    """A trunk with a liver, and lesions of a centre, a radius and an added uptake."""
    values = 0.6 * (np.linalg.norm((PLACES[..., :2] - (110, 78)) / (100, 70), axis=-1) < 1)
    for centre, radius, uptake in ((LIVER, 42, 1.6), *lesions):
        values = values + uptake * ball(np.linalg.norm(PLACES - centre, axis=-1), radius)
    values *= gain * np.random.default_rng(seed).normal(1, 0.03, values.shape)
    return Image(values.astype(np.float32), AFFINE, "PT", "SUV", header=header)


def changes(before, after, **options):
    return compare(before, after, register="none", **options)


def at(rows, point):
    (row,) = (row for row in rows if np.linalg.norm(place(row) - point) < 16)
    return row


def test_lesions_are_matched_new_or_gone_with_the_numbers_that_measure_gives():
    before, after = pet((A, 14, 10), (B, 9, 8)), pet((A, 11, 6), (C, 5, 8), seed=1)
    rows = changes(before, after)
    assert [at(rows, each)["status"] for each in (A, B, C)] == ["matched", "gone", "new"]
    assert [row["status"] for row in rows] == ["new", "gone", "matched", "matched"]
    assert [abs(row["change"]) for row in rows] == sorted((abs(row["change"]) for row in rows), reverse=True)
    for side, scan in (("before", before), ("after", after)):
        (own,) = measure(scan, at=[A])
        assert all(
            at(rows, A)[f"{key}_{side}"] == own[key] for key in ("max", "peak", "volume_ml", "total", "threshold")
        )
    assert at(rows, A)["change"] == pytest.approx(6.6 / 10.6 - 1, abs=0.03)
    assert (at(rows, B)["volume_ml_change"], at(rows, C)["volume_ml_before"]) == (-1, 0)


def test_swapping_the_visits_swaps_new_and_gone():
    scans = pet((A, 14, 10), (B, 9, 8)), pet((A, 11, 6), (C, 5, 8), seed=1)
    forwards, backwards = changes(*scans), changes(*scans[::-1])
    assert [at(backwards, each)["status"] for each in (A, B, C)] == ["matched", "new", "gone"]
    assert forwards.burden["total_after"] == pytest.approx(backwards.burden["total_before"])


@pytest.mark.parametrize("gain", [1, 0.85, 1.15])
def test_a_lesion_that_comes_in_the_liver_is_new_and_small(gain):
    rows = changes(pet(), pet((LIVER, 5, 8), seed=1, gain=gain))
    (row,) = (row for row in rows if row["status"] != "matched")
    assert row["status"] == "new" and row["volume_ml_after"] < 3 and np.linalg.norm(place(row) - LIVER) < 5


@pytest.mark.parametrize("threshold", [None, 4])
def test_a_lesion_that_triples_or_moves_a_little_is_still_itself(threshold):
    rows = changes(
        pet((A, 7, 3), (B, 5, 14)), pet((A, 7, 10), (np.add(B, (8, 0, 8)), 5, 14), seed=1), threshold=threshold
    )
    assert {row["status"] for row in rows} == {"matched"} and at(rows, A)["change"] > 1.5


def test_two_lesions_that_grow_together_are_one_row():
    twins = [((x, 70, 60), 11, 10) for x in (120, 148)]
    rows = changes(pet(*twins), pet(((134, 70, 60), 26, 10), seed=1), threshold=4)
    assert [(row["status"], "It is 2 spots" in row["note"]) for row in rows] == [("matched", True)]


def test_the_burden_is_that_of_each_scan_alone():
    scans = pet((A, 14, 10), (B, 9, 8), (C, 9, 20)), pet((A, 11, 6), (B, 9, 2), (C, 16, 30), seed=1)
    burden = changes(*scans, threshold=4, exclude=[C]).burden
    totals = [measure(scan, threshold=4, exclude=[C])[-1] for scan in scans]
    for key in ("volume_ml", "total"):
        assert [burden[f"{key}_before"], burden[f"{key}_after"]] == pytest.approx([each[key] for each in totals])
    assert burden["change"] == pytest.approx(totals[1]["total"] / totals[0]["total"] - 1)


@pytest.mark.parametrize("is_padded", [False, True])
def test_what_one_scan_does_not_reach_is_not_gone(is_padded):
    before = pet((A, 14, 10), (C, 9, 8))
    after = replace(before, data=before.data * (PLACES[..., 2] < 96) if is_padded else before.data[..., :24])
    with pytest.warns(UserWarning, match="only one of the scans reaches"):
        assert [(row["status"], row["change"]) for row in changes(before, after)] == [("matched", 0)]


def test_places_are_in_the_anatomical_scans_world_and_numbers_in_each_scans_own():
    before, after = pet((A, 14, 10)), pet((A, 14, 7), (C, 5, 8), seed=1)
    study = Study(Image(PLACES[..., 0], AFFINE, "MR"))
    for name, scan, move in (("first", before, SHIFT), ("second", after, SHIFT @ SHIFT)):
        study.add(replace(scan, affine=move @ AFFINE), name=name, transform=move)
    rows = study.compare()
    assert (at(rows, A)["max_after"], at(rows, C)["status"]) == (after.data.max(), "new")
    assert np.allclose(rows.difference.data, after.data - before.data, atol=1e-3)


def test_regions_are_paired_by_name_or_else_carried_to_both_visits():
    scans, distances = (pet((A, 14, 10)), pet((A, 9, 10), seed=1)), np.linalg.norm(PLACES - A, axis=-1)
    wide, narrow = (Image(distances < radius, AFFINE) for radius in (20, 12))
    (paired,) = (row for row in changes(*scans, regions={"before": wide, "after": narrow}) if row["region"] == "1")
    assert paired["volume_ml_change"] == pytest.approx(narrow.data.sum() / wide.data.sum() - 1)
    (carried,) = (row for row in changes(*scans, regions=wide) if row["region"] == "1")
    assert carried["volume_ml_after"] == measure(scans[1], wide)[0]["metabolic_volume_ml"]


def timed(minutes):
    moments = {"RadiopharmaceuticalStartDateTime": "0900", "DecayCorrectionDateTime": f"10{minutes - 60:02}"}
    return {key: f"20200101{time}00.000000" for key, time in moments.items()}


@pytest.mark.parametrize(
    ("after", "options", "caution"),
    [
        (timed(76), {}, "uptake times are 60 and 76 minutes"),
        ({"gain": 1.3}, {"sphere": LIVER}, r"sphere's means are 2.\d+ and 2.8"),
        ({"gain": 1.3}, {}, r"whole body's uptake has changed by \+30%"),
        ({"Radiopharmaceutical": "Solution 7"}, {}, "name the tracer differently"),
    ],
)
def test_what_percist_does_not_allow_is_said(after, options, caution):
    with pytest.warns(UserWarning, match=caution):
        rows = changes(pet((A, 14, 10), **timed(60), **FDG), pet((A, 14, 10), **after), **options)
    assert len(rows.cautions) == 1 and {row["status"] for row in rows} == {"matched"}


def test_what_percist_allows_is_not_and_its_limit_in_sul_counts():
    scans = pet(**timed(60), **FDG), pet(gain=1.17, **timed(75), Radiopharmaceutical="[18F]fdg")
    assert changes(*scans, sphere=LIVER).cautions == []
    with pytest.warns(UserWarning, match="0.3 SUL"):
        changes(*(replace(scan, units="SUL") for scan in scans), sphere=LIVER)


@pytest.mark.parametrize(
    ("unlike", "cause"),
    [
        ({"units": "Bq/ml"}, "different units: SUV and Bq/ml"),
        ({"units": "", "data": 5000 * pet().data}, "seem to be in different units"),
        ({"header": {"Radiopharmaceutical": "18F-PSMA-1007"}}, "different tracers: FDG and PSMA"),
        ({"header": {"RadionuclideHalfLife": 4062.0}}, "110 minutes and a half-life of 68"),
        ({"modality": "NM"}, "PET and SPECT"),
        ({"modality": "CT", "units": "HU"}, "is not a PET or SPECT"),
        ({"header": {"PatientID": "2"}}, "different patient"),
    ],
)
def test_unlike_scans_are_refused(unlike, cause):
    before = pet(**FDG, PatientID="1")
    with pytest.raises(MedmeldError, match=cause):
        changes(before, replace(before, **unlike))


@pytest.fixture
def visits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(pet((A, 14, 10), (B, 9, 8)), "one.nii.gz")
    save(pet((A, 14, 7), (B, 9, 8), (C, 5, 12), seed=1), "two.nii.gz")
    labels = sum(label * (np.linalg.norm(PLACES - centre, axis=-1) < 10) for label, centre in ((1, A), (2, B)))
    save(Image(labels.astype(np.uint8), AFFINE), "organs.nii.gz")
    (tmp_path / "organs.tsv").write_text("index\tname\n1\ttumour\n2\tbladder\n")
    return tmp_path


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_command_prints_and_writes_the_changes(visits, command):
    arguments = "compare", "one.nii.gz", "two.nii.gz", "--register", "none", "--threshold", 4
    done = command(*arguments, "--exclude", "organs.nii.gz:bladder", "--json", "-o", "t.csv", "--difference", "d.nii")
    assert [row["status"] for row in json.loads(done.out)] == ["new", "matched"] and "1 matched, 1 new" in done.err
    assert [row["region"] for row in table(visits / "t.csv")] == ["Spot 3", "Spot 1", "Burden"]
    assert np.allclose(load("d.nii").data, load("two.nii.gz").data - load("one.nii.gz").data, atol=1e-5)
    assert "(-28%)" in command(*arguments).out
    assert "already exists" in command(*arguments, "-o", "t.csv").err
    assert command(*arguments, "--regions", "organs.nii.gz", "--difference", "organs.nii.gz", "--overwrite").status == 1
    assert "cannot be the weight_kg" in command(*arguments, "--after.weight-kg", 7000).err


def test_a_batch_compares_visits_and_redoes_only_what_changed(visits, command):
    rows = ["id,before,after,threshold,exclude", "a,one.nii.gz,two.nii.gz,4,organs.nii.gz:bladder|Spot 3"]
    (visits / "cohort.csv").write_text("\n".join([*rows, "b,one.nii.gz,two.nii.gz,high,"]))
    arguments = "batch", "cohort.csv", "-o", "out", "--register", "none", "--no-reports", "--workers", 1
    done = command(*arguments)
    assert "1 compared, 0 already finished, 1 failed" in done.err and "Cannot read the threshold" in done.err
    found = [(row["id"], row["region"], row["status"]) for row in table(visits / "out/changes.csv")]
    assert found == [("a", "Spot 1", "matched"), ("a", "Burden", "total")]
    (visits / "cohort.csv").write_text("\n".join([*rows, "b,one.nii.gz,two.nii.gz,5,"]))
    assert "1 compared, 1 already finished" in command(*arguments).err
    assert "takes no --method" in command(*arguments, "--method", "blend").err


def test_a_bids_folders_later_sessions_are_compared_with_the_first_of_their_tracer(visits, command):
    scans = {"ses-9_trc-a": ("one", "FDG"), "ses-10_trc-a": ("two", "FDG"), "ses-10_trc-b": ("two", "FAPI")}
    scans |= {"ses-11_trc-a": ("two", "PSMA-1007")}
    for name, (file, tracer) in scans.items():
        (folder := visits / "bids/sub-1" / name.split("_")[0] / "pet").mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(load(f"{file}.nii.gz").data, AFFINE), folder / f"sub-1_{name}_pet.nii.gz")
        (folder / f"sub-1_{name}_pet.json").write_text(json.dumps({"TracerName": tracer}))
    done = command("batch", "bids", "-o", "out", "--compare", "--register", "none", "--no-reports", "--workers", 1)
    assert "1 compared, 0 already finished, 1 failed" in done.err and "FDG and PSMA" in done.err
    first = table(visits / "out/changes.csv")[0]
    assert (first["id"], first["status"]) == ("sub-1_ses-10_trc-a", "new")


def test_a_real_follow_up_gives_its_change_and_its_new_lesion_and_nothing_else(shared):
    before, site = load(shared / "data/volumes/body-pet-ct/pet.zip"), np.array([-90.0, -70, 130])
    places = before.geometry.to_world(np.moveaxis(np.indices(before.shape), 0, -1))
    is_tumour = measure(before, at=[CERVIX], threshold=4).regions.masks(before)["Point 1"]
    values = before.data * (1 - 0.3 * is_tumour) + 8 * ball(np.linalg.norm(places - site, axis=-1), 5)
    rows = compare(before, follow_up(before, values, np.random.default_rng(0)))
    assert [row for row in rows if row["status"] != "matched"] == [at(rows, site)] == rows[:1]
    assert at(rows, CERVIX)["change"] == pytest.approx(-0.3, abs=0.05)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_two_real_lesions_of_two_spects_are_matched(shared):
    paths = [shared / f"data/volumes/spect-lu177/scan{number}" for number in (1, 2)]
    scans = [load(f"{path}.zip") for path in paths]
    drawn = [measure(scan, f"{path}-contours.dcm") for scan, path in zip(scans, paths, strict=True)]
    found = {(row["status"], row["max_before"], row["max_after"]) for row in compare(*scans)}
    assert {("matched", first["max"], second["max"]) for first, second in zip(*drawn, strict=True)} <= found


def test_unchanged_faint_tissue_is_no_change_in_the_burden():
    faint = (B, 22, 1.4)
    rows = changes(pet((A, 14, 10), faint), pet((A, 14, 7), faint, seed=1))
    assert rows.burden["total_before"] == at(rows, A)["total_before"] and "faint spots" in rows.burden["note"]
    assert rows.burden["change"] == at(rows, A)["total_change"]
