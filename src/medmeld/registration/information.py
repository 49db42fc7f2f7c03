"""Mutual information, from a joint histogram with a spline window on the moving scan (Mattes et al., 2003)."""

import numpy as np

from medmeld.system.compiled import fast_kernel

_EMPTY_BIN = 1e-12  # The logarithm of a smaller count would be noise.


def fixed_bins(intensities: np.ndarray, bins: int) -> np.ndarray:
    """The histogram's row for each of the fixed scan's intensities, which run from 0 to 1."""
    return np.minimum(intensities * bins, bins - 1).astype(np.int32)


@fast_kernel
def mutual_information(rows: np.ndarray, values: np.ndarray, bins: int) -> tuple[float, np.ndarray]:
    """In nats, and its gradient by each of the moving scan's `values`. Samples in row -1 are left out."""
    width, one, half, scale = bins + 3, np.float32(1), np.float32(0.5), np.float32(bins)
    joint = np.zeros((bins, width))
    for n in range(len(rows)):
        if rows[n] >= 0:
            row, column = np.uint32(rows[n]), np.uint32(values[n] * scale)
            t = values[n] * scale - np.float32(column)
            joint[row, column] += half * (one - t) * (one - t)
            joint[row, column + 1] += half + t * (one - t)
            joint[row, column + 2] += half * t * t
    in_row, in_column, count = joint.sum(axis=1), joint.sum(axis=0), joint.sum()
    information = 0.0
    pointwise = np.zeros((bins, width), np.float32)
    for i in range(bins):
        for j in range(width):
            if joint[i, j] > _EMPTY_BIN:
                share = np.log(joint[i, j] * count / (in_row[i] * in_column[j])) / count
                pointwise[i, j] = share
                information += joint[i, j] * share
    gradient = np.zeros(len(rows), np.float32)
    for n in range(len(rows)):
        if rows[n] >= 0:
            row, column = np.uint32(rows[n]), np.uint32(values[n] * scale)
            t = values[n] * scale - np.float32(column)
            low, middle, high = pointwise[row, column], pointwise[row, column + 1], pointwise[row, column + 2]
            gradient[n] = scale * ((t - one) * low + (one - t - t) * middle + t * high)
    return information, gradient
