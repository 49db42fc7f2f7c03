from dataclasses import replace
from itertools import permutations, product
from xml.etree import ElementTree

import nibabel
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path
from scipy import ndimage
from scipy.spatial.transform import Rotation

from medmeld import Image, MedmeldError, figure, fuse
from medmeld.core.geometry import Geometry
from medmeld.core.views import View
from medmeld.display.pair import make_pair
from medmeld.display.windows import PRESETS
from medmeld.report.figure.cuts import Cut
from medmeld.report.figure.figure import write_preview

AFFINE = np.diag([2.0, 2.0, 4.0, 1.0])
DPI = 100


def scans(affine=AFFINE):
    """An 80 mm cube, with a hot spot of 12 x 12 x 16 mm that lies 20 mm towards the right, the front and the head."""
    uptake = np.ones((40, 40, 20), np.float32)
    uptake[27:33, 27:33, 13:17] = 24
    texture = np.random.default_rng(0).uniform(50, 100, uptake.shape)
    return Image(texture, affine, "MR"), Image(uptake, affine, "PT", "SUV")


def labels(pet):
    marked = (pet.data > 1).astype(np.uint8)
    marked[4:10, 4:10, 2:4] = 2
    return Image(marked, pet.affine, "SEG")


def shown_in(sheet, axes):
    """The pixels of some axes, as they are saved."""
    pixels = np.asarray(sheet.picture(DPI)).astype(int)
    (left, bottom), (right, top) = np.rint(axes.get_position().get_points() * pixels.shape[1::-1]).astype(int)
    return pixels[::-1][bottom:top, left:right][::-1]


def hot_spot(pixels):
    """Its middle, in shares of the width and height."""
    return np.divide(ndimage.center_of_mass(pixels[..., 1] > 230), pixels.shape[:2])[::-1]


def texts(artist):
    return [text.get_text() for text in artist.texts]


def hatched(axes):
    return [patch.get_path() for patch in axes.patches if patch.get_hatch()]


def test_the_default_shows_both_scans_and_their_fusion_through_the_lesion():
    sheet = figure(*scans(), lambda anatomical, other: other)
    assert texts(sheet) == ["Axial", "MRI", "PET", "Fused", "Coronal", "Sagittal", "PET, SUV"]
    assert ["".join(texts(first)) for first, *_ in sheet.panels] == ["RALP", "RSLI", "ASPI"]
    for _, *coloured in sheet.panels:
        assert [*hot_spot(shown_in(sheet, coloured[0]))] == pytest.approx([0.25, 0.25], abs=0.02)
        assert np.array_equal(*(axes.images[0].get_array() for axes in coloured))


def test_every_axis_order_is_upright_with_the_outline_on_the_lesion():
    orders = list(product(permutations(range(3)), product((1, -1), repeat=3)))
    turned = np.eye(4)
    turned[:3, :3] = Rotation.from_euler("xyz", (8, -5, 12), degrees=True).as_matrix()
    first_seen = None
    for change in map(np.column_stack, orders[::7]):
        affine = turned @ AFFINE @ nibabel.orientations.inv_ornt_aff(change, (40, 40, 20))
        mri, pet, drawn = (
            replace(scan, data=nibabel.orientations.apply_orientation(scan.data, change), affine=affine)
            for scan in (*scans(), labels(scans()[1]))
        )
        sheet = figure(mri, pet, columns="other", regions=drawn, outlines="1")
        outlines = [axes.patches[0].get_path().get_extents(axes.transLimits) for (axes,) in sheet.panels]
        for (axes,) in sheet.panels:
            for mark in (*axes.patches, *axes.texts):
                mark.remove()
        spots = np.array([hot_spot(shown_in(sheet, axes)) for (axes,) in sheet.panels])
        first_seen = spots if first_seen is None else first_seen
        assert spots == pytest.approx(first_seen, abs=0.01) and (spots < 0.4).all()
        assert spots == pytest.approx(
            np.array([[box.intervalx.mean(), 1 - box.intervaly.mean()] for box in outlines]), abs=0.01
        )


@pytest.mark.parametrize("method", ["meld", "nsst-pcnn"])
def test_the_pixels_are_those_of_fuse(method):
    mri, pet = scans()
    fused = fuse(mri, pet, method)
    sheet = figure(mri, pet, columns=[method, fused], at=(20, 30, 40))
    planes = fused.data[:, :, 10], fused.data[:, 15].swapaxes(0, 1), fused.data[10].swapaxes(0, 1)
    for row, plane in zip(sheet.panels, planes, strict=True):
        assert all(np.array_equal(axes.images[0].get_array(), plane) for axes in row)


def test_only_the_slices_in_sight_are_fused():
    heights = np.broadcast_to(np.arange(20.0), (40, 40, 20))
    mri, seen = Image(heights, AFFINE, "MR"), set()

    def spy(anatomical, other):
        seen.add(round(20 * float(anatomical.mean())))
        return other

    options = {"anatomical_window": (0, 20), "at": "40,40,40", "columns": "fused"}
    figure(mri, scans()[1], spy, planes="axial", **options)
    # The method's adapter tries it on some slices of its own.
    tried, _ = seen - {10}, seen.clear()
    figure(mri, scans()[1], spy, field=16, **options)
    assert seen - tried == {8, 9, 10, 11, 12} - tried and len(tried) < 3


@pytest.mark.parametrize(("width", "field"), [(85, None), (174, 30)])
def test_the_width_is_as_asked_and_the_scale_bar_is_true_in_every_panel(width, field, tmp_path):
    sheet = figure(*scans(), columns=["other", "mip"], width=width, field=field)
    sheet.save(tmp_path / "figure.png", dpi=127)
    with PIL.Image.open(tmp_path / "figure.png") as picture:
        assert (picture.mode, picture.width, list(picture.info)) == ("RGB", 5 * width, ["dpi"])
        assert picture.info["dpi"] == pytest.approx((127, 127))
    last = sheet.panels[-1][-1]
    assert texts(last) == ["5 mm" if field else "2 cm"]
    pixels_per_mm = last.patches[-1].get_window_extent().width / (5 if field else 20) * DPI / sheet.dpi
    for axes, _ in sheet.panels:
        # The level halfway between the spot's colour and the rest's.
        is_hot = ndimage.binary_opening(shown_in(sheet, axes)[..., 1] > 145, iterations=3)
        assert is_hot.sum(axis=1).max() == pytest.approx(12 * pixels_per_mm, abs=2)


def test_each_tick_of_the_colour_bar_stands_at_the_colour_of_its_value():
    values = np.repeat([[0.0, 1, 2, 5, 10, 20]], 6, axis=0)
    sheet = figure(np.zeros((6, 6)), Image(values, modality="PT", units="SUV"), columns="other")
    picture, bar = sheet.axes
    assert [label.get_text() for label in bar.get_xticklabels()] == ["0", "1", "2", "5", "10", "20"]
    colours, panel = (pixels[len(pixels) // 2] for pixels in (shown_in(sheet, bar), shown_in(sheet, picture)))
    at_ticks = colours[np.rint(bar.get_xticks() * len(colours)).astype(int).clip(2)]
    assert at_ticks == pytest.approx(panel[(np.arange(0.5, 6) / 6 * len(panel)).astype(int)], abs=8)


def test_a_mip_shows_a_lesion_and_its_outline_that_the_plane_misses():
    mri, pet = scans()
    sheet = figure(mri, pet, columns=["pet", "mip"], planes="axial", at=(40, 40, 40), regions=labels(pet))
    plane, mip = sheet.panels[0]
    assert plane.images[0].get_array()[..., 1].max() < 60
    greys = mip.images[0].get_array()
    assert not np.ptp(greys, axis=2).any()
    np.testing.assert_allclose(greys[30, 30], 255 * (1 - PRESETS["suv"].levels(pet.data).max()), atol=1)
    assert {"PET, SUV", "MIP, SUV"} < set(texts(sheet))
    assert (len(plane.patches), len(mip.patches)) == (0, 3)  # two outlines and the scale bar


def test_places_are_rows_and_the_key_names_only_what_is_in_sight():
    mri, pet = scans()
    both = figure(mri, pet, "blend", planes="axial", regions=labels(pet), at=["2", "R58,A58,S56"])
    assert {"Region 2, Axial", "Point 2, Axial", "Region 1", "Region 2"} < set(texts(both))
    assert "Region 2" not in texts(figure(mri, pet, "blend", regions=labels(pet)))
    assert not figure(mri, pet, "blend", regions=labels(pet), outlines="none").panels[0][0].patches


@pytest.mark.parametrize(
    ("outlines", "names"),
    [(["1", "13"], ["13", "1"]), ((), ["19", "18", "17", "16", "15", "14", "13 other regions"])],
)
def test_no_two_regions_in_the_key_share_a_colour(outlines, names):
    mri, pet = scans()
    stripes = Image(np.indices(pet.shape, np.uint8)[0] // 2, AFFINE, "SEG")
    sheet = figure(mri, pet, columns="mri", planes="axial", regions=stripes, outlines=outlines, at="19")
    assert [text.removeprefix("Region ") for text in texts(sheet)[2:]] == names
    assert len({patch.get_edgecolor() for patch in sheet.axes[0].patches[:-1]}) == len(names)


def test_missing_data_is_hatched_wherever_the_second_scan_shows():
    mri, pet = scans()
    covered = np.indices(pet.shape)[0] >= 20
    sheet = figure(mri, replace(pet, data=pet.data * covered, coverage=covered), planes="axial")
    anatomy, other, fused = sheet.panels[0]
    assert "PET: no data" in texts(sheet) and not hatched(anatomy)
    for axes in (other, fused):
        # The patient's left is on the right.
        box = hatched(axes)[0].get_extents(axes.transLimits)
        assert box.extents == pytest.approx([0.5, 0, 1, 1], abs=0.02)
    assert np.ptp(fused.images[0].get_array()[:20], axis=2).max() == 0


def test_two_tones_get_a_key_in_the_users_own_words():
    mri, pet = scans()
    ct = Image(10 * pet.data - 100, AFFINE, "CT", "HU")
    sheet = figure(mri, ct, titles=["T1", "Planning CT", "Both"], planes="axial")
    assert texts(sheet)[-2:] == ["Planning CT, HU", "Brighter in"]
    assert [label.get_text() for label in sheet.axes[-1].get_xticklabels()] == ["T1", "neither", "Planning CT"]
    assert "Brighter in" not in texts(figure(mri, ct, planes="axial", grey=True))


def test_pictures_and_bare_arrays_get_no_sides_and_no_scale():
    for shape in ((40, 50), (40, 50, 30)):
        sheet = figure(np.zeros(shape, np.uint8), np.zeros(shape, np.uint8), "blend")
        assert not any(axes.texts or axes.patches for axes in sheet.axes)


def test_text_stays_text_and_nothing_else_is_told(tmp_path):
    words = [r"$\frac{1}{$", "</text><script>&", "a\x07b"]
    mri, pet = (replace(scan, header={"PatientName": "Quillfeather"}) for scan in scans())
    sheet = figure(mri, pet, "blend", titles=words, planes="axial")
    for name in ("a.svg", "b.svg", "a.pdf", "b.pdf", "a.tif"):
        sheet.save(tmp_path / name, dpi=50)
    svg, pdf = ((tmp_path / name).read_bytes() for name in ("a.svg", "a.pdf"))
    assert (svg, pdf) == tuple((tmp_path / name).read_bytes() for name in ("b.svg", "b.pdf"))
    tree = ElementTree.fromstring(svg)
    assert {*words[:2], "a b", "R", "2 cm", "10"} < {element.text for element in tree.iterfind(".//{*}text")}
    assert tree.find(".//{*}script") is None and tree.find(".//{*}metadata") is None
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert not any(secret in svg + pdf for secret in (b"Quillfeather", b"Date", tmp_path.name.encode()))
    with pytest.raises(MedmeldError, match="already exists"):
        sheet.save(tmp_path / "a.svg")


@pytest.mark.parametrize("width", [40, 85, 174])
def test_long_titles_and_many_columns_stay_on_the_page_and_apart(width):
    mri, pet = scans()
    titles = ["A very long title for so narrow a column", "Supercalifragilistic" * 4, *"abcdefg"]
    sheet = figure(mri, pet, columns=["mri", "pet", *["mip"] * 7], titles=titles, planes="axial", width=width)
    sheet.draw_without_rendering()
    boxes = [artist.get_window_extent() for artist in (*sheet.texts, *sheet.axes)]
    assert all(sheet.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(first.padded(-0.5).overlaps(second) for first, second in permutations(boxes, 2))


@given(arrays(bool, (6, 7)), st.sampled_from([(1, 5), (5, 1), (1, 1)]))
def test_an_outline_parts_the_voxels_of_its_mask_from_the_rest(mask, spacing):
    cut = Cut("", Geometry((1, 6, 7), np.eye(4)), View("", 0, np.diag(spacing)), 0, np.zeros(2), np.ones(2))
    centres = (np.argwhere(np.ones_like(mask)) + np.array([2, 3]))[:, ::-1] * spacing
    crossings = sum((Path(line).contains_points(centres) for line in cut.outlines(mask, (2, 3))), np.zeros(42, int))
    assert np.array_equal(crossings.reshape(6, 7) % 2, mask)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": "mips"}, "A column may also be"),
        ({"columns": "ct"}, "names neither scan"),
        ({"titles": "One"}, "3 columns, but 1 titles"),
        ({"planes": "oblique"}, "Choose from axial, coronal, sagittal"),
        ({"at": (0, 0, 500)}, "outside the anatomical scan"),
        ({"at": "GTV"}, "there are none"),
        ({"at": "1,2"}, "Cannot read the point"),
        ({"at": "GTV", "regions": labels(scans()[1])}, "Choose from: 1, 2"),
        ({"field": 0}, "above 0"),
        ({"width": 7}, "in millimetres"),
    ],
)
def test_a_bad_choice_is_explained(options, cause):
    with pytest.raises(MedmeldError, match=cause):
        figure(*scans(), **options)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (1, 1, 1), (9, 1, 5), (4, 5, 6, 3)])
@pytest.mark.parametrize("value", [0, np.nan])
def test_odd_and_empty_images_still_show(shape, value, report, tmp_path):
    image = Image(np.full(shape, value, np.float32), AFFINE if len(shape) > 2 else None, "PT")
    write_preview(tmp_path / "preview.png", make_pair(image, image), fuse(image, image, "blend"))
    assert PIL.Image.open(tmp_path / "preview.png").mode == "RGB"
    assert "<canvas" in report(image, image).read_text(encoding="utf-8")
