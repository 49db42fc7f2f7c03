"""What a scan shows, as far as the choice of a registration depends on it."""

from medmeld.core.body import find_body
from medmeld.core.image import Image

FEWEST_SLICES_TO_DEFORM = 4  # a field needs nodes inside the volume along every axis
_STRUCTURAL_MODALITIES = ("CT", "MR")


def is_tracer(scan: Image) -> bool:
    """Whether it is a PET or SPECT, by its modality, its colours or its units."""
    return scan.is_functional or scan.is_colour or scan.units in ("SUV", "SUL")


def have_depth(*scans: Image) -> bool:
    return all(scan.is_volume and min(scan.shape) >= FEWEST_SLICES_TO_DEFORM for scan in scans)


def may_deform(fixed: Image, moving: Image) -> bool:
    """Whether both are structural scans of the body. A moving scan of unknown kind might be a PET."""
    are_structural = moving.modality in _STRUCTURAL_MODALITIES and not (is_tracer(fixed) or is_tracer(moving))
    if not (are_structural and have_depth(fixed, moving)):
        return False
    # What cannot be told may be a head, which is never deformed.
    parts = {find_body(scan).part for scan in (fixed, moving)}
    return "body" in parts and "head" not in parts


def is_limb_with_tracer(fixed: Image, moving: Image) -> bool:
    is_pair = moving.is_functional and not is_tracer(fixed) and have_depth(fixed, moving)
    return is_pair and find_body(fixed).is_limb and not find_body(moving).is_head
