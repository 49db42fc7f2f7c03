import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from skimage.measure import points_in_poly

from medmeld import MedmeldError, load, load_regions, measure
from tests.io.scanners import item, stack, updated, write
from tests.regions.drawing import AFFINE, block, contour, dice, scan, square, structure_set

HEIGHTS = (4, 6, 8)


@pytest.fixture
def drawn(tmp_path):
    def mask(contours, onto=None, **attributes):
        path = structure_set(tmp_path / "rs", {"a": contours}, **attributes)
        return load_regions(path).masks(onto or scan())["a"]

    return mask


def boxed(low, high, planes):
    mask = np.zeros(scan().shape, bool)
    mask[low : high + 1, low : high + 1, planes] = True
    return mask


def test_a_hole_and_an_island_in_it_whichever_way_they_run(drawn):
    contours = [*block(2, 30, HEIGHTS), *(points[::-1] for points in block(8, 20, HEIGHTS)), *block(12, 14, HEIGHTS)]
    planes = [2, 3, 4]
    assert np.array_equal(drawn(contours), boxed(2, 30, planes) ^ boxed(8, 20, planes) ^ boxed(12, 14, planes))


def test_outlines_that_cross_are_joined_and_so_are_their_holes(drawn):
    solid, holes = [square(2, 25, 4), square(15, 35, 4)], [square(4, 8, 4), square(7, 11, 4), square(18, 20, 4)]
    expected = (boxed(2, 25, 2) | boxed(15, 35, 2)) & ~(boxed(4, 8, 2) | boxed(7, 11, 2) | boxed(18, 20, 2))
    assert np.array_equal(drawn([*holes, *solid]), expected)


def test_crossing_outlines_have_the_volume_of_their_union_unless_the_file_asks_for_xor(tmp_path):
    squares = [*block(0, 9, HEIGHTS), *block(5, 14, HEIGHTS)]
    regions = {"union": squares, "xor": [contour(points, "CLOSEDPLANAR_XOR") for points in squares]}
    volumes = [region.shape.volume_ml for region in load_regions(structure_set(tmp_path / "rs", regions))]
    assert volumes == pytest.approx([175 * 6 / 1000, 150 * 6 / 1000], rel=2e-3)


def test_a_hole_may_touch_its_outline(drawn):
    assert np.array_equal(drawn([square(2, 20, 4), square(2, 9, 4) - (0.03, 0, 0)]), boxed(2, 20, 2) ^ boxed(2, 9, 2))


def test_interpolated_outlines_count(drawn):
    between = [contour(points, "INTERPOLATED_PLANAR") for points in block(5, 9, (4, 6))]
    assert np.array_equal(drawn([*block(5, 9, (2, 8)), *between]), boxed(5, 9, [1, 2, 3, 4]))


def test_a_deleted_regions_empty_item_is_passed_over_but_not_its_outlines(tmp_path):
    dataset = pydicom.dcmread(path := structure_set(tmp_path / "rs", {"a": block(5, 9, HEIGHTS)}))
    dataset.ROIContourSequence.append(item(ReferencedROINumber=99))
    dataset.save_as(path)
    assert load_regions(path).names == ["a"]
    dataset.ROIContourSequence[-1].ContourSequence = [contour(square(1, 2, 4))]
    dataset.save_as(path)
    with pytest.raises(MedmeldError, match="numbered differently"):
        load_regions(path)


@pytest.mark.parametrize(
    ("heights", "length"),
    [
        ((0, 15, 30, 45), 60),
        ((0, 12), 24),
        ((0, 5, 10, 12.5, 15, 17.5, 22.5), 27.5),
        ((0, 3, 6, 18, 30, 33), 36),
        ((0, 2.2, 5.9, 7, 11.5, 14.5), 17.1),
    ],
)
def test_each_outline_reaches_halfway_to_its_neighbours(tmp_path, heights, length):
    path = structure_set(tmp_path / "rs", {"a": block(5, 24, heights)})
    affine = np.diag([-1, -1, 0.25, 1])
    affine[2, 3] = -10.1
    (row,) = measure(scan(np.ones((30, 30, 280), np.float32), affine=affine), path)
    assert row["volume_ml"] == pytest.approx(0.4 * length, rel=0.02)


def test_the_files_list_of_images_tells_empty_slices_from_thick_ones(tmp_path):
    images = [item(ReferencedSOPInstanceUID=f"1.2.{k}") for k in range(30)]
    drawn = [updated(contour(square(0, 9, 2 * k)), ContourImageSequence=[images[k]]) for k in (3, 9, 15, 21)]
    dataset = pydicom.dcmread(path := structure_set(tmp_path / "rs", {"a": drawn}))
    assert load_regions(path).regions[0].shape.volume_ml == pytest.approx(0.1 * 48, rel=1e-3)
    (study,) = dataset.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence
    study.RTReferencedSeriesSequence[0].ContourImageSequence = images[::-1]
    dataset.save_as(path)
    assert load_regions(path).regions[0].shape.volume_ml == pytest.approx(0.1 * 8, rel=1e-3)


def test_a_keyhole_is_a_hole(drawn):
    outer, inner = square(2, 30, 4), square(8, 20, 4)[::-1]
    keyhole = np.vstack([outer, outer[0], inner[-1], inner])
    assert np.array_equal(drawn([keyhole]), boxed(2, 30, 2) ^ boxed(8, 20, 2))


@pytest.mark.parametrize("planes", [[3], [3, 4], [1, 9], [1, 3], [0, 1, 2, 6, 10, 11], [1, 2, 3, 5, 6, 7]])
def test_islands_along_the_axis_stay_apart(drawn, planes):
    assert np.array_equal(drawn(block(5, 9, 2 * np.array(planes))), boxed(5, 9, planes))


def test_an_outline_written_twice_does_not_cancel_itself(drawn):
    assert np.array_equal(drawn(block(5, 9, HEIGHTS) * 2), boxed(5, 9, [2, 3, 4]))


@given(st.lists(st.tuples(st.floats(-5, 45), st.floats(-5, 45)), min_size=3, max_size=30), st.integers(0, 99))
def test_any_polygon_is_filled_as_scikit_image_fills_it(tmp_path_factory, corners, seed):
    corners = (corners + np.random.default_rng(seed).uniform(-2, 2, (len(corners), 2))).round(5)
    path = structure_set(tmp_path_factory.mktemp("polygon") / "rs", {"a": [np.insert(corners, 2, 6, axis=1)]})
    centres = np.argwhere(np.ones((40, 40))) + 1e-4
    assert np.array_equal(load_regions(path).masks(scan())["a"][..., 3].ravel(), points_in_poly(centres, corners))


def test_a_figure_of_eight_has_both_its_loops(tmp_path):
    crossed = [square(0, 19, z)[[0, 2, 1, 3]] for z in HEIGHTS]
    (region,) = regions = load_regions(structure_set(tmp_path / "rs", {"a": crossed}))
    assert region.shape.volume_ml == pytest.approx(0.5 * 20 * 20 * 6 / 1000, rel=1e-3)
    assert measure(scan(), regions)[0]["volume_ml"] == pytest.approx(1.2, rel=0.05)


def test_oblique_contours_fill_their_own_slices(drawn):
    turn = np.eye(4)
    turn[:3] = np.column_stack([Rotation.from_rotvec([0.4, -0.9, 0.3]).as_matrix(), [12, -300, 77]])
    contours = [(points @ turn[:3, :3].T + turn[:3, 3]).round(2) for points in block(5, 30, HEIGHTS)]
    flip = np.diag([-1, -1, 1, 1])
    assert np.array_equal(drawn(contours, scan(affine=flip @ turn @ flip @ AFFINE)), boxed(5, 30, [2, 3, 4]))


@pytest.mark.parametrize("steps", [(1, 1, 0.5), (2, 2, 4), (0.5, 0.5, 1)])
def test_the_volume_is_the_same_on_finer_and_coarser_grids(tmp_path, steps):
    path = structure_set(tmp_path / "rs", {"a": block(4, 19, (4, 6, 8, 10))})
    grid = scan(np.ones((50, 50, 50), np.float32), affine=np.diag([-steps[0], -steps[1], steps[2], 1]))
    assert measure(grid, path)[0]["volume_ml"] == pytest.approx(16 * 16 * 8 / 1000)


def test_slices_that_grow_thicker_leave_no_gaps(tmp_path):
    (region,) = load_regions(structure_set(tmp_path / "rs", {"a": block(0, 9, (0, 2, 4, 6, 11, 16, 21, 26))}))
    assert region.shape.volume_ml == pytest.approx(100 * (1 + 26 + 2.5) / 1000, rel=1e-3)


def test_regions_on_the_slices_of_two_scans_keep_their_own_thickness(tmp_path):
    regions = {"ct": block(0, 9, np.arange(9) * 2.0), "pet": block(0, 9, np.arange(5) * 3.27 + 0.5)}
    volumes = [region.shape.volume_ml for region in load_regions(structure_set(tmp_path / "rs", regions))]
    assert volumes == pytest.approx([0.1 * 9 * 2, 0.1 * 5 * 3.27], rel=1e-3)


def test_a_mouses_slices_do_not_run_together(tmp_path):
    (region,) = load_regions(structure_set(tmp_path / "rs", {"a": block(0, 9, np.arange(40) * 0.05)}))
    assert region.shape.volume_ml == pytest.approx(0.1 * 40 * 0.05, rel=1e-3)


def test_a_single_outline_that_is_moved_is_one_slice_thick(tmp_path):
    regions = load_regions(structure_set(tmp_path / "rs", {"a": [square(5, 9, 4)]}))
    moved = regions.moved(np.eye(4) - np.eye(4, k=1) * (0, 0, 0, 4.3), scan())
    assert np.array_equal(moved.masks(scan())["a"], boxed(5, 9, 4))


def test_the_series_that_they_refer_to_gives_their_thickness(tmp_path):
    positions = [(0, 0, 2 * k) for k in range(12)]
    source = load(write(stack(np.ones((12, 40, 40), np.int16), positions, PixelSpacing=[1, 1]), tmp_path / "ct"))
    path = structure_set(tmp_path / "rs", {"a": block(5, 9, (2, 10, 18))}, series="1.2.3.1")
    assert np.array_equal(load_regions(path).masks(source)["a"], boxed(5, 9, [1, 5, 9]))


def test_what_has_no_volume_is_an_empty_region_that_says_so(tmp_path):
    regions = {
        "none": [],
        "marker": [contour([(5, 5, 4)], "POINT")],
        "wire": [contour(square(2, 9, 4), "OPEN_PLANAR")],
        "two points": [square(2, 9, 4)[:2]],
        "": block(2, 9, HEIGHTS),
    }
    rows = measure(scan(), structure_set(tmp_path / "rs", regions))
    assert [(row["volume_ml"], row["mean"]) for row in rows[:4]] == [(0, None)] * 4
    assert all("empty" in row["note"] for row in rows[:4]) and "no volume" in rows[1]["note"]
    assert (rows[4]["region"], rows[4]["mean"]) == ("Region 5", 1)


@pytest.mark.parametrize(
    ("contours", "cause"),
    [
        ([updated(contour(square(2, 9, 4)), NumberOfContourPoints=5)], "another number of points"),
        ([updated(contour(square(2, 9, 4)), ContourData=list(range(11)))], "another number of points"),
        ([updated(contour(square(2, 9, 4)), ContourData=[1e9] * 12)], "far outside"),
        ([square(2, 9, 4), square(2, 9, 4)[:, ::-1]], "parallel planes"),
    ],
)
def test_a_broken_contour_is_refused_by_name(tmp_path, contours, cause):
    with pytest.raises(MedmeldError, match=f"rs.*'liver'.*{cause}"):
        load_regions(structure_set(tmp_path / "rs", {"liver": contours}))


@pytest.mark.parametrize("has_lengths", [True, False])
def test_a_file_that_is_cut_short_anywhere_is_refused(tmp_path, has_lengths):
    path = structure_set(tmp_path / "rs", {"a": block(2, 9, HEIGHTS), "b": block(12, 19, HEIGHTS)})
    dataset = pydicom.dcmread(path)
    for element in dataset.iterall():
        element.is_undefined_length = element.VR == "SQ" and not has_lengths
    dataset.save_as(path)
    whole = path.read_bytes()
    assert load_regions(path).names == ["a", "b"]
    for length in range(1, len(whole), 3):
        path.write_bytes(whole[:length])
        with pytest.raises(MedmeldError):
            load_regions(path)


def test_it_is_no_scan_and_does_not_hide_the_one_beside_it(tmp_path):
    path = structure_set(write(stack(), tmp_path) / "RS0", {"a": block(2, 9, HEIGHTS)})
    assert load(tmp_path).modality == "CT" and load_regions(tmp_path).names == ["a"]
    with pytest.raises(MedmeldError, match="holds regions and no scan"):
        load(path)


@pytest.mark.parametrize("patient", ["002", "003", "012"])
@pytest.mark.parametrize("kind", ["pet", "mri"])
def test_the_sarcomas_match_the_collections_own_masks(shared, patient, kind):
    folder = shared / f"data/volumes/sarcoma/STS_{patient}"
    (mask,) = load_regions(folder / f"{kind}-contours.dcm").masks(load(folder / kind)).values()
    assert dice(mask, load(folder / f"tumour-on-{kind}.nii.gz").data > 0) > 0.999


@pytest.mark.parametrize("name", ["spect-lu177/scan1-contours.dcm", "thigh-pet-mri/pet-contours.dcm"])
def test_mims_lines_on_a_fine_grid_have_the_area_that_they_enclose(shared, name):
    path = shared / "data/volumes" / name
    for region, drawn in zip(load_regions(path), pydicom.dcmread(path).ROIContourSequence, strict=True):
        lines = [np.reshape(each.ContourData, (-1, 3)).astype(float).T for each in drawn.ContourSequence]
        area = abs(sum(x @ np.roll(y, 1) - y @ np.roll(x, 1) for x, y, _ in lines)) / 2
        spacing = np.diff(np.unique([z[0] for _, _, z in lines])).mean()
        assert region.shape.volume_ml == pytest.approx(area * spacing / 1000, rel=3e-3)
