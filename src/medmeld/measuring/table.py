"""A row of numbers for each region, and for each time point of a dynamic scan."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, zip_longest

import numpy as np

from medmeld.core.image import Image
from medmeld.io.scan import FoundScan
from medmeld.measuring.statistics import (
    PLACE_KEYS,
    VALUE_KEYS,
    Row,
    Threshold,
    may_be_uptake,
    sphere_means_of,
    statistics,
)
from medmeld.regions.patch import Patch, ScatteredPatch
from medmeld.regions.region import Region, Regions
from medmeld.system.threads import thread_map

_WHOLLY_COVERED = 0.995  # of a region; to miss less is rounding at the scan's faces
_SUBVOXEL_SAMPLES = 16  # along each axis of a region that holds no voxel's centre
_MOST_SUBVOXEL_SPAN = 3**3  # voxels; a thin sheet that slips between more centres is in no one voxel
AMOUNTS = "volume_ml", "total", "metabolic_volume_ml", "metabolic_total"


def measure_frames(
    frames: Iterable[Image], regions: Regions, threshold: Threshold, poses: Sequence[np.ndarray | None] = ()
) -> list[list[Row]]:
    """The rows of each time point. The regions lie in the scan's world, and follow each frame's pose from there."""
    unmoved: list[Patch] = []
    tables = []
    for scan, pose in zip_longest(frames, poses):
        if pose is None:
            unmoved = unmoved or regions.patches(scan.geometry)
            rows = _rows(scan, regions, unmoved, threshold)
        else:
            moved = replace(regions, transform=regions.transform.then(pose))
            rows = _rows(scan, moved, moved.patches(scan.geometry), threshold)
        tables.append(rows)
    return tables


def are_outside(rows: Sequence[Row]) -> bool:
    """Whether there are regions that are not empty, and the scan covers nothing of any."""
    return {row["coverage"] for row in rows} - {None} == {0}


def as_curves(tables: Sequence[list[Row]], scan: FoundScan) -> list[Row]:
    """Each region's time points in turn. Frames whose starts are not stated are taken to follow each other."""
    is_timed = bool(scan.starts) or set(scan.durations) != {1}
    starts = scan.starts or accumulate(scan.durations[:-1], initial=0.0)
    times = [
        {"frame": frame, "start_s": start if is_timed else None, "duration_s": seconds if is_timed else None}
        for frame, (start, seconds) in enumerate(zip(starts, scan.durations, strict=True))
    ]
    return [
        {"region": row["region"], **time, **row}
        for curve in zip(*tables, strict=True)
        for time, row in zip(times, curve, strict=True)
    ]


def _rows(scan: Image, regions: Regions, patches: Sequence[Patch], threshold: Threshold) -> list[Row]:
    needs_all_peaks = may_be_uptake(scan) and any(isinstance(patch, ScatteredPatch) for patch in patches)
    peaks = sphere_means_of(scan, [slice(0, size) for size in scan.shape]) if needs_all_peaks else None

    def row(index: int) -> Row:
        region, patch = regions.regions[index], patches[index]
        nearest = _nearest_voxel(scan, regions, region) if patch.is_empty and patch.coverage else None
        values = statistics(scan, nearest or patch, threshold.of(region.name), peaks)
        if nearest and region.shape and values["mean"] is not None:
            scale = region.shape.volume_ml / values["volume_ml"]
            values |= {key: values[key] * scale for key in AMOUNTS if values[key] is not None}
        note = " ".join(filter(None, (_note(region, values, is_subvoxel=bool(nearest)), region.note)))
        numbers = {key: values[key] for key in ("volume_ml", *VALUE_KEYS)}
        where = {key: values[key] if region.shape else None for key in (*PLACE_KEYS, "coverage")}
        return {"region": region.name, **numbers, "units": scan.units, **where, "note": note}

    return thread_map(row, range(len(regions)))


def _nearest_voxel(scan: Image, regions: Regions, region: Region) -> Patch | None:
    """The voxel that holds most of a region that has no voxel's centre in it."""
    if not region.shape:
        return None
    points = regions.transform.map_points(region.shape.samples(_SUBVOXEL_SAMPLES))
    points = points[scan.geometry.contains(points)]
    if not len(points):
        return None
    voxels, counts = np.unique(np.rint(scan.geometry.to_voxels(points)).astype(int), axis=0, return_counts=True)
    if len(voxels) > _MOST_SUBVOXEL_SPAN:
        return None
    return Patch(voxels[counts.argmax()].clip(0, np.array(scan.shape) - 1), np.ones((1, 1, 1), bool), 1.0)


def _note(region: Region, values: Row, *, is_subvoxel: bool) -> str:
    if not region.shape:
        return "The region is empty."
    if not values["coverage"]:
        return "The region lies outside the scan."
    if values["coverage"] < _WHOLLY_COVERED:
        return f"The scan covers only {values['coverage']:.0%} of the region, and the numbers are of that part."
    if is_subvoxel:
        return "The region is smaller than a voxel. The values are of the one that holds most of it."
    return "" if values["volume_ml"] else "The region holds the centre of no voxel."
