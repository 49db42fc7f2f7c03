"""A study of more than two scans, or of one, in the viewer and in a figure."""

from dataclasses import replace

import numpy as np
import pytest

from medmeld import Image, MedmeldError, Study, save
from medmeld.space.transforms import node_positions
from tests.report.scenes import (
    AFFINE,
    SHAPE,
    colour_at,
    enter,
    pixels,
    pixels_per_mm,
    reading,
    scans,
)

pytestmark = pytest.mark.filterwarnings("ignore:The slices have too few")


def four_layers():
    """The dose falls by 1 Gy a millimetre from 50 Gy on the axis through the middle, and the MRI reads 700."""
    ct, pet = scans()
    dose = 50 - np.linalg.norm(node_positions(ct.geometry)[..., :2], axis=-1)
    mri = Image(np.full(SHAPE, 700, np.int16), AFFINE, "MR")
    study = Study(ct).add(pet, register="none").add(mri, register="none", name="<b>T2", window=(0, 1400))
    study.add(Image(dose.astype(np.float32), AFFINE, "RTDOSE", "Gy"), register="none").fuse(method="blend")
    return study


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    four_layers().report(path := tmp_path_factory.mktemp("layers") / "report.html")
    return path


def radii_of_cyan(shown, per_mm):
    rows, columns = np.nonzero((shown[..., 0] < 70) & (shown[..., 1] > 170) & (shown[..., 2] > 190))
    return np.hypot(rows + 0.5 - shown.shape[0] / 2, columns + 0.5 - shown.shape[1] / 2) / per_mm


def test_any_layer_goes_below_or_above_and_keeps_its_own_window(page, visit):
    tab = visit(page)
    tab.keyboard.press("c")
    tab.get_by_label("Levels of").select_option("")
    tab.get_by_label("Below").select_option(label="<b>T2")
    assert (tab.inner_text("#showing"), reading(tab)) == ("Overlay: PET at 60% on <b>T2", ("700", "41.37 SUV"))
    tab.click(".modes [data-mode=anatomical]")
    assert colour_at(tab, "axial", (20, 10)) == pytest.approx([128] * 3, abs=2)
    enter(tab, "<b>T2 to", 2800)
    tab.get_by_label("Above").select_option(label="<b>T2")
    tab.click(".modes [data-mode=other]")
    assert (reading(tab), tab.locator("#viewer b").count()) == (("41.37 SUV", "700"), 0)
    assert colour_at(tab, "axial", (20, 10)) == pytest.approx([64] * 3, abs=2)
    tab.click(".modes [data-mode=fused]")
    assert (tab.inner_text("#showing"), reading(tab)) == ("Fused by blend", ("50 HU", "41.37 SUV"))


def test_a_dose_opens_as_isolines_that_lie_at_their_values_and_can_be_filled(page, visit):
    tab = visit(page)
    for key in "c2":
        tab.keyboard.press(key)
    assert tab.get_by_label("At the values").input_value() == "10, 20, 30, 40"
    assert float(tab.inner_text("#third-key .value").removesuffix(" Gy")) == pytest.approx(
        50 - np.hypot(21, 31), abs=0.1
    )
    enter(tab, "At the values", "27,5")
    radii = radii_of_cyan(pixels(tab, "axial"), pixels_per_mm(tab))
    assert len(radii) > 200 and np.percentile(radii, [5, 90]) == pytest.approx(22.5, abs=0.5)
    tab.get_by_label("Draw the levels as").select_option("thresholded")
    inside, outside = (colour_at(tab, "axial", (mm, 0)) for mm in (20, 25))
    assert (inside[2] - inside[0] > 100, np.ptp(outside)) == (True, 0)
    enter(tab, "At the values", "many")
    assert tab.get_by_label("At the values").input_value() == "27.5"


def test_a_link_keeps_the_layers_and_the_levels(page, visit):
    tab = visit(page)
    tab.get_by_label("Below").select_option(label="<b>T2")
    enter(tab, "At the values", "5; 35")
    tab.get_by_role("button", name="Copy link").click()
    again = visit(page, link=f"#{tab.url.partition('#')[2]}")
    assert reading(again) == reading(tab) and again.get_by_label("At the values").input_value() == "5, 35"


@pytest.mark.parametrize(("index", "value", "views"), [(0, "HU", 3), (1, "41.37 SUV", 4)])
def test_one_scan_alone_has_a_viewer(visit, tmp_path, index, value, views):
    Study(scans()[index]).report(tmp_path / "report.html")
    tab = visit(tmp_path / "report.html")
    (shown,) = reading(tab)
    assert shown.endswith(value) and tab.locator(".views canvas").count() == views
    assert tab.locator("#verdict, #metrics, #layers").count() == 0
    with tab.expect_download():
        tab.keyboard.press("s")


def test_a_study_shows_itself_in_a_notebook_as_the_viewer(browser):
    tab, errors = browser.new_page(viewport={"width": 1000, "height": 800}), []
    tab.on("pageerror", errors.append)
    tab.set_content(four_layers()._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.locator("#viewer[aria-busy=false]").wait_for()
    assert (frame.locator("[data-scan] output").all_inner_texts(), errors) == (["50 HU", "41.37 SUV"], [])
    tab.context.close()


@pytest.mark.parametrize("style", ["isolines", "thresholded"])
def test_a_figure_draws_any_two_layers_and_a_third_at_its_levels(style):
    sheet = four_layers().figure("pet", "blend", below="<b>T2", planes="axial", levels=[27.5], **{style: "dose"})
    for panel in sheet.panels[0]:
        (line,) = (patch for patch in panel.patches if len(patch.get_path()) > 20)
        points = line.get_path().vertices
        assert line.get_fill() == (style == "thresholded")
        assert np.linalg.norm(points - (points.max(0) + points.min(0)) / 2, axis=1) == pytest.approx(22.5, abs=0.2)
    words = [text.get_text() for text in sheet.texts]
    assert "<b>T2" in words and f"Dose {'from ' * (style == 'thresholded')}27.5 Gy" in words


def test_the_command_draws_a_third_scan_and_a_ct_is_cut_at_its_metal(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study, (ct, _) = four_layers(), scans()
    ct.data[10:12, 10:12] = 3071
    study.add(ct, name="electrodes", register="none").save("out.nii")
    save(replace(study.scans["dose"], data=study.scans["dose"].data / 2), "boost.nii")
    for flags, key in (
        (("--thresholded", "electrodes"), "electrodes from 2500 HU"),
        (("--isolines", "boost.nii", "--register", "none"), " 20 Gy"),
    ):
        done = command("figure", "out.nii", *flags, "--planes", "axial", "--dpi", 60, "-o", "a.svg", "--overwrite")
        assert done.status == 0 and key in (tmp_path / "a.svg").read_text(), done.err
    with pytest.raises(MedmeldError, match="Name one third layer"):
        study.figure(levels=[3])
