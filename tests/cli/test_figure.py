import json
from dataclasses import replace

import numpy as np
import pytest

import medmeld
from medmeld.phantom import make_phantom
from medmeld.space.itk import save_transform
from medmeld.space.transforms import as_transform
from tests.unjudged import given_transforms_are_not_judged  # noqa: F401

SCANS = "mri.nii", "pet.nii"
SHOWN = "--other-window", "0,6", "--colour-map", "hot", "--method", "blend"
SMALL = "--planes", "axial", "--dpi", "60"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    head = make_phantom(8)
    medmeld.save(head.mri, "mri.nii")
    medmeld.save(head.pet, "pet.nii")
    save_transform(as_transform(head.transform), tmp_path / "true.tfm")
    assert command("fuse", *SCANS, "--transform", "true.tfm", *SHOWN, "-o", "fused.nii").status == 0
    return head


def test_a_result_gives_the_same_figure_without_registering_or_fusing(command, tmp_path, monkeypatch):
    assert command("figure", *SCANS, "--transform", "true.tfm", *SHOWN, *SMALL, "-o", "new.svg").out == "new.svg\n"
    monkeypatch.delattr("medmeld.study.stack.align")
    monkeypatch.delattr("medmeld.report.figure.columns.prepare")
    for flags in ((), SHOWN):
        assert command("figure", *SCANS, "fused.nii", *flags, *SMALL, "-o", "old.svg", "--overwrite").status == 0
        assert (tmp_path / "old.svg").read_text() == (tmp_path / "new.svg").read_text()


def test_a_doubt_of_the_run_is_repeated(command, tmp_path):
    record = json.loads((tmp_path / "fused.json").read_text())
    record["registration"] |= {"doubtful": True, "verdict": "Doubtful."}
    (tmp_path / "fused.json").write_text(json.dumps(record))
    assert "Warning: Doubtful." in command("figure", *SCANS, "fused.nii", *SMALL, "-o", "a.png").err


def test_own_methods_and_regions_are_named_without_their_paths(command, study, tmp_path):
    (tmp_path / "mine.py").write_text("def brighter(anatomical, other):\n    return other\n")
    medmeld.save(replace(study.pet, data=(study.pet.data > 3).astype(np.uint8), modality="SEG", units=""), "hot.nii")
    columns = "--columns", "fused", f"{tmp_path}/mine.py:brighter", "mip"
    done = command(
        "figure", *SCANS, "fused.nii", *columns, "--regions", "hot.nii", "--at", "-5,0,5", *SMALL, "-o", "a.svg"
    )
    assert done.status == 0, done.err
    svg = (tmp_path / "a.svg").read_text()
    assert (
        all(f">{words}<" in svg for words in ("Fused", "brighter", "PET MIP"))
        and "mine.py" not in svg
        and "hot.nii" not in svg
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*SCANS, "-o", "a.jpg"], "must end in .png, .tif, .pdf or .svg"),
        ([*SCANS, "--dpi", "9000", "-o", "a.png"], "from 50 to 1200 dpi"),
        ([*SCANS, "fused.nii", "--other-window", "0,9", "-o", "a.png"], "--transform fused.tfm"),
        ([*SCANS, "fused.nii", "--method", "meld", "-o", "a.png"], "name that in --columns"),
        (["mri.nii", "fused.registered.nii.gz", "fused.nii", "-o", "a.png"], "as they were given to fuse"),
        (["slice.png", "slice.png", "-o", "slice.png", "--overwrite"], "would replace the input"),
        (["slice.png", "slice.png", "--columns", "mip", "-o", "a.png"], "A MIP needs volumes"),
    ],
)
def test_a_figure_that_would_be_wrong_is_refused(arguments, cause, command, tmp_path):
    medmeld.save(np.zeros((8, 8), np.uint8), "slice.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = command("figure", *arguments)
    assert done.status == 1 and cause in done.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
