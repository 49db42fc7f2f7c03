"""The viewer on phones, by keyboard and on paper."""

import io

import numpy as np
import PIL.Image
import pytest

from medmeld import Image
from tests.report.scenes import canvas, hot_spot_on_screen, on_page, pixels_per_mm, reading, slices, touch


def is_in_sight(tab, locator):
    box, screen = locator.bounding_box(), tab.viewport_size
    ends = box["x"] + box["width"] <= screen["width"] and box["y"] + box["height"] <= screen["height"]
    return min(box["x"], box["y"]) >= 0 and ends


@pytest.fixture
def phone(visit, usual_report):
    return visit(usual_report, 390, 760, is_phone=True)


def test_scrolling_the_page_from_on_the_picture_keeps_the_reading(phone):
    touch(phone, "axial", ((10, 60), (16, -60)))
    phone.wait_for_function("() => scrollY > 50")
    assert reading(phone) == ("50 HU", "41.37 SUV")


def test_a_pinch_zooms_and_pans_and_keeps_the_reading(phone):
    for key in "c3":
        phone.keyboard.press(key)
    spot = hot_spot_on_screen(phone, "axial")
    before, after = spot + np.array([8, 8]), spot + np.array([20, 50])
    touch(phone, "axial", *((before + side * np.array([15, 0]), after + side * np.array([30, 0])) for side in (-1, 1)))
    assert hot_spot_on_screen(phone, "axial") == pytest.approx(after + 2 * (spot - before), abs=3)
    assert (reading(phone), phone.evaluate("scrollY")) == (("50 HU", "41.37 SUV"), 0)


def test_a_finger_taps_drags_windows_and_measures(phone):
    scale = pixels_per_mm(phone)
    phone.touchscreen.tap(*on_page(phone, "axial", (scale, scale)))
    assert slices(phone) == ["16 / 20", "25 / 50", "20 / 40"]
    touch(phone, "axial", ((scale, scale), (21 * scale, scale)))
    assert slices(phone)[2] == "10 / 40"
    phone.get_by_role("button", name="Ruler").tap()
    touch(phone, "axial", ((0, 20 * scale), (0, -20 * scale)))
    phone.get_by_role("button", name="Window").tap()
    touch(phone, "axial", ((0, -30), (0, 30)))
    phone.get_by_role("button", name="Adjust").tap()
    assert float(phone.inner_text("#rulers li").split()[0]) == pytest.approx(40, abs=0.6)
    assert float(phone.get_by_label("CT from", exact=True).input_value()) == pytest.approx(-80, abs=1)
    assert all(is_in_sight(phone, each) for each in (canvas(phone, "axial"), phone.get_by_role("button", name="Lung")))


@pytest.mark.parametrize(("width", "height", "is_tall"), [(740, 340, False), (320, 568, False), (1200, 700, True)])
def test_picture_and_readout_are_both_in_sight(visit, usual_report, report, width, height, is_tall):
    tall = np.random.default_rng(0).integers(0, 256, (900, 100, 4), np.uint8)
    path = report(Image(tall[..., 0]), Image(tall[..., 1:])) if is_tall else usual_report
    tab = visit(path, width, height, is_phone=not is_tall)
    picture = tab.locator(".views canvas").first
    assert min(picture.bounding_box()[side] for side in ("width", "height")) >= 170
    for part in (picture, *tab.locator(".readout output, .toolbar button:visible").all()):
        assert is_in_sight(tab, part)
        assert part.evaluate("part => part.scrollWidth <= part.clientWidth + 1")
    assert tab.evaluate("document.documentElement.scrollWidth") == width


def test_the_keyboard_reaches_every_control_and_shows_where_it_is(tab):
    controls = tab.locator("#viewer :is(button, input, select, canvas[tabindex]):visible")
    controls.first.focus()
    rings = []
    for _ in range(controls.count() - 1):
        tab.keyboard.press("Tab")
        rings.append(tab.evaluate("getComputedStyle(document.activeElement).outline"))
    assert controls.last.evaluate("control => control === document.activeElement")
    assert set(rings) == {"rgb(255, 255, 255) solid 2px"}
    for control in (canvas(tab, "axial"), tab.locator(".modes [aria-pressed=true]")):
        control.focus()
        shown = np.asarray(PIL.Image.open(io.BytesIO(control.screenshot())).convert("RGB"))
        assert (shown[len(shown) // 2, :3] == 255).all(axis=1).any()


def test_a_printed_page_is_dark_on_white_and_names_its_mode(tab):
    tab.keyboard.press("5")
    tab.emulate_media(media="print")
    assert (tab.inner_text("#showing"), tab.is_visible("#showing")) == ("Checkerboard: CT and PET", True)
    assert (tab.is_visible(".toolbar"), canvas(tab, "axial").bounding_box()["height"] > 150) == (False, True)
    for part in ("#registration", ".readout"):
        grey = np.asarray(PIL.Image.open(io.BytesIO(tab.locator(part).screenshot())).convert("L"))
        assert (np.median(grey), grey.min() < 40) == (255, True)
