"""What a fusion method is, and what it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from medmeld.core.choices import MethodOptions
from medmeld.display.pair import Pair


class Slab(NamedTuple):
    """Some slices of a pair, as float32 from 0 to 1."""

    anatomical: np.ndarray  # The shape is (slices, rows, columns).
    other: np.ndarray  # It may have a last axis of RGB, in any order in memory.
    positions: Sequence[int]  # These say where each slice lies in the pair.


SliceFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Returns an array shaped like `Slab.other`. Several threads call it at once.
Fuser = Callable[[Slab], np.ndarray]


@dataclass(frozen=True)
class Method:
    """A named way to fuse.

    `prepare` sees the whole pair once, so that whatever it normalises by is the same on every slice.
    One that `can_tint` gives two structural volumes two tones, and stripes a coloured result where data is missing.
    One that `is_local` sees no further than a tile's border, and is given a large picture in strips, to save memory.
    A user's own has `digests` of its code and weights, under their keys in the run record.
    One that departs from its usual way for some pairs says so in `notes`, which the result and its record keep.
    """

    name: str
    summary: str
    prepare: Callable[[Pair, MethodOptions], Fuser]
    reference: str = ""
    is_network: bool = False
    can_tint: bool = False
    is_local: bool = False
    digests: dict[str, str] = field(default_factory=dict, compare=False)
    notes: Callable[[Pair, MethodOptions], tuple[str, ...]] | None = None

    def gives_two_tones(self, pair: Pair) -> bool:
        return self.can_tint and pair.wants_two_tones

    def gives_colour(self, pair: Pair) -> bool:
        return pair.other.is_colour or self.gives_two_tones(pair)


def slice_by_slice(function: SliceFunction) -> Fuser:
    return lambda slab: np.stack(
        [function(a, np.ascontiguousarray(b)) for a, b in zip(slab.anatomical, slab.other, strict=True)]
    )
