"""What a registration says of itself, against moves that are known."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.known_answers import Trial, grown, in_one_frame, moved_header, pushed, random_move, scanned_again
from benchmarks.registration_verdict import fit_error, fit_log_odds
from medmeld import Image, MedmeldError, Study, measure, register
from medmeld.core.errors import RegistrationError
from medmeld.phantom import make_phantom
from medmeld.space.transforms import IDENTITY, as_transform
from tests.registration.conftest import TUMOUR

pytestmark = pytest.mark.filterwarnings("ignore:Doubtful")


def misses_mm(alignment, truth, points):
    return np.linalg.norm(as_transform(alignment.transform).map_points(points) - truth.map_points(points), axis=-1)


@pytest.fixture(scope="module")
def scan(limb):
    """The CT and the PET in the MRI's world, with the tumour's mask and points."""
    ct, pet = limb.unbent
    mask = Image(limb.labels == TUMOUR, limb.mri.affine)
    return ct, pet, mask, mask.geometry.to_world(np.argwhere(mask.data))


@pytest.fixture(scope="module")
def push(scan):
    ct, _, _, tumour = scan
    field = pushed(ct, tumour.mean(axis=0), np.array([10.0, -10, 0]), 20)
    return scanned_again(ct, field, np.random.default_rng(0)), field


def test_a_push_in_one_place_makes_auto_deform(scan, push):
    (ct, _, _, tumour), (later, truth) = scan, push
    found = register(later, ct)
    assert found.mode == "deformable"
    assert misses_mm(found, truth, tumour).mean() < min(5, found.error_at(tumour).mean())


def test_a_rigid_fit_says_where_it_is_wrong(scan, push):
    (ct, _, _, tumour), (later, truth) = scan, push
    found = register(later, ct, mode="rigid")
    far = np.array([-30.0, 10, -45])
    assert 5 < misses_mm(found, truth, tumour).mean() < found.error_at(tumour).mean()
    assert found.error_at(far) < found.error_at(tumour).mean() / 2
    named = np.array(found.verdict.split("RAS (")[1].split(")")[0].split(","), float)
    assert np.linalg.norm(named - tumour.mean(axis=0)) < 20
    assert found.error_at(np.zeros((2, 5, 3))).shape == (2, 5)
    with pytest.raises(MedmeldError, match="of shape"):
        found.error_at([1, 2])


def test_each_region_states_its_own_error_also_in_a_reopened_result(scan, push, tmp_path):
    ct, _, mask, _ = scan
    labels = mask.data.astype(np.uint8)
    labels[12:20, 30:38, 2:8] = 2
    study = Study(push[0]).add(ct, register="rigid").add_regions(Image(labels, mask.affine), on="ct")
    near, far = rows = study.measure()
    assert near["alignment_error_mm"] > 2 * far["alignment_error_mm"]
    assert "doubtful here" in near["note"] and "doubtful" not in far["note"]
    study.fuse(method="blend")
    study.save(tmp_path / "result.nii")
    assert Study.open(tmp_path / "result.nii").measure() == rows


def test_a_tumour_that_has_doubled_is_not_swollen_to_fit(scan):
    ct, _, mask, tumour = scan
    later = scanned_again(ct, grown(ct, tumour.mean(axis=0), 15, 2), np.random.default_rng(0))
    (row,) = measure(later, mask, like=ct)
    assert abs(row["volume_change"]) < 0.15


def test_a_region_whose_volume_is_changed_says_so(scan):
    ct, _, mask, _ = scan
    (row,) = measure(ct, mask, like=ct, transform=np.diag([1.1, 1.1, 1, 1]))
    assert row["volume_change"] == pytest.approx(0.21)
    assert "volume by +21%" in row["note"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("framed", [in_one_frame, lambda *scans: scans])
def test_a_hybrid_scan_is_left_as_scanned_with_no_doubt(scan, framed):
    ct, pet = framed(*scan[:2])
    found = register(ct, pet)
    assert (found.mode, found.doubtful) == ("none", False)
    assert found.verdict.startswith("As scanned")
    assert measure(pet, scan[2], like=ct)[0]["note"] == ""


def test_a_pet_that_lies_beside_its_ct_is_brought_back_on_the_way(limb, scan):
    move = random_move(limb.pet, np.random.default_rng(0), 25, 0)
    found = register(limb.mri, moved_header(limb.pet, move), via=limb.ct)
    misses = misses_mm(found, limb.truth.then(as_transform(move)), scan[3])
    assert misses.mean() < min(5, found.error_at(scan[3]).mean())
    assert found.error_mm > found.via.error_mm and found.via.image.modality == "CT"


def test_rigid_gives_a_bent_body_its_best_pose_and_its_true_error(limb):
    found = register(limb.mri, limb.ct, mode="rigid")
    error_mm = Trial(limb.mri, limb.ct, limb.truth).error_mm
    assert found.mode == "rigid"
    assert error_mm(found.transform) <= min(error_mm(limb.move), found.error_mm)


def test_a_limb_is_not_joined_to_its_mirror_image(scan):
    ct = scan[0]
    with pytest.raises(RegistrationError, match="mirror image"):
        register(ct, replace(ct, data=ct.data[::-1]))


def test_nothing_is_stated_of_what_was_not_checked(scan):
    found = register(*scan[:2], mode="none")
    assert found.errors is None and np.isnan(found.error_at(scan[3])).all()
    assert misses_mm(found, IDENTITY, scan[3]).max() == 0


def test_the_fit_recovers_rules_that_are_known():
    random = np.random.default_rng(0)
    clues, lengths = random.normal(size=(4000, 2)), random.uniform(0, 20, (4000, 2))
    is_mismatch = random.logistic(size=4000) < clues @ [2, -1]
    errors = lengths @ [2, 0.5] * random.uniform(0, 1 / 0.95, 4000)

    def rows(**columns):
        usual = {"is_outdone": False, "is_mismatch": False}
        searches = (usual | dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True))
        return [{"has_tumour": False, "searches": [search]} for search in searches]

    assert fit_log_odds(rows(clues=clues, is_mismatch=is_mismatch)) == pytest.approx([2, -1], abs=0.15)
    fitted = fit_error(rows(lengths=lengths[:, None], errors=errors[:, None].tolist()), slice(1))
    assert fitted == pytest.approx([2, 0.5], abs=0.06)


@pytest.mark.filterwarnings("error")
def test_no_place_in_a_rigid_head_is_blamed_for_the_layers_of_its_skull():
    head = make_phantom(1.5, lesion_mm=24)
    found = register(head.mri, head.pet_ct)
    assert head.error_mm(found.transform) < found.error_mm <= 2
    assert "Near RAS" not in found.verdict
