"""Where a transform leaves two structural scans out of line, found by sliding small blocks of one over the other."""

import numpy as np
from scipy import ndimage

from medmeld.core.geometry import Geometry, apply_matrix
from medmeld.core.image import Image
from medmeld.registration.kernels import gaussian
from medmeld.registration.preprocess import (
    Normalised,
    affordable_cell,
    body_width_mm,
    cropped_around,
    normalise,
    scalar_volume,
    shrink,
    unmeasured,
)
from medmeld.space.transforms import Transform, node_positions
from medmeld.system.compiled import fast_kernel

# A small animal gets smaller cells, and a whole body larger ones.
_CELL_MM, _FEWEST_CELLS, _MOST_VOXELS = 3.3, 30, 1_500_000
_BLOCK = 3  # A block is a cube of this many voxels along each side.
_REACH_CELLS = 4.2  # No longer slide is tried.
_POOLING_BLOCKS = 0.8  # One block alone matches by chance, so its neighbours are blurred in.
_FAINT_EDGES = 0.5  # This has the same meaning as in `EdgeAgreement`.
_CHANCE_GAIN = 0.02  # A voxel's match is at most 2/3, and a slide that gains less than this is discounted.
_SMOOTHING = 0.7  # The scans are smoothed less than usual, since the pooling smooths too.
_EQUALISING, _CT_EQUALISING = 0.4, 0.75  # Soft tissue is a sliver of a CT's range.


def slides_mm(fixed: Image, moving: Image, transform: Transform, points: np.ndarray) -> np.ndarray:
    """How far the tissue at points `(n, 3)` of `fixed` would have to slide to match better; 0 if no slide does."""
    shared = apply_matrix(np.linalg.inv(transform.matrix_part), moving.geometry.corners)
    fixed = cropped_around(scalar_volume(fixed), shared, 0)
    cell_mm = affordable_cell(min(_CELL_MM, body_width_mm(fixed) / _FEWEST_CELLS), [fixed], [_MOST_VOXELS])
    still = _prepared(fixed, cell_mm)
    grid, nodes = still.geometry, node_positions(still.geometry).reshape(-1, 3)
    landed = transform.map_points(nodes)
    moving = cropped_around(scalar_volume(moving), landed, 0)
    moved = _prepared(moving, cell_mm)
    is_shared = (_is_measured(fixed, nodes, cell_mm) & _is_measured(moving, landed, cell_mm)).reshape(grid.shape)
    # At the rim of a field of view, blurring bends the edges, which then match better anywhere else.
    is_shared = inner if (inner := ndimage.binary_erosion(is_shared)).any() else is_shared
    first = _directions(still.intensities, grid, still.mean_gradient) * is_shared
    second = _directions(moved.at(landed).reshape(grid.shape), grid, moved.mean_gradient) * is_shared

    reach = (_REACH_CELLS * cell_mm / grid.spacing).astype(int)
    slides = np.argwhere(np.ones(2 * reach + 1))
    lengths_mm = np.linalg.norm((slides - reach) * grid.spacing, axis=1)
    order = np.argsort(lengths_mm)[: np.count_nonzero(lengths_mm <= _REACH_CELLS * cell_mm)]
    matches = _block_matches(first, np.pad(second, [(0, 0), *zip(reach, reach, strict=True)]), slides[order])
    matches = gaussian(matches, _POOLING_BLOCKS * np.array([0, 1, 1, 1]))
    gains = np.square((matches - matches[0]).clip(0))
    means_mm = np.einsum("s,s...", lengths_mm[order].astype(np.float32), gains) / (gains.sum(axis=0) + _CHANCE_GAIN**2)
    return Normalised(means_mm, grid.reduced(np.full(3, _BLOCK))).at(points)


def _prepared(scan: Image, cell_mm: float) -> Normalised:
    equalising = _CT_EQUALISING if scan.units == "HU" else _EQUALISING
    return normalise(shrink(scan, cell_mm), _SMOOTHING * cell_mm, equalising=equalising)


def _is_measured(scan: Image, points: np.ndarray, cell_mm: float) -> np.ndarray:
    """The rim of a scan's padding is no edge of the body's."""
    is_inside, holes = scan.geometry.contains(points), unmeasured(scan)
    if holes is None:
        return is_inside
    holes = shrink(holes, cell_mm)
    return is_inside & (Normalised(gaussian(holes.data, np.full(3, 0.5)), holes.geometry).at(points) == 0)


def _directions(values: np.ndarray, grid: Geometry, mean_gradient: float) -> np.ndarray:
    """`(3, i, j, k)`: the gradients, scaled so that all clear edges have length 1."""
    padded = np.pad(values, 1, mode="edge")
    gradients = np.array(np.gradient(padded, *grid.spacing), np.float32)[:, 1:-1, 1:-1, 1:-1]
    return gradients / np.sqrt(np.square(gradients).sum(axis=0) + np.float32(_FAINT_EDGES * mean_gradient) ** 2)


@fast_kernel
def _block_matches(first: np.ndarray, second: np.ndarray, slides: np.ndarray) -> np.ndarray:
    """For each slide and block, how much more parallel the edges are than by chance, as a mean over its voxels."""
    _, planes, rows, length = first.shape
    out = np.zeros((len(slides), -(-planes // _BLOCK), -(-rows // _BLOCK), -(-length // _BLOCK)), np.float32)
    lines = np.empty((out.shape[2], length), np.float32)
    for slide in range(len(slides)):
        di, dj, dk = slides[slide]
        for block in range(out.shape[1]):
            lines[:] = 0
            for i in range(_BLOCK * block, min(_BLOCK * (block + 1), planes)):
                for j in range(rows):
                    line, x, y, z = lines[j // _BLOCK], first[0, i, j], first[1, i, j], first[2, i, j]
                    p, q = i + di, j + dj
                    u, v, w = second[0, p, q, dk:], second[1, p, q, dk:], second[2, p, q, dk:]
                    for k in range(length):
                        along = x[k] * u[k] + y[k] * v[k] + z[k] * w[k]
                        both = (x[k] * x[k] + y[k] * y[k] + z[k] * z[k]) * (u[k] * u[k] + v[k] * v[k] + w[k] * w[k])
                        line[k] += along * along - both / np.float32(3)
            for j in range(len(lines)):
                for k in range(length):
                    out[slide, block, j, k // _BLOCK] += lines[j, k] / np.float32(_BLOCK**3)
    return out
