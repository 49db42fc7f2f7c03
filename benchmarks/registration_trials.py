"""The pairs of scans on which the verdict is fitted and scored. Each kind is a function of a patient and a seed."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import ndimage

import medmeld
from benchmarks.known_answers import (
    SPARSE_TRACERS,
    Trial,
    blurred,
    crop,
    grown,
    moved_header,
    pushed,
    random_bend,
    random_move,
    sarcoma,
    sarcomas,
    scanned_again,
    slab,
    volume,
    with_holder,
    with_tracer,
)
from benchmarks.timing import SHARED
from medmeld.core.geometry import pose_matrix
from medmeld.phantom import make_phantom
from medmeld.registration.candidates import candidates
from medmeld.registration.pair import ScanPair
from medmeld.space.transforms import IDENTITY, Affine

FOLDS = 7  # a patient's stranger is this many places on in the list, and so is left out with them
UNMEASURED = "unmeasured"  # the truth of two scans that belong together, where nobody knows exactly how
_GREY, _STRIATUM, _WHITE = [*range(1, 13), *range(21, 32)], [8, 9, 28, 29], 13  # in the real heads' labels


def displaced(trial, random, most_mm=60, most_degrees=20):
    """A quarter keep their headers. Small moves are as common as large ones."""
    if random.random() < 0.25:
        return trial
    move = random_move(trial.moving, random, most_mm * random.random() ** 2, most_degrees * random.random() ** 2)
    truth = trial.truth if trial.truth in (None, UNMEASURED) else trial.truth.then(Affine(move))
    return replace(trial, moving=moved_header(trial.moving, move), truth=truth)


def unrelated(fixed, moving, random):
    """Their headers put them in about one place, as if they belonged together."""
    centred = moved_header(moving, pose_matrix(np.eye(3), moving.geometry.centre, fixed.geometry.centre))
    return displaced(Trial(fixed, centred, None), random)


def reversed_axis(fixed, moving, random):
    return displaced(Trial(fixed, replace(moving, data=np.flip(moving.data, random.integers(3))), None), random)


def trimmed(image, random):
    """Up to an eighth is cut from each side."""
    cuts = (random.integers(size // 8 + 1, size=2) for size in image.shape)
    return crop(image, tuple(slice(low, size - high) for (low, high), size in zip(cuts, image.shape, strict=True)))


def tumour(name):
    mask = sarcoma(name, "tumour")
    return mask.geometry.to_world(np.argwhere(mask.data > 0))


@cache
def mri_to_ct(name):
    """No one knows the true transform between two visits. The deformation from the collection's alignment stands in."""
    return next(candidates(ScanPair(sarcoma(name, "mri"), sarcoma(name, "ct")), ["likely"], deforms=True)).transform


def changed(name, kind, random):
    """A field from a later scan to a patient's own: bent all over, pushed near the tumour, or with it grown."""
    scan, points, change = sarcoma(name, kind), tumour(name), random.random()
    if change < 0.25:
        return random_bend(scan, random, random.uniform(1, 9))
    if change < 0.8:
        direction, radius_mm = random.normal(size=3), random.uniform(22, 45)
        shift = direction / np.linalg.norm(direction) * random.uniform(6, min(22, 0.75 * radius_mm))
        return pushed(scan, points.mean(axis=0) + random.normal(0, 8, 3), shift, radius_mm)
    radius_mm = np.cbrt(len(points) * sarcoma(name, "tumour").geometry.voxel_volume * 3 / 4 / np.pi)
    return grown(scan, points.mean(axis=0), radius_mm, random.uniform(0.6, 2.4))


def pet_on_ct(name, random):
    """A third of the CTs are bent, as a CT of the same hour is by a breath or a twitch."""
    ct, pet, truth = sarcoma(name, "ct"), sarcoma(name, "pet"), IDENTITY
    if random.random() < 1 / 3:
        truth = random_bend(ct, random, random.uniform(1, 4))
        ct = scanned_again(ct, truth, random)
    if random.random() < 0.3:
        pet = blurred(pet, random.uniform(3, 8), random, 0.05)
    return displaced(Trial(trimmed(ct, random) if random.random() < 0.5 else ct, pet, truth, tumour(name)), random)


def pet_on_mri(name, random):
    mri = trimmed(sarcoma(name, "mri"), random) if random.random() < 0.3 else sarcoma(name, "mri")
    return displaced(Trial(mri, sarcoma(name, "pet"), mri_to_ct(name), tumour(name)), random)


def follow_up(kind, name, random):
    scan, truth = sarcoma(name, kind), changed(name, kind, random)
    return displaced(Trial(scanned_again(scan, truth, random), scan, truth, tumour(name)), random, 30, 12)


def ct_on_mri(name, random):
    change = changed(name, "mri", random)
    mri = scanned_again(sarcoma(name, "mri"), change, random)
    return displaced(Trial(mri, sarcoma(name, "ct"), change.then(mri_to_ct(name)), tumour(name)), random, 30, 15)


def strangers_body(kinds, name, random):
    names, (fixed, moving) = sarcomas(), kinds[random.integers(len(kinds))]
    stranger = names[(names.index(name) + FOLDS * random.integers(1, 3)) % len(names)]
    return unrelated(sarcoma(name, fixed), sarcoma(stranger, moving), random)


def mirrored_body(name, random):
    fixed, moving = [("ct", "ct"), ("mri", "ct"), ("ct", "pet")][random.integers(3)]
    return reversed_axis(sarcoma(name, fixed), sarcoma(name, moving), random)


def heads():
    return sorted(path.name for path in (SHARED / "data/brains").iterdir())


@cache
def head(name):
    """A real T1 and its labels, on voxels of 2 mm."""
    t1, labels = (volume(f"brains/{name}/{kind}.nii.gz") for kind in ("t1", "labels"))
    grid = t1.geometry.reduced(np.rint(2 / t1.geometry.spacing).astype(int))
    onto = medmeld.Image(np.empty(grid.shape, bool), grid.affine)
    return medmeld.resample(t1, onto), medmeld.resample(labels, onto, labels=True).data


def head_tracer(name, random):
    """Any mix of uptake in grey matter, white matter, the striatum and the scalp, by a good or a poor camera."""
    t1, labels = head(name)
    uptake = np.zeros(labels.max() + 1, np.float32)
    uptake[_GREY], uptake[_WHITE] = random.uniform(0.85, 1.15, len(_GREY)), np.exp(random.uniform(-1.4, 0.9))
    uptake[_STRIATUM] *= random.choice([1, 1, 10])
    is_scalp = ~ndimage.binary_dilation(labels > 0, iterations=3) & (t1.data > t1.data.mean())
    activity = medmeld.Image(uptake[labels] + np.float32(random.uniform(0.05, 0.8)) * is_scalp, t1.affine, "PT")
    camera = t1.geometry.reduced(np.full(3, random.uniform(1, 2)))
    activity = medmeld.resample(activity, medmeld.Image(np.empty(camera.shape, bool), camera.affine))
    return blurred(replace(activity, coverage=None), random.uniform(4, 14), random, random.uniform(0.03, 0.15))


def head_mri(name, random):
    """The T1 whole, stripped or as a slab."""
    t1, labels = head(name)
    return [t1, replace(t1, data=t1.data * (labels > 0)), slab(t1, random)][random.integers(3)]


def other_contrast(name, random):
    """An MRI whose tissues are as bright as chance has it."""
    t1 = head(name)[0]
    levels = np.interp(t1.data, np.linspace(0, np.quantile(t1.data, 0.99), 6), [0, *random.uniform(0.2, 1, 5)])
    return scanned_again(replace(t1, data=levels), IDENTITY, random)


def tracer_on_head(name, random):
    return displaced(Trial(head_mri(name, random), head_tracer(name, random), IDENTITY), random, 100, 40)


def contrasts_of_head(name, random):
    return displaced(Trial(head_mri(name, random), other_contrast(name, random), IDENTITY), random, 100, 40)


def strangers_head(name, random):
    stranger = random.choice([each for each in heads() if each != name])
    moving = [head_tracer, other_contrast, head_mri][random.integers(3)](stranger, random)
    return unrelated(head_mri(name, random), moving, random)


def mirrored_head(name, random):
    return reversed_axis(head(name)[0], random.choice([head_tracer, other_contrast])(name, random), random)


@cache
def phantom(name):
    """A generated head, and its PET in the world of its MRI."""
    seed = int(name.split()[-1])
    generated = make_phantom(2.5 + seed % 4, seed=100 + seed)
    return generated, moved_header(generated.pet, np.linalg.inv(generated.transform))


def generated_head(name, random):
    generated, pet = phantom(name)
    mri, ct = generated.mri, with_holder(generated.ct, random)
    sparse = with_tracer(generated, random.choice(list(SPARSE_TRACERS)), random)
    pairs = (mri, pet), (ct, pet), (mri, ct), (mri, sparse), (ct, sparse), (slab(mri, random), pet)
    return displaced(Trial(*pairs[random.integers(len(pairs))], IDENTITY), random, 1000, 180)


def one_slice(name, random):
    """A slice in a volume, or in another slice of the same plane."""
    generated, pet = phantom(name)
    level = round(generated.mri.shape[2] * random.uniform(0.4, 0.75))
    mri, pet = (
        crop(scan, np.s_[:, :, level : level + 1]) for scan in (generated.mri, medmeld.resample(pet, generated.mri))
    )
    if random.random() < 0.4:
        return displaced(Trial(mri, generated.ct, IDENTITY), random, 20, 10)
    angle = random.normal(0, 0.3)
    turn = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    move = pose_matrix(turn, mri.geometry.centre, mri.geometry.centre + random.normal(0, 10, 3) * [1, 1, 0])
    return Trial(mri, moved_header(replace(pet, coverage=None), move), Affine(move))


def not_that_head(name, random):
    """Noise, a ball, a limb, or its own PET with an axis reversed."""
    generated, pet = phantom(name)
    if random.random() < 0.5:
        return reversed_axis(generated.mri, pet, random)
    noise = ndimage.gaussian_filter(random.random(pet.shape, np.float32), random.uniform(0, 4))
    radii = np.linalg.norm(np.moveaxis(np.indices(pet.shape), 0, -1) / pet.shape - 0.5, axis=-1)
    ball = ndimage.gaussian_filter((radii < random.uniform(0.25, 0.4)).astype(np.float32), 1)
    others = replace(pet, data=noise), replace(pet, data=ball), sarcoma(random.choice(sarcomas()), "pet")
    return unrelated(generated.mri, others[random.integers(3)], random)


def part_of_whole_body(_name, random):
    """A box from a whole-body CT, in the PET that was taken with it."""
    ct, pet = (volume(f"volumes/body-pet-ct/{kind}.zip") for kind in ("ct", "pet"))
    first, size = random.integers([20, 60, 0], [90, 90, 200]), random.integers([110, 90, 50], [166, 130, 96])
    return displaced(Trial(crop(ct, tuple(map(slice, first, first + size))), pet, IDENTITY), random)


def other_side_of_body(_name, random):
    ct, low = volume("volumes/body-pet-ct/ct.zip"), random.integers(60)
    left, right = (crop(ct, np.s_[side, 70:190, low : low + 50]) for side in (np.s_[20:126], np.s_[130:236]))
    return unrelated(left, right, random)


REAL_PAIRS = {
    "head-pet-mri": ("t1.nii.gz", "pet.nii.gz"),
    "head-ct-mri": ("t2.nii.gz", "ct.nii.gz"),
    "head-t1-pd": ("t1.nii.gz", "pd.nii.gz"),
    "spect-lu177": ("scan1.zip", "scan2.zip"),
    "lung-ct-pair": ("baseline.mha", "followup.mha"),
    "thigh-pet-mri": ("t1.zip", "t2.zip"),
    "brain-pet-mri-simulated": ("mri", "pet"),
    "pet-phantom": (".", "."),
}


def other_pair(name, random):
    return displaced(
        Trial(*(volume(f"volumes/{name}/{each}") for each in REAL_PAIRS[name]), UNMEASURED), random, 30, 10
    )


def plan():
    """Each group's name, its kind of trial, its patients, and how many trials each of them gives."""
    bodies, generated = sarcomas(), [f"generated {seed}" for seed in range(FOLDS)]
    with_pet, structural = [("ct", "pet"), ("mri", "pet")], [("mri", "ct"), ("mri", "ct"), ("ct", "ct"), ("mri", "mri")]
    return [
        ("PET on its CT", pet_on_ct, bodies, 5),
        ("PET on its CT", part_of_whole_body, ["whole body"], 10),
        ("PET on an MRI of another day", pet_on_mri, bodies, 3),
        ("CT or MRI, bent, pushed or with the tumour grown", partial(follow_up, "ct"), bodies, 2),
        ("CT or MRI, bent, pushed or with the tumour grown", partial(follow_up, "mri"), bodies, 1),
        ("CT on an MRI that was changed likewise", ct_on_mri, bodies, 2),
        ("Real heads, with simulated tracers and contrasts", tracer_on_head, heads(), 10),
        ("Real heads, with simulated tracers and contrasts", contrasts_of_head, heads(), 3),
        ("Generated heads and their slices", generated_head, generated, 7),
        ("Generated heads and their slices", one_slice, generated, 2),
        ("Other pairs, with no exact answer", other_pair, list(REAL_PAIRS), 2),
        ("Another person, part or side", partial(strangers_body, with_pet), bodies, 2),
        ("Another person, part or side", partial(strangers_body, structural), bodies, 1),
        ("Another person, part or side", strangers_head, heads(), 5),
        ("Another person, part or side", other_side_of_body, ["whole body"], 3),
        ("Mirror images, noise and balls", mirrored_body, bodies, 1),
        ("Mirror images, noise and balls", mirrored_head, heads(), 3),
        ("Mirror images, noise and balls", not_that_head, generated, 4),
    ]
