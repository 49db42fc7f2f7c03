"""Working in the viewer: windows, zoom, the MIP, rulers, deformations, and what can be saved."""

from dataclasses import replace
from urllib.parse import quote, unquote

import matplotlib
import nibabel
import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

import medmeld
from medmeld import Alignment, Image
from medmeld.display.colour_maps import colourise
from medmeld.display.windows import LogWindow, SignedWindow
from medmeld.space.transforms import DisplacementField, node_positions
from tests.report.scenes import (
    AFFINE,
    SHAPE,
    canvas,
    colour_at,
    drag,
    enter,
    hot_spot_on_screen,
    on_page,
    pixels,
    pixels_per_mm,
    point_at,
    reading,
    scans,
    slices,
)

PLAIN = (20, 10)  # a place in the opening axial slice, of 50 or 51 HU and SUV 1.25


def window_of(tab, name):
    return [float(tab.get_by_label(f"{name} {end}", exact=True).input_value()) for end in ("from", "to")]


def uptake_colour(value, window):
    return 255 * colourise(window.levels(np.array([value])), "limb")[0]


def test_presets_and_typed_windows_change_the_greys_at_once(tab):
    tab.keyboard.press("2")
    presets = {"Lung": (-1350, 150), "Bone": (-450, 1050), "Brain": (-10, 110), "Soft tissue": (-160, 240)}
    for name, (low, high) in presets.items():
        tab.get_by_role("button", name=name).click()
        assert window_of(tab, "CT") == [low, high]
        assert colour_at(tab, "axial", PLAIN) == pytest.approx([255 * (50.5 - low) / (high - low)] * 3, abs=2)
    enter(tab, "CT from", 30)
    enter(tab, "CT to", 20)
    assert window_of(tab, "CT") == [30, 240]
    assert colour_at(tab, "axial", PLAIN)[0] == pytest.approx(255 * 20.5 / 210, abs=2)


def test_a_drag_sets_width_and_level_and_leaves_the_baked_fusion_for_the_overlay(tab):
    drag(tab, "axial", (-75, 0), (75, 0), button="right")
    assert window_of(tab, "CT") == [-360, 440]
    assert tab.inner_text("#showing") == "Overlay: PET at 60% on CT"
    tab.get_by_role("button", name="Window").click()
    drag(tab, "axial", (0, 0), (0, 75))
    assert window_of(tab, "CT") == [-160, 640]
    tab.keyboard.press("3")
    drag(tab, "axial", (75, 0), (-75, 0))
    assert window_of(tab, "PET") == [0, 15]
    assert reading(tab)[0] in {"50 HU", "51 HU"}
    tab.keyboard.press("1")
    assert "-100" in tab.inner_text("[data-scan=anatomical] .bar").split()
    assert "400" not in tab.inner_text("[data-scan=anatomical] .bar").split()
    tab.get_by_role("button", name="Reset").click()
    assert window_of(tab, "CT") + window_of(tab, "PET") == [-160, 240, 0, 30]


def test_the_range_scale_and_colour_map_of_a_pet_and_its_bar_stay_true(tab):
    tab.keyboard.press("3")
    enter(tab, "PET to", 10)
    window = LogWindow(0, 10)
    assert colour_at(tab, "axial", PLAIN) == pytest.approx(uptake_colour(1.25, window), abs=3)
    ticks = tab.locator("[data-scan=other] .bar span").evaluate_all(
        "all => all.map(s => [s.textContent, s.style.left])"
    )
    values, places = np.array([(float(text), float(left[:-1]) / 100) for text, left in ticks]).T
    assert len(values) >= 3
    assert places == pytest.approx(window.levels(values), abs=0.002)
    tab.get_by_label("Scale").select_option("linear")
    tab.get_by_label("Colour map").select_option("viridis")
    assert colour_at(tab, "axial", PLAIN) == pytest.approx(
        matplotlib.colormaps["viridis"](0.125, bytes=True)[:3], abs=3
    )
    tab.get_by_label("PET to slider").fill("1")
    assert window_of(tab, "PET") == [0, 60]


def test_the_overlay_has_an_opacity_and_a_threshold(tab):
    grey, colour = 255 * 210.5 / 400, uptake_colour(1.25, LogWindow(0, 30))
    tab.get_by_label("Opacity").fill("0.25")
    assert colour_at(tab, "axial", PLAIN) == pytest.approx(0.75 * grey + 0.25 * colour, abs=3)
    tab.get_by_label("Opacity").fill("1")
    enter(tab, "Threshold", 1.3)
    assert colour_at(tab, "axial", PLAIN) == pytest.approx([grey] * 3, abs=2)
    assert hot_spot_on_screen(tab, "axial") / pixels_per_mm(tab) == pytest.approx((-21, -31), abs=1)


def test_a_signed_map_keeps_its_zero_and_is_thresholded_on_both_sides(report, visit):
    ct, _ = scans()
    scores = Image(np.where(np.indices(SHAPE)[0] < 20, -3, 1).astype(np.float32), AFFINE)
    tab = visit(report(ct, scores, other_window=(-4, 8), colour_map="coolwarm"))
    tab.keyboard.press("c")
    tab.get_by_label("Opacity").fill("1")
    enter(tab, "Threshold", 2)
    expected = 255 * colourise(SignedWindow(-4, 8).levels(np.array([-3])), "coolwarm", is_signed=True)[0]
    assert colour_at(tab, "axial", (20, 0)) == pytest.approx(expected, abs=3)
    assert np.ptp(colour_at(tab, "axial", (-20, 0))) == 0


def test_zoom_holds_the_pointer_still_and_pan_and_reset_follow(tab):
    tab.keyboard.press("3")
    spot = hot_spot_on_screen(tab, "axial")
    beside = spot + np.array([10, 12])
    point_at(tab, "axial", beside)
    tab.keyboard.down("Control")
    for _ in range(2):
        tab.mouse.wheel(0, -100)
    tab.keyboard.up("Control")
    zoomed = hot_spot_on_screen(tab, "axial")
    assert zoomed == pytest.approx(beside + 2 * (spot - beside), abs=2)
    tab.get_by_role("button", name="Pan", exact=True).click()
    drag(tab, "axial", (0, 0), (30, 20))
    drag(tab, "axial", (0, 0), (10, 20), button="middle")
    assert hot_spot_on_screen(tab, "axial") - zoomed == pytest.approx((40, 40), abs=1)
    tab.keyboard.press("0")
    assert hot_spot_on_screen(tab, "axial") == pytest.approx(spot, abs=0.1)


def test_zoomed_views_follow_the_crosshair_and_the_next_zoom_leaves_it_in_place(visit, usual_report):
    tab = visit(usual_report)
    tab.keyboard.press("2")

    def crosshair_row():
        red, _, blue = np.moveaxis(pixels(tab, "coronal"), 2, 0)
        tinted = (blue - red > 20).mean(axis=1)
        assert tinted.max() > 0.5
        return tinted.argmax()

    for _ in range(4):
        tab.get_by_role("button", name="Zoom in").click()
    point_at(tab, "axial", (0, 0))
    for _ in range(12):
        tab.mouse.wheel(0, 100)
    tab.locator("[data-view=axial] output").filter(has_text="4 / 20").wait_for()
    row = crosshair_row()
    tab.keyboard.press("+")
    assert crosshair_row() == pytest.approx(row, abs=1)


def test_one_view_is_enlarged_by_its_button_a_double_click_or_a_key(tab):
    shown = tab.locator(".views figure:visible")
    tab.get_by_role("button", name="Enlarge coronal").click()
    assert shown.count() == 1
    assert canvas(tab, "coronal").bounding_box()["width"] == tab.locator(".views").bounding_box()["width"]
    tab.keyboard.press("ArrowUp")
    assert slices(tab)[1] == "42 / 50"
    tab.keyboard.press("Escape")
    assert shown.count() == 4
    canvas(tab, "sagittal").dblclick()
    assert shown.get_attribute("data-view") == "sagittal"
    tab.keyboard.press("e")
    assert shown.count() == 4


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_the_mip_turns_and_a_click_on_it_finds_the_hot_spot_at_any_angle(report, visit, order):
    change = np.array([(axis, 1 if axis == position else -1) for position, axis in enumerate(order)])
    affine = AFFINE @ nibabel.orientations.inv_ornt_aff(change, SHAPE)
    stored = [
        replace(scan, data=nibabel.orientations.apply_orientation(scan.data, change), affine=affine, coverage=None)
        for scan in scans()
    ]
    tab = visit(report(*stored))
    tab.keyboard.press("c")
    box = canvas(tab, "mip").bounding_box()
    for angle, letters, right in ((0, "RL", -21), (90, "AP", -31), (225, "LPRA", 52 / np.sqrt(2))):
        tab.get_by_role("button", name="Centre").click()
        tab.get_by_label("MIP angle").fill(str(angle))
        assert "".join(tab.inner_text(f"[data-view=mip] .letter.{side}") for side in ("left", "right")) == letters
        spot = hot_spot_on_screen(tab, "mip")
        assert spot / min(box["width"] / 100, box["height"] / 80) == pytest.approx((right, -22), abs=1.5)
        tab.mouse.click(*on_page(tab, "mip", spot))
        assert reading(tab)[1] == "41.37 SUV"
    drag(tab, "mip", (50, 0), (-50, 0))
    angle = tab.locator("[data-view=mip] output")
    assert angle.inner_text() == "295°"
    tab.get_by_role("button", name="Rotate").click()
    angle.filter(has_not_text="295°").wait_for()
    tab.keyboard.press("r")
    stopped = angle.inner_text()
    tab.wait_for_timeout(100)
    assert angle.inner_text() == stopped


def test_a_ruler_measures_millimetres_across_thick_slices_and_stays_on_its_own(tab):
    bare, scale = pixels(tab, "coronal"), pixels_per_mm(tab, "coronal")
    tab.get_by_role("button", name="Ruler").click()
    drag(tab, "coronal", (-15 * scale, -20 * scale), (15 * scale, 20 * scale))
    assert float(tab.inner_text("#rulers li").split()[0]) == pytest.approx(50, abs=0.4)
    ruled = pixels(tab, "coronal")
    assert (ruled != bare).any()
    tab.get_by_label("Coronal slice").fill("9")
    assert colour_at(tab, "coronal", (0, 0))[1] < 150
    tab.locator("#rulers").get_by_role("button", name="coronal").click()
    assert (pixels(tab, "coronal") == ruled).all()
    tab.get_by_role("button", name="Remove").click()
    assert (pixels(tab, "coronal") == bare).all()


def test_a_deformable_run_shows_before_and_after_and_the_stretch(report, visit):
    ct, _ = scans()
    points = node_positions(ct.geometry)
    # The second scan's value is ten times its distance to the right. Its right half is stretched by a quarter.
    ramp = Image((10 * points[..., 0]).astype(np.float32), AFFINE, "CT", "HU")
    field = DisplacementField(np.maximum(points, 0) * [-0.2, 0, 0], ct.geometry)
    alignment = Alignment(medmeld.resample(ramp, ct, field), field, 0.7, "deformable", error_mm=3)
    tab = visit(report(replace(ct, modality="MR", units=""), ramp, alignment=alignment))
    tab.keyboard.press("c")
    tab.get_by_label("Sagittal slice").fill("33")
    tab.keyboard.press("3")
    assert reading(tab)[1] == "200 HU"
    after = colour_at(tab, "axial", (-15, 0))[0]
    tab.get_by_role("button", name="Before bending").click()
    assert (reading(tab)[1], tab.inner_text("#showing")) == ("250 HU", "CT before bending")
    assert colour_at(tab, "axial", (-15, 0))[0] - after == pytest.approx(255 * 30 / 400, abs=2)
    tab.keyboard.press("4")
    tab.get_by_label("On the left").select_option("before")
    assert tab.inner_text("#showing") == "Swipe: CT before bending | CT"
    tab.keyboard.press("b")
    assert tab.inner_text("#showing") == "Swipe: CT | CT before bending"
    assert [tab.get_by_label(f"On the {side}").input_value() for side in ("left", "right")] == ["other", "before"]
    # The nearest rigid fit takes out the mean of the shifts, which are 0 on the left and reach 7.8 mm on the right.
    assert "bent this scan by 2.2 mm on average" in tab.inner_text("#registration")
    tab.get_by_role("button", name="Stretch").click()
    assert reading(tab)[1] == "25 %"
    stretched, kept = (colour_at(tab, "axial", (mm, 0)) for mm in (-25, 25))
    assert (stretched[0] - stretched[2] > 30, np.ptp(kept) < 3) == (True, True)
    tab.keyboard.press("1")
    assert reading(tab)[1] == "200 HU"


@pytest.mark.parametrize("method", ["blend", "meld"])
def test_missing_data_is_striped_in_the_fused_view_and_no_uptake_is_not(report, visit, method):
    ct, pet = scans()
    covered = np.indices(SHAPE)[0] < 20
    tab = visit(report(ct, replace(pet, data=np.zeros(SHAPE, np.float32), coverage=covered), method))
    tab.keyboard.press("c")
    for key in "1o3":
        tab.keyboard.press(key)
        shown = pixels(tab, "axial")
        blue = (shown[..., 2] - shown[..., 0] > 20)[60:-60]
        middle, reach = shown.shape[1] // 2, int(35 * pixels_per_mm(tab))
        assert blue[:, middle - reach : middle - 5].mean() > 0.08
        assert not blue[:, middle + 5 : middle + reach].any()
    assert tab.inner_text("#gaps") == "Striped: no PET data."


def test_outlines_stay_thin_and_single_at_any_zoom_across_thick_slices(report, visit):
    ct, pet = scans()
    radius = np.linalg.norm(node_positions(ct.geometry), axis=-1)
    ball = ndimage.gaussian_filter(np.where(radius < 24, 200.0, -150), 0.5).astype(np.int16)
    tab = visit(report(replace(ct, data=ball), replace(pet, data=np.zeros(SHAPE, np.float32), coverage=None)))
    for view, number in (("Axial", "16"), ("Coronal", "25"), ("Sagittal", "20")):
        tab.get_by_label(f"{view} slice").fill(number)
    for key in "c6++++++":
        tab.keyboard.press(key)
    shown = pixels(tab, "coronal")
    is_line = (shown[..., 1] - shown[..., 2] > 50)[:, 40 : shown.shape[1] // 2 - 10]
    assert (is_line.sum(axis=0).min(), is_line.sum(axis=0).max() <= 3) == (1, True)


def test_the_saved_picture_holds_the_views_and_the_readout(tab, tmp_path):
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Save PNG").click()
    assert download.value.suggested_filename == "medmeld-view.png"
    with PIL.Image.open(download.value.path()) as picture:
        saved = np.asarray(picture.convert("RGB")).astype(int)
    shown = pixels(tab, "axial")
    rows, columns, _ = shown.shape
    assert np.abs(saved[: rows - 1, : columns - 1] - shown[:-1, :-1]).mean() < 3
    readout = saved[int(tab.locator(".views").bounding_box()["height"]) :]
    assert (np.abs(readout - uptake_colour(30, LogWindow(0, 30))).max(axis=2) < 12).any()


def test_a_link_restores_the_view(tab, visit, usual_report):
    tab.get_by_label("Colour map").select_option("turbo")
    tab.get_by_label("Opacity").fill("0.3")
    tab.get_by_role("button", name="Lung").click()
    for key in ("+", "+", "ArrowDown", "m"):
        tab.keyboard.press(key)
    tab.get_by_role("button", name="Enlarge sagittal").click()
    drag(tab, "sagittal", (0, 0), (50, 50))
    drag(tab, "sagittal", (0, 0), (20, 30), button="middle")
    expected = pixels(tab, "sagittal")
    tab.get_by_role("button", name="Copy link").click()
    assert "link to this view" in tab.inner_text("#note")
    again = visit(usual_report, link=f"#{tab.url.partition('#')[2]}")
    assert (reading(again), window_of(again, "CT")) == (reading(tab), [-1350, 150])
    assert (pixels(again, "sagittal") == expected).all()


def test_what_does_not_fit_in_a_link_is_left_out(visit, usual_report):
    held = '{"mode":"other","voxel":[0,0,400],"before":true,"other":{"low":5,"high":1},"zoom":"2","rulers":[[7]]}'
    tab = visit(usual_report)
    tab.keyboard.press("l")
    held = unquote(tab.url.partition("#view=")[2]).replace("}", f",{held[1:]}")
    tab = visit(usual_report, link=f"#view={quote(held)}")
    assert (tab.inner_text("#showing"), reading(tab), window_of(tab, "PET")) == ("PET", ("50 HU", "41.37 SUV"), [0, 30])
    assert "cut short" in visit(usual_report, link=f"#view={quote(held)[:20]}").inner_text("#note")


def test_the_mip_has_no_empty_column(report, visit):
    affine = np.diag([0.976562, 0.976562, 3.27, 1])
    tab = visit(report(*(replace(scan, affine=affine) for scan in scans())))
    for angle in ("0", "45", "90"):
        tab.get_by_label("MIP angle").fill(angle)
        shown = pixels(tab, "mip")
        row = shown[int(0.4 * len(shown)), 2:-2]
        is_body = row[:, 0] < 215  # SUV 1.25 is a grey of 195
        first, last = np.flatnonzero(is_body)[[0, -1]]
        assert is_body[first:last].all()
        assert last - first > len(row) / 4
