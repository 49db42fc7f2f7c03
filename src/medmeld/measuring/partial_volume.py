"""Undoing a scanner's blur, given regions that are each taken to be uniform.

The geometric transfer matrix (Rousset et al., 1998) is used in its symmetric form (Sattarivand et al., 2012): the
regions' values are those which, blurred, fit the scan's own voxels by least squares.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import ndimage, sparse

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry, apply_matrix
from medmeld.core.image import Image
from medmeld.io.volumes.template import in_space_of
from medmeld.regions.patch import Patch
from medmeld.regions.region import Regions
from medmeld.registration.kernels import correlate, interpolate
from medmeld.space.resampler import resample_onto
from medmeld.space.transforms import IDENTITY, Affine, Transform
from medmeld.system.threads import thread_map
from medmeld.tissue.morphology import distance_to

_DEVIATIONS_PER_FWHM = math.sqrt(8 * math.log(2))
_CELLS_PER_FWHM = 2.5  # Regions are drawn in cells at least this fine, as long as they can be afforded.
_MOST_CELLS = 30_000_000  # They take about 400 MB.
_MOST_COMPARTMENTS = 2000  # The time to solve for them grows with the cube of their number.
_REACH_DEVIATIONS = 3.5
_MARGIN_FWHM = 2.5  # The margin holds the voxels that are fitted, and what they see in turn.
_POINTS_PER_SIDE = 8  # These follow the box through a deformation.
_LEAST_SHARE = 1e-3  # A compartment that gives less of a voxel's value is left out of its equation.
_FITTED_SHARE = 0.02  # Voxels that have less than this from the regions say nothing about them.
_SHELL_MM = 5.0  # Fluid and bone over a brain are about this deep, and so is the scalp.
_SHELLS = 3
_DARK_SHARE = 0.3  # Fluid, bone and air lie below this share of the anatomical scan's median in the regions.
_LEAST_SEEN = 0.25  # With less of its signal in the scan, a region cannot be told from its neighbours.


class TransferMatrix:
    """How much of each compartment every voxel of a scan sees.

    A compartment is the part that some regions have in common, so regions may overlap. What lies around them is in
    the model too, in shells, each of which an anatomical scan splits into dark and bright.

    Args:
        scan: Its grid is that of every time point to be corrected.
        regions: In the scan's world.
        fwhm_mm: The scan's resolution, with any smoothing of its reconstruction.
        anatomy: An MRI or CT.
        to_anatomy: From the scan's world to that of `anatomy`.
    """

    def __init__(
        self,
        scan: Image,
        regions: Regions,
        fwhm_mm: float,
        anatomy: Image | None = None,
        to_anatomy: Transform = IDENTITY,
    ) -> None:
        self._regions, self._shown_on, self._to_scan = regions, anatomy or scan, to_anatomy.inverse()
        as_drawn, deviation_mm = replace(regions, transform=IDENTITY), fwhm_mm / _DEVIATIONS_PER_FWHM
        cells = _cells(as_drawn, fwhm_mm)
        compartments, self._members = _compartments(as_drawn.patches(cells), cells.shape)
        kernels = [_gaussian(deviation_mm / step) for step in cells.spacing]
        from_cells = Affine(cells.affine).then(regions.transform)
        self._voxels, positions = _voxels_near(compartments > 0, kernels, scan.geometry, from_cells)
        on_cells = anatomy and resample_onto(anatomy, cells, regions.transform.then(to_anatomy), order=range(3))
        _add_surroundings(compartments, cells, on_cells)
        self._sizes = np.bincount(compartments.ravel())[1:] * cells.voxel_volume / scan.geometry.voxel_volume
        self._shares = _shares(compartments, kernels, positions)

    def means(self, scan: Image) -> list[float | None]:
        """The corrected mean of each region; `None` if the scan sees too little of it."""
        return self._means(*self._solve(scan))

    def corrected(self, scan: Image) -> Image:
        """The region-based voxel-wise correction (Thomas et al., 2011), on the anatomy's grid; 0 outside the regions.

        Each region has its corrected mean, times the ratio of the scan to what the model expects of it there.
        """
        onto, (values, seen) = self._shown_on, self._solve(scan)
        expected, ratios = self._shares @ values.clip(0), np.zeros(scan.shape, np.float32)
        ratios.put(self._voxels, self._measured(scan) / np.where(expected > 0, expected, np.inf))
        ratio = resample_onto(Image(ratios, scan.affine), onto.geometry, self._to_scan).data
        patches = self._regions.moved(self._to_scan, onto).patches(onto.geometry)
        uniform, means = np.zeros_like(ratio), self._means(values, seen)
        # Where regions overlap, the smaller one is the more particular.
        for index in np.argsort([-np.count_nonzero(patch.mask) for patch in patches]):
            uniform[patches[index].box][patches[index].mask] = max(means[index] or 0, 0)
        return in_space_of(onto, Image(ratio * uniform, onto.affine, scan.modality, scan.units))

    def _measured(self, scan: Image) -> np.ndarray:
        voxels = np.unravel_index(self._voxels, scan.shape)
        values = scan.data[voxels].astype(float)
        return values if scan.coverage is None else np.where(scan.coverage[voxels], values, np.nan)

    def _solve(self, scan: Image) -> tuple[np.ndarray, np.ndarray]:
        """The value of each compartment, and the part of its signal that was measured, in voxels."""
        measured = self._measured(scan)
        shares = self._shares[np.isfinite(measured)].astype(float)
        normal, sums = (shares.T @ shares).toarray(), shares.T @ measured[np.isfinite(measured)]
        return np.linalg.lstsq(normal, sums)[0], shares.sum(axis=0)

    def _means(self, values: np.ndarray, seen: np.ndarray) -> list[float | None]:
        return [
            float(np.average(values[members], weights=seen[members]))
            if seen[members].sum() > _LEAST_SEEN * self._sizes[members].sum()
            else None
            for members in self._members
        ]


def _cells(regions: Regions, fwhm_mm: float) -> Geometry:
    """A box around the regions on the lattice that they were drawn on, since any other would move their borders."""
    shapes = [region.shape for region in regions if region.shape]
    if not shapes:
        raise MedmeldError("Every region is empty, so there is nothing to correct.")
    lattice = Geometry((1, 1, 1), shapes[0].affine)
    corners = [apply_matrix(shape.affine, np.array(list(product(*shape.bounds.T)))) for shape in shapes]
    voxels, margin = lattice.to_voxels(np.concatenate(corners)), _MARGIN_FWHM * fwhm_mm / lattice.spacing
    first = np.floor(voxels.min(axis=0) - margin)
    sizes = np.ceil(voxels.max(axis=0) + margin) + 1 - first
    steps = 1 / np.ceil(lattice.spacing * _CELLS_PER_FWHM / fwhm_mm)
    while np.prod(sizes / steps) > _MOST_CELLS:
        steps[np.argmin(steps * lattice.spacing)] *= 2
    parts = np.diag([*steps, 1.0])
    parts[:3, 3] = np.minimum(steps - 1, 0) / 2
    return Geometry(np.ceil(sizes / steps), lattice.cropped(first, sizes).affine @ parts)


def _compartments(patches: Sequence[Patch], shape: tuple[int, ...]) -> tuple[np.ndarray, list[np.ndarray]]:
    """A number from 1 for each set of regions that share a cell, and for each region its numbers less 1."""
    compartments, owners = np.zeros(shape, np.int32), [frozenset[int]()]
    for index, patch in enumerate(patches):
        before = compartments[patch.box][patch.mask]
        renumbered = np.zeros(len(owners), np.int32)
        for number in np.flatnonzero(np.bincount(before)):
            renumbered[number] = len(owners)
            owners.append(owners[number] | {index})
        compartments[patch.box][patch.mask] = renumbered[before]
        if len(owners) > _MOST_COMPARTMENTS:
            raise MedmeldError(
                f"At most {_MOST_COMPARTMENTS} regions and overlaps can be corrected together. Merge some."
            )
    members = [np.flatnonzero([index in each for each in owners[1:]]) for index in range(len(patches))]
    return compartments, members


def _add_surroundings(compartments: np.ndarray, cells: Geometry, anatomy: Image | None) -> None:
    is_drawn = compartments > 0
    depth = distance_to(is_drawn, (_SHELLS - 1) * _SHELL_MM * 1.01, cells.spacing.tolist())
    around = np.digitize(depth, _SHELL_MM * np.arange(1, _SHELLS)).astype(np.int32)
    if anatomy is not None and is_drawn.any():
        values = anatomy.data - np.float32(anatomy.background)
        around += _SHELLS * (values > _DARK_SHARE * np.median(values[is_drawn]))
    np.copyto(compartments, around + compartments.max() + 1, where=~is_drawn)


def _gaussian(deviation: float) -> np.ndarray:
    reach = math.ceil(_REACH_DEVIATIONS * deviation)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    return weights / weights.sum()


def _blurred_at(mask: np.ndarray, kernels: list[np.ndarray], positions: np.ndarray) -> np.ndarray:
    for axis, kernel in enumerate(kernels):
        mask = correlate(mask, kernel, axis)
    return interpolate(mask, np.ascontiguousarray(positions, np.float32))[0]


def _voxels_near(
    is_drawn: np.ndarray, kernels: list[np.ndarray], grid: Geometry, from_cells: Transform
) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the scan's voxels that see some region, and `(3, n)` where they lie among the cells."""
    to_voxels = from_cells.then(Affine(grid.affine).inverse())
    reached = to_voxels.map_points(Geometry(is_drawn.shape, np.eye(4)).lattice(_POINTS_PER_SIDE))
    first, stop = (ends.clip(0, grid.shape).astype(int) for ends in (reached.min(axis=0), reached.max(axis=0) + 1))
    voxels = np.indices(stop - first, np.int32).reshape(3, -1).T + first.astype(np.int32)
    positions = to_voxels.inverse().map_points(voxels).T
    near = np.flatnonzero(_blurred_at(is_drawn, kernels, positions) > _FITTED_SHARE)
    near = near[np.argsort(positions[0, near])]
    return np.ravel_multi_index(tuple(voxels[near].T), grid.shape), positions[:, near].astype(np.float32)


def _shares(compartments: np.ndarray, kernels: list[np.ndarray], positions: np.ndarray) -> sparse.csr_array:
    """`(voxels, compartments)`: each one, blurred in its own box, at positions that rise along the first axis."""
    reach, boxes = np.array([len(kernel) // 2 for kernel in kernels]), ndimage.find_objects(compartments)

    def column(index: int) -> tuple[np.ndarray, np.ndarray]:
        if not (box := boxes[index]):
            return np.empty(0, np.int32), np.empty(0, np.float32)
        first, stop = ([side.start for side in box] - reach).clip(0), [side.stop for side in box] + reach
        low, high = np.searchsorted(positions[0], np.array([first[0], stop[0]], np.float32))
        is_inside = (positions[:, low:high] >= first[:, None]) & (positions[:, low:high] < stop[:, None])
        rows = low + np.flatnonzero(is_inside.all(axis=0))
        mask = compartments[*map(slice, first, stop)] == index + 1
        shares = _blurred_at(mask, kernels, positions[:, rows] - first[:, None])
        return rows[shares > _LEAST_SHARE].astype(np.int32), shares[shares > _LEAST_SHARE]

    rows, shares = zip(*thread_map(column, range(len(boxes))), strict=True)
    entries = np.concatenate(shares), np.concatenate(rows), np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return sparse.csc_array(entries, (positions.shape[1], len(boxes))).tocsr()
