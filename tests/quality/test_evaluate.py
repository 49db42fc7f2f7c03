import json
from dataclasses import replace

import numpy as np
import pytest

import medmeld
from medmeld import Image, MedmeldError
from medmeld.quality.metrics import DEFAULT_METRICS, METRICS

A, B = np.random.default_rng(0).integers(0, 128, (2, 48, 50), np.uint8) * 2
F = A // 2 + B // 2


@pytest.mark.parametrize(
    "forms",
    [
        (A / 255, B / 255, F / 255),
        (A.astype(float), B.astype(float), F.astype(float)),
        (A, B, F / 255),
        (A / 255, B / 255, F.astype(float)),
        (A.astype(float), B, F / 255),
        tuple(image * np.uint16(257) for image in (A, B, F)),
        (Image(A), Image(B), Image(F * np.uint16(257))),
        (np.asfortranarray(A), B, np.dstack([F] * 3)),
    ],
)
def test_type_and_scale_change_no_score(forms):
    assert medmeld.evaluate(*forms) == pytest.approx(medmeld.evaluate(A, B, F))


def test_overshoot_is_clipped_and_not_taken_for_another_scale():
    sharp = F * 1.3 - 20
    assert medmeld.evaluate(A, B, sharp) == pytest.approx(medmeld.evaluate(A, B, sharp.clip(0, 255)))


def test_an_array_fused_through_a_window_is_read_through_it():
    ct = A.astype(np.int16) - 100
    fused = medmeld.fuse(ct, B, "blend", anatomical_window=(-100, 155))
    assert medmeld.evaluate(ct, B, fused, anatomical_window=(-100, 155)) == pytest.approx(medmeld.evaluate(A, B, F))


def test_colour_metrics_come_only_with_colour():
    colour = np.dstack([B, B // 2, B[::-1]])
    scores = medmeld.evaluate(A, colour, colour + np.uint8(1))
    assert list(scores) == list(DEFAULT_METRICS)
    assert all(type(score) is float for score in scores.values())
    assert scores["spectral_discrepancy"] == 1
    assert set(scores) - set(medmeld.evaluate(A, B, F)) == {key for key in METRICS if METRICS[key].per_channel}


def test_a_volume_is_the_mean_of_its_slices_without_the_blank_ones():
    blank = np.zeros_like(A)
    slices = [(A, B, F), (B, A[::-1], F), (blank, blank, blank), (A, blank, A), (blank, blank, blank)]
    first, second = (medmeld.evaluate(*triple) for triple in slices[:2])
    expected = {key: (first[key] + second[key]) / 2 for key in first}
    assert medmeld.evaluate(*map(np.dstack, zip(*slices, strict=True))) == pytest.approx(expected)


def test_sources_are_windowed_and_coloured_as_fuse_did(aligned):
    aligned = aligned[0], replace(aligned[1], coverage=None)
    shown = {"other_window": (0, 3), "colour_map": "hot"}
    fused = medmeld.fuse(*aligned, lambda anatomical, other: other, **shown)
    assert medmeld.evaluate(*aligned, fused, metrics="spectral_discrepancy", **shown) == {"spectral_discrepancy": 0}


def test_a_fused_volume_may_have_its_axes_in_another_order_but_not_lie_elsewhere(aligned):
    fused = medmeld.fuse(*aligned, "blend")
    affine = fused.affine[:, [1, 0, 2, 3]] @ [[-1, 0, 0, fused.shape[1] - 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    turned = Image(fused.data.swapaxes(0, 1)[::-1], affine)
    assert medmeld.evaluate(*aligned, turned, metrics="qabf") == medmeld.evaluate(*aligned, fused, metrics="qabf")
    with pytest.raises(MedmeldError, match="not on the grid"):
        medmeld.evaluate(*aligned, replace(fused, affine=fused.affine + np.eye(4, k=3) * 5))


def test_undefined_scores_are_nan_with_one_warning():
    black = np.zeros((180, 180, 3), np.uint8)
    with pytest.warns(UserWarning, match="Undefined") as caught:
        scores = medmeld.evaluate(black[..., 0], black, black, metrics="all")
    assert len(caught) == 1
    assert {key for key in scores if np.isnan(scores[key])} == {
        *("qabf", "qabf_colour", "vif", "scd", "normalised_mutual_information", "correlation", "bias", "fcc", "qcb")
    }


@pytest.mark.filterwarnings("ignore:Undefined")
@pytest.mark.parametrize("side", [1, 2, 3, 4, 7, 8, 11, 40, 41])
def test_a_metric_runs_from_its_smallest_side_on(side):
    with pytest.warns(UserWarning, match="too few pixels"):
        scores = medmeld.evaluate(A[:side], B[:side], F[:side], metrics="all")
    assert all(np.isfinite(score) == (side >= METRICS[key].smallest_side) for key, score in scores.items())


@pytest.mark.parametrize(
    ("fused", "metrics", "cause"),
    [(F, "sd", "No metric is called 'sd'"), (F, "bias", "other scan is grey"), (F[1:], None, "not on the grid")],
)
def test_bad_requests(fused, metrics, cause):
    with pytest.raises(MedmeldError, match=cause):
        medmeld.evaluate(A, B, fused, metrics=metrics)


@pytest.fixture
def run(head, tmp_path, command):
    """The files of a run that returns the coloured PET, so that any other windows or alignment show as an error."""
    mri, pet, fused = (tmp_path / f"{name}.nii" for name in ("mri", "pet", "fused"))
    medmeld.save(head.mri, mri)
    medmeld.save(head.pet, pet)
    shown = ("--anatomical-window", "0,1e9", "--other-window", "0,3", "--colour-map", "hot")
    assert command("fuse", mri, pet, "-o", fused, "--method", "maximum", "--register", "rigid", *shown).status == 0
    return mri, pet, fused


def test_the_command_takes_alignment_windows_and_colours_from_the_record(run, command):
    mri, pet, fused = run
    # The registered scan is stored to 0.1%, which is a quarter of one of a colour's 255 levels.
    for other, levels in ((pet, 0.01), (fused.with_name("fused.registered.nii.gz"), 0.25)):
        outcome = command("evaluate", mri, other, fused, "--json", "--metrics", "spectral_discrepancy,fcc")
        assert json.loads(outcome.out) == {"spectral_discrepancy": pytest.approx(0, abs=levels), "fcc": None}


def test_the_command_notices_scans_that_the_record_is_not_of(run, command, head):
    mri, pet, fused = run
    assert "anatomical" in command("evaluate", pet, mri, fused).err
    medmeld.save(replace(head.pet, data=head.pet.data * 2), pet, overwrite=True)
    outcome = command("evaluate", mri, pet, fused, "--metrics", "qabf", "--register", "none")
    assert outcome.status == 0
    assert "of other scans" in outcome.err


def test_the_command_refuses_another_patients_result(tmp_path, command, head):
    for name in ("ann", "bob"):
        scan = replace(head.mri, header={"PatientID": name})
        medmeld.save(medmeld.fuse(scan, head.ct, "blend"), tmp_path / name)
    assert "different patient IDs" in command("evaluate", *(tmp_path / name for name in ("ann", "ann", "bob"))).err


def test_the_table_states_variant_and_direction(tmp_path, command):
    paths = [tmp_path / f"{name}.png" for name in "abf"]
    for image, path in zip((A, B, F), paths, strict=True):
        medmeld.save(image, path)
    line = command("evaluate", *paths, "--metrics", "Nabf").out.splitlines()[1]
    assert line.split()[:4] == ["nabf", f"{medmeld.evaluate(A, B, F)['nabf']:.4f}", "lower", "Shreyamsha"]
