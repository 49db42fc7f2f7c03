"""The orthogonal grid of a stack, from its slices' own positions. Tilt and spacing tags are never trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS, Geometry, affine_of, apply_matrix, starting_at
from medmeld.core.image import Image
from medmeld.io import limits
from medmeld.io.dicom.planes import Plane, is_dose
from medmeld.io.dicom.stacks import EVEN_GAPS
from medmeld.system.threads import thread_map

# Positions written to one decimal lie this far from a straight line.
_ROUNDING_MM = 0.11
# On a resampled grid, every slice lies at most this far from a plane.
_SNAP_MM = 0.25
_ROUNDING_COSINE = 2e-3  # Directions may be written to only three decimals.
# These are multiples of the usual gap. A single lost slice makes 2, and no protocol jumps to 4.
_GAP_ROUNDING, _LEAST_HOLE, _SURE_HOLE = 0.06, 1.5, 4
_LEAST_HOLE_THICKNESSES = 1.2  # Protocols leave up to a fifth of a slice between slices.


@dataclass(frozen=True, eq=False)
class Stacking:
    """Where a stack's slices go.

    Attributes:
        geometry: Columns, rows and planes.
        levels: The plane that each slice becomes. Those between are interpolated.
        offsets: How many columns and rows into its plane each slice starts.
    """

    geometry: Geometry
    levels: np.ndarray
    offsets: np.ndarray
    missing_slices: int
    notes: tuple[str, ...]

    @property
    def is_resampled(self) -> bool:
        return self.geometry.shape[2] != len(self.levels) or bool(self.offsets.any())


def fit_stacking(slices: Sequence[Plane]) -> Stacking:
    """The grid for slices that are in order along their normal."""
    first = slices[0]
    axes = slice_axes(first.orientation)
    pixel = np.array(first.spacing[::-1])
    local = (np.array([plane.position for plane in slices]) - first.position) @ axes
    heights, gaps = local[:, 2], np.diff(local[:, 2])
    thickness = np.array([abs(plane.header.hint("SliceThickness")) for plane in slices])
    notes = []

    step, missing = (heights[-1] / gaps.size if gaps.size else thickness[0] or 1.0), 0
    if np.abs(heights - step * np.arange(len(slices))).max() > min(_ROUNDING_MM, step / 5):
        # A planning system chooses its planes freely, and one file cannot lose any.
        is_whole = is_dose(first.header) and first.instance is slices[-1].instance
        step, missing = _finer_step(heights), 0 if is_whole else _count_missing(gaps, thickness)
        notes.append(
            f"Its slices are {gaps.min():.3g} to {gaps.max():.3g} mm apart, and are resampled to {step:.3g} mm."
        )
    if missing:
        notes.append(f"About {missing} missing slices are interpolated.")

    offsets, margin = np.zeros((len(slices), 2)), np.zeros(2)
    # Rounded cosines make a long straight stack seem to drift.
    if np.abs(local[:, :2]).max() > min(_ROUNDING_MM, pixel.min() / 2):
        if (np.ptp(local[:, :2], axis=0) > np.maximum(2 * heights[-1], pixel * first.shape[::-1])).any():
            raise MedmeldError("Its slices lie side by side and not in a stack. Export the series again.")
        offsets = local[:, :2] / pixel
        margin = np.floor(offsets.min(axis=0).round(2))
        offsets = (offsets - margin).round(2)
        tilt = math.degrees(math.atan2(np.linalg.norm(local[-1, :2]), heights[-1]))
        notes.append(f"Its slices are sheared by {tilt:.1f} degrees, and are resampled to an orthogonal grid.")

    affine = starting_at(affine_of(axes * (*pixel, step), first.position), (*margin, 0))
    columns, rows = (
        size + math.ceil(extra) for size, extra in zip(first.shape[::-1], offsets.max(axis=0), strict=True)
    )
    shape = columns, rows, round(heights[-1] / step) + 1
    limits.require_few_voxels(math.prod(shape))
    levels = np.rint(heights / step).astype(int)
    return Stacking(Geometry(shape, LPS_RAS @ affine), levels, offsets, missing, tuple(notes))


def assemble(slices: Image, stacking: Stacking) -> Image:
    """The volume of `slices`, whose third axis counts them. Uneven or sheared ones are interpolated linearly."""
    if not stacking.is_resampled:
        return replace(slices, affine=stacking.geometry.affine)
    from medmeld.space.resampler import resample_onto

    # Slices that are all but in one place share a plane, and the first is kept.
    levels, kept = np.unique(stacking.levels, return_index=True)
    columns, rows, count = stacking.geometry.shape
    data = np.empty((count, rows, columns, *slices.data.shape[3:]), slices.data.dtype).swapaxes(0, 2)
    coverage = np.empty((columns, rows, count), bool, order="F")

    def fill(plane: int) -> None:
        """From the slices below and above it, along the line that joins their first pixels."""
        *shift, place = (np.interp(plane, levels, each) for each in (*-stacking.offsets[kept].T, range(len(kept))))
        pair, grid = kept[int(place) :][:2], Geometry((columns, rows, 1), affine_of(np.eye(3), (*shift, place % 1)))
        values = slices.data.swapaxes(0, 2)[pair].swapaxes(0, 2)
        found = resample_onto(replace(slices, data=values, affine=np.eye(4), coverage=None), grid, keep_type=True)
        covered = found.coverage
        if slices.coverage is not None:
            # A voxel that is mixed with padding was not measured either.
            shares = Image(slices.coverage.T[pair].T * np.uint8(255), np.eye(4))
            covered = resample_onto(shares, grid, keep_type=True).data == 255
        data[:, :, plane], coverage[:, :, plane] = found.data[:, :, 0], covered is None or covered[:, :, 0]

    thread_map(fill, range(count), "Resampling" if count > 100 else "")
    return replace(slices, data=data, affine=stacking.geometry.affine, coverage=None if coverage.all() else coverage)


def own_grids(slices: Sequence[Plane], stacking: Stacking) -> tuple[Geometry, ...]:
    """Where each slice's pixels lie by its own header."""
    affines = np.repeat(stacking.geometry.affine[None], len(slices), axis=0)
    affines[:, :3, 3] = apply_matrix(LPS_RAS, np.array([plane.position for plane in slices]))
    return tuple(Geometry((*slices[0].shape[::-1], 1), affine) for affine in affines)


def slice_axes(orientation: Sequence[float]) -> np.ndarray:
    """The nearest rotation to the stated directions: along a row, down a column, and their normal."""
    along_row, down_column = np.reshape(orientation, (2, 3))
    left, scales, right = np.linalg.svd(np.column_stack([along_row, down_column, np.cross(along_row, down_column)]))
    if np.abs(scales - 1).max() > _ROUNDING_COSINE:
        raise MedmeldError(
            "Its ImageOrientationPatient is not two perpendicular unit vectors. Export the series again."
        )
    return (left @ right).round(12)


def _finer_step(heights: np.ndarray) -> float:
    """The largest step, no larger than the gaps, that puts a plane at every slice."""
    gaps = np.diff(heights)
    largest = min(max(gaps.min(), 2 * _SNAP_MM), np.median(gaps))
    planes = max(1, round(heights[-1] / largest))
    limits.require_within(planes, limits.MAX_FILES, "planes between its first and last slices", "Export it again.")
    while True:
        step = heights[-1] / planes
        if np.abs(heights - step * np.rint(heights / step)).max() <= _SNAP_MM:
            return step
        planes += 1


def _count_missing(gaps: np.ndarray, thickness: np.ndarray) -> int:
    """Slices lost from an even stack leave whole multiples of its gap, which no slice's thickness covers."""
    usual = np.sort(gaps)[(gaps.size - 1) // 2]
    multiples = gaps / usual
    is_whole = np.abs(multiples - np.rint(multiples)) < _GAP_ROUNDING
    is_hole = (multiples > _LEAST_HOLE) & (is_whole.all() | (multiples > _SURE_HOLE))
    is_hole &= gaps > _LEAST_HOLE_THICKNESSES * (thickness[:-1] + thickness[1:]) / 2
    # Three equal gaps in a row are a change of spacing by design.
    is_steady = np.abs(np.diff(gaps)) < EVEN_GAPS * gaps[1:]
    for start in np.flatnonzero(is_steady[:-1] & is_steady[1:]):
        is_hole[start : start + 3] = False
    return int(np.rint(multiples[is_hole] - 1).sum())
