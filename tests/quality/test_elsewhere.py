import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile

import medmeld
from medmeld import MedmeldError
from medmeld.core.choices import MethodOptions
from medmeld.display.colour_maps import luma
from medmeld.display.pair import make_pair
from medmeld.quality.auditing.audit import LesionPlan, audit_pair
from medmeld.quality.elsewhere import exporter
from tests.quality.conftest import read_csv

ROUNDS = 4


def of_luminance(a, b):
    return 0.6 * a + 0.4 * (luma(b) if b.ndim == 3 else b) ** 2


def of_colour(a, b):
    """Grey wherever the other scan is dim, which some slices are throughout."""
    return np.where(b.max() > 0.8, (a[..., None] + b) / 2, a[..., None] + 0 * b)


def eight_bit(fused):
    return np.rint(fused * 255).astype(np.uint8)


SAVERS = {
    "{}.png": lambda path, fused: PIL.Image.fromarray(eight_bit(fused)).save(path),
    "Fused_{}.BMP": lambda path, fused: PIL.Image.fromarray(eight_bit(fused)).convert("RGB").save(path),
    "{}-rgba.PNG": lambda path, fused: PIL.Image.fromarray(eight_bit(fused)).convert("RGBA").save(path),
    "deep/{}.tif": lambda path, fused: tifffile.imwrite(path, np.rint(fused * 65535).astype(np.uint16)),
    "{}_8_in_16.tif": lambda path, fused: tifffile.imwrite(path, eight_bit(fused).astype(np.uint16)),
    "{}.TIFF": lambda path, fused: tifffile.imwrite(path, fused.astype(np.float32)),
    "{}.png.tif": lambda path, fused: tifffile.imwrite(path, 255 * fused),
}
DEEPER_THAN_8_BITS = ("deep/{}.tif", "{}.TIFF", "{}.png.tif")


def run_elsewhere(planted, results, method, pattern="{}.png"):
    for path in Path(planted).rglob("anatomical/*.png"):
        a, b = (np.array(PIL.Image.open(each)) / 255 for each in (path, path.parents[1] / "other" / path.name))
        result = Path(results, pattern.format(path.stem))
        result.parent.mkdir(parents=True, exist_ok=True)
        SAVERS[pattern](result, method(a, b))


@pytest.fixture(scope="module")
def planted(aligned, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    audit_pair(make_pair(*aligned), exporter(folder), MethodOptions(), plan=LesionPlan(rounds=ROUNDS))
    return folder


def errors_of(found, expected):
    found, expected = (audit.lesions + audit.paired for audit in (found, expected))
    assert [lesion[:4] for lesion in found] == [lesion[:4] for lesion in expected]
    return np.abs([ours.transfer - theirs.transfer for ours, theirs in zip(found, expected, strict=True)])


@pytest.mark.parametrize(("method", "pattern"), [*((of_luminance, each) for each in SAVERS), (of_colour, "{}.png")])
@pytest.mark.filterwarnings("error")
def test_results_however_saved_audit_as_the_method_does_here(aligned, planted, tmp_path, method, pattern):
    run_elsewhere(planted, tmp_path, method, pattern)

    def as_exported(a, b):
        fused = method(eight_bit(a) / 255, eight_bit(b) / 255)
        return fused if pattern in DEEPER_THAN_8_BITS else eight_bit(fused) / 255

    found, expected, rounded = (medmeld.audit(*aligned, m, rounds=ROUNDS) for m in (tmp_path, method, as_exported))
    assert np.median(errors_of(found, expected)) < 0.01
    # Rounding to 8 bits can decide the faintest lesions, but nothing else may move any.
    assert errors_of(found, rounded).max() < 0.01
    assert found.added_structure == pytest.approx(expected.added_structure, abs=0.005)


def test_a_missing_result_costs_its_round_and_other_lesions_are_never_scored(aligned, planted, tmp_path):
    run_elsewhere(planted, tmp_path, of_luminance)
    whole = medmeld.audit(*aligned, tmp_path, rounds=ROUNDS)
    with pytest.raises(MedmeldError, match="same scans and options"):
        medmeld.audit(*aligned, tmp_path, rounds=ROUNDS, seed=1)
    gone = min(tmp_path.iterdir())
    gone.rename(gone.with_name(f"._{gone.name}"))
    with pytest.warns(UserWarning, match=f"1 of {ROUNDS} rounds.*{gone.stem}"):
        rest = medmeld.audit(*aligned, tmp_path, rounds=ROUNDS)
    assert set(rest.lesions) < set(whole.lesions)
    assert rest.to_dict()["rounds_left_out"] == 1


def test_folders_that_hold_no_usable_results_are_named(aligned, planted, tmp_path):
    with pytest.raises(MedmeldError, match="holds no picture"):
        medmeld.audit(*aligned, tmp_path)
    with pytest.raises(MedmeldError, match="are of one pair"):
        medmeld.audit(*aligned, planted)
    run_elsewhere(planted, tmp_path, lambda a, b: a[1:])
    with pytest.raises(MedmeldError, match=r"\.png has shape"):
        medmeld.audit(*aligned, tmp_path, rounds=ROUNDS)


def test_the_audit_command_exports_and_scores(atlas, command):
    audit = "audit", "atlas/ct-mri/mri/case0_4.png", "atlas/ct-mri/ct/case0_4.png", "--rounds", 2
    assert "Wrote 7 pairs" in command(*audit, "--export", "planted").err
    assert "new folder" in command(*audit, "--export", "planted", "--overwrite").err
    run_elsewhere("planted", "results", lambda a, b: b)
    found = json.loads(command(*audit, "--method", "results", "--json").out)
    assert (found["anatomical"]["lost"], found["other"]["transfer"]) == pytest.approx((1, 1), abs=0.02)


def test_a_benchmark_compares_results_from_elsewhere_on_the_same_pairs_only(atlas, command):
    benchmark = "benchmark", "atlas", "--limit", 3, "--overwrite"
    assert command(*benchmark, "--export", "planted").status == 0
    run_elsewhere("planted", "results", lambda a, b: (np.atleast_3d(a) + np.atleast_3d(b)).squeeze() / 2)
    outcome = command(*benchmark, "--methods", "MATLAB=results", "--against", "MATLAB")
    assert "differs from MATLAB" in outcome.out
    rows = read_csv("benchmark/pairs.csv")
    for key in ("qabf", "lost_other", "transfer_anatomical", "transfer_other"):
        found, expected = ([float(row[key]) for row in rows if row["method"] == name] for name in ("results/", "blend"))
        assert found == pytest.approx(expected, abs=0.02)
    assert {row["cpu_seconds"] for row in rows if row["method"] == "results/"} == {""}

    shutil.rmtree("results")
    run_elsewhere("planted/ct-mri", "results", of_luminance)
    min(Path("results").iterdir()).unlink()
    outcome = command(*benchmark, "--methods", "results")
    assert "Left out 1 of the ct-mri pairs for every method" in outcome.err
    tasks = json.loads(Path("benchmark/summary.json").read_text())["tasks"]
    assert [(one["pairs"], "results/" in one["methods"]) for one in tasks.values()] == [(2, True), (3, False)]
    assert "has no result named" in command(*benchmark, "--methods", "results", "--seed", 1).err
