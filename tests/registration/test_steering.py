"""Starting a registration, confining it to a part, and checking a transform of one's own."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from benchmarks.known_answers import Trial, moved_header, random_move
from medmeld import Image, MedmeldError, Study, register, resample, save
from medmeld.core.errors import RegistrationError
from medmeld.core.geometry import apply_matrix, pose_matrix
from medmeld.phantom import make_phantom
from medmeld.registration.register import place
from medmeld.registration.steering import start_from
from tests.registration.conftest import TUMOUR

pytestmark = pytest.mark.filterwarnings("ignore:Doubtful")
TRIANGLE = np.array([[30.0, 0, 0], [-30, 20, 0], [0, -20, 30]])


@pytest.fixture(scope="module")
def head():
    return make_phantom(4.0, seed=2)


def test_every_form_of_start_means_one_transform(head):
    numbers = [5, -8, 3, 10, -20, 30]
    matrix = start_from(numbers, head.mri, head.pet).matrix
    theirs = sitk.Euler3DTransform(head.mri.geometry.centre, *np.radians(numbers[3:]), numbers[:3])
    theirs.SetComputeZYX(True)
    pairs = np.stack([TRIANGLE, [theirs.TransformPoint(point) for point in TRIANGLE]], axis=1)
    typed = "; ".join(",".join(map(str, point)) for point in pairs.reshape(-1, 3))
    for form in (pairs, pairs.swapaxes(0, 1), pairs.tolist(), typed, "5, -8, 3, 10, -20, 30", matrix):
        np.testing.assert_allclose(start_from(form, head.mri, head.pet).matrix, matrix, atol=1e-9)
    movement = place(head.mri, head.pet, matrix).movement
    assert [*movement.shift_mm, *movement.rotation_degrees, *movement.jacobian] == pytest.approx([*numbers, 1, 1])


@pytest.mark.parametrize(
    ("steering", "cause"),
    [
        ({"initial": [1, 2, 3]}, "six finite numbers"),
        ({"initial": [0, 0, np.nan, 0, 0, 0]}, "six finite numbers"),
        ({"initial": "missing.tfm"}, "no such file"),
        ({"initial": [[[at, 0, 0]] * 2 for at in (0, 10, 20)]}, "on one line"),
        ({"initial": np.stack([TRIANGLE, TRIANGLE + 900], axis=1)}, "outside the moving scan"),
        ({"within": [0, 0, 0, 10]}, "two opposite corners"),
        ({"within": [500, 500, 500, 600, 600, 600]}, "holds nothing of the fixed scan"),
        ({"within": [0, 0, 0, 50, 50, 50], "mode": "deformable"}, "rigid or affine"),
    ],
)
def test_bad_steering_is_explained(head, steering, cause):
    with pytest.raises(MedmeldError, match=cause):
        register(head.mri, head.pet, **steering)


def test_a_start_chooses_between_two_places_that_match(head):
    twice = replace(head.ct, data=np.concatenate([head.ct.data, head.ct.data]))
    second = head.ct.affine[:3, 0] * head.ct.shape[0]
    for shift in (np.zeros(3), second):
        found = register(head.mri, twice, initial=[*shift + 6, 3, 0, -3])
        assert Trial(head.mri, twice, pose_matrix(np.eye(3), np.zeros(3), shift)).error_mm(found.transform) < 1.5


def test_a_start_is_no_proof_that_scans_belong_together(limb, stranger):
    with pytest.raises(RegistrationError):
        register(limb.mri, stranger.pet)
    found = register(limb.mri, stranger.pet, initial=stranger.move)
    assert found.doubtful and not found.error_mm < 5


@pytest.mark.parametrize("off_mm", [0, 12])
def test_ones_own_transform_is_kept_and_told_its_error(head, off_mm):
    own = random_move(head.pet, np.random.default_rng(0), off_mm, 0) @ head.transform
    found = register(head.mri, head.pet, mode="none", initial=own)
    np.testing.assert_array_equal(found.transform, own)
    assert (found.mode, found.doubtful) == ("given", off_mm > 5)
    assert off_mm <= found.error_mm <= off_mm + 2
    assert head.error_mm(register(head.mri, head.pet, initial=own).transform) < 1


def test_within_follows_the_part_that_it_is_given(limb):
    data = limb.mri.data.copy()
    data[:, :, 28:] = np.roll(data[:, :, 28:], 4, axis=0)
    later, box = replace(limb.mri, data=data), np.array([[-60, -60, 25], [60, 60, 55]])
    top, bottom = np.array([[0.0, 0, 40], [0, 0, -40]])
    found = register(limb.mri, later, within=box)
    assert (found.mode, found.doubtful) == ("rigid", False)
    assert apply_matrix(found.transform, top) - top == pytest.approx([8, 0, 0], abs=0.5)
    assert found.error_at(top) < 2 and found.error_at(bottom) > 7


def test_the_command_steers_and_reports_as_tg_132_asks(command, limb, tmp_path):
    tumour = Image((limb.labels == TUMOUR).astype(np.uint8), limb.mri.affine)
    on_ct = resample(tumour, limb.ct, limb.truth, inverse=True)
    for name, image in {
        "mri": limb.mri,
        "ct": limb.ct,
        "first": tumour,
        "second": replace(on_ct, coverage=None),
    }.items():
        save(image, tmp_path / f"{name}.nii")
    scans = [tmp_path / f"{name}.nii" for name in ("mri", "ct")]
    regions = (
        "--regions",
        tmp_path / "first.nii",
        "--regions-on",
        "anatomical",
        "--other-regions",
        tmp_path / "second.nii",
    )
    steering = "--within", "1", "--start", "-1,2,3,0,0,0"
    outputs = "-o", tmp_path / "a.nii", "--report", tmp_path / "a.html", "--method", "blend"
    assert command("fuse", *scans, *regions, *steering, *outputs).status == 0
    record = json.loads((tmp_path / "a.json").read_bytes())
    done, (overlap,) = record["registration"], record["overlaps"]
    assert (done["mode"], done["jacobian"]) == ("rigid", [1, 1])
    stated = start_from([*done["shift_mm"], *done["rotation_degrees"]], limb.mri, limb.ct)
    assert Trial(limb.mri, limb.ct, np.array(done["transform"])).error_mm(stated) < 0.05
    assert overlap["dice"] > 0.85 and overlap["mean_distance_mm"] < 1.5
    page = (tmp_path / "a.html").read_text("utf-8")
    assert all(words in page for words in ("Rotation", f"Dice {overlap['dice']:.2f}", "Error of CT"))


def test_dice_and_distance_are_those_of_simpleitk(head):
    first, second = np.zeros((2, *head.mri.shape), np.uint8)
    first[10:20, 10:24, 10:20], second[12:22, 10:24, 11:20] = 1, 1
    study = Study(head.mri, name="a").add(moved_header(head.mri, np.eye(4)), name="b", register="none")
    study.add_regions(Image(first, head.mri.affine), on="a").add_regions(Image(second, head.mri.affine), on="b")
    (ours,) = study.overlaps()
    masks, dice, distance = (
        [*map(sitk.GetImageFromArray, (first, second))],
        sitk.LabelOverlapMeasuresImageFilter(),
        sitk.HausdorffDistanceImageFilter(),
    )
    dice.Execute(*masks), distance.Execute(*masks)
    assert ours.dice == pytest.approx(dice.GetDiceCoefficient(), abs=0.001)
    assert ours.most_distance_mm == pytest.approx(4 * distance.GetHausdorffDistance(), abs=0.01)
