"""Where the body lies in a scan, and whether it is a head. Registration, windows and the opening view all ask here.

Whatever the modality, a head ends above in a dome of a skull's size, while a limb or a trunk runs through the scan.
So the outline decides, in millimetres, and what lies inside it may have any contrast.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from medmeld.core.blocks import block_mean
from medmeld.core.geometry import Geometry, affine_of
from medmeld.core.image import Image

Part = Literal["head", "body", "unknown"]

_CELL_MM, _MOST_CELLS = 4.0, 400_000  # This shows an outline, and takes milliseconds.
_SKIN_HU = -300  # This lies between lung and fat.
_FAT_HU = -50
_AIR_QUANTILE = 0.02
_BULK_ML = 300  # A newborn's brain is larger, and a bladder, the striata and most tumours are smaller.
_BULK_SHARE = 0.25  # In a small field, the bulk is this share of it.
_SKIN_SHARE = 0.2  # Noise and scatter in the air stay below this share of the bulk's value.

_BROW_DEPTH = 0.9  # The brow lies this many of the head's radii below its top.
_WIDEST_WITHIN_MM = 100  # A head is at its widest this near to its top.
_FEWEST_SECTIONS, _FEWEST_POINTS = 4, 30  # An ellipsoid has nine terms to fit.

_SEMI_AXES_MM = (32, 125)  # These are the height of a newborn's brain and the length of a large head.
_MOST_ELONGATION = 2.0  # This is the longest semi-axis over the shortest.
_LEAST_LENGTH = 0.9  # This is a share of the height, which a part of a dome gives only roughly.
# These shares of the radius are for none and all of the dome in view: a short stretch of limb is nearly an ellipsoid.
_MOST_MISFIT = (0.04, 0.06)
_LEAST_RISE = 0.3
_LEAST_IN_AIR = 0.75  # A tight field of view may cut off the rest.
_LEAST_BRIGHTNESS = 0.3  # A limb that fades out of its coil narrows too, but only where it is dim.

_MOST_HEAD_ML, _MOST_HEAD_SECTION_MM2 = 7000, 42_000  # These are a head with its neck, and a circle of 23 cm.
_TRUNK_WIDTH_MM, _TRUNK_LENGTH_MM = 250, 450  # No thigh is so wide or long. A child is known by its length.
_THICKEST_SLAB_MM = 100  # A thinner scan could be a slab of a head.
_LEAST_END_SHARE = 0.2  # A body that runs through the scan has this share of its widest section at each end.

_HEAD_NAMES = ("HEAD", "BRAIN", "SKULL")
_BONE_HU = 200  # Soft tissue stays below this, even with contrast.
_BRAIN_RANGE_HU = (-10, 80)  # This spans CSF and fresh blood.
_CRANIAL_SHARE = 0.2  # A head's brain is over 0.3 of the body in view, and what a pelvis encloses under 0.1.
_SAMPLED_SHAPE = (24, 256, 256)  # So many slices, rows and columns are enough to find a skull.


@dataclass(frozen=True, eq=False)
class Body:
    """What a scan shows.

    Attributes:
        part: `"head"` for a head or a brain alone; `"body"` for a limb, a trunk or a whole body; or `"unknown"`,
            as for a thin slab or a picture.
        mask: Which cells of `grid` lie inside the outline. Of a tracer, that leaves out faint tissue.
        grid: Cells of about 4 mm, in sections from the feet to the head.
        centre: In RAS+ millimetres: the middle of a head's dome, or else of the mask.
        has_trunk: Whether the body in view is as wide or as long as a trunk, and so may hold its organs.
    """

    part: Part
    mask: np.ndarray
    grid: Geometry
    centre: np.ndarray
    has_trunk: bool = False

    @property
    def is_head(self) -> bool:
        return self.part == "head"


class _Dome(NamedTuple):
    """An ellipsoid that was fitted to the top of the outline.

    Attributes:
        centre: In RAS+ millimetres.
        semi_axes: In millimetres.
        reaches: From the centre to the right, the front and the top, in millimetres.
        misfit: The outline's mean distance from it, as a share of its radius.
        rise: How far the outline narrows, as the height on a sphere that narrows as much: 0 for a tube, 1 for a dome.
        in_air: The share of the outline that is skin, rather than the edge of the scan.
        brightness: The level of the tissue where the outline narrows.
    """

    centre: np.ndarray
    semi_axes: np.ndarray
    reaches: np.ndarray
    misfit: float
    rise: float
    in_air: float
    brightness: float

    @property
    def may_be_cranial(self) -> bool:
        shortest, longest = self.semi_axes.min(), self.semi_axes.max()
        has_size = _SEMI_AXES_MM[0] <= shortest and longest <= min(_SEMI_AXES_MM[1], _MOST_ELONGATION * shortest)
        return bool(has_size and self.misfit <= _MOST_MISFIT[1] and self.in_air >= _LEAST_IN_AIR and self.rise > 0)

    @property
    def is_cranial(self) -> bool:
        fits = self.misfit <= np.interp(self.rise, (0, 1), _MOST_MISFIT)
        is_seen = self.rise >= _LEAST_RISE and self.brightness >= _LEAST_BRIGHTNESS
        # A skull is longest from front to back, and a calf or a tumour along the limb.
        width, length, height = self.reaches
        return bool(self.may_be_cranial and fits and is_seen and length >= max(width, _LEAST_LENGTH * height))


def find_body(scan: Image) -> Body:
    """Outline the body in a scan of any modality, and tell what part it is. This takes about 10 ms."""
    is_ct = is_in_hounsfield_units(scan)
    if not scan.is_volume:
        part: Part = "head" if is_ct and _is_mostly_cranium(scan) else "unknown"
        return Body(part, np.ones(scan.geometry.shape, bool), scan.geometry, scan.geometry.centre)
    values, grid = in_cells(scan)
    levels = _levels(values, grid, is_ct)
    mask, largest = _outline(levels > _SKIN_SHARE)
    if not mask.any():
        # A body that is smaller than the bulk, as a mouse is, can be outlined but not told.
        mask = _outline(values > values.mean())[0]
        return Body("unknown", mask, grid, grid.to_world(np.argwhere(mask).mean(axis=0)) if mask.any() else grid.centre)
    areas = mask.sum(axis=(1, 2)) * grid.voxel_volume / grid.spacing[0]
    is_too_large = areas.sum() * grid.spacing[0] > 1000 * _MOST_HEAD_ML
    dome = None if is_too_large else _fit_dome(largest, levels, grid)
    if dome and dome.is_cranial:
        return Body("head", mask, grid, dome.centre)
    centre = grid.to_world(np.argwhere(mask).mean(axis=0))
    is_named = str(scan.header.get("BodyPartExamined", "")).strip().upper() in _HEAD_NAMES
    if not is_too_large and (is_named or (is_ct and _is_mostly_cranium(scan))):
        return Body("head", mask, grid, centre)
    is_slab = (grid.spacing * grid.shape).min() < _THICKEST_SLAB_MM
    may_be_head = dome is not None and dome.may_be_cranial
    runs_through = not (is_slab or may_be_head) and areas.min() >= _LEAST_END_SHARE * areas.max()
    is_too_wide = np.median(areas) > _MOST_HEAD_SECTION_MM2
    # A CT would have shown its skull.
    is_body = is_too_large or is_too_wide or runs_through or (is_ct and not may_be_head)
    widths = [largest.any(axis=3 - axis).sum(axis=1) * grid.spacing[axis] for axis in (1, 2)]
    has_trunk = np.max(widths) >= _TRUNK_WIDTH_MM or np.count_nonzero(areas) * grid.spacing[0] >= _TRUNK_LENGTH_MM
    return Body("body" if is_body else "unknown", mask, grid, centre, bool(has_trunk))


def is_in_hounsfield_units(scan: Image) -> bool:
    """Whether it says so, or is a CT without units that has fat or air below zero."""
    if scan.units or scan.modality != "CT":
        return scan.units == "HU"
    return bool((scan.data[::2, ::2] <= _FAT_HU).any())


def in_cells(scan: Image) -> tuple[np.ndarray, Geometry]:
    """The scan in coarse cells, each the mean of a few of its voxels, with the axis from feet to head first."""
    whole = scan.geometry
    cell_mm = max(_CELL_MM, (whole.size * whole.voxel_volume / _MOST_CELLS) ** (1 / 3))
    steps = np.clip(cell_mm / 2 // whole.spacing, 1, whole.shape).astype(int)
    sample = scan.data[*(slice(None, None, step) for step in steps)]
    grid = Geometry(sample.shape[:3], whole.affine @ np.diag([*steps, 1]))
    factors = np.clip(np.rint(cell_mm / grid.spacing), 1, grid.shape).astype(int)
    values, grid = block_mean(sample, factors), grid.reduced(factors)
    values = np.nan_to_num(values.max(axis=3) if scan.is_colour else values, nan=scan.background, posinf=0, neginf=0)
    order = np.argsort(-np.abs(grid.directions[2]), kind="stable").tolist()
    values, grid = values.transpose(order), grid.transposed(order)
    if grid.directions[2, 0] < 0:
        upended = affine_of(np.diag([-1, 1, 1]), (len(values) - 1, 0, 0))
        values, grid = values[::-1], Geometry(grid.shape, grid.affine @ upended)
    return np.ascontiguousarray(values), grid


def bulk_value(values: np.ndarray, grid: Geometry) -> float:
    """The value that a large organ's worth of voxels exceed, which no hot spot is large enough to move."""
    return float(np.quantile(values, 1 - min(_BULK_SHARE, 1000 * _BULK_ML / (grid.size * grid.voxel_volume))))


def _levels(values: np.ndarray, grid: Geometry, is_ct: bool) -> np.ndarray:
    """Values on a scale on which air is 0, and the bulk of the body reaches about 1."""
    if is_ct:
        return (values > _SKIN_HU).astype(np.float32)
    air, bulk = np.quantile(values, _AIR_QUANTILE), bulk_value(values, grid)
    return (values - air) / (bulk - air) if bulk > air else np.zeros_like(values)


def _outline(is_tissue: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each section's tissue, without holes or anything as thin as a couch; and the hull of its largest piece."""
    import cv2

    mask, largest = np.zeros((2, *is_tissue.shape), np.uint8)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for index, section in enumerate(is_tissue.astype(np.uint8)):
        solid = cv2.morphologyEx(section, cv2.MORPH_OPEN, cross)
        if contours := cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            cv2.drawContours(mask[index], contours, -1, 1, cv2.FILLED)
            cv2.fillConvexPoly(largest[index], cv2.convexHull(max(contours, key=cv2.contourArea)), 1)
    return mask.view(bool), largest.view(bool)


def _fit_dome(sections: np.ndarray, levels: np.ndarray, grid: Geometry) -> _Dome | None:
    """The ellipsoid through the outlines from the top down to about the brow, above any face or neck."""
    step = grid.spacing[0]
    radii = np.sqrt(sections.sum(axis=(1, 2)) * grid.voxel_volume / step / np.pi)
    stop = int(np.flatnonzero(radii >= radii.max() / 3)[-1]) + 1
    radius = radii[:stop][-1 - round(_WIDEST_WITHIN_MM / step) :].max()
    first = max(0, stop - 1 - round(_BROW_DEPTH * radius / step))
    cap, radii, levels = sections[first:stop], radii[first:stop], levels[first:stop]
    around = np.pad(cap, ((0, 0), (1, 1), (1, 1)), mode="edge")
    is_skin = cap & ~(around[:, 2:, 1:-1] & around[:, :-2, 1:-1] & around[:, 1:-1, 2:] & around[:, 1:-1, :-2])
    points = grid.to_world(np.argwhere(is_skin) + np.array([first, 0, 0]))
    if len(cap) < _FEWEST_SECTIONS or len(points) < _FEWEST_POINTS or not (ellipsoid := _fit_ellipsoid(points)):
        return None
    centre, form = ellipsoid
    reach = np.sqrt(np.einsum("ni,ij,nj->n", points - centre, form, points - centre))
    narrowing = np.flatnonzero(radii >= 0.75 * radii.max())[-1]
    return _Dome(
        centre,
        semi_axes=np.linalg.eigvalsh(form) ** -0.5,
        reaches=np.diag(form) ** -0.5,
        misfit=np.abs(reach - 1).mean(),
        rise=np.sqrt(1 - (radii[-1] / radius) ** 2),
        in_air=len(points) / (len(points) + cap[:, [0, -1]].sum() + cap[:, :, [0, -1]].sum()),
        brightness=np.quantile(levels[narrowing][cap[narrowing]], 0.75),
    )


def _fit_ellipsoid(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The centre c and matrix F for which (p - c) F (p - c) is nearest to 1, unless another quadric fits better."""
    origin = points.mean(axis=0)
    x, y, z = (points - origin).T
    terms = np.stack([x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z, 2 * x, 2 * y, 2 * z], axis=1)
    xx, yy, zz, xy, xz, yz, *linear = np.linalg.lstsq(np.einsum("ni,nj->ij", terms, terms), terms.sum(axis=0))[0]
    form = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    if np.linalg.eigvalsh(form).min() < 1e-7:  # A semi-axis would be several metres long.
        return None
    offset = -np.linalg.solve(form, linear)
    return origin + offset, form / (1 + offset @ form @ offset)


def _is_mostly_cranium(ct: Image) -> bool:
    """Whether much of the body in view is as dense as brain, and has bone to its left, right, front and back.

    This tells a head in a single slice or a thin slab, where no dome shows.
    """
    upright = int(np.abs(ct.voxel_to_world[2, :3] / ct.spacing).argmax()) if ct.is_volume else 0
    slices = np.moveaxis(ct.data, upright, 0) if ct.is_volume else ct.data[None]
    steps = (max(1, length // least) for length, least in zip(slices.shape, _SAMPLED_SHAPE, strict=False))
    slices = slices[*(slice(None, None, step) for step in steps)]
    bone, enclosed = slices > _BONE_HU, (slices > _BRAIN_RANGE_HU[0]) & (slices < _BRAIN_RANGE_HU[1])
    for axis in (1, 2):
        enclosed &= np.logical_or.accumulate(bone, axis)
        enclosed &= np.flip(np.logical_or.accumulate(np.flip(bone, axis), axis), axis)
    return bool(enclosed.sum() > _CRANIAL_SHARE * (slices > _SKIN_HU).sum())
