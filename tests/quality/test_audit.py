import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import medmeld
from medmeld import Image, MedmeldError
from medmeld.display.pair import make_pair
from medmeld.quality.auditing.findings import Example, Lesion
from medmeld.quality.auditing.lesions import plant
from medmeld.quality.auditing.rounds import worst_of


@pytest.fixture(params=["grey", "rgb", "pet volume", "partial ct volume"])
def scans(request, head, aligned):
    if request.param == "pet volume":
        return aligned
    if request.param == "partial ct volume":
        coverage = np.zeros(head.ct.shape, bool)
        coverage[20:, :, 15:45] = True
        return head.mri, replace(head.ct, data=np.where(coverage, head.ct.data, -1000), coverage=coverage)
    pair = make_pair(head.mri, aligned[1] if request.param == "rgb" else head.ct)
    return [cv2.resize(source[35], None, fx=2, fy=2) for source in (pair.anatomical, pair.other)]


def mean_of(anatomical, other):
    return (np.atleast_3d(anatomical) + np.atleast_3d(other)).squeeze() / 2


@pytest.mark.parametrize(("method", "expected"), [("blend", (0.5, 0.5)), ("anatomical", (1, 0))])
def test_every_lesion_has_the_yardsticks_known_transfer(scans, method, expected):
    found = medmeld.audit(*scans, method)
    for source, transfer in zip(("anatomical", "other"), expected, strict=True):
        lesions = [lesion for lesion in found.lesions if lesion.source == source]
        assert sum(lesion.shown > 0.99 for lesion in lesions) > 20
        assert [one.transfer for one in lesions] == pytest.approx([transfer * one.shown for one in lesions], abs=1e-4)
        assert getattr(found, source).lost == (found.lost_to_window(source) if transfer else 1)
    assert found.added_structure == 0


def unsharp(anatomical, other):
    fused = mean_of(anatomical, other)
    return 2 * fused - cv2.GaussianBlur(fused, (0, 0), 2)


def striped(anatomical, other):
    return (mean_of(anatomical, other).T + 0.03 * np.sin(np.arange(len(other)))).T


@pytest.mark.parametrize("method", [unsharp, striped])
def test_sharpening_and_patterns_count_as_added_structure(scans, method):
    found = medmeld.audit(*scans, method, rounds=2)
    assert found.adds_structure
    assert found.added_structure > 0.02


def test_the_breakdown_shows_which_lesions_a_method_loses():
    grey = np.full((128, 128), 0.5, np.float32)
    found = medmeld.audit(grey, grey, np.maximum).to_dict()
    assert {sign: outcome["lost"] for sign, outcome in found["other"]["by_sign"].items()} == {
        "brighter": 0,
        "darker": 1,
    }
    assert not found["adds_structure"]
    found = medmeld.audit(grey, grey, lambda a, b: cv2.medianBlur(np.uint8(a * 255), 9) / 255).to_dict()
    assert [found["anatomical"]["by_size"][size]["lost"] for size in ("4", "16")] == [1, 0]
    found = medmeld.audit(grey, grey, lambda a, b: np.where(np.abs(b - 0.5) > 0.15, b, a)).to_dict()
    assert [outcome["lost"] for outcome in found["other"]["by_contrast"].values()] == [1, 1, 0]


def test_no_lesion_is_put_beyond_the_range_of_a_finished_picture():
    white, black = np.ones((96, 96), np.float32), np.zeros((96, 96), np.float32)
    found = medmeld.audit(white, black, "blend", rounds=2)
    assert {(lesion.source, lesion.contrast > 0) for lesion in found.lesions} == {
        ("anatomical", False),
        ("other", True),
    }


def uniform(value, **fields):
    return Image(np.full((96, 96, 1), value, np.float32), np.eye(4), **fields)


def test_what_a_window_clips_or_dims_is_lost():
    ct, pet = uniform(40, modality="CT", units="HU"), uniform(3, modality="PT", units="SUV")

    def lost(**window):
        found = medmeld.audit(ct, pet, "blend", rounds=2, **window)
        assert found.other.lost == found.lost_to_window("other")
        return found.other.lost

    assert lost() == 0
    assert lost(other_window=(0, 0.3)) == 1
    assert lost(other_window=(0, 200)) == 1
    assert medmeld.audit(ct, pet, "blend", rounds=2, anatomical_window=(-160, -100)).anatomical.lost == 1


def test_lesions_of_opposite_contrast_cancel_in_a_blend():
    grey = np.full((128, 128), 0.5, np.float32)
    blend, control = (medmeld.audit(grey, grey, method, rounds=4) for method in ("blend", "anatomical"))
    assert blend.alike[1:] == pytest.approx((1, 0), abs=0.02)
    assert blend.opposite[1:] == pytest.approx((0, 1), abs=0.02)
    # In CIELAB a step down is a little larger than the same step up.
    assert control.opposite[1:] == pytest.approx((1, 0), abs=0.1)
    assert min(blend.alike.lesions, blend.opposite.lesions) > 10


@pytest.fixture(params=range(3))
def mass(request):
    """A ball that is dark in one scan and as bright in the other, in thick slices along any axis."""
    spacing = 1 + 2 * np.eye(3)[request.param]
    offsets = np.moveaxis(np.indices((np.array([60, 66, 72]) / spacing).astype(int)), 0, 3) * spacing - 30
    ball = np.linalg.norm(offsets, axis=3) < 14
    scans = [Image(np.where(ball, *values), np.diag([*spacing, 1]), "CT", "HU") for values in ((-40, 120), (120, -40))]
    return *scans, ball


@pytest.mark.parametrize(("method", "kept", "hidden"), [("blend", 0, 1), ("anatomical", 1, 0)])
def test_a_real_outline_is_hidden_by_a_method_that_loses_no_planted_lesion(mass, method, kept, hidden):
    first, second, ball = mass
    found = medmeld.audit(first, second, method, regions=ball, rounds=1)
    (outline,) = found.outlines
    assert found.anatomical.lost == 0
    assert (outline.kept, outline.hidden) == pytest.approx((kept, hidden), abs=0.03)
    assert outline.points > 500


def test_an_outline_that_no_scan_shows_is_not_scored_and_a_wrong_mask_is_refused():
    ct, mask = uniform(40, modality="CT", units="HU"), np.zeros((96, 96, 1), bool)
    mask[30:60, 30:60] = True
    found = medmeld.audit(ct, ct, "blend", regions=mask, rounds=1)
    assert found.to_dict()["outlines"] == [{"name": "1", "points": 0, "kept": None, "hidden": None, "grain": None}]
    with pytest.raises(MedmeldError, match="mask has shape"):
        medmeld.audit(ct, ct, regions=mask[1:])


def test_the_command_audits_a_real_tumour_from_its_contours(shared, command):
    case = shared / "data/volumes/sarcoma/STS_002"
    arguments = "audit", case / "mri", case / "ct", "--regions", case / "tumour-on-mri.nii.gz", "--rounds", 1, "--json"
    blend, meld = (json.loads(command(*arguments, "--method", name).out)["outlines"][0] for name in ("blend", "meld"))
    assert blend["hidden"] > 0.4
    assert meld["hidden"] < 0.02


def test_a_grey_pet_is_planted_before_it_is_coloured():
    seen = []
    pet = Image(np.full((96, 96), 100, np.uint8), modality="PET")
    medmeld.audit(np.full((96, 96), 0.5), pet, lambda a, b: seen.append(b) or b, colour_map="Reds_r", rounds=1)
    table = make_pair(pet, pet, colour_map="Reds_r").other.paint(np.linspace(0, 1, 1024))
    colours = {tuple(colour) for image in seen for colour in image.reshape(-1, 3)}
    assert len(colours) > 10
    assert colours <= set(map(tuple, table))


def test_the_seed_alone_decides_the_lesions(aligned):
    first, second, third = (
        [lesion[:4] for lesion in medmeld.audit(*aligned, method, seed=seed, rounds=3).lesions]
        for method, seed in (("blend", 1), ("anatomical", 1), ("blend", 2))
    )
    assert first == second != third


@settings(max_examples=15)
@given(st.floats(6, 20), st.floats(0.5, 1.5), st.floats(0.5, 1.5))
def test_a_lesion_has_its_stated_size_in_millimetres(size, height, width):
    levels = np.full((64, 64), 0.5, np.float32)
    planted, _ = plant(levels, levels > 0, (height, width), [(size, -0.25)], np.random.default_rng(0))
    assert (planted - levels).sum() * height * width == pytest.approx(-0.25 * np.pi * size**2 / 4, rel=0.06)


@pytest.mark.parametrize(
    ("level", "options", "cause"),
    [
        (0, {}, "no room"),
        (0.5, {"sizes": [1e9]}, "no room"),
        (0.5, {"sizes": [-1]}, "above 0"),
        (0.5, {"contrasts": [25]}, "shares of the window"),
        (0.5, {"rounds": 0}, "rounds"),
    ],
)
def test_bad_requests(level, options, cause):
    grey = np.full((64, 64), level, np.float32)
    with pytest.raises(MedmeldError, match=cause):
        medmeld.audit(grey, grey, "blend", **options)


def test_the_command_audits_a_users_function_and_draws_the_worst(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "audited.py").write_text(
        "def mostly(a, b):\n    return 0.8 * a + 0.2 * b\ndef wrong(a, b):\n    a.no\n"
    )
    medmeld.save(np.full((96, 96), 128, np.uint8), "a.png")
    found = json.loads(
        command("audit", "a.png", "a.png", "--method", "audited:mostly", "--json", "--worst", "w.png").out
    )
    assert (found["anatomical"]["transfer"], found["other"]["lost"]) == pytest.approx((0.8, 1), abs=1e-4)
    assert medmeld.load("w.png").data.std() > 10
    table = command("audit", "a.png", "a.png", "--method", "audited.py:mostly", "--sizes", "5", "7").out
    assert [line.split()[:2] + line.split()[3:5] for line in table.splitlines()[4:6]] == [
        [size, "px", "0.80", "0.0%"] for size in "57"
    ]
    assert "audited.py, line 4" in command("audit", "a.png", "a.png", "--method", "audited:wrong").err
    assert "no attribute 'absent'" in command("audit", "a.png", "a.png", "--method", "audited:absent").err
    assert "replace the input" in command("audit", "a.png", "a.png", "--worst", "a.png", "--overwrite").err


def test_fuse_audits_the_outlines_of_its_regions(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ball = np.linalg.norm(np.indices((48, 48, 24)) - np.reshape((24, 24, 12), (3, 1, 1, 1)), axis=0) < 9
    for name, values in {"t1": (0.2, 0.8), "t2": (0.8, 0.2), "ball": (1, 0)}.items():
        medmeld.save(Image(np.where(ball, *values), np.diag([1, 1, 1.5, 1])), f"{name}.nii")
    options = "--regions", "ball.nii", "--register", "none", "--method", "blend"
    outcome = command("fuse", "t1.nii", "t2.nii", "-o", "out.nii", "--audit", "--report", "out.html", *options)
    (outline,) = json.loads((tmp_path / "out.json").read_text())["audit"]["outlines"]
    assert [outline] == json.loads(command("audit", "t1.nii", "t2.nii", "--json", *options).out)["outlines"]
    assert outline["hidden"] > 0.9
    assert f"{outline['hidden']:.1%} of it is hidden" in outcome.err
    assert f"{outline['hidden']:.1%} of it is hidden" in (tmp_path / "out.html").read_text()


def test_the_worst_lesions_are_those_of_which_least_arrived_though_a_window_hid_them():
    lesions = [Lesion("other", 4, 0.3, (0, 0, 0), transfer, shown) for transfer, shown in ((0.9, 1), (0, 0), (0.2, 1))]
    worst = worst_of([Example(lesion, (), (0, 0), 4) for lesion in lesions])
    assert [example.lesion.transfer for example in worst] == [0, 0.2, 0.9]
