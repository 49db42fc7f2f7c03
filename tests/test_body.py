from dataclasses import replace

import numpy as np
import pytest

import medmeld
from medmeld.core.body import find_body
from medmeld.core.geometry import apply_matrix
from medmeld.phantom import make_phantom


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(3.0)


def scaled(scan, factor):
    return replace(scan, affine=np.diag([factor, factor, factor, 1]) @ scan.affine)


def thigh(profile=1.0, slices=60, **fields):
    radius = np.hypot(*np.indices((70, 70)) - 35.0)
    section = np.select([radius < 4, radius < 21, radius < 25], [20, 300, 900], 0.0)
    return medmeld.Image(np.dstack([section] * slices) * profile, np.diag([3, 3, 3, 1]), "MR", **fields)


@pytest.mark.parametrize("name", ["mri", "ct", "pet"])
@pytest.mark.parametrize("size", [0.62, 1, 1.1])
def test_a_head_is_known_in_any_modality_from_a_newborns_to_a_large_one(phantom, name, size):
    assert find_body(scaled(getattr(phantom, name), size)).is_head


def test_a_head_is_known_stripped_without_its_crown_and_however_it_is_stored(phantom):
    mri = phantom.mri
    top = np.flatnonzero(phantom.brain.any(axis=(0, 1)))[-1]
    assert find_body(replace(mri, data=mri.data * phantom.brain)).is_head
    assert find_body(replace(mri, data=mri.data[..., : top - 4 : 2], affine=mri.affine @ np.diag([1, 1, 2, 1]))).is_head
    upended = mri.affine @ [[0, 1, 0, 0], [0, 0, 1, 0], [-1, 0, 0, mri.shape[2] - 1], [0, 0, 0, 1]]
    stored = find_body(replace(mri, data=np.moveaxis(mri.data, 2, 0)[::-1], affine=upended))
    assert stored.is_head
    assert np.linalg.norm(stored.centre - apply_matrix(mri.affine, np.argwhere(phantom.brain)).mean(axis=0)) < 15


def test_a_limb_is_no_head_even_where_it_fades_out_of_its_coil():
    limb = find_body(thigh())
    assert limb.part == "body"
    assert limb.mask.sum() * limb.grid.voxel_volume == pytest.approx(np.pi * 75**2 * 180, rel=0.05)
    assert not find_body(thigh(np.exp(-(np.linspace(-1.6, 1.6, 60) ** 4)))).is_head


def test_what_cannot_be_told_is_unknown_unless_its_header_names_a_head():
    assert find_body(thigh(slices=10)).part == "unknown"
    assert find_body(thigh(0.0)).part == "unknown"
    assert find_body(medmeld.Image(np.ones((40, 40)))).part == "unknown"
    assert find_body(thigh(slices=10, header={"BodyPartExamined": "Brain"})).is_head


@pytest.mark.parametrize(
    ("pattern", "count"),
    [("brains/*/t1.nii.gz", 6), ("volumes/head-*/*.nii.gz", 6), ("volumes/brain-tracer-templates/*", 2)],
)
def test_real_heads(shared, pattern, count):
    assert [find_body(medmeld.load(path)).part for path in (shared / "data").glob(pattern)] == ["head"] * count


def test_no_real_limb_or_whole_body_is_a_head(shared):
    parts = {path: find_body(medmeld.load(path)).part for path in shared.glob("data/tumours/*/[cmp]*.nii.gz")}
    assert len(parts) == 63
    assert "head" not in parts.values()
    assert {part for path, part in parts.items() if path.name == "ct.nii.gz"} == {"body"}
    whole = medmeld.load(shared / "data/volumes/body-pet-ct/pet.zip")
    assert find_body(replace(whole, header={"BodyPartExamined": "HEAD"})).part == "body"
