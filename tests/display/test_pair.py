import numpy as np
import pytest
from hypothesis import given, strategies

from medmeld import Image, MedmeldError, load
from medmeld.display.colour_maps import colour_table, luma
from medmeld.display.pair import finest_plane, make_pair
from medmeld.display.window_choice import choose_window, full_scale
from medmeld.display.windows import SCALES
from medmeld.phantom import make_phantom


def volume(data, spacing=(1, 1, 1), **fields):
    return Image(data, np.diag([*spacing, 1]), **fields)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0, 9], np.uint8, (0, 255)),
        ([0, 0.7], np.float32, (0, 1)),
        ([-0.02, 1.03], np.float64, (0, 1)),
        ([0, 1.5], np.float64, (0, 1.5)),
        ([0, 20], np.float64, (0, 255)),
        ([0, 243], np.float64, (0, 255)),
        ([0, 3000], np.uint16, (0, 4095)),
        ([0, 65535], np.uint16, (0, 65535)),
        ([-1000, 2000], np.int16, (-1000, 2000)),
        ([np.nan, 0.5], np.float32, (0, 1)),
    ],
)
def test_the_scale_of_a_picture(values, dtype, expected):
    assert full_scale(np.array([values], dtype)) == expected


@pytest.fixture(scope="module")
def head():
    return make_phantom(3.0)


@pytest.mark.parametrize("fields", [{"units": "HU"}, {}, {"units": "HU", "header": {"BodyPartExamined": "CHEST"}}])
def test_a_ct_gets_its_window_from_the_anatomy_whatever_its_file_says(head, fields):
    assert choose_window(Image(head.ct.data, head.ct.affine, "CT", **fields)) == (-10, 110)
    assert choose_window(Image(head.ct.data.T, head.ct.affine[:, [2, 1, 0, 3]], "CT", **fields)) == (-10, 110)
    radius = np.hypot(*np.indices((60, 60)) - 30.0)
    thigh = np.select([radius < 3, radius < 6, radius < 22, radius < 27], [-50, 900, 50, -100], -1000)
    assert choose_window(volume(np.dstack([thigh] * 8), modality="CT", **fields)) == (-160, 240)


def test_real_heads_and_bodies_get_their_windows(shared):
    assert choose_window(load(shared / "data/volumes/ct-gantry-tilt", fill_gaps=True)) == (-10, 110)
    assert choose_window(load(shared / "data/tumours/STS_012/ct.nii.gz")) == (-160, 240)


@given(strategies.sampled_from(list(SCALES.values())), strategies.floats(0.01, 1e4), strategies.floats(0.01, 1e4))
def test_every_scale_rises_and_has_an_inverse(kind, below, above):
    window, levels = kind(-below, above), np.linspace(0, 1, 50)
    assert window.values(levels[[0, -1]]) == pytest.approx(window)
    assert window.levels(window.values(levels)) == pytest.approx(levels, abs=1e-4)


def test_a_pet_picture_is_windowed_as_a_pet_in_any_units():
    uptake = np.full((64, 64), 0.7)
    uptake[20:30, 20:30] = 7
    shown = [make_pair(uptake, Image(scale * uptake, modality="PET")).other[0] for scale in (0.1, 1, 5000)]
    in_suv = make_pair(uptake, Image(uptake, modality="PET", units="SUV")).other[0]
    np.testing.assert_allclose(shown, [in_suv] * 3, atol=0.01)


@pytest.mark.parametrize("colour_map", ["coolwarm", "RdBu_r", "viridis"])
@pytest.mark.parametrize("window", [None, (-2, 6)])
@pytest.mark.parametrize("wrap", [np.asarray, volume])
def test_a_signed_map_is_clear_at_zero_and_coloured_either_side(colour_map, window, wrap):
    values = np.zeros((4, 8, 8))
    values[0, 0], values[0, 1], values[0, 2] = -2, 3, np.nan
    source = make_pair(wrap(values), wrap(values), other_window=window, colour_map=colour_map).other
    shown = source.paint(source.levels_of(values[0, :4, 0]))
    assert not shown[2:].any()
    assert np.abs(shown[0] - shown[1]).max() > 0.2 < np.ptp(shown[:2], axis=1).min()


def test_air_around_the_body_does_not_move_the_window():
    body = np.random.default_rng(0).uniform(400, 600, (20, 20, 20))
    assert choose_window(volume(np.pad(body, 20))).high == pytest.approx(choose_window(volume(body)).high, rel=0.01)


@pytest.mark.parametrize("choice", ["liver", (3, 3), (0, np.inf), 5, (1, 2, 3), ("a", "b")])
def test_a_senseless_window_is_refused(choice):
    with pytest.raises(MedmeldError, match="window"):
        choose_window(volume(np.zeros((2, 2, 2))), choice)


def test_a_faint_slice_stays_faint():
    uptake = np.random.default_rng(0).uniform(0, 0.01, (16, 16, 8))
    uptake[4:12, 4:12, 4:] = 5
    pair = make_pair(volume(np.ones_like(uptake)), volume(uptake, modality="PT"))
    assert pair.other[0].max() < 0.01
    assert pair.other[6].max() > 0.9


@pytest.mark.parametrize(("modality", "top_is_bright"), [("MR", False), ("PT", True)])
def test_monochrome1_is_inverted_once_but_uptake_stays_hot(modality, top_is_bright):
    image = volume(np.linspace(0, 9, 64).reshape(4, 4, 4), modality=modality, inverted=True)
    levels = make_pair(image, image).other.levels(slice(None))
    assert (levels[-1, -1, -1] > levels[0, 0, 0]) == top_is_bright


def test_slices_are_the_finest_plane_and_axial_in_a_tie():
    data = np.zeros((4, 4, 4))
    assert finest_plane(volume(data, (5, 1, 1))) == 0
    assert finest_plane(Image(data, np.eye(4)[:, [0, 2, 1, 3]])) == 1
    assert finest_plane(volume(np.zeros((4, 1, 4)), (1, 1, 3))) == 1


@pytest.mark.parametrize("name", ["trunk", "limb", "uptake"])
def test_a_bodys_colours_rise_in_brightness_from_black(name):
    table = colour_table(name)
    coloured = table[table.any(axis=1)]
    assert not table[: len(table) - len(coloured)].any()
    assert len(coloured) < len(table)
    assert (np.diff(luma(coloured)) > 0).all()


def test_unequal_pictures_are_refused_with_both_sizes():
    with pytest.raises(MedmeldError, match="4 x 5 and 6 x 7"):
        make_pair(np.zeros((4, 5)), np.zeros((6, 7, 3)))


def test_volumes_of_one_size_in_different_places_are_refused():
    with pytest.raises(MedmeldError, match="different grids"):
        make_pair(volume(np.zeros((4, 4, 4))), volume(np.zeros((4, 4, 4)), (-1, 1, 1)))


def test_a_lone_hot_voxel_sets_the_window_of_an_empty_scan():
    uptake = np.zeros((160, 160, 160), np.float32)
    uptake[33, 33, 33] = 6
    assert choose_window(volume(uptake, modality="PT")) == (0, 6)


def test_a_scan_in_tiny_units_is_not_blanked_in_silence():
    diffusion = np.linspace(0, 0.003, 8**3).reshape(8, 8, 8)
    assert make_pair(diffusion, diffusion).other.window == (0, 0.003)
    with pytest.warns(UserWarning, match="hardly shows"):
        assert make_pair(np.ones((8, 8)), diffusion[7]).other.window == (0, 1)


@pytest.mark.parametrize(("peak", "dtype"), [(9.5, float), (5000, float), (5000, np.int16)])
def test_three_unnamed_frames_are_not_shown_as_colour(peak, dtype):
    frames = np.linspace(0, peak, 3 * 8**3).reshape(8, 8, 8, 3).astype(dtype)
    for other in (frames, Image(frames, np.eye(4))):
        with pytest.raises(MedmeldError, match="If the axis is time"):
            make_pair(frames[..., 0], other)
