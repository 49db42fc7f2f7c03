"""The numbers of one region on one scan."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import DOSE, Image
from medmeld.measuring.peak import sphere_means, sphere_weights
from medmeld.regions.patch import Patch

Row = dict[str, Any]

VALUE_KEYS = ("mean", "sd", "min", "max", "peak", "total", "threshold", "metabolic_volume_ml", "metabolic_total")
PLACE_KEYS = ("max_r_mm", "max_a_mm", "max_s_mm")


@dataclass(frozen=True)
class Threshold:
    """The least value that counts as active: a share of the maximum, or a value in the scan's units.

    Attributes:
        raised: By name, the share of each spot that had to be cut higher.
    """

    value: float = 0.41  # of the maximum, as the EANM's guideline for FDG recommends
    is_relative: bool = True
    raised: Mapping[str, float] = field(default_factory=dict, compare=False)

    @classmethod
    def parse(cls, given: float | str | None) -> "Threshold":
        """From `2.5` or `"50%"`. `None` is 41%."""
        if given is None:
            return cls()
        match = re.fullmatch(r"(-?\d*[.]?\d+(?:e[-+]?\d+)?|\d+,\d\d?)\s*(%?)", str(given).strip())
        value = float(match[1].replace(",", ".")) if match else math.nan
        if not match or not math.isfinite(value) or (match[2] and not 0 < value <= 100):
            raise MedmeldError(
                f"Cannot read the threshold {given!r}. Write a value such as 2.5, or a share such as 50%."
            )
        return cls(value / 100, True) if match[2] else cls(value, False)

    def of(self, region: str) -> "Threshold":
        return Threshold(self.raised[region]) if region in self.raised else self

    def level(self, maximum: float) -> float:
        return self.value * maximum if self.is_relative else self.value


def statistics(scan: Image, patch: Patch, threshold: Threshold, peaks: np.ndarray | None = None) -> Row:
    """The volume, the values and the coverage. Voxels that the scan has no value for count as not covered.

    `peaks` is `sphere_means_of` the whole scan, for regions that are scattered all over it.
    """
    # The scan's own type, so that the maximum is exactly its voxel's.
    drawn = patch.values(scan.data)
    is_known = np.isfinite(drawn) & (True if scan.coverage is None else patch.values(scan.coverage))
    values = drawn if is_known.all() else drawn[is_known]
    voxel_ml = scan.geometry.voxel_volume / 1000
    row: Row = {"volume_ml": len(values) * voxel_ml, **dict.fromkeys(VALUE_KEYS + PLACE_KEYS)}
    row["coverage"] = patch.coverage * (len(values) / len(drawn) if len(drawn) else 1)
    if not len(values):
        return row

    hottest = int(values.argmax())
    maximum, total = float(values[hottest]), float(values.sum(dtype=np.float64))
    place = scan.geometry.to_world(patch.voxel(hottest if values is drawn else np.flatnonzero(is_known)[hottest]))
    row |= {"mean": total / len(values), "max": maximum, **dict(zip(PLACE_KEYS, place.round(2).tolist(), strict=True))}
    row |= {"sd": float(values.std(dtype=np.float64)), "min": float(values.min())}
    is_uptake = may_be_uptake(scan)
    if is_uptake:
        means = sphere_means_of(scan, patch.box).T[patch.mask.T] if peaks is None else patch.values(peaks)
        row["peak"] = float(means.max(where=is_known, initial=-np.inf))
    if is_uptake or scan.modality == DOSE:
        row["total"] = total * voxel_ml
    if is_uptake or not threshold.is_relative:
        row["threshold"] = threshold.level(maximum)
        active = values[values >= np.float64(row["threshold"])]
        row["metabolic_volume_ml"] = len(active) * voxel_ml
        if is_uptake:
            row["metabolic_total"] = float(active.sum(dtype=np.float64)) * voxel_ml
    return row


def may_be_uptake(scan: Image) -> bool:
    """A peak, a total and a metabolic volume are defined for a tracer. Hounsfield units do not even start at 0."""
    return scan.is_functional or not (scan.modality or scan.units in ("HU", "Gy") or scan.inference.is_structural)


def sphere_means_of(scan: Image, box: Sequence[slice]) -> np.ndarray:
    """For each voxel of a box, the mean of the measured voxels in the sphere about it."""
    weights = sphere_weights(scan.spacing)
    reach = np.array(weights.shape) // 2
    first, stop = np.array([(side.start, side.stop) for side in box[::-1]]).T + np.array([-reach, reach])
    start, end = np.maximum(first, 0), np.minimum(stop, scan.shape[::-1])
    source, target = tuple(map(slice, start, end)), tuple(map(slice, start - first, end - first))
    padded = np.full(stop - first, np.nan, np.float32)
    padded[target] = scan.data.T[source]
    if scan.coverage is not None:
        padded[target][~scan.coverage.T[source]] = np.nan
    known = np.isfinite(padded)
    if known.all():
        return sphere_means(padded, weights).T
    padded[~known] = 0
    return (sphere_means(padded, weights) / sphere_means(known.astype(np.float32), weights).clip(min=1e-9)).T
