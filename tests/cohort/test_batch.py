"""The command, on this machine and on a Dask cluster."""

import json
import re
import subprocess
import sys
from urllib.parse import unquote

import numpy as np
import psutil
import pytest

import medmeld
from medmeld.cohort.batch import BatchOptions, run_batch
from medmeld.cohort.case import Case, CaseResult, Receipt
from medmeld.cohort.summary import write_summary
from medmeld.phantom import make_phantom
from medmeld.study.options import RunOptions

QUICK = "--method", "blend", "--no-reports"
pytestmark = pytest.mark.filterwarnings("ignore:Moved .* set-aside")


def fused_cases(outcome):
    return set(re.findall(r"\] (.*): fused", outcome.err))


def test_any_id_gets_its_results_and_a_bad_case_fails_alone(command, cohort, tmp_path):
    output = tmp_path / "deep/out"
    manifest = cohort.make(["../x", "007", "=1+1", "<b>#1</b>", "broken"], corrupt=["broken"])
    outcome = command("batch", manifest, "-o", output, "--method", "blend", "--workers", 1)
    assert outcome.status == 1
    assert outcome.out.split() == [str(output / "summary.csv"), str(output / "index.html")]
    assert "4 fused, 0 already finished, 1 failed." in outcome.err
    assert list(output.parent.iterdir()) == [output]
    rows = cohort.summary(output)
    assert list(rows) == ["../x", "007", "'=1+1", "<b>#1</b>", "broken"]
    assert rows["broken"]["status"] == "failed" and "4.png" in rows["broken"]["error"]
    sources = (medmeld.load(cohort.scans / name) for name in ("mri.png", "1.png"))
    assert (medmeld.load(output / rows["007"]["fused"]).data == medmeld.fuse(*sources, "blend").data).all()
    index = (output / "index.html").read_text(encoding="utf-8")
    links = set(re.findall(r'(?:href|src)="([^"]*/[^"]*)"', index))
    assert len(links) == 8 and all((output / unquote(link)).is_file() for link in links)
    assert "<b>" not in index


def test_a_rerun_redoes_exactly_what_changed(command, cohort, tmp_path):
    output = tmp_path / "out"
    manifest = cohort.make(["same", "touched", "new-input", "missing", "damaged", "now-broken"])

    def run(*options):
        return command("batch", manifest, "-o", output, "--workers", 1, *QUICK, *options)

    assert run().status == 0
    before = cohort.contents(output)
    (cohort.scans / "1.png").touch()
    cohort.draw("2.png", 77)
    (output / "missing/preview.png").unlink()
    (output / "damaged/fused.png").write_bytes(before["damaged/fused.png"][::-1])
    (cohort.scans / "5.png").write_bytes(b"")
    outcome, after = run(), cohort.contents(output)
    assert (outcome.status, fused_cases(outcome)) == (1, {"new-input", "missing", "damaged"})
    assert {name for name in before if name[0] != "." and before[name] != after.get(name)} == {
        *("new-input/fused.png", "new-input/preview.png", "now-broken/fused.png", "now-broken/preview.png"),
        *("summary.csv", "index.html"),
    }
    assert not (output / "now-broken").exists()
    assert after[".medmeld/set-aside/now-broken/fused.png.old1"] == before["now-broken/fused.png"]

    mistyped = run("--colour-map", "infrno")
    assert mistyped.status == 1 and mistyped.err.count("infrno") == 1
    assert cohort.contents(output) == after
    assert len(fused_cases(run("--other-window", "0,100"))) == 5


def test_files_that_are_not_ours_are_left_alone(command, cohort, tmp_path):
    manifest, output = cohort.make(["a", "b"]), tmp_path / "out"
    (output / "a").mkdir(parents=True)
    (output / "a/fused.png").write_text("mine")
    (output / "index.html").write_text("mine")
    assert "index.html already exists" in command("batch", manifest, "-o", output, *QUICK).err
    (output / "index.html").unlink()
    outcome = command("batch", manifest, "-o", output, "--workers", 1, *QUICK)
    assert (outcome.status, fused_cases(outcome), (output / "a/fused.png").read_text()) == (1, {"b"}, "mine")


@pytest.mark.parametrize("row", ["a,out/a,x", "a,out,x", "a,x,out/a/fused.nii.gz", "a,x,y\nb,x,out/a/preview.png"])
def test_results_never_land_on_an_input(command, tmp_path, row):
    (tmp_path / "cohort.csv").write_text(f"id,anatomical,other\n{row}")
    outcome = command("batch", tmp_path / "cohort.csv", "-o", tmp_path / "out", "--overwrite")
    assert outcome.status == 1 and "into or over" in outcome.err


def test_a_new_volume_format_replaces_the_old(command, tmp_path):
    phantom, output = make_phantom(5), tmp_path / "out"
    medmeld.save(phantom.mri, tmp_path / "mri")
    medmeld.save(phantom.pet, tmp_path / "pet.nii.gz")
    (tmp_path / "cohort.csv").write_text("id,anatomical,other\na,mri,pet.nii.gz")
    for volume_format, fused in (("dicom", "fused"), ("nii", "fused.nii")):
        flags = "--format", volume_format, *QUICK
        outcome = command("batch", tmp_path / "cohort.csv", "-o", output, *flags)
        assert outcome.status == 0, outcome.err
        names = {fused, "fused.registered.nii.gz", "fused.tfm", "fused.study", "fused.json", "preview.png"}
        names |= {"fused.registered"} if volume_format == "dicom" else set()
        assert {path.name for path in (output / "a").iterdir()} == names
        assert medmeld.load(output / "a" / fused).shape == phantom.mri.shape
        record = json.loads((output / "a/fused.json").read_bytes())
        assert phantom.error_mm(np.array(record["registration"]["transform"])) < 2


def test_the_index_puts_doubtful_cases_first_and_then_the_poorest(tmp_path):
    def outcome(name, quality, doubtful=False):
        scan = {"notes": [], "units": ""}
        registration = {"mode": "rigid", "quality": quality, "doubtful": doubtful}
        registration |= {"verdict": "Registered.", "error_mm": quality and round(2 / quality), "moved_mm": 9}
        record = {"method": "blend", "inputs": {"other": scan}, "registration": registration}
        return CaseResult(Case(name, name, tmp_path, tmp_path), Receipt(links={"preview": "p.png"}, record=record))

    failed = CaseResult(Case("case-failed", "f", tmp_path, tmp_path), error="No.")
    qualities = {"case-unrated": None, "case-good": 0.9, "case-fair": 0.5}
    write_summary(tmp_path, [*map(outcome, qualities, qualities.values()), failed, outcome("case-doubt", 0.6, True)])
    order = re.findall(r">case-(\w+)", (tmp_path / "index.html").read_text(encoding="utf-8"))
    assert order == ["doubt", "failed", "unrated", "fair", "good"]
    doubt, _, unrated, *_ = (tmp_path / "index.html").read_text(encoding="utf-8").split("<article")[1:]
    assert "not checked" in unrated and ">doubtful<" in doubt and "within" not in doubt
    assert doubt.index('class="notice"') < doubt.index("<img")


@pytest.mark.usefixtures("deadly_files")
def test_killed_and_rerun_or_on_a_cluster_that_loses_a_worker_the_results_are_the_same(command, cohort, tmp_path):
    from distributed import LocalCluster

    ids = [f"case{number:02}" for number in range(14)]
    manifest = cohort.make(ids, corrupt=ids[3::7], deadly=["case09"])
    calm, killed, clustered = (tmp_path / name for name in ("calm", "killed", "clustered"))
    assert command("batch", manifest, "-o", calm, "--workers", 1, *QUICK).status == 1
    errors = {name: row["error"] for name, row in cohort.summary(calm).items() if row["error"]}
    assert set(errors) == {*ids[3::7], "case09"} and "died (exit status 70)" in errors["case09"]

    arguments = "batch", manifest, "-o", killed, "--workers", "2", *QUICK
    with subprocess.Popen([sys.executable, "-m", "medmeld", *arguments], stderr=subprocess.PIPE) as first:
        next(line for line in first.stderr if line.startswith(b"[5/14]"))
        workers = psutil.Process(first.pid).children()
        first.kill()
        first.stderr.read()  # ends only when every worker has let go of the pipe
    assert len(workers) == 2
    assert 0 < len(fused_cases(command(*arguments))) <= 8
    assert cohort.contents(killed) == cohort.contents(calm)
    assert not (killed / ".medmeld/drafts").exists()

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        victim = psutil.Process(cluster.workers[0].pid)
        run_batch(
            manifest,
            clustered,
            RunOptions(method="blend"),
            BatchOptions(no_reports=True, scheduler=cluster.scheduler_address),
            on_result=lambda _, done, total: done == 4 and victim.kill(),
        )
        assert not victim.is_running()
        assert not [child for nanny in cluster.workers.values() for child in psutil.Process(nanny.pid).children()]
    assert cohort.contents(clustered) == cohort.contents(calm)


def test_a_scan_that_is_renamed_to_another_modality_is_fused_again(command, tmp_path):
    random = np.random.default_rng(0)
    for name in ("mri.nii", "t2.nii"):
        medmeld.save(random.random((12, 12, 4), np.float32), tmp_path / name)
    for name in ("t2.nii", "pet.nii"):
        (tmp_path / "t2.nii").rename(tmp_path / name)
        (tmp_path / "cohort.csv").write_text(f"id,anatomical,other\na,mri.nii,{name}")
        assert (
            "1 fused"
            in command("batch", tmp_path / "cohort.csv", "-o", tmp_path / "out", "--register", "none", *QUICK).err
        )
