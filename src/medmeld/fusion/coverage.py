"""Where the other scan has data, and how much it shows. Where it has nothing, the anatomy stays as it is."""

import numpy as np

from medmeld.display.pair import Pair, Source
from medmeld.display.two_tones import azure_by
from medmeld.display.windows import SignedWindow
from medmeld.fusion.method import Fuser, Slab

FADE_MM = 10.0  # A fade over this length is too gradual to pass for anatomy.
_STRIPE_PERIOD_MM = 14.0  # A stripe must span several voxels of any scan.
_STRIPE_CHROMA = 0.1  # This is visible, and fainter than any uptake that matters.
_SHOWN_LEVEL = 0.08  # A voxel below this level counts as black. It is SUV 0.3, so resting tissue is above it.
_FULL_SHARE = 0.03  # A scan that shows in this share of the anatomy is fused in full.
_SURVEYED_SLICES, _SURVEYED_SIDE = 16, 64  # These are enough voxels to tell a share of a hundredth.


def within_coverage(fuser: Fuser, pair: Pair, *, is_colour: bool, is_striped: bool) -> Fuser:
    """`fuser`, confined to where the other scan was measured.

    Stripes beyond that keep missing data from passing for no uptake. They change the hue alone, so only a result
    that `is_colour` can have them.
    """
    if pair.other.image.coverage is None:
        return fuser
    coverage = pair.other.stack(pair.other.image.coverage)

    def confined(slab: Slab) -> np.ndarray:
        shares = [_share(coverage, position, pair) for position in slab.positions]
        if all(share is None for share in shares):
            return fuser(slab)
        anatomy = slab.anatomical
        if is_colour:
            anatomy = azure_by(anatomy, _stripes(slab, pair) * ~coverage[slab.positions] if is_striped else 0)
        share = np.stack([np.ones(pair.slice_shape, np.float32) if part is None else part for part in shares])
        if not share.any():
            return anatomy
        return anatomy + (share[..., None] if is_colour else share) * (fuser(slab) - anatomy)

    return confined


def _stripes(slab: Slab, pair: Pair) -> np.ndarray:
    """Planes that cut all three axes, so that every view shows them as diagonal lines."""
    indices = np.ix_(slab.positions, *map(range, pair.slice_shape))
    across, down, along = (
        np.float32(step) * index.astype(np.float32) for step, index in zip(pair.spacing, indices, strict=True)
    )
    wave = np.cos((across + down + along) * np.float32(2 * np.pi / _STRIPE_PERIOD_MM))
    return _STRIPE_CHROMA * (2 * wave - 0.5).clip(0, 1)


def _share(coverage: np.ndarray, position: int, pair: Pair) -> np.ndarray | None:
    """One slice of a ramp from the anatomy, 0, to the fused result, 1, so that the edge draws no line. None is all 1.

    A grey scan fades before its edge. Fading a colour would misstate uptake, so there the ramp lies beyond the edge.
    """
    import cv2

    across, rows, columns = (round(FADE_MM / step) for step in pair.spacing)
    near = coverage[max(0, position - across) : position + across + 1]
    if (coverage[position] if pair.other.is_colour else near).all():
        return None
    window = (2 * columns + 1, 2 * rows + 1)
    covered = cv2.blur(near.mean(axis=0, dtype=np.float32), window, borderType=cv2.BORDER_REPLICATE)
    if pair.other.is_colour:
        return np.maximum((2 * covered).clip(0, 1), coverage[position])
    return (2 * covered - 1).clip(0, 1) * coverage[position]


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
