"""Two aligned scans as stacks of slices that are windowed and coloured on demand.

Nothing here copies a volume, so a whole-body pair costs no more memory than its scans.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

import numpy as np

from medmeld.core.body import find_body
from medmeld.core.geometry import Geometry
from medmeld.core.image import Image, require_same_grid
from medmeld.display.brain_window import brain_window
from medmeld.display.colour_maps import OWN_MAPS, colour_planes, colourise, luma
from medmeld.display.window_choice import choose_coloured_window, choose_window, full_scale, signed_window
from medmeld.display.windows import SignedWindow, Window, WindowChoice
from medmeld.io.meaning import require_no_hidden_uptake
from medmeld.io.sources import ImageSource, as_image, is_bare
from medmeld.space.layout import turned_quickly

Index = int | slice | np.ndarray | tuple[int | slice | np.ndarray, ...]
_EQUAL_SPACING_RATIO = 1.1  # In a scan that is this nearly isotropic, no plane is finer than another.


class DisplayOptions(TypedDict, total=False):
    """The keyword arguments of `make_pair`, which `fuse`, `evaluate` and `audit` all take."""

    anatomical_window: WindowChoice
    other_window: WindowChoice
    colour_map: str | None
    grey: bool


@dataclass(frozen=True, eq=False)
class Source:
    """One scan as it is shown. `source[index]` gives slices as float32 from 0 to 1, grey or RGB.

    One that `is_bare` came as an array, and so has no window of its own. A study's layer has a `title`.
    A tracer in the brain has a `brain_window`, which it gets by default.
    """

    image: Image
    window: Window
    axis: int
    colour_map: str | None = None
    as_grey: bool = False
    is_bare: bool = False
    title: str = ""
    brain_window: Window | None = None

    @property
    def is_colour(self) -> bool:
        return self.colour_map is not None or (self.image.is_colour and not self.as_grey)

    @property
    def is_inverted(self) -> bool:
        """Uptake is always drawn hot, however the scanner's own screen showed it."""
        return self.image.inverted and not self.image.is_functional

    @property
    def grid(self) -> Geometry:
        """The geometry of `stack`."""
        if not self.image.is_volume:
            return Geometry((1, *self.image.shape), np.diag([1, *self.image.spacing, 1]))
        return self.image.geometry.transposed([self.axis, *(axis for axis in range(3) if axis != self.axis)])

    def stack(self, data: np.ndarray) -> np.ndarray:
        """A view of any array on this grid with the slices first. A picture is a stack of one."""
        return np.moveaxis(data, self.axis, 0) if self.image.is_volume else data[None]

    def levels(self, index: Index) -> np.ndarray:
        """Windowed slices before any colour map."""
        return self.levels_of(self.stack(self.image.data)[index])

    def levels_of(self, values: np.ndarray) -> np.ndarray:
        levels = self.window.levels(values)
        if self.image.is_colour and self.as_grey:
            levels = luma(levels).clip(0, 1)
        return 1 - levels if self.is_inverted else levels

    def as_usual(self) -> "Source":
        """The same scan under the window that it gets by default."""
        if self.is_bare:
            return self
        return replace(self, window=self.brain_window or choose_coloured_window(self.image, None, self.colour_map))

    def paint(self, levels: np.ndarray) -> np.ndarray:
        return colourise(levels, self.colour_map, isinstance(self.window, SignedWindow)) if self.colour_map else levels

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.paint(self.levels(index))

    def in_planes(self, part: slice | tuple[slice, slice]) -> np.ndarray:
        """The same slices, but with each colour together in memory, where NumPy works on it several times as fast."""
        values = turned_quickly(self.stack(self.image.data)[part])
        if not self.is_colour:
            return self.levels_of(values)
        if self.colour_map:
            planes = colour_planes(self.levels_of(values), self.colour_map, isinstance(self.window, SignedWindow))
        else:
            planes = self.levels_of(np.moveaxis(values, -1, 0))
        return np.moveaxis(planes, 0, -1)

    def __len__(self) -> int:
        return len(self.stack(self.image.data))


@dataclass(frozen=True, eq=False)
class Pair:
    """A grey anatomical source and a grey or RGB other source, sliced in the same plane.

    `wants_two_tones` asks a method that can tint to say which of two grey sources is the brighter.
    """

    anatomical: Source
    other: Source
    wants_two_tones: bool = False

    def __len__(self) -> int:
        return len(self.anatomical)

    @cached_property
    def slice_shape(self) -> tuple[int, ...]:
        return self.anatomical.stack(self.anatomical.image.data).shape[1:3]

    @cached_property
    def spacing(self) -> tuple[float, float, float]:
        """Millimetres between slices, rows and columns; ones for a picture."""
        image = self.anatomical.image
        if not image.is_volume:
            return 1.0, 1.0, 1.0
        steps = list(image.spacing)
        between_slices = steps.pop(self.anatomical.axis)
        return between_slices, steps[0], steps[1]

    def covered_positions(self) -> np.ndarray:
        """The slices in which the other scan has any data."""
        coverage = self.other.image.coverage
        if coverage is None:
            return np.arange(len(self))
        return np.flatnonzero(self.other.stack(coverage).any(axis=(1, 2)))


def make_pair(
    anatomical: ImageSource,
    other: ImageSource,
    *,
    anatomical_window: WindowChoice = None,
    other_window: WindowChoice = None,
    colour_map: str | None = None,
    grey: bool = False,
) -> Pair:
    """Choose the windows, the colour map and the plane of slicing for two aligned scans."""
    first, second = as_image(anatomical), as_image(other)
    require_same_grid(first, second)
    if not colour_map:
        require_no_hidden_uptake(first, second)
    first_is_bare, second_is_bare = is_bare(anatomical), is_bare(other)
    # Bare arrays are taken as ready to show, so that the result can keep their scale.
    if anatomical_window is None and first_is_bare:
        anatomical_window = full_scale(first.data)
    window = choose_window(first, anatomical_window)
    colour_map, for_brain = _choose_colours(first, second, colour_map, other_window)
    if other_window is None and second_is_bare:
        # Values up to 7 are a dim slice beside an 8-bit picture, but a scale of their own beside anything else.
        is_8_bit = window == (0, 255) or second.is_colour
        signed = signed_window(second, colour_map) if colour_map else None
        other_window = signed or full_scale(second.data, least_bits=8 if is_8_bit else 1)
    axis = finest_plane(first)
    other_window = choose_coloured_window(second, for_brain if other_window is None else other_window, colour_map)
    shown = Source(second, other_window, axis, colour_map, is_bare=second_is_bare, brain_window=for_brain)
    wants_two_tones = first.is_volume and not (grey or shown.is_colour or first_is_bare or second_is_bare)
    return Pair(Source(first, window, axis, as_grey=True, is_bare=first_is_bare), shown, wants_two_tones)


def _choose_colours(
    anatomical: Image, other: Image, name: str | None, window: WindowChoice
) -> tuple[str | None, Window | None]:
    """The colour map, and a brain's window if that suits. A grey tracer is coloured by the part that it shows."""
    if other.is_colour:
        return None, None
    if not (other.is_functional and other.is_volume):
        return name or ("trunk" if other.is_functional else None), None
    if name in OWN_MAPS and name != "brain":
        return name, None
    body = find_body(anatomical)
    if body.part == "unknown" and (own := find_body(other)).is_head:
        body = own
    is_brain = (body.is_head or name == "brain") and not signed_window(other, name or "brain")
    for_brain = brain_window(other, body.centre) if is_brain else None
    if for_brain and (window is None or choose_coloured_window(other, window, "brain").scale == "linear"):
        return name or "brain", for_brain
    return name or ("trunk" if body.has_trunk else "limb"), None


def finest_plane(image: Image) -> int:
    """The axis to slice along: the coarsest, or the most nearly head-to-foot among those that are as coarse."""
    if not image.is_volume:
        return 0
    spacing = np.array(image.spacing)
    coarseness = np.where(np.array(image.shape) == 1, np.inf, spacing)
    upright = np.abs(image.voxel_to_world[2, :3]) / spacing
    return int(np.argmax(np.where(coarseness >= coarseness.max() / _EQUAL_SPACING_RATIO, upright, -1)))
