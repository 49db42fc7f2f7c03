"""Which scan's space regions lie in."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, may_share_frame, share_frame
from medmeld.regions.region import Regions, is_source, placed_on

_IN_LINE_MM = 0.5  # Scans that are moved by less share a world, as far as any region can tell.
_COARSE_VOXELS = 32  # So many along each axis tell whether a region is in the scan at all.


class UnplacedRegionsError(MedmeldError):
    """The regions may have been drawn on any of several `scans`."""

    def __init__(self, message: str, scans: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.scans = scans


def drawn_on(regions: Regions, scans: Mapping[str, Image], apart_mm: Callable[[str, str], float]) -> str:
    """Which of a study's scans the regions were drawn on.

    Args:
        regions: As they were read.
        scans: By name, the reference first.
        apart_mm: How far alignment moves one scan against another. It is asked only where the choice is open.
    """
    names = [name for name, scan in scans.items() if may_share_frame(regions, scan)]
    if not names:
        raise MedmeldError(
            "The regions were drawn in a frame of reference that none of the scans has. "
            "Give the regions of one of these scans, or bring them over with medmeld resample."
        )
    for shows in (share_frame, is_source, _has_whole_grid, _has_grid):
        names = [name for name in names if shows(regions, scans[name])] or names
    names = [name for name in names if len(names) > 1 and reaches(regions, scans[name])] or names
    if not share_frame(regions, scans[names[0]]) and any(apart_mm(names[0], name) >= _IN_LINE_MM for name in names[1:]):
        raise UnplacedRegionsError(
            "Nothing shows which scan the regions were drawn on: they have no frame of reference, and their grid fits "
            f"one as well as another. Say which with --regions-on {' or '.join(names)} (in Python, on=).",
            names,
        )
    return names[0]


def is_placed_on_trust(regions: Regions, scan: Image) -> bool:
    """Whether nothing but their coordinates puts the regions in this scan's space."""
    return not (share_frame(regions, scan) or _has_grid(regions, scan))


def _has_whole_grid(regions: Regions, scan: Image) -> bool:
    return bool(regions.grid and regions.grid.matches(scan.geometry))


def _has_grid(regions: Regions, scan: Image) -> bool:
    return all(region.shape.lies_on(scan.geometry) for region in regions if region.shape)


def reaches(regions: Regions, scan: Image) -> bool:
    """Whether any region lies even partly within the scan."""
    coarse = scan.geometry.reduced(np.array(scan.shape) // _COARSE_VOXELS + 1)
    patches = placed_on(regions, scan, allow_different_patients=True).patches(coarse)
    return any(region.shape and patch.coverage for region, patch in zip(regions, patches, strict=True))
