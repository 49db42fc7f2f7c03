"""Short filters along one axis of a volume, several times as fast as SciPy's. Edge voxels are repeated."""

import numpy as np

from medmeld.system.compiled import fast_kernel

_TRUNCATE_DEVIATIONS = 2.5  # The tails beyond hold 1% of a Gaussian.


def gaussian(data: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """A blur of `deviations` voxels along each axis."""
    for axis, deviation in enumerate(deviations.tolist()):
        if radius := int(_TRUNCATE_DEVIATIONS * deviation + 0.5):
            weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / deviation) ** 2)
            data = correlate(data, weights / weights.sum(), axis)
    return data


def correlate(data: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    """With an odd number of weights, centred on each voxel."""
    lines = np.ascontiguousarray(data, np.float32).reshape(int(np.prod(data.shape[:axis])), -1)
    return _correlate(lines, weights.astype(np.float32), int(np.prod(data.shape[axis + 1 :]))).reshape(data.shape)


@fast_kernel
def _correlate(lines: np.ndarray, weights: np.ndarray, stride: int) -> np.ndarray:
    out, length, radius = np.zeros_like(lines), lines.shape[1], len(weights) // 2
    padded = np.empty(length + 2 * radius * stride, np.float32)
    for index in range(len(lines)):
        line, total, middle = lines[index], out[index], padded[radius * stride :]
        for n in range(length):
            middle[n] = line[n]
        for n in range(radius * stride):
            padded[n], middle[length + n] = line[n % stride], line[length - stride + n % stride]
        for tap in range(len(weights)):
            shifted, weight = padded[tap * stride :], weights[tap]
            for n in range(length):
                total[n] += weight * shifted[n]
    return out
