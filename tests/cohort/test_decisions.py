import json
import shutil
from pathlib import Path

import pytest

from medmeld.cohort.case import Case, CaseResult, Receipt
from medmeld.cohort.decisions import read_decisions, standing

STORED = Path(__file__).parents[1] / "fixtures/v1/decisions.json"


def outcome(name, fused="11", report="22", maximum=2.5):
    files, record = {"fused.nii": fused, "report.html": report}, {"measurements": [{"max": maximum}]}
    return CaseResult(Case(name, name, Path(), Path()), Receipt("", files, {"report": "report.html"}, record))


def test_decisions_of_version_1_stand_until_an_image_or_a_number_changes():
    outcomes = outcome("a"), outcome("a", report="33"), outcome("a", fused="33"), outcome("a", maximum=3), outcome("c")
    rows = standing([*outcomes, outcome("b")], read_decisions(STORED.parent))
    assert [row["decision"] for row in rows] == ["accepted", "accepted", "lapsed", "lapsed", "", "lapsed"]
    assert rows[-1]["remark"] == "Bewegung, über 5 mm"


@pytest.mark.parametrize(("time", "expected"), [("2026", "accepted"), ("2028", "rejected")])
def test_of_two_downloads_the_later_decision_counts(tmp_path, time, expected):
    stored = json.loads(shutil.copy(STORED, tmp_path / "decisions.json").read_bytes())
    stored["decisions"][0] |= {"decision": "rejected", "time": time}
    (tmp_path / "decisions (1).json").write_text(json.dumps(stored), encoding="utf-8-sig")
    assert standing([outcome("a")], read_decisions(tmp_path))[0]["decision"] == expected


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("]", "", "Cannot read the decisions"),
        ('"accepted"', '"maybe"', "neither accepted nor rejected"),
        ('"remark": "",', "", "lacks 'remark'"),
        ('"format_version": 1', '"format_version": 2', "newer medmeld"),
    ],
)
def test_a_damaged_file_stops_the_batch_before_any_work(command, cohort, tmp_path, old, new, cause):
    (output := tmp_path / "out").mkdir()
    (output / "decisions.json").write_bytes(STORED.read_bytes().replace(old.encode(), new.encode()))
    done = command("batch", cohort.make(["a"]), "-o", output)
    assert (done.status, cause in done.err, "decisions.json" in done.err) == (1, True, True)
    assert [path.name for path in output.iterdir()] == ["decisions.json"]
