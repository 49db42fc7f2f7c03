"""Rules that let pulse-coupled networks with fixed constants choose between coefficients."""

from math import exp

import numpy as np

from medmeld.fusion.classical import activity
from medmeld.fusion.classical.activity import Activity
from medmeld.fusion.classical.firing_times import ganasala_kumar_times
from medmeld.fusion.classical.pcnn import Neuron, firing_counts, firing_times, first_channel_leads
from medmeld.fusion.classical.rules import BandPair, PerSource, Rule, joint_gain, normalised, select

# These networks are stand-ins, so their constants are assumed and not their papers'.
_SIDE, _CORNER = 8119, 5741  # Links weigh by inverse distance, and this ratio is the root of two to eight digits.
_COUNTED_STEPS = 100
SIMPLIFIED = Neuron(_SIDE, _CORNER, 1 / _SIDE, decay=exp(-0.2), jump=20, first_threshold=exp(-0.2))
INTERSECTING_CORTICAL = Neuron(
    _SIDE, _CORNER, 1 / (4 * (_SIDE + _CORNER)), 0.8, jump=20, first_threshold=0.8, memory=0.9, is_fed_by_links=True
)


def earliest_firing(stimulus: Activity = lambda band: band) -> Rule:
    """Ganasala and Kumar's Eqs. 16 and 17: the coefficient whose neuron fires first.

    Neurons are driven by the magnitude of `stimulus`, over its peak in either source.
    """

    def apply(bands: BandPair, gain: float) -> np.ndarray:
        times_a, times_b = map(ganasala_kumar_times, (bands.a, bands.b), bands.measure(stimulus), (gain, gain))
        return select(times_a <= times_b, bands.a, bands.b)

    return Rule(apply, lambda sample: joint_gain(sample, stimulus))


def _select_with_ties(bands: BandPair, a_wins: np.ndarray, is_tie: np.ndarray) -> np.ndarray:
    """A tie goes to the larger magnitude."""
    magnitude_a, magnitude_b = bands.measure(activity.magnitude)
    return select(a_wins | (is_tie & (magnitude_a >= magnitude_b)), bands.a, bands.b)


def _earliest_cortical(bands: BandPair, stimuli: PerSource) -> np.ndarray:
    times_a, times_b = (firing_times(INTERSECTING_CORTICAL, stimulus, 0.0) for stimulus in stimuli)
    return _select_with_ties(bands, times_a < times_b, times_a == times_b)


def _earliest_simplified(bands: BandPair, stimuli: PerSource, strengths: PerSource) -> np.ndarray:
    times_a, times_b = (firing_times(SIMPLIFIED, *inputs) for inputs in zip(stimuli, strengths, strict=True))
    return _select_with_ties(bands, times_a < times_b, times_a == times_b)


def _most_firings(bands: BandPair, stimuli: PerSource, strengths: PerSource) -> np.ndarray:
    by_source = zip(stimuli, strengths, strict=True)
    counts_a, counts_b = (firing_counts(SIMPLIFIED, *inputs, _COUNTED_STEPS) for inputs in by_source)
    return _select_with_ties(bands, counts_a > counts_b, counts_a == counts_b)


def _leading_channel(bands: BandPair, stimuli: PerSource, strengths: PerSource) -> np.ndarray:
    return select(first_channel_leads(SIMPLIFIED, stimuli, strengths), bands.a, bands.b)


CORTICAL = normalised(_earliest_cortical, activity.magnitude)
FREQUENCY_LINKED = normalised(_earliest_simplified, activity.magnitude, activity.spatial_frequency)
MOST_FIRINGS = normalised(_most_firings, activity.magnitude, activity.spatial_frequency)
DUAL_CHANNEL = normalised(_leading_channel, activity.magnitude, activity.modified_laplacian)
