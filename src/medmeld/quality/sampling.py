"""Scoring a large scan by a sample of its slices, and how far off that may be."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from medmeld.display.pair import Pair, Source

_TILE_PIXELS = 512  # A tile's side is many times the widest window of any metric.
_FEWEST_PARTS = 8  # The spread of fewer parts says little about the error.
_LEAST_SAVING = 2  # A sample must divide the work by this to be worth its error.


class Part(NamedTuple):
    """One slice, or a tile of it."""

    position: int
    rows: slice = slice(None)
    columns: slice = slice(None)


@dataclass(frozen=True)
class Sample:
    """The `parts` that are scored, out of the `total` that they stand for. As text, it says so."""

    parts: Sequence[Part]
    total: int
    unit: str = "slices"

    @property
    def is_exact(self) -> bool:
        return len(self.parts) == self.total and self.unit == "slices"

    def __str__(self) -> str:
        return f"{len(self.parts)} of {self.total} {self.unit}"

    def estimate(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """The weighted mean of the parts' values, and its standard error. A part of no weight may hold NaN."""
        count, weight = len(values), weights.sum()
        if not weight:
            return np.nan, np.nan
        values = np.where(weights > 0, values, 0)
        mean = float(np.average(values, weights=weights))
        if count == self.total:
            return mean, 0.0
        # Each part stands for its own stretch of the scan, so only differences between neighbours are chance.
        variance = (np.diff(weights * (values - mean)) ** 2).sum() / (2 * (count - 1))
        return mean, float(np.sqrt((1 - count / self.total) * count * variance) / weight)


def every_slice(pair: Pair) -> Sample:
    return Sample([*map(Part, range(len(pair)))], len(pair))


def choose_sample(pair: Pair, pixels: int) -> Sample:
    """About `pixels` from all along the slices that show both scans. The same pair always gives the same sample."""
    most_pixels = _LEAST_SAVING * pixels
    if len(pair) * prod(pair.slice_shape) <= most_pixels:
        return every_slice(pair)
    positions = np.flatnonzero(_varies(pair.anatomical) & _varies(pair.other)).tolist() or range(len(pair))
    is_tiled = prod(pair.slice_shape) > most_pixels
    rows, columns = (_stretches(side, -(-side // _TILE_PIXELS) if is_tiled else 1) for side in pair.slice_shape)
    parts = list(itertools.starmap(Part, itertools.product(positions, rows, columns)))
    count = max(_FEWEST_PARTS, pixels * len(rows) * len(columns) // prod(pair.slice_shape))
    # A fixed step could fall in time with a coarser scan's slices, so each stretch gives one part at random.
    random = np.random.default_rng(0)
    chosen = [parts[random.integers(each.start, each.stop)] for each in _stretches(len(parts), min(count, len(parts)))]
    return Sample(chosen, len(parts), "tiles" if is_tiled else "slices")


def _stretches(length: int, count: int) -> list[slice]:
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]


def _varies(source: Source) -> np.ndarray:
    def varies(values: np.ndarray) -> bool:
        return np.fmax.reduce(values, None) > np.fmin.reduce(values, None)

    # The middle row settles most slices, and spares reading the whole scan.
    return np.array([varies(each[len(each) // 2]) or varies(each) for each in source.stack(source.image.data)])
