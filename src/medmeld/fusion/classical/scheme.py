"""Running a classical method: colour model, decomposition, a rule for each kind of band, and back again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np

from medmeld.core.choices import MethodOptions
from medmeld.display.colour_models import ColourModel
from medmeld.display.pair import Pair, Source
from medmeld.fusion.classical.rules import BandPair, Rule
from medmeld.fusion.method import Fuser, Slab
from medmeld.multiscale.decomposition import Decomposition

_SAMPLED_QUANTILES = (0.1, 0.37, 0.63, 0.9)  # These are spread through a scan's contrast, short of its ends.
_THUMBNAIL_SIDE = 64  # So many pixels are enough to tell a busy slice from an empty one.
IntensityCurve = Callable[[np.ndarray], np.ndarray]
# It takes the anatomy and the intensity of one or more slices, and gives a curve for the anatomy.
IntensityMatching = Callable[[np.ndarray, np.ndarray], IntensityCurve]

# An intensity that spans less of full scale is all but empty, and matching to it would black the anatomy out.
_LEAST_INTENSITY_SPAN = 0.25
_LEAST_ANATOMY_SPAN = 0.5 / 255  # Under half an 8-bit level, the anatomy is constant.


@dataclass(frozen=True)
class Scheme:
    """A classical method.

    With no `detail_rule`, `low_rule` fuses every band. `matching` adjusts the anatomy first, if the other scan is in
    colour.
    """

    colour_model: ColourModel
    decomposition: Decomposition
    low_rule: Rule
    detail_rule: Rule | None = None
    matching: IntensityMatching | None = None

    def __call__(self, pair: Pair, options: MethodOptions) -> Fuser:
        """Take whatever the method normalises by from the whole pair, and return its fuser."""
        positions = sample_positions(pair)
        anatomy, intensity = pair.anatomical[positions], self._intensity(pair.other[positions], pair)
        curve = self.matching(anatomy, intensity) if self.matching and pair.other.is_colour else unchanged
        # A lone slice is fitted as it is fused, which saves transforming it twice.
        constants = self._fit(curve(anatomy), intensity) if len(pair) > 1 else None

        def fuser(slab: Slab) -> np.ndarray:
            slices = zip(curve(slab.anatomical), self._intensity(slab.other, pair), strict=True)
            fused = np.stack([self._fuse_greys(a, np.ascontiguousarray(b), constants) for a, b in slices])
            if pair.other.is_colour:
                return self.colour_model.substitute(slab.other, fused, guard=options.colour_guard)
            return fused

        return fuser

    def _fuse_greys(self, a: np.ndarray, b: np.ndarray, constants: Sequence[Any] | None = None) -> np.ndarray:
        """Fuse two float32 slices, with each band's constants if those were fitted beforehand."""
        fused = (
            rule.apply(bands, rule.fit([bands]) if constants is None else constants[index])
            for index, (rule, bands) in enumerate(zip(self._rules(), self._decompose(a, b), strict=False))
        )
        return self.decomposition.inverse(fused, a.shape)

    def _fit(self, anatomy: np.ndarray, intensity: np.ndarray) -> list[Any]:
        by_band = zip(*map(self._decompose, anatomy, intensity), strict=True)
        return [rule.fit(sample) for rule, sample in zip(self._rules(), by_band, strict=False)]

    def _rules(self) -> Iterator[Rule]:
        return chain([self.low_rule], repeat(self.detail_rule or self.low_rule))

    def _decompose(self, a: np.ndarray, b: np.ndarray) -> Iterator[BandPair]:
        pairs = zip(self.decomposition.forward(a), self.decomposition.forward(b), strict=True)
        low = BandPair(*next(pairs), sources=(a, b))
        return chain([low], (BandPair(*details, sources=(a, b), low=low) for details in pairs))

    def _intensity(self, other: np.ndarray, pair: Pair) -> np.ndarray:
        return self.colour_model.intensity(other) if pair.other.is_colour else other


def sample_positions(pair: Pair) -> np.ndarray:
    """Up to ten slices that stand for the pair. They follow each scan's contrast, however few slices hold it."""
    if len(pair) == 1:
        return np.array([0])
    return np.union1d(_busy_slices(pair.anatomical), _busy_slices(pair.other))


def _busy_slices(source: Source) -> np.ndarray:
    stack = source.stack(source.image.data)
    rows, columns = (max(1, side // _THUMBNAIL_SIDE) for side in stack.shape[1:3])
    contrast = source.window.levels(stack[:, ::rows, ::columns]).reshape(len(stack), -1).std(axis=1)
    running = np.cumsum(contrast, dtype=float)
    return np.append(np.searchsorted(running, running[-1] * np.array(_SAMPLED_QUANTILES)), contrast.argmax())


def unchanged(anatomy: np.ndarray) -> np.ndarray:
    return anatomy


def match_range(anatomy: np.ndarray, intensity: np.ndarray) -> IntensityCurve:
    """Ganasala and Kumar's Eqs. 18 and 19: stretch the anatomy over the intensity's range."""
    low, span = float(anatomy.min()), float(np.ptp(anatomy))
    new_low, new_span = float(intensity.min()), float(np.ptp(intensity))
    if span < _LEAST_ANATOMY_SPAN or new_span < _LEAST_INTENSITY_SPAN:
        return unchanged
    return lambda values: (values - low) * (new_span / span) + new_low


def match_histogram(anatomy: np.ndarray, intensity: np.ndarray) -> IntensityCurve:
    """Give the anatomy the intensity's histogram. Black stays black."""
    if np.ptp(intensity) < _LEAST_INTENSITY_SPAN:
        return unchanged
    greys, counts = np.unique(anatomy, return_counts=True)
    matched = np.sort(intensity, axis=None)[np.cumsum(counts) - 1]
    return lambda values: np.interp(values, greys, matched).astype(np.float32) * (values > 0)
