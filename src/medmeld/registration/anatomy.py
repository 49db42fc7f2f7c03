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


def are_structural(fixed: Image, moving: Image) -> bool:
    """Whether both are volumes of anatomy. A moving scan of unknown kind might be a PET."""
    is_known = moving.modality in _STRUCTURAL_MODALITIES
    return is_known and not (is_tracer(fixed) or is_tracer(moving)) and have_depth(fixed, moving)


def show_soft_body(fixed: Image, moving: Image) -> bool:
    """Whether they show a limb or a trunk. What cannot be told may be a head, which is rigid."""
    parts = {find_body(scan).part for scan in (fixed, moving)}
    return "body" in parts and "head" not in parts
