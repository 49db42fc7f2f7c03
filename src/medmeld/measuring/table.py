"""A row of numbers for each region, and for each time point of a dynamic scan."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, zip_longest

import numpy as np

from medmeld.core.image import DOSE, Image
from medmeld.io.scan import FoundScan
from medmeld.measuring.statistics import (
    Row,
    Threshold,
    blank_row,
    may_be_uptake,
    merged,
    noted,
    placed_at,
    sphere_means_of,
)
from medmeld.regions.patch import Patch, ScatteredPatch
from medmeld.regions.region import Region, Regions
from medmeld.system.threads import thread_map

WHOLLY_COVERED = 0.995  # To miss less of a region is rounding at the scan's faces.
_SUBVOXEL_SAMPLES_PER_AXIS = 16
_MOST_SUBVOXEL_SPAN = 3**3  # A thin sheet that slips between the centres of more voxels is in no one of them.


def measure_frames(
    frames: Iterable[Image], regions: Regions, threshold: Threshold, poses: Sequence[np.ndarray | None] = ()
) -> list[list[Row]]:
    """The rows of each time point. The regions lie in the scan's world, and follow each frame's pose from there."""
    unmoved: list[Patch] = []
    tables = []
    for scan, pose in zip_longest(frames, poses):
        placed = regions if pose is None else replace(regions, transform=regions.transform.then(pose))
        if pose is None:
            unmoved = unmoved or regions.patches(scan.geometry)
        tables.append(_rows(scan, placed, unmoved if pose is None else placed.patches(scan.geometry), threshold))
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
        merged({"region": row["region"]}, time, row)
        for curve in zip(*tables, strict=True)
        for time, row in zip(times, curve, strict=True)
    ]


def _rows(scan: Image, regions: Regions, patches: Sequence[Patch], threshold: Threshold) -> list[Row]:
    # For regions that are scattered all over the scan, the peaks are found once.
    needs_all_peaks = may_be_uptake(scan) and any(isinstance(patch, ScatteredPatch) for patch in patches)
    peaks = sphere_means_of(scan, [slice(0, size) for size in scan.shape]) if needs_all_peaks else None

    def row_of(index: int) -> Row:
        region, patch, voxel_ml = regions.regions[index], patches[index], scan.geometry.voxel_volume / 1000
        row, note = blank_row(region.name, scan.units), ""
        if not region.shape:
            return noted(row, "The region is empty.", region.note)
        if patch.is_empty and patch.coverage and (nearest := _nearest_voxel(scan, regions, region)):
            patch, voxel_ml = nearest, region.shape.volume_ml
            note = "The region is smaller than a voxel. The values are of the one that holds most of it."
        row |= _numbers(scan, patch, voxel_ml, threshold.of(region.name), peaks)
        if not row["coverage"]:
            note = "The region lies outside the scan."
        elif row["coverage"] < WHOLLY_COVERED:
            note = f"The scan covers only {row['coverage']:.0%} of the region, and the numbers are of that part."
        elif not row["volume_ml"]:
            note = "The region holds the centre of no voxel."
        return noted(row, note, region.note)

    return thread_map(row_of, range(len(regions)))


def _numbers(scan: Image, patch: Patch, voxel_ml: float, threshold: Threshold, peaks: np.ndarray | None) -> Row:
    """Voxels that the scan has no value for count as not covered."""
    # The values keep the scan's own type, so that the maximum is exactly its voxel's.
    drawn = patch.values(scan.data)
    is_known = np.isfinite(drawn) & (True if scan.coverage is None else patch.values(scan.coverage))
    values = drawn if is_known.all() else drawn[is_known]
    coverage = patch.coverage * (len(values) / len(drawn) if len(drawn) else 1)
    row: Row = {"volume_ml": len(values) * voxel_ml, "coverage": coverage}
    if not len(values):
        return row
    hottest, is_uptake = int(values.argmax()), may_be_uptake(scan)
    maximum, total = float(values[hottest]), float(values.sum(dtype=np.float64))
    row["mean"], row["sd"] = total / len(values), float(values.std(dtype=np.float64))
    row["min"], row["max"] = float(values.min()), maximum
    if is_uptake:
        means = sphere_means_of(scan, patch.box).T[patch.mask.T] if peaks is None else patch.values(peaks)
        row["peak"] = float(means.max(where=is_known, initial=-np.inf))
    if is_uptake or scan.modality == DOSE:
        row["total"] = total * voxel_ml
    if is_uptake or not threshold.is_relative:
        active = values[values >= np.float64(level := threshold.level(maximum))]
        row["threshold"], row["metabolic_volume_ml"] = level, len(active) * voxel_ml
        row["metabolic_total"] = float(active.sum(dtype=np.float64)) * voxel_ml if is_uptake else None
    voxel = patch.voxel(hottest if values is drawn else np.flatnonzero(is_known)[hottest])
    return merged(row, placed_at(scan.geometry.to_world(voxel)))


def _nearest_voxel(scan: Image, regions: Regions, region: Region) -> Patch | None:
    """The voxel that holds most of a region that has no voxel's centre in it."""
    assert region.shape
    points = regions.transform.map_points(region.shape.samples(_SUBVOXEL_SAMPLES_PER_AXIS))
    points = points[scan.geometry.contains(points)]
    voxels, counts = np.unique(np.rint(scan.geometry.to_voxels(points)).astype(int), axis=0, return_counts=True)
    if not 0 < len(voxels) <= _MOST_SUBVOXEL_SPAN:
        return None
    return Patch(voxels[counts.argmax()].clip(0, np.array(scan.shape) - 1), np.ones((1, 1, 1), bool), 1.0)
