"""Where to look first."""

from typing import NamedTuple

import numpy as np

from medmeld.core.blocks import block_mean
from medmeld.core.body import bulk_value, find_body, in_cells
from medmeld.core.image import Image
from medmeld.display.colour_maps import BRAIN_LESION, BRAIN_TOP
from medmeld.display.pair import Pair, Source
from medmeld.display.windows import Window
from medmeld.measuring.statistics import Threshold
from medmeld.report.blocks import hottest_voxels
from medmeld.system.threads import thread_map

_SAMPLES_PER_AXIS = 64
_PEAK_MM = 4
_PEAK_CANDIDATES = 32
_BODY_LEVEL = 0.15
_STRIATAL_RATIO = 2  # to the bulk of the brain, where the striata have set the scale
_BRAIN_RADIUS_MM = 90  # which leaves out the salivary glands of the jaw
_FOCAL_RATIO = 2.5  # to the body's upper quartile: anything fainter is of no more interest than the centre
_LEAST_SALIENCE = (
    2  # in those levels, for a spot to win over one that may be normal, but may be a tumour on the midline
)
_MOST_SPOTS = 64
_CUT_SHARE = (
    0.4  # A scan is planned to hold the lesion. What its edge cuts at this share of the widest is there by chance.
)
# Adult anatomy, in millimetres.
_LEAST_TRUNK_WIDTH, _LEAST_BRAIN_WIDTH = 230, 100
_MIRRORED_WITHIN = 50  # one kidney lies lower than the other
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
    body, steps = _body(pair.anatomical)
    other, found = pair.other, find_body(pair.anatomical.image)
    if other.image.coverage is not None:
        shared = body & other.stack(other.image.coverage)[_every(steps)]
        body = shared if shared.any() else body
    middle = other.grid.to_voxels(found.centre) / steps if found.is_head and other.image.is_volume else None
    centre = _central_voxel(body, middle) * steps
    if other.colour_map is None:
        return Landmarks(centre, centre)
    hottest, suspect = _hottest_and_suspect(other)
    if other.brain_window:
        suspect = _focus_in_brain(other, other.brain_window, other.grid.to_world(centre))
    return Landmarks(centre if suspect is None else suspect, centre, hottest)


def body_box(*sources: Source) -> tuple[np.ndarray, np.ndarray]:
    """The first and last voxel of a box around all that the sources show."""
    bodies, steps = zip(*map(_body, sources), strict=True)
    # Quantiles pass over specks of noise; the margin takes in what they trim from the body.
    low, high = np.quantile(np.argwhere(np.any(bodies, axis=0)), [0.001, 0.999], axis=0, method="nearest")
    return np.maximum((low - 4) * steps[0], 0), np.minimum((high + 4) * steps[0], np.array(sources[0].grid.shape) - 1)


def _every(steps: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(None, None, step) for step in steps)


def _body(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """A coarse mask of what is not black (everything, in an empty scan), and the steps between its samples."""
    steps = -(-np.array(source.grid.shape) // _SAMPLES_PER_AXIS)
    levels = source.window.levels(source.stack(source.image.data)[_every(steps)])
    body = (levels.max(axis=3) if levels.ndim == 4 else levels) > _BODY_LEVEL
    return body if body.any() else ~body, steps


def _central_voxel(body: np.ndarray, middle: np.ndarray | None) -> np.ndarray:
    """The voxel of the body nearest `middle`, or else nearest its centre of mass, which may lie between two legs."""
    voxels = np.argwhere(body)
    return voxels[np.square(voxels - (voxels.mean(axis=0) if middle is None else middle)).sum(axis=1).argmin()]


def _focus_in_brain(source: Source, window: Window, centre: np.ndarray) -> np.ndarray | None:
    """A spot that is hotter than any healthy cortex: a tumour, a seizure's focus, or the striatum."""
    values, cells = in_cells(source.image)
    is_hot = values > min(window.high * BRAIN_LESION / BRAIN_TOP, _STRIATAL_RATIO * bulk_value(values, cells))
    points, values = cells.to_world(np.argwhere(is_hot)), values[is_hot]
    is_near = np.linalg.norm(points - centre, axis=1) < _BRAIN_RADIUS_MM
    if not is_near.any():
        return None
    voxel = source.grid.to_voxels(points[is_near][values[is_near].argmax()])
    return np.rint(voxel).astype(int).clip(0, np.array(source.grid.shape) - 1)


def _hottest_and_suspect(source: Source) -> tuple[np.ndarray, np.ndarray | None]:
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

    coverage = source.image.coverage
    is_covered = np.ones(means.shape, bool) if coverage is None else source.stack(coverage)[_every(factors)]
    core = _likeliest_core(Image(means, grid.reduced(factors).affine), is_covered)
    return hottest(np.argwhere(means >= means.max() - abs(means.max()) / 2)), None if core is None else hottest(core)


def _likeliest_core(uptake: Image, is_covered: np.ndarray) -> np.ndarray | None:
    """The inner half of the most salient spot, for choice one that the field holds whole and no healthy trunk has."""
    from medmeld.measuring.spots import find_spots

    # The lower of two cuts, lest a lesion that outshines everything be compared only with itself.
    data, grid = uptake.data, uptake.geometry
    is_body = data > max(min(data.mean(), data.max() / 100), 0)
    level = _FOCAL_RATIO * np.percentile(data[is_body], 75) if is_body.any() else np.inf
    spots = [spot.voxels[spot.values >= level] for spot in find_spots(uptake, Threshold(), level).standing_out()]
    if not spots:
        return None
    # The excess is summed as for a z-score, so that neither a faint liver nor a thin ureter scores high.
    salience = np.array([(data[*spot.T] / level - 1).sum() / np.sqrt(len(spot)) for spot in spots])
    chosen = np.sort(np.argsort(-salience)[:_MOST_SPOTS])
    spots, salience = [spots[index] for index in chosen], salience[chosen]
    points = [*map(grid.to_world, spots)]
    heights = np.array([data[*spot[0]] for spot in spots])
    is_odd = ~_may_be_normal(points, heights, grid.to_world(2 * np.argwhere(is_body[::2, ::2, ::2])))
    is_whole = [not _is_cut(spot, is_covered) for spot in spots]
    best = np.lexsort(np.array([salience, is_odd & (salience > _LEAST_SALIENCE), is_whole]))[-1]
    distances = np.linalg.norm(points[best] - points[best].mean(axis=0), axis=1)
    return spots[best][distances <= np.median(distances)]


def _is_cut(voxels: np.ndarray, is_covered: np.ndarray) -> bool:
    padded = np.pad(is_covered, 1)
    steps = [(axis, sign * np.eye(3, dtype=int)[axis]) for axis in range(3) for sign in (-1, 1)]
    return any(
        np.count_nonzero(~padded[*(voxels + 1 + step).T]) > _CUT_SHARE * np.bincount(voxels[:, axis]).max()
        for axis, step in steps
        if is_covered.shape[axis] > 1
    )


def _may_be_normal(spots: list[np.ndarray], heights: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Which spots, the hottest first, are paired across a trunk, or lie as its bladder, brain or heart would."""
    if not len(body) or np.ptp(np.percentile(body[:, 0], [5, 95])) < _LEAST_TRUNK_WIDTH:
        return np.zeros(len(spots), bool)
    middles = np.array([spot.mean(axis=0) for spot in spots]) - np.median(body, axis=0)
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
    return is_normal | (
        is_lateral & (are_twins & is_lateral & (heights > Threshold().value * heights[:, None])).any(axis=1)
    )
