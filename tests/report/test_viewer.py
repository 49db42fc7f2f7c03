"""The report in a real browser."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from medmeld import Image
from medmeld.display.colour_maps import colourise
from medmeld.display.windows import PRESETS
from medmeld.regions.labels import from_labels
from medmeld.report import page
from tests.report.scenes import (
    AFFINE,
    SHAPE,
    canvas,
    colour_at,
    drag,
    hot_spot_on_screen,
    on_page,
    pixels,
    pixels_per_mm,
    point_at,
    reading,
    scans,
    slices,
)


def test_opens_on_the_hottest_voxel_and_reads_beyond_the_window(report, visit):
    tab = visit(report(*scans(), other_window=(0, 5)), 1200)
    assert reading(tab) == ("50 HU", "41.37 SUV")
    assert tab.inner_text("#position") == "21.0, 31.0, 22.0 mm"
    assert tab.locator("[data-scan=other] .bar span").all_inner_texts() == list("012345")


def test_the_second_scan_is_drawn_on_the_suv_scale(report, visit):
    ct, pet = scans()
    tab = visit(report(ct, pet))
    tab.keyboard.press("c")
    tab.click(".modes [data-mode=other]")
    expected = 255 * colourise(PRESETS["suv"].levels(np.array([1.25])), "limb")[0]
    assert colour_at(tab, "axial", (-24, -10)) == pytest.approx(expected, abs=4)


def test_wheel_keys_and_slider_scroll_and_missing_data_says_so(report, visit):
    tab = visit(report(*scans()))
    number = tab.locator("[data-view=axial] output")
    point_at(tab, "axial", (2, 2))
    tab.mouse.wheel(0, 100)
    number.filter(has_text="15 / 20").wait_for()
    assert reading(tab) in {("40 HU", "1.25 SUV"), ("41 HU", "1.25 SUV")}
    tab.mouse.move(0, 0)
    for key, expected in (("ArrowUp", "50 HU"), ("PageDown", "-50 HU"), ("PageDown", "-100 HU")):
        tab.keyboard.press(key)
        assert reading(tab)[0] == expected
    assert reading(tab)[1] == "no data"
    tab.get_by_label("Axial slice").fill("4")
    assert reading(tab) == ("-70 HU", "1.25 SUV")


def test_a_click_moves_the_other_views(report, visit):
    tab = visit(report(*scans()))
    tab.mouse.click(*on_page(tab, "coronal", np.array([-39, -2]) * pixels_per_mm(tab, "coronal")))
    assert slices(tab) == ["11 / 20", "41 / 50", "40 / 40"]
    tab.get_by_role("button", name="Hottest").click()
    assert reading(tab)[1] == "41.37 SUV"


def test_each_mode_shows_what_it_says(report, visit):
    ct, pet = scans()
    ct.data[10:20, 10:20] += 150
    tab = visit(report(ct, pet, other_window=(0, 2.5), colour_map="inferno"))
    tab.keyboard.press("c")
    shown = {}
    for mode in ("fused", "anatomical", "other", "checkerboard", "outlines", "swipe"):
        tab.click(f".modes [data-mode={mode}]")
        shown[mode] = pixels(tab, "axial")
    height, width, _ = shown["fused"].shape
    scale = pixels_per_mm(tab)
    left, right = ((height * 2 // 5, int(width / 2 + mm * scale)) for mm in (-24, 24))
    grey, middle_of_inferno = np.full(3, 134), np.array([188, 55, 84])
    assert shown["anatomical"][left] == pytest.approx(grey, abs=2)
    assert shown["other"][left] == pytest.approx(middle_of_inferno, abs=2)
    assert shown["fused"][left] == pytest.approx((grey + middle_of_inferno) / 2, abs=2)
    assert (shown["swipe"][left] == shown["anatomical"][left]).all()
    assert (shown["swipe"][right] == shown["other"][right]).all()
    differs = (shown["anatomical"] != shown["other"]).any(axis=2)
    for source in ("anatomical", "other"):
        assert (shown["checkerboard"] == shown[source]).all(axis=2)[differs].mean() == pytest.approx(0.5, abs=0.05)
    # The bright square lies at the patient's left and back.
    rows, columns = np.nonzero((shown["outlines"] != shown["other"]).any(axis=2))
    assert (np.array([columns.min(), columns.max()]) - width / 2) / scale == pytest.approx((0, 20), abs=1)
    assert (np.array([rows.min(), rows.max()]) - height / 2) / scale == pytest.approx((10, 30), abs=1)

    drag(tab, "axial", (0, 0), (0.4 * width, 0))
    assert (pixels(tab, "axial")[right] == shown["anatomical"][right]).all()
    tab.get_by_label("On the left").select_option("fused")
    assert pixels(tab, "axial")[right] == pytest.approx(shown["fused"][right], abs=1)


@pytest.mark.parametrize(
    ("order", "flips", "degrees"),
    [((2, 0, 1), (0, 2), 0), ((1, 0, 2), (2,), 20)],
)
def test_the_marker_is_drawn_and_read_where_the_letters_say(report, visit, order, flips, degrees):
    turn = nibabel.affines.from_matvec(Rotation.from_euler("z", degrees, degrees=True).as_matrix())
    change = np.array([(order[axis], -1 if axis in flips else 1) for axis in range(3)])
    affine = turn @ AFFINE @ nibabel.orientations.inv_ornt_aff(change, SHAPE)
    stored = [
        replace(scan, data=nibabel.orientations.apply_orientation(scan.data, change), affine=affine, coverage=None)
        for scan in scans()
    ]
    tab = visit(report(*stored, other_window=(0, 25)))
    tab.keyboard.press("3")
    tab.keyboard.press("c")
    right, front, _, _ = turn @ [21, 31, 22, 1]
    for view, letters, expected in (
        ("axial", "RALP", (-right, -front)),
        ("coronal", "RSLI", (-21, -22)),
        ("sagittal", "ASPI", (-31, -22)),
    ):
        sides = [tab.inner_text(f"[data-view={view}] .letter.{side}") for side in ("left", "top", "right", "bottom")]
        assert "".join(sides) == letters
        offset = hot_spot_on_screen(tab, view)
        assert offset / np.hypot(*offset) == pytest.approx(np.divide(expected, np.hypot(*expected)), abs=0.03)
        point_at(tab, view, offset)
        assert (tab.inner_text("#pointed-at"), reading(tab)[1]) == ("At the cursor", "41.37 SUV")
    point_at(tab, "axial", (2, 2))
    tab.keyboard.press("ArrowUp")
    assert tab.inner_text("#position").endswith(", 26.0 mm")


def test_a_reduced_page_says_so_and_keeps_a_hot_voxel(report, visit, monkeypatch):
    monkeypatch.setattr(page, "_SLAB_BYTES", 60_000)
    random = np.random.default_rng(0)
    suv = random.uniform(0.5, 1.5, (61, 62, 63)).astype(np.float32)
    suv[60, 20, 31] = 250.5
    mri = Image(random.normal(500, 100, suv.shape), np.eye(4) * [3, 3, 3, 1], "MR")
    tab = visit(report(mri, Image(suv, mri.affine, "PT", "SUV"), other_window=(0, 5)))
    assert "hot spots keep their value" in tab.inner_text("#reduction")
    tab.get_by_role("button", name="Hottest").click()
    assert reading(tab)[1] == "250.50 SUV"


def test_large_volumes_come_in_slabs_with_exact_values(report, visit):
    random = np.random.default_rng(1)
    ct = Image(random.integers(-1024, 3000, (130, 90, 100), np.int16), np.eye(4), "CT", "HU")
    counts = random.integers(0, 2**17, ct.shape).astype(np.uint32)
    tab = visit(report(ct, Image(counts, ct.affine, "NM", "counts")))
    assert "JPEG" in tab.inner_text("footer")
    for voxel in [(0, 0, 0), (129, 89, 99), (64, 3, 31), (5, 80, 30)]:
        for view, index in zip(("Sagittal", "Coronal", "Axial"), voxel, strict=True):
            tab.get_by_label(f"{view} slice").fill(str(index + 1))
        assert reading(tab) == (f"{ct.data[voxel]} HU", f"{counts[voxel]} counts")


def test_pictures_stand_beside_their_fusion_under_one_sentence(report, visit):
    grey, colour = np.full((30, 60), 80, np.uint8), np.zeros((30, 60, 3), np.uint8)
    grey[:10, :20], colour[:10, :20] = 200, (255, 128, 7)
    tab = visit(report(Image(grey), Image(colour), register="none"), 360, 740)
    assert tab.locator(".name").all_inner_texts() == ["Fused by blend", "Anatomical", "Second scan"]
    assert tab.locator(".letter, #verdict, #registration, #metrics:visible").count() == 0
    assert tab.inner_text("#conclusion").count(". ") == 0
    for view, corner in (("anatomical", (200, 200, 200)), ("other", (255, 128, 7))):
        assert (pixels(tab, view) == corner).all(axis=2).mean() > 0.03
    box = canvas(tab, "picture").bounding_box()
    rows = np.flatnonzero(pixels(tab, "picture")[:, int(0.7 * box["width"])].any(axis=1))
    assert box["width"] / len(rows) == pytest.approx(2, abs=0.02)
    point_at(tab, "picture", (-0.4 * box["width"], -0.2 * box["width"]))
    assert reading(tab) == ("200", "RGB 255, 128, 7")
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_colour_volume_has_no_data_outside_its_coverage(report, visit):
    ct, pet = scans()
    tab = visit(report(ct, Image(np.full((*SHAPE, 3), 90, np.uint8), AFFINE, coverage=pet.coverage)))
    assert reading(tab)[1] == "RGB 90, 90, 90"
    tab.get_by_label("Axial slice").fill("3")
    assert reading(tab)[1] == "no data"


def test_header_text_stays_text(report, visit):
    text = "</script><b id=bold>{{ 7 * 7 }}\"'&amp;"
    ct, pet = scans()
    tab = visit(report(ct, replace(pet, units=text, notes=(text,)), doubtful=True))
    assert reading(tab)[1].endswith(text)
    assert f"PET: {text}" in tab.text_content("#scans")
    assert tab.locator("#bold").count() == 0
    assert "Doubtful alignment" in tab.inner_text("header")


def test_regions_are_drawn_in_place_opened_on_and_listed_as_text(report, visit):
    labels = np.zeros(SHAPE, np.uint8)
    labels[2:7, 2:7, 4:7], labels[27:34, 37:44, 13:18] = 1, 2
    name = "<img src=x onerror=alert(1)> tumour"
    tab = visit(report(*scans(), regions=from_labels(Image(labels, AFFINE), {1: "body", 2: name}), other_window=(0, 5)))
    assert tab.inner_text("#position") == "21.0, 31.0, 22.0 mm"
    assert tab.locator("#regions .link").all_inner_texts() == ["body", name]
    assert tab.locator("#regions tr:last-child td").all_inner_texts()[:5:4] == ["3.920", "41.37"]
    tab.get_by_role("button", name="Crosshair").click()
    tab.keyboard.press("3")

    def outline(view):
        red, green, blue = np.moveaxis(pixels(tab, view), 2, 0)
        rows, columns = np.nonzero((red < 60) & (green > 150) & (blue > green))
        return np.column_stack([columns - red.shape[1] / 2, rows - red.shape[0] / 2])

    for view in ("axial", "coronal", "sagittal"):
        middle = (outline(view).min(axis=0) + outline(view).max(axis=0)) / 2
        assert middle == pytest.approx(hot_spot_on_screen(tab, view), abs=1.5)
    tab.get_by_role("button", name="Regions").click()
    assert not len(outline("axial"))
    tab.locator("#regions").get_by_role("button", name="body").click()
    assert tab.inner_text("#position") == "-35.0, -45.0, -22.0 mm"  # the first of its equal voxels
    assert tab.inner_text("#within").split() == ["■", "body"]


def test_without_regions_the_hottest_spots_are_listed_and_lead_there(report, visit):
    ct, pet = scans()
    pet.data[8:11, 8:11, 8] = 6
    pet.data[9, 9, 8] = 7
    tab = visit(report(ct, pet))
    assert tab.locator("#spots td:nth-child(6)").all_inner_texts() == ["41.37", "7.000"]
    tab.locator("#spots").get_by_role("button", name="Spot 2").click()
    assert reading(tab)[1] == "7.00 SUV"
    for key, expected in (("n", "41.37 SUV"), ("n", "7.00 SUV"), ("p", "41.37 SUV")):
        tab.keyboard.press(key)
        assert reading(tab)[1] == expected
    assert tab.inner_text("#spots-list [aria-current=true]").split() == ["Spot", "1", "max", "41.4", "SUV"]
