"""Spots that are grown in the page, against those that Python grows."""

import csv
import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import medmeld
from medmeld import Image, Study
from medmeld.core.geometry import pose_matrix
from tests.report.scenes import AFFINE, canvas, enter, on_page, pixels, pixels_per_mm, saved, scans

pytestmark = pytest.mark.filterwarnings("ignore:The slices have too few", "ignore:Doubtful")
NUMBERS = "volume_ml", "mean", "sd", "min", "max", "peak", "total", "threshold", "max_r_mm", "max_a_mm", "max_s_mm"


def table(tab, folder):
    with saved(tab, "Save CSV", folder).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def grow_at(tab, points, threshold):
    """By a link, which holds the points as they would be typed."""
    tab.keyboard.press("l")
    held = tab.evaluate("JSON.parse(decodeURIComponent(location.hash.slice(6)))")
    layer = tab.get_by_label("Above").input_value() if tab.locator("#layers").count() else "layer0"
    spots = [{"name": f"Point {n}", "layer": layer, "point": point} for n, point in enumerate(points, 1)]
    tab.evaluate(
        "view => { location.hash = `view=${encodeURIComponent(view)}`; }",
        json.dumps(held | {"spots": spots, "cut": threshold}),
    )
    tab.locator("#grown code", has_text=f"--threshold {threshold}").wait_for()


def assert_agree(tab, folder, pet, points, threshold):
    grow_at(tab, points, threshold)
    *rows, total = table(tab, folder)
    *expected, expected_total = measured = medmeld.measure(pet, at=points, threshold=threshold, total=True)
    for row, wanted in zip(rows, expected, strict=True):
        assert [float(row[key]) for key in NUMBERS] == pytest.approx(
            [wanted[key] for key in NUMBERS], rel=1e-5, abs=1e-9
        )
        assert row["note"].endswith(wanted["note"])
    for key in ("volume_ml", "mean", "max", "peak", "total"):
        assert float(total[key]) == pytest.approx(expected_total[key], rel=1e-5)
    wanted = np.zeros(pet.shape, bool)
    for patch in measured.regions.patches(pet.geometry):
        patch.fill(wanted, True)
    assert ((medmeld.load(saved(tab, "Save regions", folder)).data > 0) == wanted).all()
    return [row["note"] for row in expected]


def lumpy(seed):
    """Lesions that touch, in a warm organ, with noise, ties, gaps and oblique voxels."""
    random, shape = np.random.default_rng(seed), (36, 30, 24)
    seeds = np.zeros(shape)
    seeds[*random.integers(0, shape, (40, 3)).T] = random.uniform(20, 400, 40)
    values = 1 + ndimage.gaussian_filter(seeds, 1.2) + ndimage.gaussian_filter(random.normal(0, 1, shape), 1)
    values[20:] += 6
    values[28, 15, 12] += 7
    turn = Rotation.random(rng=random).as_matrix() * [4, 3, -2.5]
    is_covered = np.ones(shape, bool)
    is_covered[10:13, 10:20] = False
    values = np.round(values, 1) if seed % 2 else values
    return Image(
        values.astype(np.float32),
        pose_matrix(turn, np.zeros(3), np.array([9, -40, 7])),
        "PT",
        "SUV",
        coverage=is_covered,
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_the_page_and_python_grow_the_same_voxels(visit, tmp_path, seed):
    pet, notes = lumpy(seed), []
    Study(pet).report(tmp_path / "report.html")
    tab, random = visit(tmp_path / "report.html"), np.random.default_rng(seed)
    for threshold, least in (("41%", 0), ("25%", 3), ("60%", 2), ("2.5", 2.6)):
        voxels = random.permutation(np.argwhere((pet.data > least) & pet.coverage))[:25]
        voxels[0] = 28, 15, 12
        points = pet.geometry.to_world(voxels + random.uniform(-0.4, 0.4, voxels.shape)).round(1).tolist()
        notes += assert_agree(tab, tmp_path, pet, points, threshold)
    assert all(any(words in note for note in notes) for words in ("Cut at", "a hotter spot", "a cooler spot"))


def test_twenty_points_in_a_real_pet_give_the_commands_numbers(visit, tmp_path, shared):
    pet = medmeld.load(shared / "data/volumes/sarcoma/STS_002/pet")
    Study(pet).report(tmp_path / "report.html")
    voxels = np.random.default_rng(0).permutation(np.argwhere(pet.data > 0.5))[:20]
    assert_agree(visit(tmp_path / "report.html"), tmp_path, pet, pet.geometry.to_world(voxels).round(1).tolist(), "41%")


def two_spots():
    ct, pet = scans()
    pet.data[8:12, 8:12, 14:17] = 6
    pet.data[9, 9, 15] = 7
    # The PET's own world lies a metre away.
    shift = pose_matrix(np.eye(3), np.zeros(3), np.array([0, 0, 1000]))
    return ct, replace(pet, affine=shift @ AFFINE), shift


def test_spots_are_clicked_outlined_named_summed_and_saved_for_the_command(
    report, visit, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    ct, pet, shift = two_spots()
    tab, name = visit(report(ct, pet, transform=shift)), '=<b>"node", ü\\n'
    for key in ("c", "2", "f", "Enter"):
        tab.keyboard.press(key)
    for _ in range(2):  # The second adds nothing.
        tab.mouse.click(*on_page(tab, "axial", np.array([20, 30]) * pixels_per_mm(tab)))
    numbers = tab.locator("#grown [data-number]:not([data-number=peak])")
    assert numbers.all_inner_texts() == ["0.144", "41.4", "0.768", "7.00", "0.912", "41.4"]
    for view, size in (("axial", (8, 8)), ("coronal", (8, 12)), ("sagittal", (8, 12))):
        red, green, blue = np.moveaxis(pixels(tab, view), 2, 0)
        labels, _ = ndimage.label((red - green > 80) & (blue - green > 80))
        sizes = [
            (box[1].stop - box[1].start - 2, box[0].stop - box[0].start - 2) for box in ndimage.find_objects(labels)
        ]
        assert np.abs(sizes - np.multiply(size, pixels_per_mm(tab, view))).max(axis=1).min() < 2.5

    enter(tab, "Grow to", "much")
    assert tab.input_value("#cut") == "41%"
    enter(tab, "Grow to", "6,5")
    tab.get_by_label("Name").last.fill(name)
    tab.get_by_label("Name").last.blur()
    rows = table(tab, tmp_path)
    assert [row["region"] for row in rows] == ["Point 1", f"'{name}", "Total"]
    assert [float(row["volume_ml"]) for row in rows] == pytest.approx([0.144, 0.016, 0.16])

    medmeld.save(pet, "PET.nii")
    words = shlex.split(tab.text_content("#grown code").replace("PET", "PET.nii"))[1:]
    regions = saved(tab, "Save regions", tmp_path)
    typed, read = (json.loads(command(*each, "--json").out) for each in (words, ["measure", "PET.nii", regions]))
    assert [row["region"] for row in read] == ["Point 1", name]
    for found in (typed, read):
        assert [row["peak"] for row in found[:2]] == pytest.approx([float(row["peak"]) for row in rows[:2]], rel=1e-5)
    assert medmeld.Study(ct).add(pet, transform=shift).measure(regions=regions)[1]["max"] == 7

    tab.get_by_role("button", name="Go to its maximum").first.click()
    assert tab.inner_text("#position") == "21.0, 31.0, 22.0 mm"
    tab.get_by_role("button", name="Remove").first.click()
    assert (tab.get_by_label("Name").input_value(), tab.locator("#viewer b").count()) == (name, 0)


def test_a_finger_grows_a_spot_whose_numbers_are_in_sight_and_a_double_click_grows_none(visit, usual_report, tab):
    phone = visit(usual_report, 390, 760, is_phone=True)
    phone.get_by_role("button", name="Spot", exact=True).tap()
    phone.touchscreen.tap(*on_page(phone, "axial", np.array([-21, -31]) * pixels_per_mm(phone)))
    volume = phone.locator("#grown tbody [data-number=volume_ml]")
    assert (volume.inner_text(), volume.bounding_box()["y"] < 740) == ("0.144", True)
    tab.keyboard.press("f")
    canvas(tab, "axial").dblclick()
    assert not tab.is_visible("#grown table")
