"""Where to look first."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from medmeld.core.blocks import block_mean
from medmeld.core.body import Body, bulk_value, find_body, in_cells
from medmeld.core.geometry import Geometry
from medmeld.core.image import Image
from medmeld.display.colour_maps import BRAIN_LESION, BRAIN_TOP
from medmeld.display.pair import Pair, Source
from medmeld.display.windows import Window
from medmeld.measuring.statistics import Threshold, nearest_voxel
from medmeld.system.threads import thread_map

_MARGIN_MM = 15
_STRAY_SHARE = 0.002  # This much of the body's mask, on each side, may be a clamp on the couch.
_PEAK_MM = 4
_PEAK_CANDIDATES = 32
_STRIATAL_RATIO = 2  # Where the striata have set the scale, a focus is this many times the bulk of the brain.
_BRAIN_RADIUS_MM = 90  # This leaves out the salivary glands of the jaw.
_FOCAL_RATIO = 2.5  # A spot below this many times the body's upper quartile is of no more interest than the centre.
_LEAST_SALIENCE = 2  # A speck must not win over a tumour on the midline, only because that may be normal.
_MOST_SPOTS = 64
_CUT_SHARE = 0.4  # A scan is planned to hold the lesion, so what its edge cuts this widely is there by chance.
# These describe an adult, in millimetres.
_LEAST_BRAIN_WIDTH = 100
_MIRRORED_WITHIN = 50  # One kidney lies lower than the other.
_HEART_TO_LEFT, _HEART_ABOVE_BLADDER, _HEART_SIZE = (15, 90), (280, 520), (50, 140)


class Landmarks(NamedTuple):
    """Voxels, as indices of slice, row and column."""

    start: np.ndarray
    centre: np.ndarray
    hottest: np.ndarray | None = None


def find_landmarks(pair: Pair) -> Landmarks:
    """The centre of the body that both scans cover, and the hottest uptake. The likeliest lesion is the start.

    A head's centre is its brain's, at about the level of the basal ganglia, however much of the neck is in view.
    """
    other, body = pair.other, find_body(pair.anatomical.image)
    centre = _central_voxel(body, other)
    if other.colour_map is None:
        return Landmarks(centre, centre)
    hottest, suspect = _hottest_and_suspect(other, body)
    if other.brain_window:
        suspect = _focus_in_brain(other, other.brain_window, other.grid.to_world(centre))
    return Landmarks(centre if suspect is None else suspect, centre, hottest)


def body_box(anatomy: Image, grid: Geometry, places: Iterable[np.ndarray]) -> np.ndarray:
    """The first and the last voxel of a box that holds the body, with a margin, and every one of the places."""
    whole, body = np.array([(0, 0, 0), np.array(grid.shape) - 1]), find_body(anatomy)
    if not (anatomy.is_volume and body.mask.any()):
        return whole
    inside = grid.to_voxels(body.grid.to_world(np.argwhere(body.mask)))
    voxels = np.vstack([np.quantile(inside, [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=0), *places])
    margin = _MARGIN_MM / grid.spacing
    return np.rint([voxels.min(axis=0) - margin, voxels.max(axis=0) + margin]).clip(*whole)


def hottest_voxels(data: np.ndarray, blocks: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For each row of block indices, the indices of that block's highest voxel."""
    offsets = np.indices(tuple(factors)).reshape(3, -1).T
    voxels = np.minimum(blocks[:, None] * factors + offsets, np.array(data.shape) - 1)
    values = np.nan_to_num(data[tuple(np.moveaxis(voxels, 2, 0))], nan=-np.inf)
    return voxels[np.arange(len(blocks)), values.argmax(axis=1)]


def _central_voxel(body: Body, source: Source) -> np.ndarray:
    """The voxel of the body that is nearest its middle, which may itself lie between two legs."""
    grid, coverage = source.grid, source.image.coverage
    if not (source.image.is_volume and body.mask.any()):
        return np.array(grid.shape) // 2
    voxels = nearest_voxel(grid, body.grid.to_world(np.argwhere(body.mask)))
    if coverage is not None and (is_covered := source.stack(coverage)[*voxels.T]).any():
        voxels = voxels[is_covered]
    middle = grid.to_voxels(body.centre) if body.is_head else voxels.mean(axis=0)
    return voxels[np.square((voxels - middle) * grid.spacing).sum(axis=1).argmin()]


def _focus_in_brain(source: Source, window: Window, centre: np.ndarray) -> np.ndarray | None:
    """A spot that is hotter than any healthy cortex: a tumour, a seizure's focus, or the striatum."""
    values, cells = in_cells(source.image)
    is_hot = values > min(window.high * BRAIN_LESION / BRAIN_TOP, _STRIATAL_RATIO * bulk_value(values, cells))
    points, values = cells.to_world(np.argwhere(is_hot)), values[is_hot]
    is_near = np.linalg.norm(points - centre, axis=1) < _BRAIN_RADIUS_MM
    return nearest_voxel(source.grid, points[is_near][values[is_near].argmax()]) if is_near.any() else None


def _hottest_and_suspect(source: Source, body: Body) -> tuple[np.ndarray, np.ndarray | None]:
    """Both are sought among the means of small blocks, so that one noisy voxel does not win."""
    grid, data = source.grid, source.stack(source.image.data)
    factors = np.clip(np.rint(_PEAK_MM / grid.spacing), 1, np.maximum(np.array(grid.shape) // 16, 1)).astype(int)
    step = 4 * factors[0]
    slabs = thread_map(lambda start: block_mean(data[start : start + step], factors), range(0, len(data), step))
    means = np.nan_to_num(np.concatenate(slabs), nan=0, posinf=0, neginf=0)

    def hottest(blocks: np.ndarray) -> np.ndarray:
        values = means[*blocks.T]
        best = np.argpartition(-values, min(_PEAK_CANDIDATES, len(values)) - 1)[:_PEAK_CANDIDATES]
        voxels = hottest_voxels(data, blocks[best[values[best] >= values.max() - abs(values.max()) / 2]], factors)
        return voxels[np.nan_to_num(data[*voxels.T]).argmax()]

    coverage, every = source.image.coverage, [slice(None, None, factor) for factor in factors]
    is_covered = np.ones(means.shape, bool) if coverage is None else source.stack(coverage)[*every]
    core = _likeliest_core(Image(means, grid.reduced(factors).affine), is_covered, body)
    return hottest(np.argwhere(means >= means.max() - abs(means.max()) / 2)), None if core is None else hottest(core)


def _likeliest_core(uptake: Image, is_covered: np.ndarray, body: Body) -> np.ndarray | None:
    """The inner half of the most salient spot, for choice one that the field holds whole and no healthy trunk has."""
    from medmeld.measuring.spots import find_spots, tissue_level

    data, grid = uptake.data, uptake.geometry
    level = _FOCAL_RATIO * tissue_level(data, 0.75)
    found = find_spots(uptake, Threshold(level, is_relative=False), level).standing_out() if level else []
    spots = [spot.voxels[spot.values >= Threshold().level(spot.maximum)] for spot in found]
    if not spots:
        return None
    # The excess is summed as for a z-score, so that neither a faint liver nor a thin ureter scores high.
    salience = np.array([(data[*spot.T] / level - 1).sum() / np.sqrt(len(spot)) for spot in spots])
    chosen = np.sort(np.argsort(-salience)[:_MOST_SPOTS])
    spots, salience = [spots[index] for index in chosen], salience[chosen]
    points = [*map(grid.to_world, spots)]
    heights = np.array([data[*spot[0]] for spot in spots])
    is_odd = ~_may_be_normal(points, heights, body.centre) if body.has_trunk else np.ones(len(spots), bool)
    padded = np.pad(is_covered, 1)
    is_whole = [not _is_cut(spot, padded) for spot in spots]
    best = np.lexsort(np.array([salience, is_odd & (salience > _LEAST_SALIENCE), is_whole]))[-1]
    distances = np.linalg.norm(points[best] - points[best].mean(axis=0), axis=1)
    return spots[best][distances <= np.median(distances)]


def _is_cut(voxels: np.ndarray, padded: np.ndarray) -> bool:
    """`padded` says which voxels were measured, with one more on each side."""
    steps = [(axis, sign * np.eye(3, dtype=int)[axis]) for axis in range(3) for sign in (-1, 1)]
    return any(
        np.count_nonzero(~padded[*(voxels + 1 + step).T]) > _CUT_SHARE * np.bincount(voxels[:, axis]).max()
        for axis, step in steps
        if padded.shape[axis] > 3
    )


def _may_be_normal(spots: list[np.ndarray], heights: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Which spots, the hottest first, are paired across a trunk, or lie as its bladder, brain or heart would."""
    middles = np.array([spot.mean(axis=0) for spot in spots]) - centre
    sizes, (right, front, up) = np.array([np.ptp(spot, axis=0) for spot in spots]), middles.T
    is_central = np.abs(right) < _MIRRORED_WITHIN / 2
    is_normal = is_central & (sizes[:, 0] > _LEAST_BRAIN_WIDTH)
    for bladder in np.flatnonzero(is_central & ~is_normal)[:1]:
        low, high = np.transpose([_HEART_TO_LEFT, _HEART_ABOVE_BLADDER, _HEART_SIZE])
        measures = np.column_stack([-right, up - up[bladder], sizes.max(axis=1)])
        is_normal |= (front > 0) & ((low <= measures) & (measures <= high)).all(axis=1)
        is_normal[bladder] = True
    is_lateral = ~(is_central | is_normal)
    are_twins = np.linalg.norm(middles[:, None] * [-1, 1, 1] - middles, axis=2) < _MIRRORED_WITHIN
    are_alike = heights > Threshold().value * heights[:, None]
    return is_normal | (is_lateral & (are_twins & are_alike & is_lateral).any(axis=1))
