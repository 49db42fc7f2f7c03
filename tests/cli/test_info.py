import json
import shutil

import nibabel as nib
import numpy as np

from tests.io.scanners import ramp, stack, write
from tests.regions.drawing import block, structure_set


def test_info_lists_every_series_with_its_notes_and_problems(command, tmp_path):
    write(stack(series=2, SeriesDescription="Thorax \x1b[2J[bold]"), tmp_path, "A")
    write([*stack(ramp(6), modality="PT", series=7)[:4], stack(ramp(6), modality="PT", series=7)[5]], tmp_path, "B")
    shown = command("info", tmp_path)
    assert shown.status == 0 and "\x1b" not in shown.out
    assert " ".join(shown.out.splitlines()[1].split()) == "2 CT 7 x 6 x 5 0.5 x 0.8 x 2 HU Thorax [2J[bold]"
    assert "Note on 7: SUV is not possible" in shown.out and "Problem with 7: It lacks about 1 slice" in shown.out
    ct, pet = json.loads(command("info", tmp_path, "--json").out)["scans"]
    assert (ct["uid"], ct["shape"], ct["problem"], pet["modality"]) == ("1.2.3.2", [7, 6, 5], None, "PT")
    assert "P0042" not in shown.out


def test_info_reads_the_voxels_of_the_scan_that_fuse_would_take(command, tmp_path):
    path = tmp_path / "scan.nii"
    nib.save(nib.Nifti1Image(np.where(ramp() % 2, np.int16(-1000), np.int16(30)), np.eye(4)), path)
    assert json.loads(command("info", path, "--json").out)["scans"][0]["units"] == "HU"
    path.write_bytes(path.read_bytes()[:-9])
    shown = command("info", path)
    assert shown.status == 1 and "cut short" in shown.out


def test_info_on_nothing_is_one_error(command, tmp_path):
    shown = command("info", tmp_path / "absent")
    assert (shown.status, shown.out, shown.err.count("\n")) == (1, "", 1)


def test_info_lists_what_is_in_archives_and_tells_files_apart_by_their_paths(command, tmp_path):
    study = tmp_path / "study"
    write(stack(series=1), study / "ct")
    for number, visit in enumerate("abc", 2):
        shutil.make_archive(study / visit / "scan", "zip", write(stack(series=number), tmp_path / visit))
        structure_set(study / visit / "RS.dcm", {"GTV": block(2, 9, (2, 4, 6))})
    found, shown = json.loads(command("info", study, "--json").out), command("info", study).out
    paths = [scan["path"] for scan in found["scans"]] + sorted(each["file"] for each in found["regions"])
    assert paths == ["ct", *(f"{visit}/{name}" for name in ("scan.zip", "RS.dcm") for visit in "abc")]
    assert all(path in shown for path in paths) and found["scans"][0]["default"]
