from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

import medmeld
from medmeld.parcellation.parcellate import fit_atlas

# The real heads number these from 1 on the left, and from 21 on the right.
STRUCTURES = (
    *("frontal", "parietal", "temporal", "occipital", "cingulate", "insula"),
    *("Hippocampus", "Caudate", "Putamen", "Thalamus", "Cerebellum-Cortex"),
)
PARIETAL, CEREBELLUM, WHITE, FLUID, RIGHT = 2, 11, 13, 14, 20


@pytest.fixture(scope="session")
def head(shared):
    """A real head that no constant was chosen on, and an FDG PET of it in which the left parietal lobe is low."""
    t1, truth = (medmeld.load(shared / f"data/brains/ixi039/{name}.nii.gz") for name in ("t1", "labels"))
    uptake = np.full(32, 10, np.float32)
    uptake[[0, FLUID, WHITE, CEREBELLUM, CEREBELLUM + RIGHT, PARIETAL]] = 0, 0, 3, 8, 8, 7
    pet = ndimage.gaussian_filter(uptake[truth.data], 6 / 2.355 / np.array(t1.spacing))
    return SimpleNamespace(
        t1=medmeld.Image(t1.data, t1.affine, "MR"),
        truth=truth.data,
        pet=medmeld.Image(pet, t1.affine, "PT", "SUV"),
        structures=STRUCTURES,
    )


@pytest.fixture(scope="session")
def parcellation(head):
    return fit_atlas(head.t1)
