"""Reducing blocks of voxels to one value each. Blocks at the far edges may be short."""

from collections.abc import Sequence

import numpy as np


def block_maximum(data: np.ndarray, factors: Sequence[int] | np.ndarray) -> np.ndarray:
    """The highest value in each block, passing over NaN."""
    return _reduce(np.fmax, data, factors, data.dtype)


def block_mean(data: np.ndarray, factors: Sequence[int] | np.ndarray) -> np.ndarray:
    """The mean of each block, as float32. An axis of colours is left alone."""
    mean = _reduce(np.add, data, factors, np.dtype(np.float32))
    mean /= np.float32(np.prod(factors))
    for axis, factor in enumerate(factors):
        if short := data.shape[axis] % factor:
            np.moveaxis(mean, axis, 0)[-1] *= np.float32(factor / short)
    return mean


def _reduce(combine: np.ufunc, data: np.ndarray, factors: Sequence[int] | np.ndarray, dtype: np.dtype) -> np.ndarray:
    """One plane at a time, in the order of memory, so that the partial results stay in the cache."""

    def combined(parts: list[np.ndarray]) -> np.ndarray:
        total = parts[0].astype(dtype)
        for part in parts[1:]:
            shared = total[: part.shape[0], : part.shape[1]]
            combine(shared, part, out=shared)
        return total

    if len(factors) == 2:  # A picture is one slice.
        return _reduce(combine, data[None], [1, *factors], dtype)[0]
    order = [*sorted(range(3), key=lambda axis: (data.shape[axis] > 1, -abs(data.strides[axis]))), *range(3, data.ndim)]
    data, (deep, high, wide) = data.transpose(order), np.take(factors, order[:3]).tolist()
    reduced = np.empty(data[::deep, ::high, ::wide].shape, dtype)
    for index, plane in enumerate(reduced):
        slab = data[index * deep : (index + 1) * deep]
        lines = combined([layer[row::high] for layer in slab for row in range(high)])
        plane[:] = combined([lines[:, column::wide] for column in range(wide)])
    return reduced.transpose(np.argsort(order))
