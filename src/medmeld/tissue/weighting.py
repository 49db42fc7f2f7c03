"""Recognising a brain MRI's weighting, from its header or else from its contrast."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from medmeld.core.choices import Weighting
from medmeld.core.errors import MedmeldError
from medmeld.tissue.contrast import Contrast, contrast_of

# The keys are DICOM's terms for AcquisitionContrast. STIR puts the brain's tissues in T2's order.
_STATED: dict[str, Weighting] = {"T1": "t1", "T2": "t2", "STIR": "t2", "FLUID_ATTENUATED": "flair"}
_OTHERS = ("PROTON_DENSITY", "DIFFUSION", "T2_STAR")
# The sequences' times usually lie within these limits, in milliseconds.
_LONGEST_T1_ECHO, _SHORTEST_T2_ECHO = 30, 60
_LONGEST_T1_REPETITION, _SHORTEST_T2_REPETITION = 900, 1500
_LONGEST_T2_REPETITION = 4500  # Some headers give a FLAIR no inversion time, and it is never quicker than this.
_T1_INVERSIONS, _FLAIR_INVERSIONS = (400, 1400), (1500, 3200)

_SLICE_PLACES = np.linspace(0.3, 0.75, 7)  # These shares of the brain's volume avoid the skull base and the crown.
# These bound `Contrast`, with a gap between each two answers. They were set on the atlas's train split and four heads.
_SOME_FLUID, _PLAIN_FLUID = 0.2, 0.6  # These are distances from 0.
_PLAIN_RIM = 0.25  # This is a distance from 1.
_FLAIR_WHITE_MATTER, _T1_WHITE_MATTER, _PLAIN_T1_WHITE_MATTER = 0.96, 0.985, 1.05
_FLAIR_DARKEST, _T1_DARKEST = 0.6, 0.8  # Proton density has no dark fluid.
_T1_SCALP = 0.75  # A T2's crown, which is mostly fluid, looks like a T1 but for its dark scalp.


class UnknownWeightingError(MedmeldError):
    """An MRI is not plainly T1, T2 or FLAIR. `is_head` says whether it is a brain in its skull at all."""

    def __init__(self, cause: str, is_head: bool = True) -> None:
        super().__init__(f"{cause} If it is one of these, give --weighting t1, t2 or flair (in Python, weighting=).")
        self.is_head = is_head


def stated_weighting(header: Mapping[str, Any]) -> Weighting | None:
    """What the header says, or what its times leave no doubt of."""
    stated = next(iter(header.get("AcquisitionContrast", ())), "")
    if stated in _STATED:
        return _STATED[stated]
    if stated in _OTHERS:
        name = stated.lower().replace("_", " ")
        raise UnknownWeightingError(f"Tissue labels need a T1, T2 or FLAIR, but this MRI's header says {name}.")
    echo, repetition, inversion = (header.get(f"{name}Time", math.nan) for name in ("Echo", "Repetition", "Inversion"))
    if echo >= _SHORTEST_T2_ECHO and _FLAIR_INVERSIONS[0] <= inversion <= _FLAIR_INVERSIONS[1]:
        return "flair"
    if echo <= _LONGEST_T1_ECHO and _T1_INVERSIONS[0] <= inversion <= _T1_INVERSIONS[1]:
        return "t1"
    # The times of gradient echoes and echo-planar scans do not fix their contrast.
    if tuple(header.get("ScanningSequence", ())) != ("SE",) or inversion > 0:
        return None
    if echo <= _LONGEST_T1_ECHO and repetition <= _LONGEST_T1_REPETITION:
        return "t1"
    is_t2 = echo >= _SHORTEST_T2_ECHO and _SHORTEST_T2_REPETITION <= repetition <= _LONGEST_T2_REPETITION
    return "t2" if is_t2 else None


def seen_weighting(values: np.ndarray, brain: np.ndarray, spacing: list[float]) -> Weighting:
    """What a slice, or the median of some slices of a volume, looks like."""
    seen = contrast_of(values, brain) if values.ndim == 2 else _volume_contrast(values, brain, spacing)
    is_stripped = math.isnan(seen.scalp)
    fluid = seen.fluid
    if is_stripped and not abs(fluid) > _PLAIN_FLUID and abs(seen.rim - 1) > _PLAIN_RIM:
        # A stripped brain has an exact edge, and fluid lies along it.
        fluid = math.copysign(1, seen.rim - 1)
    has_dark_scalp, is_undecided = seen.scalp < _T1_SCALP, abs(fluid) < _SOME_FLUID
    if fluid >= _SOME_FLUID or (is_undecided and has_dark_scalp):
        return "t2"
    if seen.darkest > _T1_DARKEST or is_undecided:
        # With little fluid in sight, a T1 still has its white matter.
        if seen.white_matter >= _PLAIN_T1_WHITE_MATTER:
            return "t1"
    elif fluid < 0:
        if seen.white_matter >= _T1_WHITE_MATTER and not (values.ndim == 2 and has_dark_scalp):
            return "t1"
        if seen.white_matter <= _FLAIR_WHITE_MATTER and seen.darkest <= _FLAIR_DARKEST:
            return "flair"
    raise UnknownWeightingError(
        "Neither its header nor its contrast shows this MRI to be a T1, T2 or FLAIR.", not is_stripped
    )


def _volume_contrast(values: np.ndarray, brain: np.ndarray, spacing: list[float]) -> Contrast:
    across = int(np.argmax(spacing))
    values, brain = np.moveaxis(values, across, 0), np.moveaxis(brain, across, 0)
    filled = np.count_nonzero(brain, axis=(1, 2)).cumsum()
    contrasts = [contrast_of(values[at], brain[at]) for at in filled.searchsorted(_SLICE_PLACES * filled[-1])]
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of a figure that no slice shows.
        return Contrast(*np.nanmedian(contrasts, axis=0))
