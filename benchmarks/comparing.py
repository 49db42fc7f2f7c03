"""How well spots are parted and visits compared, on real patients with changes that are known.

`python -m benchmarks.comparing spots|bodies|brains [SEED]`
"""

import sys
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

import medmeld
from benchmarks.timing import SHARED, Job, command, shared_module
from medmeld.core.geometry import apply_matrix, pose_matrix
from medmeld.measuring.statistics import PLACE_KEYS

BODY = SHARED / "data/volumes/body-pet-ct/pet.zip"
CERVIX = np.array([2.73, -57.42, 90.69])
BLUR_MM = 6 / 2.355


def sarcomas():
    for folder in sorted((SHARED / "data/tumours").glob("STS_*")):
        pet = replace(medmeld.load(folder / "pet.nii.gz"), units="SUV")
        yield folder.name, pet, medmeld.resample(medmeld.load(folder / "tumour.nii.gz"), pet, labels=True).data > 0


def cervix():
    pet = medmeld.load(BODY)
    return "cervix", pet, medmeld.measure(pet, at=[CERVIX], threshold=4).regions.masks(pet)["Point 1"]


def places(scan):
    return scan.geometry.to_world(np.moveaxis(np.indices(scan.shape, np.float32), 0, -1))


def place(row):
    return np.array([row[key] for key in PLACE_KEYS])


def random_move(rng, centre, degrees, mm):
    turn = Rotation.from_rotvec(rng.uniform(-degrees, degrees, 3), degrees=True).as_matrix()
    return pose_matrix(turn, centre, centre + rng.uniform(-mm, mm, 3))


def follow_up(pet, values, rng, bend_mm=4):
    """The patient lies turned, shifted and a little bent in the same scanner. Noise is 8% at the liver's uptake."""
    bend = [ndimage.zoom(rng.normal(size=(3, 3, 4)), np.divide(pet.shape, (3, 3, 4)), order=1) for _ in range(3)]
    points = apply_matrix(random_move(rng, pet.geometry.centre, 4, 12), places(pet))
    points += bend_mm / 2 * np.stack(bend, axis=-1)
    moved = ndimage.map_coordinates(values, np.moveaxis(pet.geometry.to_voxels(points), -1, 0), order=3).clip(0)
    noise = ndimage.gaussian_filter(rng.normal(size=pet.shape), 0.6)
    moved = (moved + 0.12 * np.sqrt(moved) * noise / noise.std()).clip(0)
    return medmeld.Image(moved.astype(np.float32), pet.affine, "PT", "SUV")


def ball(distances, radius):
    """A sphere of value 1 under a Gaussian blur, exactly."""
    r, blurred = np.maximum(distances, 1e-3), stats.norm(scale=BLUR_MM)
    edge = BLUR_MM**2 / r * (blurred.pdf(r - radius) - blurred.pdf(r + radius))
    return blurred.cdf(r + radius) - blurred.cdf(r - radius) - edge


def spots(rng):
    kept = []
    for _, pet, tumour in sarcomas():
        summit = np.unravel_index((pet.data * tumour).argmax(), pet.shape)
        patches = ndimage.label(pet.data >= 0.41 * pet.data[summit], np.ones((3, 3, 3)))[0]
        whole = (patches == patches[summit]) & tumour
        grown = medmeld.measure(pet, at=[pet.geometry.to_world(np.array(summit))]).regions.masks(pet)["Point 1"]
        kept.append((grown & whole).sum() / whole.sum())
    print("Share of each sarcoma's plain 41% outline that stays one spot:", np.sort(kept).round(2))
    blank = medmeld.Image(np.zeros((48, 22, 22)), np.diag([2.5, 2.5, 2.5, 1]), "PT")
    for gap in (0, 1, 2, 4):
        good = Counter()
        for _ in range(50):
            radii, values = rng.uniform(8, 20, 2), (1, rng.uniform(1, 4))
            centres = rng.uniform(25, 28, 3) + np.array([[0, 0, 0], [radii.sum() + gap, 0, 0]])
            balls = [v * ball(np.linalg.norm(places(blank) - c, axis=-1), r) for c, r, v in zip(centres, radii, values)]  # noqa: B905
            noise = ndimage.gaussian_filter(rng.normal(size=blank.shape), 0.8)
            first, second, both = (
                replace(blank, data=(0.1 + each) * (1 + 0.03 * noise / noise.std())) for each in (*balls, sum(balls))
            )
            alone = [medmeld.measure(each)[0]["volume_ml"] for each in (first, second)]
            singly = [medmeld.measure(both, at=[centre])[0] for centre in centres]
            for name, rows in (("a point at a time", singly), ("both points", medmeld.measure(both, at=centres))):
                good[name] += np.allclose([row["volume_ml"] for row in rows], alone, rtol=0.15)
        print(f"Of 50 pairs of spheres {gap} mm apart, both within 15%: {dict(good)}")


def bodies(rng):
    errors, burdens, counts = [], [], Counter()
    for name, pet, tumour in (*[cervix()] * 3, *sarcomas()):
        points = places(pet)
        summit = points[np.unravel_index((ndimage.uniform_filter(pet.data, 2) * tumour).argmax(), pet.shape)]
        # The outline was drawn on an MRI, and some uptake lies outside it.
        tumour = tumour | medmeld.measure(pet, at=[summit]).regions.masks(pet)["Point 1"]
        near = ndimage.binary_dilation(tumour, iterations=1 + (name != "cervix"))
        is_free = (ndimage.maximum_filter(pet.data, 7) < 3) & (ndimage.minimum_filter(pet.data, 3) > 0.3) & ~near
        is_free[:5] = is_free[-5:] = is_free[:, :5] = is_free[:, -5:] = is_free[..., :8] = is_free[..., -8:] = False
        site, change = rng.choice(points[is_free]) + rng.uniform(-2, 2, 3), rng.choice([-0.3, 0.3])
        lesion = 8 * ball(np.linalg.norm(points - site, axis=-1), 5)
        try:
            same = medmeld.compare(pet, follow_up(pet, pet.data, rng))
            rows = medmeld.compare(pet, follow_up(pet, pet.data * (1 + change * near) + lesion, rng))
        except medmeld.MedmeldError as error:
            counts["refused"] += 1
            print(name, error)
            continue
        inside = [
            row
            for row in rows
            if tumour[*np.rint(pet.geometry.to_voxels(place(row))).astype(int).clip(0, np.array(pet.shape) - 1)]
        ]
        row = (
            max(inside, key=lambda row: row["peak_before"])
            if inside
            else min(rows, key=lambda row: np.linalg.norm(place(row) - summit))
        )
        is_site = [row["status"] == "new" and np.linalg.norm(place(row) - site) < 12 for row in rows]
        false = [
            row
            for row, is_true in zip([*rows, *same], is_site + [0] * len(same), strict=True)
            if row["status"] != "matched" and not is_true
        ]
        errors.append(100 * (row["change"] - change))
        burdens += [round(100 * same.burden["change"])] if same.burden["change"] is not None else []
        counts.update(
            trials=1,
            found=any(is_site),
            unchanged_but_new_or_gone=sum(row["status"] != "matched" for row in same),
            false_new_or_gone=len(false),
        )
        print(
            name,
            f"{change:+.0%} read as {row['change']:+.1%}, {row['status']}; new one found: {any(is_site)};",
            len(rows),
            "rows;",
            [(row["status"], round(row["peak_before"], 1), round(row["peak_after"], 1)) for row in false],
            flush=True,
        )
    print(dict(counts), f"within 5 points: {np.sum(np.abs(errors) <= 5)}; worst {np.abs(errors).max():.1f}")
    print("Change in the burden of unchanged scans, in per cent:", sorted(burdens))


def brains(rng, trials=10):
    """Each scan has its own noise. The focus is the 15 ml of cortex, or of any brain, nearest to a point of cortex."""
    judge, counts = shared_module("brains"), Counter()
    tracer = judge.TRACERS["perfusion"]
    for t1, labels in judge.heads(SHARED / "data/brains"):
        if min(t1.header.get_zooms()) < 1.5:
            t1, labels = t1.slicer[::2, ::2, ::2], labels[::2, ::2, ::2]
        values = judge.uptake_of(tracer, rng)
        pools = {"cortex": np.argwhere(np.isin(labels % judge.RIGHT, range(1, 7))), "brain": np.argwhere(labels > 0)}

        def scan(labels, values, seed, t1=t1):
            return judge.image(judge.scanned(t1, labels, tracer, values, seed), "NM")

        def moved(image):
            return replace(image, affine=random_move(rng, image.geometry.centre, 8, 15) @ image.affine)

        for _ in range(trials):
            seeds, centre = rng.integers(2**31, size=2), rng.choice(pools["cortex"])
            before = scan(labels, values, seeds[0])
            rows = medmeld.compare(before, moved(scan(labels, values, seeds[1])))
            counts.update(
                trials=1, unchanged_clusters=len(rows), unchanged_significant=any(row["p_value"] < 0.05 for row in rows)
            )
            for name, pool in pools.items():
                count = round(15_000 / abs(np.linalg.det(t1.affine)))
                focus = pool[np.argsort(np.linalg.norm(pool - centre, axis=1))[:count]]
                ill = labels.astype(int)
                ill[*focus.T] += len(values)
                after = scan(ill, np.concatenate([values, 1.2 * values]), seeds[1])
                rows = medmeld.compare(before, moved(after))
                middle = apply_matrix(t1.affine, focus.mean(axis=0))
                hits = [row["status"] == "rise" and np.linalg.norm(place(row) - middle) < 20 for row in rows]
                counts.update({f"{name} first": any(hits[:1]), f"{name} listed": any(hits)})
        print(dict(counts), flush=True)


def jobs(inputs):
    if inputs.size == "slice":
        return []
    paths = [SHARED / f"data/volumes/spect-lu177/scan{number}.zip" for number in (1, 2)]
    if inputs.size == "body":
        paths = [BODY, inputs.folder / "follow-up.nii.gz"]
        pet = medmeld.load(BODY)
        medmeld.save(follow_up(pet, pet.data, np.random.default_rng(0)), paths[1], overwrite=True)
    scans, name = [*map(medmeld.load, paths)], "whole-body PETs" if inputs.size == "body" else "SPECTs"
    return [
        Job(f"compare two {name}", lambda: medmeld.compare(*scans)),
        Job(f"medmeld compare, two {name}", command("compare", *paths)),
    ]


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        {"spots": spots, "bodies": bodies, "brains": brains}[sys.argv[1]](np.random.default_rng(int([*sys.argv, 0][2])))
