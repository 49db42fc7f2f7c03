from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.known_answers import moved_header, random_bend, random_move
from medmeld import Image, resample
from medmeld.core.geometry import Geometry
from medmeld.space.transforms import Affine

AIR, FAT, MUSCLE, BONE, MARROW, TUMOUR = range(6)


def make_limb(seed):
    """A thigh's MRI, and its CT and PET from another day, when it lay `truth` away."""
    random, shape = np.random.default_rng(seed), (64, 60, 44)
    affine = np.diag([2.0, 2.0, 2.5, 1.0])
    affine[:3, 3] = -63, -59, -54
    x, y, z = np.moveaxis(Geometry(shape, affine).to_world(np.moveaxis(np.indices(shape), 0, -1)), -1, 0)

    def blobs(mm):
        noise = ndimage.gaussian_filter(random.standard_normal(shape), mm / affine.diagonal()[:3], mode="wrap")
        return noise / noise.std()

    radius = np.hypot(x, 1.1 * y) + 2 * blobs(14) - z / 12
    labels = np.select([radius < 38 + 2 * blobs(9), radius < 48], [MUSCLE, FAT], AIR)
    labels[(labels == MUSCLE) & (np.abs(blobs(9)) < 0.22)] = FAT
    from_bone = np.hypot(x + 14 + z / 9, y - 8)
    labels[from_bone < 11], labels[from_bone < 6] = BONE, MARROW
    labels[np.sqrt((x - 16) ** 2 + (y + 8) ** 2 + (z - 6) ** 2) < 15] = TUMOUR

    def scan(values, blur, noise, *meaning):
        data = ndimage.gaussian_filter(np.float32(values)[labels], blur)
        return Image(data + noise * random.standard_normal(shape, np.float32), affine, *meaning)

    mri = scan([20, 900, 300, 40, 800, 380], 0.5, 12, "MR")
    ct = scan([-1000, -100, 50, 1100, -60, 35], 0.5, 10, "CT", "HU")
    pet = scan([0, 0.3, 0.8, 0.3, 0.4, 8], 1.4, 0.01, "PT", "SUV")
    unbent = ct, pet
    bend, move = random_bend(mri, random, 7), random_move(mri, random, 20, 10)
    # Bone does not bend, so the field fades towards it.
    node_voxels = mri.geometry.to_voxels(bend.geometry.to_world(np.moveaxis(np.indices(bend.geometry.shape), 0, -1)))
    away = ndimage.map_coordinates(from_bone, np.moveaxis(node_voxels, -1, 0), order=1, mode="nearest")
    bend = replace(bend, vectors=bend.vectors * ((away - 14) / 30).clip(0, 1)[..., None])
    ct, pet = (moved_header(resample(each, each, bend, inverse=True), move) for each in (ct, pet))
    ct, pet = (replace(each, coverage=None) for each in (ct, pet))
    return SimpleNamespace(
        mri=mri, ct=ct, pet=pet, unbent=unbent, labels=labels, truth=bend.then(Affine(move)), move=move
    )


@pytest.fixture(scope="package")
def limb():
    return make_limb(0)


@pytest.fixture(scope="package")
def stranger():
    return make_limb(1)
