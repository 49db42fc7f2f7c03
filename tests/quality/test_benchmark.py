import json
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import medmeld
from medmeld.quality.benchmark.contenders import choose_contenders
from medmeld.quality.benchmark.papers import PAPERS, comparison_table
from medmeld.quality.benchmark.summary import estimate, holm, summarise
from medmeld.quality.benchmark.tables import Table, latex, markdown, summary_tables
from medmeld.quality.benchmark.trial import PairResult
from medmeld.quality.pairs import PairPaths, find_pairs
from tests.quality.conftest import read_csv


def test_slices_of_a_case_count_as_one_observation():
    means = np.random.default_rng(0).normal(0.5, 1, 6)
    expected = stats.ttest_1samp(means, 0)
    found = estimate([*np.repeat(means, 20), np.nan], [*np.repeat(list("abcdef"), 20), "g"])
    assert found == pytest.approx((means.mean(), *expected.confidence_interval(), expected.pvalue))
    assert estimate([1, 2, 3], ["a"] * 3) == (2, None, None, None)


def test_differences_are_paired_and_adjusted():
    base, first, second = np.random.default_rng(1).normal(0, [[5], [0.1], [0.1]], (3, 8))
    scores = {"base": base, "far": base + first + 0.3, "near": base + second}
    rows = [PairResult("t", str(i), str(i), method, {"qabf": x[i]}) for method, x in scores.items() for i in range(8)]
    figures = summarise(rows, "base")["t"]["methods"]
    assert figures["far"]["qabf"]["p"] == pytest.approx(2 * stats.ttest_rel(scores["far"], base).pvalue)
    assert figures["near"]["qabf"]["p"] == pytest.approx(stats.ttest_rel(scores["near"], base).pvalue)
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03}) == pytest.approx({"a": 0.03, "b": 0.06, "c": 0.06})


def test_names_stay_text_in_markdown_and_latex():
    table = Table("t", ["Method"], [[r"[a]|<b>_\input{x} 5% &" + "\n$"]], "")
    assert r"| \[a\]\|&lt;b>\_\\input{x} 5% &amp; \$ |" in markdown([table])
    assert r"{[}a]\textbar{}\textless{}b\textgreater{}\_\textbackslash{}input\{x\} 5\% \& \$ \\" in latex([table])


@pytest.mark.parametrize("comparison", [comparison for paper in PAPERS.values() for comparison in paper])
def test_printed_figures_rank_the_papers_own_method_first_as_they_say(comparison):
    table = comparison_table(comparison, [])
    ranks = {row[0] + row[1]: row[2 + len(comparison.methods)] for row in table.rows if "Printed" in row[1]}
    assert [name for name, rank in ranks.items() if rank != "1"] == (
        ["Bias (lower is better)Printed, case 2", "Bias (lower is better)Printed, case 5"] if comparison.by_case else []
    )
    assert set(comparison.names) <= set(medmeld.methods())


def test_a_users_function_in_two_processes(atlas, command):
    Path("benchmarked.py").write_text("def second(a, b):\n    return b\n")
    outcome = command("benchmark", "atlas", "--method", "benchmarked:second", "--jobs", 2, "-o", "out")
    assert outcome.status == 0, outcome.err
    tasks = json.loads(Path("out/summary.json").read_text())["tasks"]
    assert {task: (one["pairs"], one["cases"]) for task, one in tasks.items()} == {
        "ct-mri": (8, 2),
        "spect-mri": (8, 2),
    }
    lost = {
        method: (figures["lost_anatomical"]["mean"], figures["lost_other"]["mean"])
        for method, figures in tasks["spect-mri"]["methods"].items()
    }
    assert lost.pop("overlay")[1] > 0.3
    assert lost == {"benchmarked:second": (1, 0), "blend": (0, 0), "anatomical": (0, 1)}
    row = next(row for row in read_csv("out/pairs.csv") if (row["task"], row["method"]) == ("ct-mri", "blend"))
    scans = [medmeld.load(f"atlas/ct-mri/{kind}/{row['name']}.png") for kind in ("mri", "ct")]
    assert float(row["vif"]) == pytest.approx(medmeld.evaluate(*scans, medmeld.fuse(*scans, "blend"))["vif"])
    assert sorted(path.name for path in Path("out").iterdir()) == [
        *("pairs.csv", "sheet.png", "summary.csv", "summary.json", "summary.md", "summary.tex", "trade-off.png")
    ]
    assert "already exists" in command("benchmark", "atlas", "-o", "out").err


def test_a_folder_of_results_scores_as_the_method_that_made_it(atlas, command):
    for path in Path("atlas/ct-mri/mri").iterdir():
        medmeld.save(medmeld.load(path), f"$x^/{path.stem}.tif")
    arguments = "benchmark", "atlas", "--methods", "$x^", "--against", "anatomical", "--no-audit", "--overwrite"
    assert "fit several tasks" in command(*arguments).err
    assert command(*arguments, "--task", "ct-mri").status == 0
    row = next(row for row in read_csv("benchmark/summary.csv") if (row["method"], row["measure"]) == ("$x^/", "qabf"))
    assert (float(row["difference"]), row["against"]) == (0, "anatomical")
    Path("$x^/case0_0.tif").unlink()
    assert "lacks 1 of the results" in command(*arguments, "--task", "ct-mri").err


def test_a_paper_sets_its_methods_beside_its_figures(atlas, command):
    assert command("benchmark", "atlas", "--paper", "ganasala", "--limit", 1, "--no-audit").status == 0
    page = Path("benchmark/summary.md").read_text()
    row = next(row for row in read_csv("benchmark/pairs.csv") if row["method"] == "nihs")
    scans = [medmeld.load(f"atlas/spect-mri/{kind}/{row['name']}.png") for kind in ("mri", "spect")]
    fcc = medmeld.evaluate(*scans, medmeld.fuse(*scans, "nihs", colour_guard=False), metrics="fcc")["fcc"]
    assert f"| FCC | Ours, {row['case']} | {fcc:.3f} |" in page
    assert "| Qabf | Printed | 0.500 | 0.417 |" in page
    assert "nsst-icm (after Kong 2013)" in page
    assert "has no pet-mri pairs" in command("benchmark", "atlas", "--paper", "kang", "--overwrite").err


def test_volumes_are_cases(tmp_path, command, head):
    for case in "ab":
        medmeld.save(head.mri, tmp_path / f"scans/{case}/mri.nii")
        medmeld.save(head.ct, tmp_path / f"scans/{case}/ct.nii")
    skull = medmeld.Image(np.uint8(head.ct.data > 300), head.ct.affine)
    medmeld.save(skull, tmp_path / "scans/b/tumour.nii")
    assert command("benchmark", tmp_path / "scans", "--methods", "blend", "-o", tmp_path / "out").status == 0
    expected = medmeld.evaluate(head.mri, head.ct, medmeld.fuse(head.mri, head.ct, "blend"), metrics="qabf")["qabf"]
    row = read_csv(tmp_path / "out/summary.csv")[0]
    hidden = {
        row["case"]: row["outline_hidden"] for row in read_csv(tmp_path / "out/pairs.csv") if row["method"] == "blend"
    }
    (outline,) = medmeld.audit(head.mri, head.ct, "blend", regions=skull, rounds=1).outlines
    assert (hidden["a"], float(hidden["b"])) == ("", pytest.approx(outline.hidden, abs=0.005))
    assert "Real outlines, ct-mri" in (tmp_path / "out/summary.md").read_text()
    assert (row["cases"], row["measure"], float(row["mean"])) == ("2", "qabf", pytest.approx(expected))


def test_every_form_of_contour_gives_the_same_outlines_on_whichever_scan(tmp_path, command, head):
    medmeld.save(head.mri, tmp_path / "mri")
    mri = medmeld.load(tmp_path / "mri")
    offsets = np.moveaxis(np.indices(mri.shape), 0, 3) - np.multiply(mri.shape, (0.5, 0.25, 0.5))
    mask = medmeld.Image(np.uint8(np.linalg.norm(offsets, axis=3) < 7), mri.affine)
    medmeld.save(mask, tmp_path / "mask.nii")
    medmeld.save_regions(medmeld.load_regions(tmp_path / "mask.nii"), tmp_path / "dicom", mri)
    rtstruct, seg = sorted((tmp_path / "dicom").iterdir())
    for name, source in {"MRI_mask.nii": tmp_path / "mask.nii", "RS.1.2.dcm": rtstruct, "lesions.dcm": seg}.items():
        case = tmp_path / "scans" / name
        shutil.copytree(tmp_path / "mri", case / "mri")
        medmeld.save(head.ct, case / "ct.nii")
        shutil.copy(source, case / name)
    medmeld.save(replace(mask, data=0 * mask.data), case / "healthy.nii")

    arguments = "benchmark", tmp_path / "scans", "--methods", "blend", "--no-audit", "--register", "none"
    outcome = command(*arguments, "--metrics", "entropy", "-o", tmp_path / "out")
    assert "Real outlines, ct-mri: 3 of 3 pairs" in outcome.out
    kept = [float(row["outline_kept"]) for row in read_csv(tmp_path / "out/pairs.csv") if row["method"] == "blend"]
    (expected,) = medmeld.audit(head.mri, head.ct, "blend", regions=tmp_path / "mask.nii", rounds=1).outlines
    assert kept == pytest.approx([expected.kept] * 3, abs=0.01)
    (pair,) = [pair for pair in find_pairs(tmp_path / "scans", "HEALTH*") if pair.regions]
    with pytest.warns(UserWarning, match="healthy.nii are left out.*every voxel is 0"):
        assert pair.load_with_regions("none")[2] is None
    assert "is called absent" in command(*arguments, "--regions", "absent").err


def test_a_mask_on_the_other_scan_follows_its_alignment(tmp_path, head, aligned):
    hot = medmeld.Image(np.uint8(head.pet.data > head.pet.data.max() / 2), head.pet.affine)
    for name, image in {"mri": head.mri, "pet": head.pet, "tumour": hot}.items():
        medmeld.save(image, tmp_path / f"{name}.nii")
    mri, _, regions = find_pairs(tmp_path)[0].load_with_regions("rigid")
    (found,) = regions.masks(mri).values()
    true, unmoved = (medmeld.resample(hot, mri, move, labels=True).data > 0 for move in (head.transform, np.eye(4)))
    assert (found ^ true).sum() < (unmoved ^ true).sum() / 4


def test_the_best_value_is_marked_in_each_direction_with_its_ties():
    values = {
        "a": {"qabf": 0.5, "nabf": 0.1, "lost_other": 0.0, "transfer_other": 1.3},
        "b": {"qabf": 0.7, "nabf": 0.2, "lost_other": 0.0001, "transfer_other": 0.9},
        "c": {"qabf": np.nan, "nabf": 0.3, "lost_other": 0.5, "transfer_other": 0.5},
    }
    summary = summarise([PairResult("t", "1", "1", method, each) for method, each in values.items()], "a")
    page = markdown(list(summary_tables(summary, {"a": "A", "b": "B", "c": "C"})))
    assert re.findall(r"^\| [ABC] .*", page, re.MULTILINE) == [
        *("| A | 0.500 | **0.100** |", "| B | **0.700** | 0.200 |", "| C | - | 0.300 |"),
        *("| A | **0.0%** | 1.300 |", "| B | **0.0%** | **0.900** |", "| C | 50.0% | 0.500 |"),
    ]


def test_names_to_show_are_told_from_lists_and_from_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("lr=1.py").write_text("f = max")
    pairs = [PairPaths("t", "1", "1", tmp_path, tmp_path)]
    found = choose_contenders(["k=1=dwt,Half (Li, 2020)=BLEND", "lr=1.py:f", "Ours (k=2) = lr=1.py:f"], pairs)
    assert {each.name: each.shown for each in found} == {
        **{"dwt": "k=1", "blend": "Half (Li, 2020)", "lr=1.py:f": "Ours (k=2)"},
        **{"overlay": "overlay", "anatomical": "anatomical (control)"},
    }
    with pytest.raises(medmeld.MedmeldError, match="both to be shown as blend"):
        choose_contenders(["blend=dwt"], pairs)


needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def manual_example(language):
    manual = (Path(__file__).parents[2] / "docs/benchmarking.md").read_text()
    return re.search(f"```{language}\n(.*?)```", manual, re.DOTALL)[1]


def compiled_text():
    """What the manual's command makes of `paper/summary.tex`."""
    subprocess.run(shlex.split(manual_example("shell").splitlines()[-1]), check=True, stdin=subprocess.DEVNULL)
    assert not re.search("Overfull|Missing character", Path("tables.log").read_text(errors="replace"))
    return subprocess.run(
        ["pdftotext", "-layout", "tables.pdf", "-"], check=True, capture_output=True, text=True
    ).stdout


@needs_latex
def test_awkward_names_and_the_papers_tables_compile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["[a] λ=1 Ω", "*b é", r"\end{table*} 5% & $x^2_{~} #<|>"]
    table = Table(names[2], ["Method", names[2]], [[name, "1.0 ± 0.1 *"] for name in names], names[0], {(0, 1)})
    Path("paper").mkdir()
    Path("paper/summary.tex").write_text(latex([table, *(comparison_table(each, []) for each in PAPERS["ganasala"])]))
    text = compiled_text()
    assert all(words in text for words in ("[a] λ=1", r"\end{table*} 5% & $x", "33.091"))


@needs_latex
def test_the_manual_takes_a_pytorch_file_to_an_audited_table_in_under_ten_lines(atlas, command):
    torch = pytest.importorskip("torch")
    Path("atlas").rename("scans")
    Path("model.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Conv2d):\n"
        "    def __init__(self):\n"
        "        super().__init__(2, 1, 1, bias=False)\n"
        "    def forward(self, x, y):\n"
        "        planes = torch.pixel_shuffle(torch.pixel_unshuffle(torch.cat([x, y], 1), 16), 16)\n"
        "        return super().forward(planes)\n"
    )
    torch.save({"weight": torch.tensor([0.4, 0.6]).reshape(1, 2, 1, 1)}, "weights.pth")
    Path("mine.py").write_text(manual_example("py"))
    lines = manual_example("shell").splitlines()
    assert len(lines) + len(manual_example("py").splitlines()) < 10
    outcome = command(*shlex.split(lines[0])[1:], "--jobs", 1)
    assert outcome.status == 0, outcome.err

    tasks = json.loads(Path("paper/summary.json").read_text())["tasks"]
    grey, colour = (tasks[task]["methods"]["mine.py:net"] for task in ("ct-mri", "spect-mri"))
    assert (grey["transfer_anatomical"]["mean"], grey["transfer_other"]["mean"]) == pytest.approx((0.4, 0.6))
    assert colour["lost_other"]["mean"] == 0
    text = compiled_text()
    assert "Lesions and time, spect-mri" in text
    assert [len(re.findall(rf"^ *{name} +\d", text, re.MULTILINE)) for name in ("Ours", "meld")] == [4, 4]


def test_a_version_1_summary_still_gives_its_tables_and_todays_has_all_its_fields(atlas, command):
    stored = json.loads((Path(__file__).parents[1] / "fixtures/v1/summary.json").read_text())
    (old,) = stored["tasks"].values()
    scores, _ = summary_tables(stored["tasks"], {name: name for name in old["methods"]})
    assert scores.rows[0][1].startswith(f"{old['methods']['blend']['qabf']['mean']:.3f} ± ")

    def fields(tree):
        return {
            (key, *rest) for key, part in tree.items() for rest in (fields(part) if isinstance(part, dict) else [()])
        }

    assert command("benchmark", "atlas", "--methods", "blend", "--task", "ct-mri", "--limit", 3).status == 0
    today = json.loads(Path("benchmark/summary.json").read_text())
    assert today["format_version"] == stored["format_version"]
    assert fields(stored) <= fields(today)


def test_ready_results_of_luminance_get_their_colour_back(atlas, command):
    shutil.copytree("atlas/spect-mri/mri", "grey")
    Path("alone.py").write_text("def first(a, b):\n    return a\n")
    arguments = "--task", "spect-mri", "--limit", 2, "--no-audit"
    assert command("benchmark", "atlas", "--methods", "grey", "alone.py:first", *arguments).status == 0
    errors = {row["method"]: float(row["spectral_discrepancy"]) for row in read_csv("benchmark/pairs.csv")}
    assert errors["grey/"] == errors["alone.py:first"] != errors["anatomical"]
