import numpy as np
import pytest
from scipy import ndimage

from medmeld import Image, MedmeldError, load, measure
from medmeld.measuring.statistics import PLACE_KEYS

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
        ({"exclude": ["Spot 9"]}, "no such spot"),
        ({"exclude": ["120,20,20"]}, "No spot lies within"),
        ({"exclude": ["bladder.dcm"]}, "which is no file"),
        ({"sphere": "0,0,999"}, "sphere lies outside"),
        ({"sphere": "40,40,40", "sphere_mm": 0}, "diameter must be"),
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


def spheres(*balls, background=0.1, shape=(48, 22, 22)):
    """Balls of a centre, a radius and an uptake, in millimetres, blurred by 6 mm and in voxels of 2.5 mm."""
    places = 1.25 * np.moveaxis(np.indices(2 * np.array(shape)), 0, -1)
    sharp = background + sum(value * (np.linalg.norm(places - at, axis=-1) < radius) for at, radius, value in balls)
    return Image(ndimage.gaussian_filter(sharp, 6 / 2.355 / 1.25)[::2, ::2, ::2], np.diag([2.5, 2.5, 2.5, 1]), "PT")


@pytest.mark.parametrize("seed", range(12))
def test_touching_spheres_each_keep_the_volume_that_they_have_alone(seed):
    rng = np.random.default_rng(seed)
    radii, gap = rng.uniform(9, 20, 2), rng.uniform(2, 4)
    balls = [((26, 27, 27), radii[0], 1), ((26 + radii.sum() + gap, 27, 27), radii[1], rng.uniform(1, 3))]
    pet, alone = spheres(*balls), [measure(spheres(ball))[0]["volume_ml"] for ball in balls]
    pointed = [measure(pet, at=[ball[0]])[0] for ball in balls]
    assert [row["volume_ml"] for row in pointed] == pytest.approx(alone, rel=0.15)
    assert sorted(row["volume_ml"] for row in measure(pet)) == sorted(row["volume_ml"] for row in pointed)


def test_two_points_part_spots_that_have_hardly_any_valley():
    balls = [((26, 27, 27), 15, 1), ((55, 27, 27), 15, 1)]
    pet, alone = spheres(*balls), measure(spheres(balls[0]))[0]["volume_ml"]
    assert len(measure(pet)) == 1
    assert [row["volume_ml"] for row in measure(pet, at=[ball[0] for ball in balls])] == pytest.approx(
        [alone] * 2, rel=0.15
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("threshold", [None, "30%", "60%", 3])
def test_spots_are_connected_apart_and_cut_where_they_say(seed, threshold):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 28, 26)), 1.2)
    # Whole numbers make many ties.
    pet = Image(np.rint(10 * np.exp(noise / noise.std())) / 10, AFFINE, "PT")
    rows = measure(pet, threshold=threshold)
    masks = rows.regions.masks(pet)
    assert np.sum(list(masks.values()), axis=0).max() == 1
    for row in rows[:5]:
        mask = masks[row["region"]]
        assert ndimage.label(mask, np.ones((3, 3, 3)))[1] == 1 and row["min"] >= row["threshold"]
        assert (row["min"], row["sd"]) == pytest.approx((pet.data[mask].min(), pet.data[mask].std()))
        is_rim_hot = (pet.data[ndimage.binary_dilation(mask, np.ones((3, 3, 3))) & ~mask] >= row["threshold"]).any()
        assert is_rim_hot == ("valley" in row["note"])
        (pointed,) = measure(pet, at=[[row[key] for key in PLACE_KEYS]], threshold=threshold)
        assert pointed | {"region": row["region"]} == row
    if threshold == 3:
        assert np.array_equal(np.any(list(masks.values()), axis=0), pet.data >= 3)


def test_faint_lesions_in_a_warm_organ_are_cut_higher_and_say_so():
    pet = spheres(((30, 27, 27), 6, 2.8), ((80, 27, 27), 6, 2.6), background=2.2)
    rows = measure(pet)
    assert len(rows) == 2 and all(row["volume_ml"] < 3 and "Cut at 55%" in row["note"] for row in rows)
    assert [row["threshold"] / row["max"] for row in rows] == pytest.approx([0.55, 0.55])
    assert measure(pet, at=[(80, 27, 27)])[0]["max"] == rows[1]["max"]


def test_a_ct_is_cut_into_connected_patches_at_any_value():
    ct = Image(np.where(PET.data > 2, 40, -1000).astype(np.int16), AFFINE, "CT", "HU")
    volumes = sorted(row["volume_ml"] for row in measure(PET, threshold=2))
    assert sorted(row["volume_ml"] for row in measure(ct, threshold=-500)) == volumes
    assert measure(ct, threshold=-500, at=[(40, 40, 40)])[0]["volume_ml"] == volumes[0]


def test_the_total_is_that_of_every_voxel_above_the_threshold():
    *spots, total = measure(PET, threshold=2.5, total=True)
    values = PET.data[PET.data >= 2.5].astype(float)
    expected = [0.008 * values.size, 0.008 * values.sum(), values.mean(), values.std(), values.min(), 12]
    assert [total[key] for key in ("volume_ml", "total", "mean", "sd", "min", "max")] == pytest.approx(expected)
    assert total["region"] == "Total" and total.keys() == spots[0].keys()
    assert measure(PET, at=[(40, 40, 40)] * 2, total=True)[-1]["volume_ml"] == measure(PET)[1]["volume_ml"]


@pytest.mark.parametrize("excluded", ["spot 1", "100,80,60", (104, 80, 60), Image(PET.data > 10, AFFINE)])
def test_an_excluded_spot_goes_whole_with_what_spills_over_its_contour(excluded):
    spot, total = measure(PET, threshold=2.5, exclude=[excluded])
    assert (spot["region"], spot["max"], total["total"]) == ("Spot 2", 5, spot["total"])


def test_an_excluded_region_takes_its_voxels_from_a_spot_that_reaches_into_it():
    slab = np.indices(PET.shape)[0] > 52
    total = measure(PET, threshold=2.5, exclude=[Image(slab, AFFINE)])[-1]
    assert total["volume_ml"] == pytest.approx(0.008 * np.count_nonzero((PET.data >= 2.5) & ~slab))
    assert [row["volume_ml"] for row in measure(PET, threshold=2.5, exclude=["Spot 1", "Spot 2"])] == [0]


def test_a_sphere_is_3_cm_across_and_may_be_the_reference():
    (sphere,) = measure(PET, sphere=(100.5, 30.5, 30.5))
    assert (sphere["volume_ml"], sphere["mean"]) == pytest.approx((14.14, 0.3), rel=0.02)
    spot, _ = measure(PET, at=[(40, 40, 40)], sphere="100,30,30", sphere_mm=10, reference="sphere")
    assert spot["suvr_max"] == pytest.approx(5 / 0.3)


def test_the_cervical_tumour_is_parted_from_the_bladder(shared):
    folder, at = shared / "data/volumes/body-pet-ct", ["2.73,-57.42,90.69"]
    pet = load(folder / "pet.zip")
    rows = [measure(pet, at=at, threshold=threshold)[0] for threshold in (None, 9, 4)]
    assert [row["max"] for row in rows] == pytest.approx([20.70] * 3, abs=0.01)
    assert 10.9 <= rows[0]["volume_ml"] <= 20 and rows[1]["volume_ml"] == pytest.approx(10.9, abs=0.1)
    assert measure(pet)[1] | {"region": "Point 1"} == rows[0]
