"""A brain is read for regions that differ by a tenth, and a body for spots that outshine its organs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2lab

import medmeld
from medmeld.display.colour_maps import colour_table, colourise
from medmeld.display.pair import make_pair
from medmeld.phantom import Tissue, make_phantom
from medmeld.report.focus import find_landmarks

FDG = {Tissue.GREY: 8, Tissue.NUCLEI: 8, Tissue.CEREBELLUM: 7, Tissue.WHITE: 2.5, Tissue.MUSCLE: 1, Tissue.FAT: 1}
AMYLOID = {Tissue.GREY: 2.1, Tissue.NUCLEI: 2.1, Tissue.WHITE: 2, Tissue.MUSCLE: 0.7, Tissue.FAT: 0.7}


@pytest.fixture(scope="module")
def head():
    return make_phantom(3.0)


def tracer(head, uptake, added=0.0, units="SUV"):
    values = np.array([uptake.get(tissue, 0.0) for tissue in Tissue])[head.labels] + added
    return medmeld.Image(ndimage.gaussian_filter(values, 0.9), head.mri.affine, "PT", units)


def ball(head, centre, radius):
    points = head.mri.geometry.to_world(np.moveaxis(np.indices(head.mri.shape), 0, -1))
    return np.linalg.norm(points - centre, axis=-1) < radius


def fused_lab(*scans, **options):
    return rgb2lab(medmeld.fuse(*scans, **options).data / 255)


def chroma(lab):
    return np.hypot(lab[..., 1], lab[..., 2])


@pytest.mark.parametrize("uptake", [FDG, AMYLOID])
def test_a_fall_of_a_fifth_is_plain_in_a_brain_and_the_scalp_stays_grey(head, uptake):
    healthy, lobe = tracer(head, uptake), ball(head, (-35, -35, 40), 30)
    ill = replace(healthy, data=healthy.data * np.where(lobe, 0.8, 1))
    before, after = fused_lab(head.mri, healthy), fused_lab(head.mri, ill)
    assert np.linalg.norm(before - after, axis=-1)[lobe & (head.labels == Tissue.GREY)].mean() > 25
    is_scalp = (head.labels == Tissue.FAT) & ~ndimage.binary_dilation(head.brain, iterations=3)
    assert chroma(before)[is_scalp].mean() < 10


@pytest.mark.parametrize("anatomy", ["mri", "ct"])
def test_a_brains_scale_is_linear_and_the_same_in_any_units(head, anatomy):
    pet = tracer(head, FDG)
    in_suv = make_pair(getattr(head, anatomy), pet).other
    in_counts = make_pair(getattr(head, anatomy), replace(pet, data=4000 * pet.data, modality="NM", units="")).other
    assert (in_suv.colour_map, in_suv.window.scale, in_suv.window.low) == ("brain", "linear", 0)
    assert 8 < in_suv.window.high < 16
    assert in_counts.window.high == pytest.approx(4000 * in_suv.window.high, rel=0.01)
    assert make_pair(head.mri, pet, other_window=(0, 5)).other.as_usual().window == in_suv.window


@pytest.mark.parametrize("centre", [(35, -30, 30), (22, 10, 5), (0, 15, 20)])
def test_a_hot_tumour_neither_takes_over_the_scale_nor_vanishes(head, centre):
    tumour = ball(head, centre, 20)
    healthy, ill = tracer(head, FDG), tracer(head, FDG, 30 * tumour)
    tops = [make_pair(head.mri, pet).other.window.high for pet in (healthy, ill)]
    assert tops[1] == pytest.approx(tops[0], rel=0.05)
    colour = np.median(fused_lab(head.mri, ill)[tumour], axis=0)
    assert np.quantile(np.linalg.norm(fused_lab(head.mri, healthy)[head.brain] - colour, axis=1), 0.01) > 20


@pytest.mark.parametrize("excess", [3, 6, 9])
def test_a_faint_tumour_and_the_healthy_tissue_opposite_are_not_taken_for_striata(head, excess):
    scans = (tracer(head, FDG, added * ball(head, (35, -30, 30), 20)) for added in (0, excess))
    healthy, ill = (make_pair(head.mri, pet).other.window.high for pet in scans)
    assert ill == pytest.approx(healthy, rel=0.1)


@pytest.mark.parametrize("weaker", [1, 0.6])
def test_the_striata_set_the_scale_of_a_tracer_that_binds_there(head, weaker):
    striata = 7 * (ball(head, (22, 10, 5), 11) + weaker * ball(head, (-22, 10, 5), 11))
    pet = tracer(head, dict.fromkeys(FDG, 1), striata)
    assert pet.data.max() < make_pair(head.mri, pet).other.window.high < 2 * pet.data.max()


def test_a_tracer_that_stays_out_of_the_brain_is_read_for_spots(head):
    uptake = dict.fromkeys(FDG, 0.05) | {Tissue.MUSCLE: 0.6, Tissue.FAT: 0.6, Tissue.MARROW: 0.6, Tissue.LESION: 12}
    shown = make_pair(head.mri, tracer(head, uptake)).other
    assert (shown.colour_map, shown.window.scale) == ("limb", "log")


def test_the_brains_colours_never_repeat_and_part_values_a_tenth_apart():
    colours = rgb2lab(colour_table("brain")[256::16])
    distances = np.linalg.norm(colours[:, None] - colours, axis=2)
    assert distances[np.triu_indices(len(colours), 6)].min() > 20
    levels = np.linspace(0.3, 0.9, 30)
    steps = rgb2lab(colourise(levels, "brain")) - rgb2lab(colourise(1.1 * levels, "brain"))
    assert np.linalg.norm(steps, axis=1).min() > 10


def test_a_bodys_map_or_scale_can_be_asked_for_in_a_head(head):
    pet = tracer(head, FDG)
    for options in ({"colour_map": "uptake"}, {"colour_map": "trunk"}, {"other_window": "suv"}):
        shown = make_pair(head.mri, pet, **options).other
        assert (shown.window, shown.window.scale) == ((0, 30), "log")
        assert shown.colour_map != "brain"
    assert make_pair(head.mri, pet, colour_map="hot").other.window == make_pair(head.mri, pet).other.window


def test_a_real_liver_is_quiet_with_or_without_units(shared):
    folder = shared / "data/volumes/body-pet-ct"
    ct = medmeld.load(folder / "ct.zip")
    pet, liver = (
        medmeld.resample(folder / "pet.zip", ct),
        medmeld.load_regions(folder / "organs.dcm").masks(ct)["liver"],
    )
    for scan in (pet, replace(pet, data=900 * pet.data, units="")):
        lab = rgb2lab(medmeld.fuse(ct, scan).data[liver | (pet.data > 7)] / 255)
        is_liver = liver[liver | (pet.data > 7)]
        assert chroma(lab[is_liver]).mean() <= 30
        assert np.median(chroma(lab[~is_liver])) > 60


def test_a_pets_noise_gives_less_grain_than_its_colours_have():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(96, 96, 2)), (1.5, 1.5, 0))
    pet = medmeld.Image(1.5 + 0.2 * noise / noise.std(), np.diag([1, 1, 3, 1]), "PT", "SUV")
    mri = medmeld.Image(np.full(pet.shape, 0.5), pet.affine, "MR")
    painted = medmeld.Image(np.moveaxis(make_pair(mri, pet).other[:], 0, 2), pet.affine)
    soft, sharp = (fused_lab(mri, other, anatomical_window=(0, 1)) for other in (pet, painted))
    grains = [(lab - ndimage.gaussian_filter(lab, (1.5, 1.5, 0, 0))).std() for lab in (soft, sharp)]
    assert grains[0] < 0.6 * grains[1]
    np.testing.assert_allclose(soft.mean(axis=(0, 1, 2)), sharp.mean(axis=(0, 1, 2)), atol=1)


def test_a_head_opens_on_its_brain_or_on_a_focus_in_it(head):
    def start(mri, pet):
        pair = make_pair(mri, pet)
        return pair.other.grid.to_world(find_landmarks(pair).start)

    def with_neck(scan):
        data = np.pad(scan.data, ((0, 0), (0, 0), (30, 0)), "edge")
        return replace(scan, data=data, affine=scan.geometry.cropped(np.array([0, 0, -30]), data.shape).affine)

    healthy, middle = tracer(head, AMYLOID), head.mri.geometry.to_world(np.argwhere(head.brain)).mean(axis=0)
    assert np.linalg.norm(start(with_neck(head.mri), with_neck(healthy)) - middle) < 15
    seizure = tracer(head, AMYLOID, 1.4 * ball(head, (45, 0, 0), 12))
    assert np.linalg.norm(start(head.mri, seizure) - (45, 0, 0)) < 12
    striata = tracer(head, dict.fromkeys(FDG, 1), 7 * ball(head, (22, 10, 5), 11) + 6 * ball(head, (-22, 10, 5), 11))
    assert np.linalg.norm(start(head.mri, striata) - (22, 10, 5)) < 11


def test_the_overlay_shows_all_of_a_brain_above_its_threshold(head):
    pet = tracer(head, FDG, 6 * ball(head, (35, -30, 30), 20))
    is_coloured = np.ptp(medmeld.fuse(head.mri, pet, "overlay").data, axis=3) > 0
    assert is_coloured[pet.data > 4].all()
    assert not is_coloured[pet.data < 2].any()
