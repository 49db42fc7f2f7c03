import numpy as np
import pytest

import medmeld
from medmeld.regions import freesurfer
from medmeld.regions.labels import from_labels

NUMBERS = [*freesurfer.CORTEX, 7, 8, 46, 47, 17, 53, freesurfer.VERMIS]


@pytest.fixture(scope="module")
def brain():
    """Slabs of uneven thickness in FreeSurfer's numbers, and random uptake."""
    random = np.random.default_rng(0)
    labels = np.repeat(NUMBERS, random.integers(2, 5, len(NUMBERS)))[:, None, None] * np.ones((6, 6), np.int16)
    pet = medmeld.Image(random.uniform(1, 3, labels.shape) + (labels == 17), np.eye(4), "PT", "SUV")
    return pet, medmeld.Image(labels, np.eye(4), "SEG")


def by_name(rows):
    return {row["region"]: row for row in rows}


def test_a_composite_has_the_numbers_of_its_regions_taken_as_one(brain):
    pet, labels = brain
    rows = by_name(medmeld.measure(pet, from_labels(labels, freesurfer.NAMES)))
    left_parietal = medmeld.Image(np.isin(labels.data, (1008, 1022, 1025, 1029, 1031)), pet.affine, "SEG")
    (union,) = medmeld.measure(pet, left_parietal)
    for key in ("volume_ml", "mean", "max", "peak", "total", "max_r_mm", "coverage"):
        assert rows["Left-parietal"][key] == pytest.approx(union[key], rel=1e-5)


@pytest.mark.parametrize(
    ("reference", "parts"),
    [("cerebellum", (7, 8, 46, 47, 172)), ("Cerebellar-Cortex", (8, 47)), ("left-hippocampus", (17,))],
)
def test_a_reference_is_a_composite_or_any_region_even_where_labels_have_no_table(brain, reference, parts):
    pet, labels = brain
    row = by_name(medmeld.measure(pet, labels, reference=reference))["Right-Hippocampus"]
    assert row["suvr"] == pytest.approx(
        pet.data[labels.data == 53].mean() / pet.data[np.isin(labels.data, parts)].mean()
    )


def test_labels_with_no_table_otherwise_keep_their_numbers(brain):
    assert list(by_name(medmeld.measure(*brain, reference="8"))) == list(map(str, sorted(NUMBERS)))


def test_a_reference_that_the_labels_lack_is_not_offered(brain):
    with pytest.raises(medmeld.MedmeldError, match=r"'pons'\. Choose cerebellum, cerebellar-cortex, white-matter"):
        medmeld.measure(*brain, reference="pons")


@pytest.mark.parametrize("names", [("Left-Hippocampus", "Right-Hippocampus"), ("Hippocampus_L", "Hippocampus_R")])
def test_a_pair_has_its_asymmetry(brain, names):
    pet, labels = brain
    rows = by_name(
        medmeld.measure(pet, from_labels(labels, {17: names[0], 53: names[1], 8: "Lateral", 47: "Rlateral"}))
    )
    left, right = (pet.data[labels.data == label].mean() for label in (17, 53))
    for name, side in zip(names, ("left", "right"), strict=True):
        assert (rows[name]["structure"], rows[name]["side"]) == ("Hippocampus", side)
        assert rows[name]["asymmetry"] == pytest.approx((left - right) / ((left + right) / 2))
    assert rows["Lateral"]["asymmetry"] is None
