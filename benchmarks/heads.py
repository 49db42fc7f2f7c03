"""How well a head is told from the rest of the body: `python -m benchmarks.heads [SEED]`.

Every real scan is tried as it is and in other forms: smaller, tilted, cut short, noisy or fading. Each head with labels
also gives a stripped brain and five simulated tracers.
"""

import sys
import time
from collections import Counter
from dataclasses import replace

import nibabel
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import medmeld
from benchmarks.timing import SHARED, shared_module
from medmeld.core.blocks import block_mean
from medmeld.core.body import find_body

HEADS = ("head-*/*.nii.gz", "brain-tracer-templates/*", "brain-pet-mri-simulated/*", "cerebra/t1*", "tissue-*/t1*")
OTHERS = ("../tumours/*/[cmp]*.nii.gz", "thigh-pet-mri/*.zip", "body-pet-ct/*.zip", "spect-lu177/scan1.zip")


def upright(scan):
    """In RAS order, at 2 mm or coarser."""
    turned = nibabel.as_closest_canonical(nibabel.Nifti1Image(scan.data.astype(np.float32), scan.affine))
    scan = medmeld.Image(np.asarray(turned.dataobj), turned.affine, scan.modality, scan.units)
    factors = np.rint(2 / scan.geometry.spacing).clip(1).astype(int)
    return replace(scan, data=block_mean(scan.data, factors), affine=scan.geometry.reduced(factors).affine)


def scaled(scan, factor):
    return replace(scan, affine=np.diag([factor, factor, factor, 1]) @ scan.affine)


def tilted(scan, random):
    """On a larger grid, so that the scan's own edges lie in what looks like air."""
    turn = Rotation.from_euler("xyz", random.uniform(-1, 1, 3) * (25, 15, 20), degrees=True).as_matrix()
    shape = ((scan.geometry.spacing * scan.shape + 50) / 3).astype(int)
    matrix = 3 * turn / scan.geometry.spacing[:, None]
    offset = (np.array(scan.shape) - 1) / 2 - matrix @ (shape - 1) / 2
    data = ndimage.affine_transform(scan.data, matrix, offset, tuple(shape), order=1, cval=scan.background)
    return replace(scan, data=data, affine=np.diag([3, 3, 3, 1]))


def forms_of_head(scan, random):
    yield from (scan, scaled(scan, random.uniform(0.6, 0.9)), tilted(scan, random))
    body = find_body(scan)
    top = scan.geometry.to_voxels(body.grid.to_world(np.argwhere(body.mask)))[:, 2].max()
    if top < scan.shape[2] - 2:
        yield replace(scan, data=scan.data[..., : round(top - random.uniform(10, 30) / scan.spacing[2])])
    if scan.modality != "CT":
        noise = 0.07 * np.percentile(scan.data, 95) * random.normal(size=(2, *scan.shape))
        shading = np.linspace(0.6, 1.3, scan.shape[1])[:, None]
        yield replace(scan, data=np.hypot(shading * scan.data + noise[0], noise[1]))


def forms_of_other(scan, random):
    yield from (scan, scaled(scan, random.uniform(0.7, 1.3)), tilted(scan, random))
    yield replace(scan, data=scan.data[..., ::-1])
    yield replace(scan, data=scan.data[..., : round(random.uniform(0.5, 0.9) * scan.shape[2])])
    if scan.modality == "MR":
        places = np.linspace(-1, 1, scan.shape[2]) / random.uniform(0.5, 0.8)
        yield replace(scan, data=scan.data * np.exp(-(places**4)))


def real(patterns):
    return (medmeld.load(path) for pattern in patterns for path in sorted((SHARED / "data/volumes").glob(pattern)))


def heads(random):
    judge = shared_module("brains")
    yield from real(HEADS)
    for t1, labels in judge.heads(SHARED / "data/brains"):
        yield from (judge.image(judge.forms_of(t1, labels)[form], "MR") for form in ("whole", "stripped"))
        for tracer in judge.TRACERS.values():
            yield judge.image(judge.scanned(t1, labels, tracer, judge.uptake_of(tracer, random), 0), tracer.modality)


def main(seed=0):
    random = np.random.default_rng(int(seed))
    for name, scans, forms in (("Heads", heads(random), forms_of_head), ("Others", real(OTHERS), forms_of_other)):
        parts, seconds = Counter(), 0.0
        for form in (form for scan in scans for form in forms(upright(scan), random)):
            start = time.process_time()
            parts[find_body(form).part] += 1
            seconds += time.process_time() - start
        print(name, dict(parts), f"{1000 * seconds / parts.total():.0f} ms each", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
