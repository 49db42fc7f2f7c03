"""Masks come back voxel for voxel from the programs that write them as DICOM."""

import shutil
import subprocess
from dataclasses import replace

import cv2
import highdicom
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.sr.coding import Code
from scipy import ndimage
from scipy.spatial.transform import Rotation

from medmeld import Image, MedmeldError, load, load_regions, measure, save, save_regions
from medmeld.core.geometry import Geometry
from medmeld.regions.outlines import keyholed_outlines
from medmeld.regions.region import Region, Regions, placed_on
from medmeld.regions.shapes import Mask
from medmeld.regions.slabs import Slabs
from tests.io.scanners import pixel_position, stack, write
from tests.regions.test_seg import STUDY

SHAPE = (9, 22, 22)  # slices, rows and columns
LAYOUTS = "even", "uneven", "oblique", "tilted"


def random_mask(random):
    """Blobs with holes and islands, single pixels and thin lines, on some of the slices."""
    noise = ndimage.gaussian_filter(random.normal(size=SHAPE), random.uniform(0, 2))
    mask = (noise > np.quantile(noise, random.uniform(0.2, 0.97))) & (random.random((SHAPE[0], 1, 1)) < 0.7)
    mask[*random.integers(SHAPE)] = True
    return mask


def series(layout, random, pixel=None):
    turn = Rotation.random(rng=random).as_matrix() if layout == "oblique" else np.eye(3)
    gaps = random.choice([1.5, 2.5, 4, 12], SHAPE[0]) if layout == "uneven" else random.choice([0.8, 3.27, 12])
    heights = np.cumsum(np.broadcast_to(gaps, SHAPE[0]))
    positions = random.uniform(-300, 300, 3) + np.outer(heights, turn @ (0, 0.3 * (layout == "tilted"), 1))
    pixel = pixel or random.choice([0.683594, 1.0, 2.73], 2).tolist()
    attributes = {"PixelSpacing": pixel, "SliceThickness": 12, **STUDY}
    return stack(np.zeros(SHAPE, np.int16), positions, tuple(turn[:, :2].T.ravel()), **attributes)


def by_rt_utils(mask, slices, folder, **options):
    builder = pytest.importorskip("rt_utils").RTStructBuilder
    structures = builder.create_new(str(folder / "scan"))
    structures.add_roi(np.moveaxis(mask, 0, 2), name="a", **options)
    structures.ds.save_as(folder / "rs.dcm", enforce_file_format=True)
    return [folder / "rs.dcm"]


def by_highdicom(mask, slices, folder):
    tissue = Code("85756007", "SCT", "Tissue")
    described = [highdicom.seg.SegmentDescription(1, "a", tissue, tissue, "MANUAL")]
    for kind in ("BINARY", "LABELMAP"):
        made = slices, mask.astype(np.uint8), kind, described, uid.generate_uid(), 7, uid.generate_uid(), 1, *"wxyz"
        highdicom.seg.Segmentation(*made).save_as(folder / kind)
        yield folder / kind


def by_medmeld(mask, slices, folder):
    first, last, across, down = (
        pixel_position(slices[k], *at) for k, *at in ((0, 0, 0), (-1, 0, 0), (0, 0, 1), (0, 1, 0))
    )
    heights = np.array([np.linalg.norm(pixel_position(each, 0, 0) - first) for each in slices])
    affine = np.eye(4)
    affine[:3] = np.column_stack([across - first, down - first, (last - first) / heights[-1], first])
    shape = Mask(mask.T, affine, slabs=Slabs.meeting(heights, np.diff(heights), 1))
    save_regions(Regions((Region("a", shape),)), folder / "out", load(folder / "scan"))
    return folder / "out/SEG.dcm", folder / "out/RTSTRUCT.dcm"


def on_pixels(regions, scan, slices):
    """Each slice's own pixels, placed by its header as the standard has it."""
    (region,) = placed_on(regions, scan)
    points = np.array([pixel_position(each, *np.indices(SHAPE[1:])) for each in slices])
    own = Geometry((1, 1, 1), region.shape.affine).to_voxels(points)
    return region.shape.contains(*np.moveaxis(own, -1, 0))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("writer", [by_rt_utils, by_highdicom, by_medmeld])
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6))
def test_a_random_mask_comes_back_exactly(tmp_path_factory, writer, layout, seed):
    folder, random = tmp_path_factory.mktemp("drawn"), np.random.default_rng(seed)
    mask, slices = random_mask(random), series(layout, random)
    scan = load(write(slices, folder / "scan"))
    for path in writer(mask, slices, folder):
        regions = load_regions(path)
        assert np.array_equal(on_pixels(regions, scan, slices), mask)
        if layout != "tilted":
            planes = np.rint(scan.geometry.to_voxels([pixel_position(each, 0, 0) for each in slices])[:, 2])
            assert np.array_equal(regions.masks(scan)["a"].T[planes.astype(int)], mask)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", ["even", "oblique"])
@pytest.mark.parametrize("writer", [by_rt_utils, by_highdicom, by_medmeld])
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6))
def test_it_comes_back_on_a_converted_copy_of_its_series_too(tmp_path_factory, writer, layout, seed):
    folder, random = tmp_path_factory.mktemp("drawn"), np.random.default_rng(seed)
    mask, slices = random_mask(random), series(layout, random, [0.976562] * 2)
    copy = replace(load(write(slices, folder / "scan")), source=None)
    for path in writer(mask, slices, folder):
        assert np.array_equal(load_regions(path).masks(copy)["a"].T, mask)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", ["uneven", "oblique"])
@pytest.mark.parametrize("writer", [by_rt_utils, by_highdicom, by_medmeld])
def test_two_lone_pixels_come_back(tmp_path, writer, layout):
    mask, slices = np.zeros(SHAPE, bool), series(layout, np.random.default_rng(4))
    mask[[1, 8], 5, 7] = True
    scan = load(write(slices, tmp_path / "scan"))
    for path in writer(mask, slices, tmp_path):
        assert np.array_equal(on_pixels(load_regions(path), scan, slices), mask)


def ball(radius=7.3):
    return np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) * (2, 1, 1) - (8, 10.2, 11.4), axis=-1) < radius


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_anonymous", [False, True])
@pytest.mark.parametrize("is_approximate", [False, True])
def test_traced_outlines_keep_their_volume_without_their_series(tmp_path, is_anonymous, is_approximate):
    slices = stack(np.zeros(SHAPE, np.int16), PixelSpacing=[1.37, 1.37], **STUDY)
    write(slices, tmp_path / "scan")
    (path,) = by_rt_utils(ball(), slices, tmp_path, approximate_contours=is_approximate)
    if is_anonymous:
        dataset = pydicom.dcmread(path)
        del dataset.Manufacturer, dataset.ManufacturerModelName, dataset.RTROIObservationsSequence
        dataset.save_as(path)
    affine = np.diag([-0.4, -0.4, 0.4, 1])
    affine[:3, 3] = -7.1, 23.3, 26.1
    (row,) = measure(Image(np.ones((99, 99, 60), np.float32), affine, "PT"), path)
    assert row["volume_ml"] == pytest.approx(ball().sum() * 1.37**2 * 2 / 1000, rel=0.01)


@pytest.mark.filterwarnings("ignore")
def test_a_traced_box_asks_for_its_series_where_nothing_shows_its_pixels(tmp_path):
    slices, box = stack(np.zeros(SHAPE, np.int16), PixelSpacing=[4, 4], **STUDY), np.zeros(SHAPE, bool)
    box[2:5, 3:8, 3:8] = True
    scan = load(write(slices, tmp_path / "scan"))
    (path,) = by_rt_utils(box, slices, tmp_path)
    assert measure(scan, path)[0]["volume_ml"] == pytest.approx(75 * 32 / 1000)
    with pytest.raises(MedmeldError, match="--like"):
        measure(Image(scan.data, scan.affine @ np.diag([1.3, 1.3, 1, 1])), path)


@pytest.mark.filterwarnings("ignore")
def test_oblong_pixels_which_rt_utils_misplaces_ask_for_their_series(tmp_path):
    slices = stack(np.zeros(SHAPE, np.int16), PixelSpacing=[0.8, 1.1], **STUDY)
    scan = load(write(slices, tmp_path / "scan"))
    with pytest.raises(MedmeldError, match="--like"):
        measure(replace(scan, source=None), *by_rt_utils(ball(), slices, tmp_path))


@pytest.mark.skipif(not shutil.which("plastimatch"), reason="needs plastimatch")
def test_plastimatchs_outlines_are_not_taken_for_traced_ones(tmp_path):
    scan = load(write(stack(np.zeros(SHAPE, np.int16), PixelSpacing=[1, 1], **STUDY), tmp_path / "scan"))
    mask = ball() & ~ball(3)
    save(Image(mask.T, scan.affine), tmp_path / "masks/a.nrrd")
    arguments = "--input-prefix", tmp_path / "masks", "--referenced-ct", tmp_path / "scan", "--output-dicom", tmp_path
    subprocess.run(["plastimatch", "convert", *arguments], check=True, capture_output=True)
    regions = load_regions(next(tmp_path.glob("rtss*")))
    for onto in (scan, replace(scan, source=None)):
        assert np.array_equal(regions.masks(onto)["a"].T, mask)
    assert regions.regions[0].shape.volume_ml == pytest.approx(mask.sum() * 2 / 1000, rel=0.02)


def test_totalsegmentators_organs_have_the_voxels_that_opencv_fills(shared):
    path = shared / "data/volumes/body-pet-ct/organs.dcm"
    pixel, thickness = 0.935547, 2.5  # of the CT that they were drawn on, which is not at hand
    for region, drawn in zip(load_regions(path), pydicom.dcmread(path).ROIContourSequence, strict=True):
        planes = {}
        for contour in drawn.ContourSequence:
            points = np.array(contour.get_item("ContourData").value.split(b"\\"), float).reshape(-1, 3)
            planes.setdefault(points[0, 2], []).append(np.rint(points[:, :2] / pixel + 256).astype(np.int32))
        count = sum(int(cv2.fillPoly(np.zeros((512, 512), np.uint8), lines, 1).sum()) for lines in planes.values())
        assert region.shape.volume_ml == pytest.approx(count * pixel**2 * thickness / 1000, rel=1e-4)


@given(st.integers(0, 10**6))
def test_no_keyhole_crosses_anything(seed):
    lines = keyholed_outlines(np.random.default_rng(seed).random((16, 16)) < 0.8)
    starts = np.concatenate(lines)
    steps = np.concatenate([np.roll(line, -1, axis=0) - line for line in lines])

    def sides(points):
        offsets = points - starts[:, None]
        return np.sign(steps[:, :1] * offsets[..., 1] - steps[:, 1:] * offsets[..., 0])

    straddles = sides(starts) * sides(starts + steps) < 0
    assert not (straddles & straddles.T).any()
