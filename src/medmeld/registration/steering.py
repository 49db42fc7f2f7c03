"""Where a user starts a registration, and the part of the scan that they confine it to."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import pose_matrix
from medmeld.core.image import Image
from medmeld.io.transforms import TransformSource, transform_from
from medmeld.regions.reading import RegionSource, as_regions
from medmeld.regions.region import Region, Regions
from medmeld.space.transforms import Affine, Transform, as_transform, node_positions, rigid_fit

Numbers: TypeAlias = "Sequence[float] | Sequence[Sequence[float]] | Sequence[Sequence[Sequence[float]]] | np.ndarray"
Start: TypeAlias = "TransformSource | Numbers"
Part: TypeAlias = "RegionSource | Region | Numbers"

_TYPED = re.compile(r"[-+.\de]+([\s,;]+[-+.\de]*)+")
_FEWEST_PAIRS = 3
_LEAST_BREADTH = 0.02  # Points that are narrower than this share of their length leave a turn about them open.
_MARGIN_MM = 15.0  # A region's own edge is what there is to match, so some of its surroundings are fitted too.
_MASK_CELL_MM, _MOST_MASK_CELLS = 3.0, 100


def start_from(initial: Start, fixed: Image, moving: Image) -> Transform:
    """The transform that `register` takes `initial` to mean."""
    if isinstance(initial, Transform | Path) or (isinstance(initial, str) and not is_numbers(initial)):
        return transform_from(initial, fixed, moving)
    if (numbers := _numbers(initial)).shape == (4, 4):
        return as_transform(numbers)
    if numbers.shape == (6,):
        from scipy.spatial.transform import Rotation

        centre, turn = fixed.geometry.centre, Rotation.from_euler("xyz", numbers[3:], degrees=True)
        return Affine(pose_matrix(turn.as_matrix(), centre, centre + numbers[:3]))
    if numbers.ndim == 3 and numbers.shape[::2] == (2, 3):  # All the fixed points come before the moving ones.
        numbers = numbers.swapaxes(0, 1)
    if numbers.size % 6 or numbers.size < 6 * _FEWEST_PAIRS or numbers.shape[1:] not in ((), (6,), (2, 3)):
        raise MedmeldError(
            "A start must be a transform; six finite numbers, a shift in millimetres and a rotation in degrees; or "
            "three or more pairs of RAS points, each the same spot in the fixed scan and then in the moving one."
        )
    in_fixed, in_moving = numbers.reshape(-1, 2, 3).swapaxes(0, 1)
    return _through_points(in_fixed, in_moving, fixed, moving)


def _through_points(in_fixed: np.ndarray, in_moving: np.ndarray, fixed: Image, moving: Image) -> Transform:
    for points, scan, name in ((in_fixed, fixed, "fixed"), (in_moving, moving, "moving")):
        if not scan.geometry.contains(points).all():
            raise MedmeldError(
                f"A point of the start lies outside the {name} scan. Give RAS millimetres, and in each pair the fixed "
                "scan's point first. From DICOM's LPS, change the sign of the first two numbers."
            )
        length, breadth, _ = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
        if breadth <= _LEAST_BREADTH * length:
            raise MedmeldError(f"The start's points in the {name} scan lie on one line. Spread them out as a triangle.")
    return Affine(rigid_fit(in_fixed, in_moving))


def part_from(within: Part, fixed: Image, *, allow_different_patients: bool) -> tuple[Image, Image]:
    """Two masks in the world of `fixed`: the part that `within` means, and the same with the margin that is fitted."""
    from scipy import ndimage

    from medmeld.regions.placement import placed_on

    if not fixed.is_volume:
        raise MedmeldError("Only a volume can be registered within a region. Crop the pictures instead.")
    factors = np.maximum(np.rint(_MASK_CELL_MM / fixed.geometry.spacing), np.array(fixed.shape) // _MOST_MASK_CELLS)
    grid = fixed.geometry.reduced(factors.clip(1, fixed.shape).astype(int))
    if isinstance(within, np.ndarray) and within.shape == fixed.shape:
        within = Image(within != 0, fixed.affine)
    if is_numbers(within):
        if (corners := _numbers(within)).size != 6:
            raise MedmeldError("A box must be six finite numbers: two opposite corners, in RAS millimetres.")
        points, (low, high) = node_positions(grid), np.sort(corners.reshape(2, 3), axis=0)
        part = fitted = ((low <= points) & (points <= high)).all(axis=-1)
    else:
        regions = Regions((within,)) if isinstance(within, Region) else as_regions(cast("RegionSource", within))
        part = np.zeros(grid.shape, bool)
        for patch in placed_on(regions, fixed, allow_different_patients=allow_different_patients).patches(grid):
            part[patch.box] |= patch.mask
        fitted = ndimage.distance_transform_edt(~part, grid.spacing) <= _MARGIN_MM
    if not part.any():
        raise MedmeldError(
            "The region or box to register within holds nothing of the fixed scan. Give one that was drawn on it, "
            f"at least {_MASK_CELL_MM:g} mm wide; a box is in RAS millimetres."
        )
    return Image(part.astype(np.float32), grid.affine), Image(fitted.astype(np.float32), grid.affine)


def names_file(value: object) -> bool:
    # `Path.exists` raises for a list of numbers that is longer than a name may be.
    return isinstance(value, str | Path) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111


def is_numbers(value: object) -> bool:
    """Whether it is an array, a list, or numbers as they are typed on a command line."""
    return bool(_TYPED.fullmatch(value)) if isinstance(value, str) else isinstance(value, Sequence | np.ndarray)


def _numbers(values: object) -> np.ndarray:
    """Empty, unless they are finite numbers that fill an array."""
    try:
        numbers = np.asarray(re.findall(r"[^\s,;]+", values) if isinstance(values, str) else values, float)
    except (TypeError, ValueError):
        return np.empty(0)
    return numbers if np.isfinite(numbers).all() else np.empty(0)
