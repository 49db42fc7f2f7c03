"""Telling a label map from a scan: by what is stated of it, and only where nothing is, by its voxels."""

import warnings
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image

_FEW_LABELS = 32  # No scan has so few distinct values.
# Contact is the share of voxels whose neighbour holds another value than theirs or 0. Noise makes it over 0.9 in a
# scan, or a half if each voxel was doubled; an atlas of a thousand parcels at 2 mm has about a quarter.
_MOST_LABELS_CONTACT, _LEAST_SCANS_CONTACT = 0.4, 0.6
_LEAST_STEADY_SHARE = 0.75  # The rest of a ramp's voxels are at its ends.
_MOST_SAMPLED_VOXELS = 2_000_000  # So many take milliseconds to look at.
_ROUNDING = 0.02  # A slope in 16 bits leaves whole numbers up to 2,500 this far off.
_MOST_NAMES_LISTED = 30


class Texture(Enum):
    LABELS = auto()
    UNCLEAR = auto()
    RAMP = auto()
    SCAN = auto()


def is_label_map(image: Image) -> bool:
    """The one answer for every caller. A mask is often saved as floats, under the name of the scan it was drawn on."""
    if image.is_labels:
        return True
    is_stated = image.modality and not image.inference.basis
    if is_stated or image.source or image.units or image.is_colour or not image.is_volume:
        return False
    texture = texture_of(image.data)
    if texture == Texture.UNCLEAR and not image.modality:
        raise MedmeldError(
            "Nothing says whether it is a label map or a scan, and its voxels may be either. Say which with "
            "--labels or --no-labels (in Python, labels=)."
        )
    return texture == Texture.LABELS


def looks_like_labels(data: np.ndarray) -> bool:
    return data.ndim == 3 and texture_of(data) == Texture.LABELS


def texture_of(data: np.ndarray) -> Texture:
    """Labels are whole numbers, and are few or seldom touch another label, however thin they are."""
    planes = np.flatnonzero(data.any(axis=(0, 1)))
    planes = planes[:: 1 + len(planes) * data.shape[0] * data.shape[1] // _MOST_SAMPLED_VOXELS]
    if not len(planes):
        return Texture.LABELS
    sample, below = (whole_numbers(data[:, :, each]) for each in (planes, planes - 1))
    if sample is None or below is None:
        return Texture.SCAN
    inside = sample != 0
    values = sample[inside]
    neighbours = [each[inside] for each in (np.roll(sample, 1, 0), np.roll(sample, 1, 1), below)]
    if any(_rises_steadily(values, each) for each in neighbours):
        return Texture.RAMP
    if len(np.unique(values[:: 1 + 10 * len(values) // _MOST_SAMPLED_VOXELS])) <= _FEW_LABELS:
        return Texture.LABELS
    # Thick slices part labels along one axis, and repeated ones join a scan's voxels along one.
    contact = np.median([np.mean((each != values) & (each != 0)) for each in neighbours])
    if contact < _MOST_LABELS_CONTACT:
        return Texture.LABELS
    return Texture.UNCLEAR if contact < _LEAST_SCANS_CONTACT else Texture.SCAN


def _rises_steadily(values: np.ndarray, neighbours: np.ndarray) -> bool:
    """Whether nearly every voxel is the same step from the next, as in a map of coordinates or of distances."""
    is_step = (neighbours != 0) & (neighbours != values)
    if np.mean(is_step) < _LEAST_STEADY_SHARE:
        return False
    steps = np.abs(values[is_step].astype(float) - neighbours[is_step])
    return bool(np.mean(steps == np.median(steps)) > _LEAST_STEADY_SHARE)


def whole_numbers(data: np.ndarray) -> np.ndarray | None:
    """The data as integers, with 0 for NaN; `None` unless they are whole but for rounding."""
    if data.dtype.kind != "f":
        return data.view(np.uint8) if data.dtype == bool else data
    whole = np.rint(np.nan_to_num(data, posinf=0, neginf=0))
    # Values that are all near 0 are small, and not rounded.
    if (np.abs(whole - data) > _ROUNDING * (whole != 0).any()).any() or np.abs(whole).max() >= 2.0**63:
        return None
    return whole.astype(np.int32 if np.abs(whole).max() < 2**31 else np.int64)


def warn_of_lost(names: Sequence[object]) -> None:
    if names:
        listed = ", ".join(map(str, names[:_MOST_NAMES_LISTED])) + ", and more" * (len(names) > _MOST_NAMES_LISTED)
        warnings.warn(
            f"{len(names)} region(s) lie outside the new grid or between its voxels' centres, and are lost on it: "
            f"{listed}. To keep small ones, give a finer grid, or measure them as they are.",
            stacklevel=3,
        )
