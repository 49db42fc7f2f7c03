"""A region's row of numbers, and the definitions behind them: the threshold, and the peak of PERCIST and the EANM."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, TypedDict, cast

import cv2
import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.core.image import Image

VALUE_KEYS = ("mean", "sd", "min", "max", "peak", "total", "threshold", "metabolic_volume_ml", "metabolic_total")
PLACE_KEYS = ("max_r_mm", "max_a_mm", "max_s_mm")
_RADIUS_MM = (3 * 1000 / (4 * math.pi)) ** (1 / 3)  # The peak is the highest mean in a sphere of 1 ml.
_COLUMNS = 200  # With this many across the sphere, a voxel's share is right to a thousandth of it.
_WIDEST_VOXEL_DIAMETERS = 10  # A wider voxel, from a wrong header, gets no more columns.

# This is any kind of row, for code that goes through its columns by name.
Columns = Mapping[str, Any]


class Row(TypedDict, total=False):
    """What cannot be measured is `None`. Every row has the keys up to `note`, and the rest where they apply."""

    region: str
    volume_ml: float
    mean: float | None
    sd: float | None
    min: float | None
    max: float | None
    peak: float | None
    total: float | None
    threshold: float | None
    metabolic_volume_ml: float | None
    metabolic_total: float | None
    units: str
    max_r_mm: float | None
    max_a_mm: float | None
    max_s_mm: float | None
    coverage: float | None
    note: str
    frame: int
    start_s: float | None
    duration_s: float | None
    corrected_mean: float | None
    suvr: float | None
    suvr_max: float | None
    suvr_peak: float | None
    corrected_suvr: float | None
    structure: str | None
    side: Literal["left", "right"] | None
    asymmetry: float | None
    corrected_asymmetry: float | None
    alignment_error_mm: float | None
    volume_change: float | None


def blank_row(region: str, units: str, note: str = "") -> Row:
    start = {"region": region, "volume_ml": 0.0, **dict.fromkeys(VALUE_KEYS), "units": units}
    return merged(start, dict.fromkeys((*PLACE_KEYS, "coverage")), {"note": note})


def merged(*parts: Columns) -> Row:
    return cast(Row, {key: value for part in parts for key, value in part.items()})


def noted(row: Row, *notes: str) -> Row:
    return row | {"note": " ".join(filter(None, (row["note"], *notes)))}


def place_of(row: Columns) -> np.ndarray:
    """The place of a row's maximum, which is NaN if it has none."""
    return np.array([row.get(key) for key in PLACE_KEYS], float)


def nearest_voxel(grid: Geometry, points: np.ndarray) -> np.ndarray:
    return np.rint(grid.to_voxels(points)).astype(int).clip(0, np.array(grid.shape) - 1)


def placed_at(point: np.ndarray) -> Columns:
    return dict(zip(PLACE_KEYS, point.round(2).tolist(), strict=True))


@dataclass(frozen=True)
class Threshold:
    """The least value that counts as active: a share of the maximum, or a value in the scan's units.

    Attributes:
        raised: By name, the share of each spot that had to be cut higher.
    """

    value: float = 0.41  # The EANM's guideline for FDG recommends this share.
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
        return _sphere_means(padded, weights).T
    padded[~known] = 0
    return (_sphere_means(padded, weights) / _sphere_means(known.astype(np.float32), weights).clip(min=1e-9)).T


@lru_cache(maxsize=8)
def sphere_weights(spacing: tuple[float, ...]) -> np.ndarray:
    """`(k, j, i)`: each voxel's share of a sphere about the middle one."""
    reach = [math.ceil(_RADIUS_MM / step - 0.5) for step in spacing]
    # The sphere is cut into thin columns, each of which lies in one row and column, and is shared out exactly.
    parts = [math.ceil(_COLUMNS * min(step / (2 * _RADIUS_MM), _WIDEST_VOXEL_DIAMETERS)) for step in spacing[:2]]
    x, y = (
        ((np.arange((2 * count + 1) * part) + 0.5) / part - count - 0.5) * step
        for count, part, step in zip(reach, parts, spacing, strict=False)
    )
    half = np.sqrt(np.maximum(_RADIUS_MM**2 - x**2 - y[:, None] ** 2, 0))
    faces = (np.arange(-reach[2], reach[2] + 2) - 0.5) * spacing[2]
    below = [np.clip(face, -half, half).reshape(-1, parts[1], 2 * reach[0] + 1, parts[0]).sum((1, 3)) for face in faces]
    weights = np.diff(below, axis=0)
    return (weights / weights.sum()).astype(np.float32)


def _sphere_means(padded: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean about each voxel of `(k, j, i)` that lies at least the sphere's reach from every face."""
    depth, rows, columns = (size // 2 for size in weights.shape)
    count = len(padded) - 2 * depth

    def across(planes: np.ndarray, level: int) -> np.ndarray:
        # The planes are filtered as one tall picture. What runs over from one to the next lands in the margin.
        return cv2.filter2D(planes.reshape(-1, planes.shape[2]), -1, weights[level]).reshape(planes.shape)

    means = across(padded[depth : depth + count], depth)
    for level in range(depth):
        means += across(padded[level : level + count] + padded[2 * depth - level :][:count], level)
    return means[:, rows : means.shape[1] - rows, columns : means.shape[2] - columns]
