"""Fitting slices to the sizes that a network takes, by padding them and cutting them into tiles."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

# From `(slices, channels, rows, columns)` to an output on the same grid.
PlaneFunction = Callable[[np.ndarray], np.ndarray]

# A convolutional network that sees no further than this share of its input leaves no seam between tiles.
_BORDER_SHARE = 1 / 8


class Tiling(NamedTuple):
    """How one axis is fitted, in pixels. By default it is left as it is."""

    multiple: int = 1  # Each tile is padded up to a multiple of this.
    core: int = sys.maxsize  # So much of a tile is kept.
    border: int = 0  # So much is added on each side of the core, for context.

    @classmethod
    def fixed(cls, size: int) -> "Tiling":
        border = int(size * _BORDER_SHARE)
        return cls(size, size - 2 * border, border)

    def tiles(self, length: int) -> list[tuple[slice, slice]]:
        """What each tile reads, and which part of its output is kept."""
        if length <= self.core + 2 * self.border:
            return [(slice(None), slice(None))]
        borders = {start: min(start, self.border) for start in range(0, length, self.core)}
        return [
            (slice(at - before, at + self.core + self.border), slice(before, before + self.core))
            for at, before in borders.items()
        ]


# Its border reaches beyond what the built-in networks see around a pixel.
LARGE_TILES = Tiling(core=1024, border=256)


def round_up(length: int, multiple: int) -> int:
    return length + -length % multiple


def run_in_tiles(run: PlaneFunction, planes: np.ndarray, tilings: Sequence[Tiling]) -> np.ndarray:
    """`run` on planes of any size, with a tiling for their rows and one for their columns."""

    def padded(tile: np.ndarray) -> np.ndarray:
        rows, columns = tile.shape[2:]
        below, right = -rows % tilings[0].multiple, -columns % tilings[1].multiple
        if below or right:
            tile = np.pad(tile, ((0, 0), (0, 0), (0, below), (0, right)), "symmetric")
        return run(tile)[..., :rows, :columns]

    down, across = map(Tiling.tiles, tilings, planes.shape[2:])
    tiles = [[padded(planes[..., rows, columns])[..., kept, also] for columns, also in across] for rows, kept in down]
    return np.block(tiles) if len(down) * len(across) > 1 else tiles[0][0]
