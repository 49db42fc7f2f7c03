"""Which numbers a scan gives, and where its regions are at each time."""

import nibabel
import numpy as np
import pytest

from medmeld import Image, measure
from medmeld.measuring.statistics import VALUE_KEYS
from medmeld.measuring.wording import numbers
from medmeld.phantom import make_phantom


@pytest.mark.parametrize(
    ("modality", "units", "threshold", "keys"),
    [
        ("CT", "HU", None, {"mean", "max"}),
        ("MR", "", None, {"mean", "max"}),
        ("CT", "HU", 130, {"mean", "max", "threshold", "metabolic_volume_ml"}),
        ("RTDOSE", "Gy", None, {"mean", "max", "total"}),
        ("NM", "counts", None, set(VALUE_KEYS)),
    ],
)
def test_only_a_tracer_has_a_peak_and_a_metabolic_volume(modality, units, threshold, keys):
    scan = Image(np.full((9, 9, 9), 200, np.float32), np.eye(4), modality, units)
    (row,) = rows = measure(scan, Image(scan.data > 0, scan.affine), threshold=threshold)
    assert {key for key in VALUE_KEYS if row[key] is not None} == keys | {"sd", "min"}
    assert len(numbers(rows)[0]) == 1 + len(keys | {"sd", "min"})


def test_a_curve_follows_the_patient(tmp_path):
    pet = make_phantom(4).pet
    gains, shifts = np.array([1, 1.1, 1.2, 1.3, 1.4]), (0, 0, 0, 2, -3)
    frames = [gain * np.roll(pet.data, shift, axis=1) for gain, shift in zip(gains, shifts, strict=True)]
    nibabel.Nifti1Image(np.float32(np.stack(frames, -1)), pet.affine).to_filename(tmp_path / "pet.nii")
    lesion = pet.data > 0.9 * pet.data.max()
    rows = measure(tmp_path / "pet.nii", Image(lesion, pet.affine))
    assert [row["mean"] for row in rows] == pytest.approx(gains * pet.data[lesion].mean(), rel=0.01)
