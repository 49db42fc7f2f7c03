"""SISCOM: two scans of a brain, each scaled by its own brain, subtracted, and read against the noise that is left."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, signal, stats

from medmeld.core.body import bulk_value
from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.core.image import Image
from medmeld.space.resampler import resample_onto
from medmeld.space.transforms import Transform

# A sum over a ball of a focus's own size lifts it farthest above the noise. This one holds 20 ml.
_FOCUS_RADIUS_MM = 17
_FINEST_MM = 3  # Finer voxels add nothing after that smoothing.
_BRAIN_SHARE = 0.45  # White matter beside the cortex is above this share of the bulk, and the scalp below.
_LEAST_BRAIN_ML = 100
_FOCAL_Z = 3.5  # A focus beyond this must not pull the scale towards itself.
_FITS = 3
_LEAST_NOISE = 0.01  # Two copies of one scan have no noise, so this share of the brain's mean stands in.


@dataclass(frozen=True, eq=False)
class Subtraction:
    """The difference between two scans of a brain.

    Attributes:
        z: The smoothed difference in standard deviations, in the first scan's world. It is 0 outside `brain`.
        scales: What each scan was divided by.
        roughness: The variance of the slope of `z`, per square millimetre.
    """

    z: Image
    brain: np.ndarray
    scales: tuple[float, float]
    roughness: float

    def chance(self, z: float) -> float:
        """How often noise alone reaches this far, either way, anywhere in the brain (Worsley et al. 1996)."""
        volume = np.count_nonzero(self.brain) * self.z.geometry.voxel_volume
        half_area = 2 * math.pi * (3 * volume / (4 * math.pi)) ** (2 / 3)
        scale = self.roughness / (2 * math.pi)
        peaks = volume * scale**1.5 * (z * z - 1) + half_area * scale * abs(z)
        return -math.expm1(-2 * max(peaks, 0) * stats.norm.pdf(z))


def subtract(before: Image, after: Image, transform: Transform) -> Subtraction:
    """`transform` leads from the first scan's world to the second's."""
    grid = before.geometry.reduced(np.maximum(np.rint(_FINEST_MM / before.geometry.spacing), 1).astype(int))
    images = resample_onto(before, grid), resample_onto(after, grid, transform)
    is_known = np.all([np.ones(grid.shape, bool) if each.coverage is None else each.coverage for each in images], 0)
    first, second = (np.nan_to_num(image.data) * is_known for image in images)
    brain = _brain(first / (bulk_value(first, grid) or 1) + second / (bulk_value(second, grid) or 1), grid) & is_known
    if np.count_nonzero(brain) * grid.voxel_volume < 1000 * _LEAST_BRAIN_ML:
        raise MedmeldError("The two scans share too little of a brain to be subtracted. Check that both show one.")
    scales = float(first[brain].mean()), float(second[brain].mean())
    first, second = first / scales[0], second / scales[1]

    level = (first + second) / 2
    difference, gain = _without_misfit(second - first, level, grid, brain)

    # Counts have a variance in proportion to their mean. Only the brain is summed, so that its edge is no noisier.
    ball = _ball(grid)
    variance = signal.fftconvolve(level.clip(0) * brain, ball**2, "same")[brain]
    scores = signal.fftconvolve(difference, ball, "same")[brain] / np.sqrt(variance.clip(min=1e-6))
    noise = max(float(stats.median_abs_deviation(scores, scale="normal")), _LEAST_NOISE)
    z = np.zeros(grid.shape, np.float32)
    z[brain] = (scores - np.median(scores)) / noise
    inner = ndimage.binary_erosion(brain)
    roughness = np.mean([slope[inner].var() for slope in np.gradient(z.clip(-_FOCAL_Z, _FOCAL_Z), *grid.spacing)])
    image = replace(images[0], data=z, modality="", units="z", notes=(), coverage=None, source=None)
    return Subtraction(image, brain, (scales[0], scales[1] * gain), float(roughness))


def _smoothed(values: np.ndarray, grid: Geometry) -> np.ndarray:
    return ndimage.gaussian_filter(values, _FINEST_MM / grid.spacing, mode="nearest")


def _ball(grid: Geometry) -> np.ndarray:
    """Weights of 1 inside it, with an edge as soft as the finest detail."""
    axes = (np.arange(-reach, reach + 1) * step for step in grid.spacing for reach in [1.5 * _FOCUS_RADIUS_MM // step])
    distances = np.linalg.norm(np.meshgrid(*axes, indexing="ij"), axis=0)
    return stats.norm.sf(distances, _FOCUS_RADIUS_MM, _FINEST_MM).astype(np.float32)


def _brain(uptake: np.ndarray, grid: Geometry) -> np.ndarray:
    smooth = _smoothed(uptake, grid)
    pieces = ndimage.label(smooth > _BRAIN_SHARE * bulk_value(smooth, grid))[0]
    sizes = np.bincount(pieces[pieces > 0], minlength=2)
    return ndimage.binary_fill_holes(pieces == sizes[1:].argmax() + 1)


def _without_misfit(
    difference: np.ndarray, level: np.ndarray, grid: Geometry, brain: np.ndarray
) -> tuple[np.ndarray, float]:
    """The brain's difference, less what a small shift, turn, blur or gain would explain; and that gain."""
    slopes = np.gradient(_smoothed(level, grid), *grid.spacing)
    blur = np.sum([np.gradient(slope, grid.spacing[axis], axis=axis) for axis, slope in enumerate(slopes)], axis=0)
    shifts, voxels = np.column_stack([slope[brain] for slope in slopes]), np.argwhere(brain)
    turns = np.cross((voxels - voxels.mean(axis=0)) * grid.spacing, shifts)
    design, values = np.column_stack([_smoothed(level, grid)[brain], shifts, turns, blur[brain]]), difference[brain]
    left, is_plain = np.zeros_like(difference), np.ones(len(values), bool)
    for _ in range(_FITS):
        weights = np.linalg.lstsq(design[is_plain], values[is_plain])[0]
        left[brain] = values - np.einsum("ni,i->n", design, weights)
        smooth = _smoothed(left, grid)[brain]
        is_plain = np.abs(smooth) <= _FOCAL_Z * np.quantile(np.abs(smooth), 0.683)
    return left, 1 + float(weights[0])
