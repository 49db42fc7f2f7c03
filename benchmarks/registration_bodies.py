"""Real bodies under the outside judge, beside greedy where that is installed, and a whole-body CT pair.

`python -m benchmarks.registration_bodies [whole] [landmarks] [patients]`
"""

import importlib.util
import resource
import sys
import time
from dataclasses import replace

import numpy as np

import medmeld
from benchmarks.known_answers import (
    TO_RAS,
    Trial,
    contour_centres,
    moved_header,
    random_bend,
    random_move,
    sarcoma,
    sarcomas,
    volume,
)
from benchmarks.registration import to_itk
from benchmarks.timing import SHARED, shared_module
from medmeld.space.transforms import Affine, as_transform


def greedy(mri, ct):
    """Rigid and then deformable, on one thread, as the judge calls a tool."""
    import SimpleITK as sitk
    from picsl_greedy import Greedy3D

    fixed, moving = (to_itk(medmeld.Image(scan.get_fdata(dtype=np.float32), scan.affine)) for scan in (mri, ct))
    tool, common = Greedy3D(), "-threads 1 -V 0 -i fixed moving -m NMI -n 100x50x10"
    tool.execute(f"{common} -a -dof 6 -ia-identity -o pose", fixed=fixed, moving=moving, pose=None)
    tool.execute(f"{common} -it pose -o warp", warp=None)

    def carry(values):
        values = to_itk(medmeld.Image(values, ct.affine))
        tool.execute("-threads 1 -V 0 -rf fixed -rm values moved -r warp pose", values=values, moved=None)
        return sitk.GetArrayFromImage(tool["moved"]).T

    return carry


def patients():
    judge = shared_module("alignment")
    tools = {"medmeld": judge.medmeld_mode("auto")}
    if importlib.util.find_spec("picsl_greedy"):
        tools["greedy"] = greedy
    for name, tool in tools.items():
        print(name, judge.judge(tool, SHARED / "data/tumours"), flush=True)


def landmarks():
    """How far apart the contours' centres and the lung's landmarks end."""

    def report(name, fixed, moving, points, targets, via=None):
        found = medmeld.register(volume(f"volumes/{fixed}"), volume(f"volumes/{moving}"), mode="auto", via=via)
        misses = np.linalg.norm(as_transform(found.transform).map_points(points) - targets, axis=1)
        summary = f"mean {misses.mean():.2f}, median {np.median(misses):.2f}, worst {misses.max():.2f} mm"
        print(f"{name}: {summary}. {found.verdict}", flush=True)

    def centres(scan):
        return contour_centres(SHARED / "data/volumes" / scan.replace(".zip", "-contours.dcm"))

    pet = "thigh-pet-mri/pet.zip"
    for mri in ("thigh-pet-mri/t1.zip", "thigh-pet-mri/t2.zip"):
        report(mri, mri, pet, centres(mri)[:1], centres(pet)[:1], sarcoma("STS_001", "ct"))
    spects = "spect-lu177/scan1.zip", "spect-lu177/scan2.zip"
    report("SPECT", *spects, *map(centres, spects))
    pairs = np.loadtxt(SHARED / "data/volumes/lung-ct-pair/landmarks.csv", delimiter=",", skiprows=1)
    report(
        "Lung", "lung-ct-pair/baseline.mha", "lung-ct-pair/followup.mha", pairs[:, :3] * TO_RAS, pairs[:, 3:] * TO_RAS
    )


def whole_body():
    """A 512 x 512 x 300 body, packed with real CT crops, against a copy that is bent by 8 mm and moved."""
    random, shape, tile = np.random.default_rng(0), (512, 512, 300), (128, 128, 50)
    data = np.empty(shape, np.int16, order="F")
    for corner in np.ndindex(4, 4, 6):
        source = sarcoma(random.choice(sarcomas()), "ct").data
        source = np.pad(
            source, [(0, max(0, want - have)) for want, have in zip(tile, source.shape, strict=True)], "edge"
        )
        box = tuple(slice(index * size, (index + 1) * size) for index, size in zip(corner, tile, strict=True))
        data[box] = source[: tile[0], : tile[1], : tile[2]]
    x, y = np.ogrid[-256:256, -256:256]
    data[np.hypot(x / 210, y / 140) > 1] = -1000
    fixed = medmeld.Image(data, np.diag([0.98, 0.98, 3.27, 1]), "CT", "HU")
    bend, move = random_bend(fixed, random, 8), random_move(fixed, random, 40, 4)
    moving = moved_header(replace(medmeld.resample(fixed, fixed, bend, inverse=True), coverage=None), move)

    wall, cpu = time.perf_counter(), time.process_time()
    found = medmeld.register(fixed, moving, mode="auto")
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    error = Trial(fixed, moving, bend.then(Affine(move))).error_mm(found.transform)
    print(f"Whole body: {wall:.0f} s, {cpu:.0f} s of CPU, {peak:.1f} GB, {error:.1f} mm off. {found.verdict}")


if __name__ == "__main__":
    for job in sys.argv[1:] or ("whole", "landmarks", "patients"):
        {"patients": patients, "landmarks": landmarks, "whole": whole_body}[job]()
