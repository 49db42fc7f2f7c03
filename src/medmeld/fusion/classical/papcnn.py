"""The parameter-adaptive PCNN (PA-PCNN) of Yin, Liu, Liu and Chen 2019, as their program computes it."""

from collections.abc import Sequence
from math import exp, log10, sqrt
from typing import NamedTuple

import cv2
import numpy as np

from medmeld.fusion.classical import activity
from medmeld.fusion.classical.pcnn import Neuron, firing_counts
from medmeld.fusion.classical.rules import EPSILON, BandPair, Rule, take_larger

_STEPS = 110  # The paper runs this many.
_TOP_LEVEL = 255  # Otsu's threshold is found among 8-bit levels.
_LEAST_OTSU_LEVEL = 0.5  # It must not be 0, as the peak is divided by it.
# Without a stimulus a threshold decays into denormal numbers, which many processors handle a hundred times slower.
_LEAST_STIMULUS = 1e-20


class Parameters(NamedTuple):
    neuron: Neuron
    strength: float


def adaptive_parameters(stimuli: np.ndarray) -> Parameters | None:
    """The network that suits a band's magnitudes; None if the band is empty."""
    deviation = cv2.meanStdDev(stimuli)[1].item() * sqrt(stimuli.size / max(stimuli.size - 1, 1))
    if deviation < EPSILON:
        return None
    otsu = max(_otsu_level(stimuli), _LEAST_OTSU_LEVEL) / _TOP_LEVEL
    ratio = max(float(stimuli.max()) / otsu, 1)
    memory = exp(log10(deviation))  # The mixed bases are those of the authors' program.
    jump = memory + ratio
    decay = otsu * (1 + memory**2 + ratio * memory) / jump
    return Parameters(Neuron(2, 1, 0.5, decay, jump, first_threshold=1, memory=memory), (ratio - 1) / 6)


def _otsu_level(stimuli: np.ndarray) -> float:
    """The last level of the lower class. Empty levels between the classes tie, and MATLAB's graythresh averages."""
    levels = cv2.convertScaleAbs(stimuli, alpha=_TOP_LEVEL)
    if levels.min() == levels.max():
        return 0
    is_lower = cv2.threshold(levels, 0, _TOP_LEVEL, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    last_lower, first_upper = np.bitwise_and(levels, is_lower).max(), np.bitwise_or(levels, is_lower).min()
    return (int(last_lower) + int(first_upper) - 1) / 2


def _fit(sample: Sequence[BandPair]) -> list[Parameters | None]:
    by_source = zip(*(bands.measure(activity.magnitude) for bands in sample), strict=True)
    return [adaptive_parameters(np.concatenate(stimuli)) for stimuli in by_source]


def _counts(stimulus: np.ndarray, parameters: Parameters | None) -> np.ndarray:
    if parameters is None:
        return np.zeros(stimulus.shape, np.uint8)
    return firing_counts(parameters.neuron, stimulus + _LEAST_STIMULUS, parameters.strength, _STEPS)


def _most_firings(bands: BandPair, fitted: list[Parameters | None]) -> np.ndarray:
    return take_larger(bands, *map(_counts, bands.measure(activity.magnitude), fitted))


MOST_FIRINGS = Rule(_most_firings, _fit)
