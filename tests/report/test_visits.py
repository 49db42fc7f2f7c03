import io

import numpy as np
import PIL.Image
import pytest

from medmeld import Image, Study
from tests.comparing.test_bodies import AFFINE, PLACES, A, C, pet
from tests.comparing.test_brains import RISE, head, spect


def written(folder, *scans):
    study = Study(scans[0], name="mri" if len(scans) == 3 else "before")
    for name, scan in zip(("after", "before"), scans[:0:-1], strict=False):
        study.add(scan, name=name, register="none")
    rows = study.compare("before", "after")
    study.report(folder / "report.html")
    return folder / "report.html", rows


def panes(page, view):
    pixels = np.asarray(PIL.Image.open(io.BytesIO(page.locator(f"[data-view={view}] canvas").screenshot())), float)
    width = pixels.shape[1] // 2
    return pixels[30:-30, 20 : width - 20, :3], pixels[30:-30, width + 20 : 2 * width - 20, :3]


def values(page):
    return [float(text.split()[0]) for text in page.locator("[data-scan] output").all_inner_texts()]


@pytest.mark.parametrize("anatomy", [[], [Image(pet().data * 100, AFFINE, "MR")]])
def test_the_visits_stand_side_by_side_on_one_scale_and_move_together(tmp_path, visit, anatomy):
    before, after = pet((A, 14, 10)), pet((A, 14, 5), (C, 6, 8))
    page = visit(written(tmp_path, *anatomy, before, after)[0], 1400, 900)
    assert page.locator("#changes tr").nth(1).inner_text().split()[2] == "new"
    page.locator("#changes button").first.click()
    nearest = np.linalg.norm(PLACES - C, axis=-1) < 3
    assert values(page) == pytest.approx([before.data[nearest].max(), after.data[nearest].max()], abs=0.1)
    page.keyboard.press("c")
    page.keyboard.press("g")
    earlier, later = panes(page, "axial")
    assert (later - earlier).max() > 80

    # Where nothing changed, the two look the same under any window.
    page.locator("[data-view=axial] input").fill("44")
    first = panes(page, "axial")
    page.get_by_label("After to", exact=True).fill("2")
    page.keyboard.press("Enter")
    second = panes(page, "axial")
    assert all(abs(left.mean() - right.mean()) < 0.5 for left, right in (first, second))
    assert abs(first[0].mean() - second[0].mean()) > 2

    box, places = page.locator("[data-view=axial] canvas").bounding_box(), set()
    for pane in (0, 0.5):
        page.mouse.click(box["x"] + (pane + 0.2) * box["width"], box["y"] + box["height"] / 2)
        places.add(page.locator("#position").inner_text())
    assert len(places) == 1


def test_a_brains_difference_is_its_z_map_and_its_visits_share_a_scale(tmp_path, visit):
    path, rows = written(tmp_path, head()[0], spect(), spect((RISE, 1.4), seed=1, gain=3))
    page = visit(path)
    earlier, later = values(page)
    assert 1.15 < later / earlier < 1.45
    page.keyboard.press("d")
    assert values(page)[1] == pytest.approx(rows[0]["z"], rel=0.02)
    page.keyboard.press("v")
    assert values(page) == [earlier, later]


def test_one_button_says_what_is_shown_and_overlay_leads_back_from_the_difference(tmp_path, visit):
    page = visit(written(tmp_path, head()[0], spect(), spect((RISE, 1.4), seed=1))[0])
    lit, shown = page.locator(":is(#difference, [data-mode]:not(.link))[aria-pressed=true]"), {}
    for name in ("Overlay", "Difference", "Overlay"):
        page.get_by_role("button", name=name, exact=True).click()
        assert lit.all_inner_texts() == [name]
        assert shown.setdefault(name, values(page)) == values(page)
    assert shown["Overlay"] != shown["Difference"]


def test_a_comparison_that_finds_nothing_says_so(tmp_path, visit):
    page = visit(written(tmp_path, spect(), spect())[0])
    assert "No cluster stands out" in page.locator("#changes").inner_text()
