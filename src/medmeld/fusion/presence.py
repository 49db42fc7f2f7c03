"""How much the other scan shows at all. One that is nearly empty must leave the anatomy nearly as it is."""

import numpy as np

from medmeld.display.pair import Pair, Source
from medmeld.display.windows import SignedWindow

_SHOWN_LEVEL = 0.08  # A voxel below this level counts as black. It is SUV 0.3, so resting tissue is above it.
_FULL_SHARE = 0.03  # A scan that shows in this share of the anatomy is fused in full.
_SURVEYED_SLICES, _SURVEYED_SIDE = 16, 64  # These are enough voxels to tell a share of a hundredth.


def presence(pair: Pair) -> float:
    """From 0 for an empty other scan, to 1 for one that shows in more than a few hundredths of the anatomy."""
    positions = pair.covered_positions()
    rows, columns = (slice(None, None, max(1, side // _SURVEYED_SIDE)) for side in pair.slice_shape)
    glance = positions[:: max(1, len(positions) // _SURVEYED_SLICES)], rows, columns
    anatomy, other = (_shows(source, glance) for source in (pair.anatomical, pair.other))
    if (coverage := pair.other.image.coverage) is not None:
        anatomy &= pair.other.stack(coverage)[glance]
    return min(1.0, int(other.sum()) / max(1, _FULL_SHARE * int(anatomy.sum())))


def _shows(source: Source, glance: tuple[np.ndarray, slice, slice]) -> np.ndarray:
    levels = source.levels_of(source.stack(source.image.data)[glance])
    if isinstance(source.window, SignedWindow):
        levels = np.abs(2 * levels - 1)
    return (levels.max(axis=3) if levels.ndim == 4 else levels) > _SHOWN_LEVEL
