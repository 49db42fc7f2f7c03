"""What every formula is given."""

from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Triple:
    """One slice of the anatomical source, the other source and the fused image, as whole numbers from 0 to 255.

    `a`, `b` and `f` are grey, rounded luma standing in for colour. If the other source is in colour,
    `channels` holds a triple for each of red, green and blue.
    """

    def __init__(self, anatomical: np.ndarray, other: np.ndarray, fused: np.ndarray) -> None:
        self.a, self.b, self.f = self.images = tuple(map(_grey, (anatomical, other, fused)))
        self._colours = other, fused
        self.remembered: dict[Hashable, Any] = {}

    @cached_property
    def channels(self) -> list["Triple"]:
        other, fused = self._colours
        return [Triple(self.a, other[..., k], fused[..., k] if fused.ndim == 3 else fused) for k in range(3)]


def shared(work: Callable[Concatenate[Triple, Arguments], Result]) -> Callable[Concatenate[Triple, Arguments], Result]:
    """Do this work once per triple, however many metrics need it."""

    @wraps(work)
    def once(triple: Triple, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        key = (work, arguments, *options.items())
        if key not in triple.remembered:
            triple.remembered[key] = work(triple, *arguments, **options)
        return triple.remembered[key]

    return once


def _grey(image: np.ndarray) -> np.ndarray:
    # In double precision, unlike display.luma, because the published scores depend on how halves round.
    return np.rint(image @ np.array([0.299, 0.587, 0.114])) if image.ndim == 3 else np.ascontiguousarray(image, float)
