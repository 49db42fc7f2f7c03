"""Turning a scan of any modality and size into something that can be matched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from medmeld.core.blocks import block_mean
from medmeld.core.geometry import Geometry
from medmeld.core.image import AIR_HU, LABELS, Image
from medmeld.registration.kernels import gaussian, interpolate, to_positions
from medmeld.space.layout import in_kernel_layout, measured_values
from medmeld.space.resampler import resample_onto

BODY_THRESHOLD = 0.05  # Noise in the air stays below this normalised intensity.
_SMOOTHING_CELLS = 0.6  # With a deviation of a little over half a cell, nothing aliases.
_AIR_SHARE = 0.1  # Scatter and noise stay below this share of the body's median.
_BODY_SHARE_OF_MEAN = 0.25  # This makes a first, rough cut between air and body.
_PADDING_HU = -1500  # Scanners fill the corners around a CT's circle with values below this.
_OUTLIER_SHARE = 0.001  # Metal or an injection site may fill this share of the voxels at either end of the scale.
_ROUNDING_UP = 0.4  # A block may be this share of a voxel wider than its cell.
_CELL_GROWTH = 1.1  # A cell grows by this factor until it is affordable.

# Samples, which give a statistic to about 1% in a time that does not grow with the scan.
_INTENSITY_SAMPLES = 50_000
_GRADIENT_SAMPLES = 10_000
_SAMPLES_PER_AXIS = 32

_QUANTILES = 65  # These are the knots of the equalising curve.
_CURVE_STEPS = 2**14  # Its lookup table is small enough for int16 to index.


@dataclass(frozen=True, eq=False)
class Normalised:
    """A scan at one resolution. `intensities` are float32 from 0, for air, to 1."""

    intensities: np.ndarray
    geometry: Geometry

    @cached_property
    def to_voxels(self) -> np.ndarray:
        return np.linalg.inv(self.geometry.affine)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The intensities at points `(n, 3)` of the world."""
        return interpolate(self.intensities, to_positions(self.to_voxels, points.T.copy()))[0]

    def gradients(self, voxels: np.ndarray) -> np.ndarray:
        """Of the intensities per millimetre, along the world's axes, at whole voxels `(n, 3)`."""
        values, last = self.intensities, np.array(self.geometry.shape) - 1
        differences = [
            values[*np.minimum(voxels + step, last).T] - values[*np.maximum(voxels - step, 0).T]
            for step in np.eye(3, dtype=int)
        ]
        return np.einsum("in,ij->nj", differences, self.to_voxels[:3, :3] / 2)

    @cached_property
    def mean_gradient(self) -> float:
        """Its size inside the body. An edge counts in full only if it is well above this."""
        voxels = np.random.default_rng(0).integers(self.geometry.shape, size=(_GRADIENT_SAMPLES, 3))
        sizes = np.linalg.norm(self.gradients(voxels), axis=1)
        return float(sizes.sum() / (np.count_nonzero(sizes) + 1)) + 1e-6


def scalar_volume(image: Image) -> Image:
    """A scan as one finite value a voxel, in the kernels' layout."""
    values, measured = measured_values(image)
    values = values.mean(axis=3, dtype=np.float32) if image.is_colour else values
    laid_out = replace(in_kernel_layout(values, image.voxel_to_world), modality=image.modality, units=image.units)
    if measured is None:
        return laid_out
    coverage = resample_onto(Image(measured, image.voxel_to_world, LABELS), laid_out.geometry, order=range(3))
    return replace(laid_out, coverage=coverage.data)


def crop(scan: Image, first: np.ndarray, stop: np.ndarray) -> Image:
    box = tuple(map(slice, first, stop))
    coverage = None if scan.coverage is None else scan.coverage[box]
    return replace(
        scan, data=scan.data[box], affine=scan.geometry.cropped(first, stop - first).affine, coverage=coverage
    )


def cropped_around(scan: Image, points: np.ndarray, margin_mm: float) -> Image:
    """The part of a scan around some points."""
    voxels, margin = scan.geometry.to_voxels(points), margin_mm / scan.geometry.spacing + 2
    first = np.floor(voxels.min(axis=0) - margin).clip(0, np.array(scan.shape) - 2).astype(int)
    stop = np.ceil(voxels.max(axis=0) + margin).clip(first + 2, scan.shape).astype(int)
    return crop(scan, first, stop)


def unmeasured(scan: Image) -> Image | None:
    """Where a scalar volume has no data, if anywhere."""
    holes = None if scan.coverage is None else ~scan.coverage
    if scan.units == "HU" and scan.data[:: len(scan.data) // 8 + 1].min() < _PADDING_HU:
        holes = scan.data < _PADDING_HU if holes is None else holes | (scan.data < _PADDING_HU)
    return None if holes is None else Image(holes, scan.affine)


def body_width_mm(scan: Image) -> float:
    """The middle side of a box with the body's moments, so that a slab is measured by its face."""
    steps = np.array(scan.shape) // _SAMPLES_PER_AXIS + 1
    sample = above_air(scan.data[:: steps[0], :: steps[1], :: steps[2]].astype(np.float32))
    points = scan.geometry.to_world(steps * np.argwhere(sample >= _BODY_SHARE_OF_MEAN * sample.mean()))
    return float(np.sqrt(12 * abs(np.linalg.eigvalsh(np.cov(points.T, bias=True))[1])))


def affordable_cell(cell_mm: float, scans: Sequence[Image], most_voxels: Sequence[int]) -> float:
    """The cell, no smaller than `cell_mm`, at which no scan has more voxels than its limit."""
    limits = list(zip(scans, most_voxels, strict=True))
    while any(np.prod(scan.shape // _factors(scan, cell_mm)) > most for scan, most in limits):
        cell_mm *= _CELL_GROWTH
    return cell_mm


def shrink(scan: Image, cell_mm: float) -> Image:
    """Means over the whole blocks of voxels that are about `cell_mm` wide."""
    factors = _factors(scan, cell_mm)
    data = np.ascontiguousarray(block_mean(scan.data[*map(slice, scan.shape // factors * factors)], factors))
    return replace(scan, data=data, affine=scan.geometry.reduced(factors).affine, coverage=None)


def normalise(scan: Image, cell_mm: float, *, equalising: float = 0.5) -> Normalised:
    """Smooth a scan for cells of this size, and spread the body's values over 0 to 1.

    `equalising` runs from 0, for a linear scale, to 1, for a flat histogram. A linear one would be spent on bone
    or a hot tumour, and a flat one on noise.
    """
    deviations = _SMOOTHING_CELLS * cell_mm / scan.geometry.spacing
    smooth = gaussian(above_air(scan.data), deviations)
    return Normalised(_equalised(smooth, equalising), scan.geometry)


def above_air(data: np.ndarray) -> np.ndarray:
    """Values counted from air. Scanners pad a CT's circle with values far below it."""
    lowest, highest = np.quantile(_sample(data), [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE])
    return (data - np.float32(max(lowest, AIR_HU) if highest > AIR_HU else lowest)).clip(0)


def _factors(scan: Image, cell_mm: float) -> np.ndarray:
    return np.clip(np.floor(cell_mm / scan.geometry.spacing + _ROUNDING_UP), 1, scan.shape).astype(int)


def _sample(data: np.ndarray) -> np.ndarray:
    flat = data.reshape(-1)
    if flat.size < _INTENSITY_SAMPLES:
        return flat
    return flat[np.random.default_rng(0).integers(flat.size, size=_INTENSITY_SAMPLES)]


def _equalised(data: np.ndarray, equalising: float) -> np.ndarray:
    """Noise and scatter in the air get no share of the scale."""
    sample = _sample(data)
    air = _AIR_SHARE * np.median(sample[sample >= _BODY_SHARE_OF_MEAN * sample.mean()])
    quantiles = np.quantile(np.append(sample[sample > air], air), np.linspace(0, 1 - _OUTLIER_SHARE, _QUANTILES))
    knots, first = np.unique(quantiles, return_index=True)
    if len(knots) < 2:
        return np.zeros_like(data)
    shares = np.diff(knots) ** (1 - equalising) * np.diff(first, append=_QUANTILES)[1:] ** equalising
    curve = np.interp(np.linspace(knots[0], knots[-1], _CURVE_STEPS), knots, np.cumsum([0, *shares]) / shares.sum())
    steps = (data - np.float32(knots[0])) * np.float32((len(curve) - 1) / (knots[-1] - knots[0]))
    return curve.astype(np.float32)[steps.clip(0, len(curve) - 1, out=steps).astype(np.int16)]
