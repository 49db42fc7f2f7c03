"""Finding out, by trial, which channels and sizes a user's method takes, and giving it those."""

import inspect
import re
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.display.colour_maps import luma
from medmeld.display.colour_models import LUMA
from medmeld.display.pair import Pair
from medmeld.fusion.method import Fuser, slice_by_slice
from medmeld.fusion.tiles import Tiling, round_up, run_in_tiles

# These suit up to eight halvings, and then five with attention windows of 3, 5 or 7.
_MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 96, 160, 224)
# Networks of one size are usually built for these sides.
_FIXED_SIDES = (256, 224, 128, 512)
# No overshoot of a scale from 0 to 1 reaches this, and nearly every 8-bit slice does.
_LARGEST_LEVEL = 4
# A filter's ringing goes a little below 0, at edges. A result from -1 to 1 has all its background far below.
_LOWEST_LEVEL, _MOST_SHARE_BELOW = -0.25, 0.05
_ANATOMICAL_NAME = re.compile(r"(?<![a-z])(mri?|anat[a-z]*)(?![a-z])", re.IGNORECASE)
# The code in these places is not the user's.
_LIBRARIES = (str(Path(__file__).parents[2]), *map(sysconfig.get_path, ("stdlib", "purelib")), "<frozen")


class Channels(NamedTuple):
    """How many channels of each scan a method takes, and whether it takes them stacked as one input."""

    anatomical: int
    other: int
    is_stacked: bool = False


@dataclass(frozen=True)
class Adapter:
    """Runs a method in the first of its possible layouts and sizes that works.

    Attributes:
        call: Takes each input as `(1, channels, rows, columns)`, and returns anything that holds the fused slice.
        layouts: Those to try, by whether the other scan is in colour.
        sides: The rows and columns that the method says it needs, or 0.
    """

    name: str
    call: Callable[..., Any]
    layouts: Callable[[bool], Sequence[Channels]]
    sides: tuple[int, int] = (0, 0)
    _found: dict[tuple[int, ...], tuple[Channels, Sequence[Tiling]]] = field(default_factory=dict)

    def prepare(self, pair: Pair) -> Fuser:
        if len(pair) > 1:
            # One slice settles it for all, and not an empty one, for which a method may take a short cut.
            positions = pair.covered_positions()
            middle = int(positions[len(positions) // 2]) if len(positions) else 0
            self._fuse(pair.anatomical[middle], pair.other[middle])
        return slice_by_slice(self._fuse)

    def _fuse(self, anatomical: np.ndarray, other: np.ndarray) -> np.ndarray:
        if found := self._found.get(other.shape):
            try:
                fused = self._run(anatomical, other, *found)
            except Exception as error:  # The user's code can raise anything.
                raise MedmeldError(f"The method {self.name} failed: {describe(error)}.") from error
        else:
            fused = self._search(anatomical, other)
        if fused.max() > _LARGEST_LEVEL:
            raise MedmeldError(
                f"The method {self.name} returned values up to {fused.max():.0f}. "
                "It is given values from 0 to 1, and must return that scale."
            )
        if np.mean(fused < _LOWEST_LEVEL) > _MOST_SHARE_BELOW:
            raise MedmeldError(
                f"The method {self.name} returned values down to {fused.min():.2g}. It is given values from 0 to 1, "
                "and must return that scale: after a tanh, return (result + 1) / 2."
            )
        return like_other(fused, other)

    def _search(self, anatomical: np.ndarray, other: np.ndarray) -> np.ndarray:
        layouts, errors = self.layouts(other.ndim == 3), list[Exception]()
        for tilings in self._tilings(anatomical.shape):
            for layout in layouts:
                try:
                    fused = self._run(anatomical, other, layout, tilings)
                except Exception as error:
                    errors.append(error)
                    traceback.clear_frames(error.__traceback__)  # They hold a network's activations.
                    continue
                if layout.other < layouts[0].other and not any(len(shape) == other.ndim for shape in list(self._found)):
                    # The function may instead be meant for colour, and have a fault.
                    cause = describe(errors[0])
                    warnings.warn(f"{self.name} is given luminance, as it fails on colour: {cause}.", stacklevel=1)
                self._found[other.shape] = layout, tilings
                return fused
        causes = dict.fromkeys(map(describe, errors[: min(2, len(layouts))]))
        raise MedmeldError(
            f"The method {self.name} failed, however the slices were padded: {'; and '.join(causes)}. "
            "It must take (anatomical, other) from 0 to 1, and return one slice of their size."
        ) from errors[0]

    def _tilings(self, shape: tuple[int, ...]) -> Iterator[list[Tiling]]:
        tried = set()
        free = [Tiling(multiple) for multiple in _MULTIPLES] + [Tiling.fixed(side) for side in _FIXED_SIDES]
        for tiling in free:
            tilings = [Tiling.fixed(side) if side else tiling for side in self.sides]
            size = tuple(round_up(min(n, each.core), each.multiple) for n, each in zip(shape, tilings, strict=True))
            if size not in tried:
                tried.add(size)
                yield tilings

    def _run(
        self, anatomical: np.ndarray, other: np.ndarray, layout: Channels, tilings: Sequence[Tiling]
    ) -> np.ndarray:
        """The fused slice, grey or RGB. The method gets copies, which it may spoil."""
        planes = np.stack([*_channels(anatomical, layout.anatomical), *_channels(other, layout.other)])
        fused = run_in_tiles(partial(self._run_tile, layout), planes[None], tilings)[0]
        return fused[0] if len(fused) == 1 else np.moveaxis(fused, 0, 2)

    def _run_tile(self, layout: Channels, planes: np.ndarray) -> np.ndarray:
        inputs = [planes] if layout.is_stacked else np.split(planes, [layout.anatomical], axis=1)
        result = self.call(*(part.copy() for part in inputs))
        if hasattr(result, "detach"):  # It is a PyTorch tensor.
            result = result.detach().float().cpu().numpy()
        fused, size = np.array(result, np.float32), planes.shape[2:]

        def has_shape(*shape: int) -> bool:
            return fused.squeeze().shape == tuple(length for length in shape if length != 1)

        if layout.other == 3 and has_shape(*size, 3):
            return np.moveaxis(fused.reshape(1, *size, 3), 3, 1)
        if has_shape(*size) or has_shape(layout.other, *size):
            return fused.reshape(1, -1, *size)
        raise MedmeldError(f"it returned shape {fused.shape} for slices of {size}")


def is_anatomical_second(names: Sequence[str]) -> bool:
    """Whether the inputs are named like `pet, mri`."""
    return [bool(_ANATOMICAL_NAME.search(name)) for name in names[:2]] == [False, True]


def takes_anatomical_second(function: Callable[..., Any]) -> bool:
    try:
        return is_anatomical_second(list(inspect.signature(function).parameters))
    except (ValueError, TypeError):  # Compiled code may have no signature.
        return False


def like_other(fused: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Fused slices in as many channels as `other`. Luminance gets the chroma of `other` back, as through YCbCr."""
    if fused.ndim == other.ndim:
        return fused
    return LUMA.substitute(other, fused.clip(0, 1)) if other.ndim > fused.ndim else luma(fused)


def describe(error: BaseException) -> str:
    """An error of the user's code on one line, with the place in that code."""
    if isinstance(error, MedmeldError):
        return str(error).rstrip(".")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_LIBRARIES)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}{place}"


def _channels(picture: np.ndarray, count: int) -> list[np.ndarray]:
    if picture.ndim == 2:
        return [picture] * count
    return [luma(picture)] if count == 1 else list(np.moveaxis(picture, 2, 0))
