import numpy as np
import pytest

from medmeld import Image, MedmeldError, measure

AFFINE = np.diag([2.0, 2.0, 2.0, 1.0])


def uptake(*spots):
    """A body of 0.3, with bells of a height and a width in voxels."""
    values, voxels = np.zeros((70, 60, 50), np.float32), np.moveaxis(np.indices((70, 60, 50)), 0, -1)
    values[5:-5, 5:-5, 5:-5] = 0.3
    for centre, height, width in spots:
        values = np.maximum(values, height * np.exp(-np.square(voxels - centre).sum(-1) / (2 * width**2)))
    return Image(values.astype(np.float32), AFFINE, "PT", "SUV")


def ball_ml(width, share):
    return 4 / 3 * np.pi * (2 * width * np.sqrt(-2 * np.log(share))) ** 3 / 1000


PET = uptake(((20, 20, 20), 5, 3), ((50, 40, 30), 12, 4))


@pytest.mark.parametrize("point", [(44, 38, 46), "44,38,46", "R 44.0 · A 38.0 · S 46.0 mm", np.array([44.0, 38, 46])])
def test_a_point_near_a_lesion_grows_that_lesion(point):
    (row,) = measure(PET, at=[point])
    assert (row["max"], row["volume_ml"]) == (5, pytest.approx(ball_ml(3, 0.41), rel=0.08))


def test_a_lesion_larger_than_the_first_look_is_grown_whole():
    (row,) = measure(uptake(((35, 30, 25), 9, 15)), at=[(20, 60, 50)], threshold="45%")
    assert (row["max"], row["volume_ml"]) == (9, pytest.approx(ball_ml(15, 0.45), rel=0.01))


def test_a_value_finds_every_patch_that_reaches_it_the_hottest_first():
    rows = measure(PET, threshold=2.5)
    assert [row["volume_ml"] for row in rows] == pytest.approx([ball_ml(4, 2.5 / 12), ball_ml(3, 0.5)], rel=0.05)


def test_the_hottest_spots_are_the_lesions_and_not_their_rims():
    assert [(row["region"], row["max"], row["note"]) for row in measure(PET)] == [("Spot 1", 12, ""), ("Spot 2", 5, "")]


def test_a_flat_spot_in_empty_space_is_found():
    values = np.zeros((9, 9, 9), np.float32)
    values[2:6, 2:6, 2:6] = 3
    assert [row["volume_ml"] for row in measure(Image(values, AFFINE))] == pytest.approx([0.512])


def test_a_tumour_that_touches_the_bladder_is_still_listed():
    pet = uptake(((25, 30, 25), 40, 5), ((42, 30, 25), 4, 5))
    bladder, tumour = measure(pet)
    assert (bladder["max"], tumour["max"]) == (40, 4) and "part it from a hotter spot" in tumour["note"]
    (pointed,) = measure(pet, at=[(92, 60, 50)])
    assert (pointed["max"], pointed["volume_ml"]) == (4, tumour["volume_ml"])


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"at": [(0, 0, 999)]}, "outside the scan"),
        ({"at": ["1,2"]}, "Cannot read the point"),
        ({"at": ["A1,R2,S3"]}, "Cannot read the point"),
        ({"at": [(44, 38, 46)], "threshold": 6}, "reaches the threshold"),
        ({"threshold": 13}, "the highest is 12"),
        ({"threshold": "140%"}, "Cannot read the threshold"),
    ],
)
def test_what_grows_nothing_is_an_error(asked, cause):
    with pytest.raises(MedmeldError, match=cause):
        measure(PET, **asked)


@pytest.mark.parametrize("threshold", [None, 5])
def test_a_point_on_a_node_means_the_node_and_not_the_bladder_beside_it(threshold):
    pet = uptake(((25, 30, 25), 60, 2.5), ((34, 30, 25), 9, 1))
    (row,) = measure(pet, at=[(66, 60, 50)], threshold=threshold)
    assert row["max"] == 9 and row["volume_ml"] < 1
