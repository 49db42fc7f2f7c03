"""What the report says of a run of the command."""

import json

import numpy as np
import pytest

import medmeld
from tests.report.scenes import scans


@pytest.fixture
def files(tmp_path):
    paths = tmp_path / "ct.nii", tmp_path / "pet.nii"
    for scan, path in zip(scans(), paths, strict=True):
        medmeld.save(scan, path)
    return paths


@pytest.mark.filterwarnings("ignore:The slices have too few pixels")
def test_kept_headers_get_the_terminals_verdict_and_metrics_stand_beside_the_blends(command, files, tmp_path, visit):
    page, flags = tmp_path / "report.html", ("--register", "none", "--method", "overlay")
    outcome = command("fuse", *files, "-o", tmp_path / "fused.nii", "--report", page, *flags)
    verdict = json.loads((tmp_path / "fused.json").read_text())["registration"]["verdict"]
    assert verdict in " ".join(outcome.err.split())
    tab = visit(page)
    assert (tab.inner_text("#warning"), tab.inner_text("header .badge")) == (verdict, "Alignment not checked")
    assert verdict in tab.inner_text("#registration")

    assert not tab.is_visible("#metrics") and not tab.is_visible("#parameters")
    tab.click("summary")
    assert tab.locator("#metrics th[scope=col]").all_inner_texts() == ["overlay", "blend"]
    ct, pet = map(medmeld.load, files)
    expected = [medmeld.evaluate(ct, pet, medmeld.fuse(ct, pet, method))["ssim"] for method in ("overlay", "blend")]
    shown = tab.locator("#metrics tr", has_text="Structural similarity (SSIM)").locator("td").all_inner_texts()
    assert [*map(float, shown)] == pytest.approx(expected, abs=0.002)
    assert (
        tab.locator("#metrics tr", has_text="Visual information fidelity").locator("td").first.inner_text()
        == "undefined"
    )


def test_the_registration_card_gives_the_fit_in_words_and_keeps_the_error_apart_from_the_move(report, visit):
    ct, pet = scans()
    alignment = medmeld.Alignment(pet, np.eye(4), 0.63, "rigid", error_mm=3, moved_mm=41)
    tab = visit(report(ct, pet, alignment=alignment))
    assert tab.inner_text("#registration .verdict") == "Good fit, within 3 mm"
    facts = dict(zip(*(tab.locator(f"#registration {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert (facts["Error that may remain"], facts["Correction already made"][:7]) == ("up to 3 mm", "41.0 mm")
    assert ("0.63" in tab.inner_text("#registration"), tab.locator("#warning").count()) == (False, 0)
