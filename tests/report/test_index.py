"""Signing off a cohort in its index, in a real browser."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import medmeld
from medmeld.cohort.batch import BatchOptions, run_batch
from medmeld.study.options import RunOptions
from tests.report.scenes import AFFINE, scans

IDS = "ward/7741", "<b>7742", "7743"
REMARK = '=1+1 <img src=x onerror="alert(1)"></script>, ünï'


def run(folder):
    options = RunOptions(method="blend", register="none")
    return run_batch(folder / "cohort.csv", folder / "out", options, BatchOptions(workers=1))


@pytest.fixture(scope="module")
def fused(tmp_path_factory):
    folder, (ct, pet) = tmp_path_factory.mktemp("cohort"), scans()
    medmeld.save(ct, folder / "ct.nii")
    medmeld.save(medmeld.Image((pet.data > 20).astype(np.uint8), AFFINE), folder / "mask.nii")
    for number in range(3):
        medmeld.save(replace(pet, data=pet.data + number), folder / f"pet{number}.nii")
    rows = "".join(f"{name},ct.nii,pet{number}.nii,mask.nii,other\n" for number, name in enumerate(IDS))
    (folder / "cohort.csv").write_text("id,anatomical,other,regions,regions_on\n" + rows)
    assert not any(result.error for result in run(folder))
    return folder


def reading(tab):
    viewer = tab.frame_locator("iframe").locator("#viewer[aria-busy=false]")
    return tab.inner_text("#review h2"), viewer.locator("[data-scan=other] output").inner_text()


def decided(folder, table):
    with (folder / "out" / table).open(newline="", encoding="utf-8") as file:
        return [(row["decision"], row["remark"]) for row in csv.DictReader(file)]


def test_decisions_by_key_survive_a_reload_reach_the_tables_and_lapse_with_their_result(fused, tmp_path, visit):
    folder = shutil.copytree(fused, tmp_path / "copy")
    tab = visit(folder / "out/index.html")
    tab.keyboard.press("j")
    assert reading(tab) == (IDS[0], "41.37 SUV")
    # The keys work from within the report too.
    tab.frame_locator("iframe").locator("canvas").first.focus()
    for key in "aj":
        tab.keyboard.press(key)
    tab.locator("#count", has_text="2 of 3").wait_for()
    assert reading(tab) == (IDS[1], "42.37 SUV")
    for key in "dt":
        tab.keyboard.press(key)
    tab.locator("#remark:focus").wait_for()
    tab.keyboard.type(REMARK)
    tab.keyboard.press("Enter")
    tab.reload()
    assert (reading(tab)[0], tab.input_value("#remark")) == (IDS[1], REMARK)
    tab.keyboard.press("Escape")
    tab.locator("#review").wait_for(state="hidden")
    assert tab.locator(".decision").all_text_contents() == ["accepted", f"rejected: {REMARK}", ""]
    assert tab.inner_text("main > p .tally") == "1 accepted, 1 rejected, 1 to do; not yet saved"
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Save decisions").click()
    download.value.save_as(file := folder / "out" / download.value.suggested_filename)
    saved = file.read_bytes()
    assert tab.inner_text("main > p .tally") == "1 accepted, 1 rejected, 1 to do"

    changed = medmeld.load(folder / "pet0.nii")
    medmeld.save(replace(changed, data=2 * changed.data), folder / "pet0.nii", overwrite=True)
    run(folder)
    expected = [("lapsed", ""), ("rejected", f"'{REMARK}"), ("", "")]
    assert decided(folder, "summary.csv") == decided(folder, "measurements.csv") == expected
    assert file.read_bytes() == saved
    for each in (tab, visit(folder / "out/index.html")):  # The second is a browser that has kept nothing.
        each.reload()
        lapsed, rejected, _ = each.locator(".decision").all_text_contents()
        assert ("lapsed" in lapsed, rejected, each.locator("main b").count()) == (True, f"rejected: {REMARK}", 0)
    with each.expect_download() as download:
        each.get_by_role("button", name="Save decisions").click()
    assert json.loads(download.value.path().read_bytes()) == json.loads(saved)


def test_by_touch_the_index_steps_on_takes_a_decision_back_and_keeps_its_place(fused, visit):
    tab = visit(fused / "out/index.html", 390, 760, is_phone=True)
    assert tab.get_by_role("link", name="measurements.csv").get_attribute("href") == "measurements.csv"
    tab.get_by_role("link", name=IDS[1]).tap()
    for name in ("Accept", "Accept", "Next case", "Reject"):
        tab.get_by_role("button", name=name).tap()
    assert reading(tab) == (IDS[2], "43.37 SUV")
    tab.go_back()
    tab.locator("#review").wait_for(state="hidden")
    assert tab.locator(".decision").all_text_contents() == ["", "", "rejected"]
    assert 0 <= tab.get_by_role("link", name=IDS[2]).bounding_box()["y"] < 760


def test_a_cohorts_report_holds_no_id_and_stands_alone_wherever_it_is_copied(fused, tmp_path, visit):
    (page,) = fused.glob("out/ward*/report.html")
    assert not re.search("ward.{1,3}7741", page.read_text(encoding="utf-8"))
    tab = visit(shutil.copy(page, tmp_path / "report.html"))
    assert (tab.inner_text("h1"), tab.locator("a:not([href^='#'])").count()) == ("PET with CT", 0)
