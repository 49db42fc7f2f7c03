"""What a reader meets in the viewer: where it opens, what fits, and what must not change unasked."""

from dataclasses import replace

import numpy as np
import pytest

from medmeld import Image
from medmeld.regions.labels import from_labels
from medmeld.space.transforms import node_positions
from tests.report.scenes import (
    AFFINE,
    SHAPE,
    canvas,
    drag,
    hot_spot_on_screen,
    on_page,
    pixels,
    pixels_per_mm,
    reading,
    scans,
    slices,
)


def lengths(tab):
    return [float(text.split()[0]) for text in tab.locator("#rulers li").all_text_contents()]


def test_a_spot_between_two_thick_slices_reads_its_listed_maximum(report, visit):
    ct, _ = scans()
    thin = np.ones((40, 50, 40), np.float32)
    thin[30, 40, 21] = 9.87
    pet = Image(thin, AFFINE @ np.diag([1, 1, 0.5, 1]) + np.pad([[0], [0], [-0.4]], ((0, 1), (3, 0))), "PT", "SUV")
    tab = visit(report(ct, pet, register="none", other_window=(0, 10)))
    for _ in range(2):
        tab.get_by_role("button", name="Centre").click()
        tab.keyboard.press("n")
        assert (reading(tab)[1], tab.inner_text("#position")) == ("9.87 SUV", "21.0, 31.0, 3.6 mm")
    tab.get_by_role("button", name="Centre").click()
    tab.keyboard.press("c")
    tab.mouse.click(*on_page(tab, "mip", hot_spot_on_screen(tab, "mip")))
    assert reading(tab)[1] == "9.87 SUV"


def test_each_view_fits_the_body_and_zooms_out_to_the_whole_scan(report, visit):
    affine = np.diag([5.0, 5, 5, 1])
    x, y, _ = np.moveaxis(node_positions(Image(np.zeros((100, 100, 60)), affine).geometry), -1, 0)
    ct = np.where(np.hypot((x - 200) / 100, (y - 300) / 60) < 1, 200, -1000).astype(np.int16)
    ct[:, 1] = 3000  # the couch
    tab = visit(report(Image(ct, affine, "CT", "HU"), Image(ct + 1000, affine, "MR"), register="none"), 1300)
    for key in "c2":
        tab.keyboard.press(key)

    def body():
        is_grey = (np.abs(pixels(tab, "axial") - 230) < 2).all(axis=2)
        return is_grey.sum(axis=1).max(), is_grey.sum(axis=0).max(), is_grey.shape

    width, height, (rows, columns) = body()
    assert width > 350 and max(width / columns, height / rows) > 0.75
    for _ in range(5):
        tab.keyboard.press("-")
    # The scan reaches 300 mm to one side of the body's middle, and the body is 200 mm wide.
    assert body()[0] <= 200 / 600 * min(rows, columns) + 4


def test_a_link_is_refused_by_another_report_and_going_back_to_it_keeps_a_ruler(tab, report, visit):
    tab.keyboard.press("m")
    drag(tab, "axial", (0, 0), (40, 0))
    tab.keyboard.press("l")
    link = f"#{tab.url.partition('#')[2]}"
    drag(tab, "axial", (0, 40), (40, 40))
    tab.click("#verdict")
    tab.go_back()
    assert len(lengths(tab)) == 2
    ct, pet = scans()
    another = visit(report(ct, replace(pet, data=2 * pet.data)), link=link)
    assert (lengths(another), "another report" in another.inner_text("#note")) == ([], True)


def test_a_rulers_end_is_moved_its_length_shows_at_the_top_edge_and_delete_removes_it(tab):
    scale, top = pixels_per_mm(tab), 3 - canvas(tab, "axial").bounding_box()["height"] / 2
    tab.keyboard.press("m")
    drag(tab, "axial", (10 * scale, top), (20 * scale, top))
    drag(tab, "axial", (20 * scale, top), (30 * scale, top))
    assert lengths(tab) == pytest.approx([20], abs=0.4)
    red, green, _ = np.moveaxis(pixels(tab, "axial")[7:30], 2, 0)
    assert (green - red > 60).sum() > 30
    tab.keyboard.press("ArrowUp")
    tab.keyboard.press("Delete")
    assert len(lengths(tab)) == 1  # It is out of sight.
    tab.keyboard.press("ArrowDown")
    tab.keyboard.press("Delete")
    assert lengths(tab) == []


def test_a_double_click_leaves_the_crosshair_and_the_mip_zooms_alone(tab):
    before, axial = slices(tab), pixels(tab, "axial")
    canvas(tab, "mip").dblclick()
    spot = hot_spot_on_screen(tab, "mip")
    for key in "++":
        tab.keyboard.press(key)
    assert hot_spot_on_screen(tab, "mip") == pytest.approx(spot * [2, 1], abs=3)
    tab.keyboard.press("Escape")
    assert slices(tab) == before and (pixels(tab, "axial") == axial).all()


def test_the_mip_has_the_fusions_scale_when_the_fusion_is_shown(tab):
    fused = pixels(tab, "mip")
    tab.get_by_role("button", name="0\N{EN DASH}5").click()
    assert (pixels(tab, "mip") != fused).any()
    tab.keyboard.press("1")
    assert (pixels(tab, "mip") == fused).all()


def test_keys_are_left_to_a_menu_and_to_a_page_that_is_being_scrolled(tab):
    before = slices(tab)
    tab.get_by_label("Colour map").focus()
    tab.keyboard.type("ho")
    assert tab.get_attribute("#viewer", "data-uses") == "point"
    canvas(tab, "axial").focus()
    tab.evaluate("scrollTo(0, 250)")
    tab.keyboard.press("PageDown")
    tab.wait_for_function("() => scrollY > 250")
    assert slices(tab) == before


def test_outlines_have_a_dark_edge_on_the_hottest_colour(report, visit):
    ct, pet = scans()
    ct.data[10:20, 10:20] += 150
    tab = visit(report(ct, replace(pet, data=np.full(SHAPE, 30, np.float32), coverage=None), other_window=(0, 30)))
    for key in "c3":
        tab.keyboard.press(key)
    plain = pixels(tab, "axial")
    tab.keyboard.press("6")
    assert (plain[..., 1] - pixels(tab, "axial")[..., 1] > 120).sum() > 200


def test_ten_regions_differ_in_colour_and_their_names_are_legible_on_a_phone_and_in_print(report, visit):
    labels = Image((np.indices(SHAPE)[0] // 4 + 1).astype(np.uint8), AFFINE, "LABELS")
    names = {number: f"lung_upper_lobe_{number}" for number in range(1, 11)}
    tab = visit(report(*scans(), regions=from_labels(labels, names)), 360, 740, is_phone=True)
    swatches = tab.locator("#regions .swatch").evaluate_all("all => all.map(each => each.style.background)")
    assert len(set(swatches)) == 10
    for media in ("screen", "print"):
        tab.emulate_media(media=media)
        assert tab.locator("#regions .link").first.bounding_box()["height"] < 30


def test_a_table_is_copied_whole_and_its_names_stay_text(report, visit):
    labels = Image((scans()[1].data > 20).astype(np.uint8), AFFINE)
    tab = visit(report(*scans(), regions=from_labels(labels, {1: "=SUM(A1)"})))
    tab.evaluate("addEventListener('copy', (event) => { window.copied = event.clipboardData.getData('text/plain'); })")
    tab.locator("#regions").get_by_role("button", name="Copy table").click()
    headings, row = (line.split("\t") for line in tab.evaluate("copied").splitlines())
    assert (row[0], dict(zip(headings, row, strict=True))["Maximum"]) == ("'=SUM(A1)", "41.37")
    assert tab.locator(".copy").count() == tab.locator("table").count()
