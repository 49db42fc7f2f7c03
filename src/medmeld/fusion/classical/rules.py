"""What a fusion rule is, and those that choose or blend coefficients by their activity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from medmeld.fusion.classical import activity
from medmeld.fusion.classical.activity import Activity

PerSource = tuple[np.ndarray, np.ndarray]
# On greys from 0 to 1, a smaller peak is the rounding of an empty band, which must not be scaled up into signal.
_LEAST_PEAK = 1e-5
EPSILON = 1e-12  # This stands for zero, on greys from 0 to 1.
_SIMILARITY_THRESHOLD = 0.6  # Liu, Chen, Cheng and Peng 2017 blend above this normalised correlation.
_CONTRAST_OFFSET = 0.1  # This keeps the noise in air from having the highest contrast.
_DENSITY_BINS = 256  # Each 8-bit grey has a bin.
_LEAST_DENSITY_SPAN = 1e-3  # Even a flat band's bins must have a width.
_LARGEST_EXPONENT = 50  # A slice can exceed the peak of a volume's sample by any factor, and overflow float32.


@dataclass(frozen=True, eq=False)
class BandPair:
    """The same band of both sources on one slice. `a` is the anatomical one."""

    a: np.ndarray
    b: np.ndarray
    sources: PerSource  # These are the slices themselves.
    low: "BandPair | None" = None  # Details also know their low bands.
    _measured: dict[Activity, PerSource] = field(default_factory=dict)

    def measure(self, activity: Activity) -> PerSource:
        """An activity of both bands, computed once."""
        if activity not in self._measured:
            self._measured[activity] = activity(self.a), activity(self.b)
        return self._measured[activity]


@dataclass(frozen=True)
class Rule:
    """How two bands become one.

    Attributes:
        apply: Fuses one slice's bands, given the constants.
        fit: Finds the constants from the same band of one or more slices. A picture is fitted to itself, and a
            volume once, to a sample, so that its slices are all treated alike.
    """

    apply: Callable[[BandPair, Any], np.ndarray]
    fit: Callable[[Sequence[BandPair]], Any] = lambda sample: None


def joint_gain(sample: Sequence[BandPair], activity: Activity) -> float:
    """What scales an activity's peak in either source to 1. Scaled apart, a faint band would rival a strong one."""
    peak = max(cv2.norm(values, cv2.NORM_INF) for bands in sample for values in bands.measure(activity))
    return 1 / max(peak, _LEAST_PEAK)


def normalised(decide: Callable[..., np.ndarray], *activities: Activity) -> Rule:
    """The rule `decide(bands, *maps)`, given each activity of both sources, divided by its joint peak."""

    def apply(bands: BandPair, gains: list[float]) -> np.ndarray:
        measured = zip(map(bands.measure, activities), gains, strict=True)
        return decide(bands, *((of_a * gain, of_b * gain) for (of_a, of_b), gain in measured))

    return Rule(apply, lambda sample: [joint_gain(sample, activity) for activity in activities])


def select(takes_a: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`numpy.where`, without its branches, which are slow on a decision map as mottled as these."""
    return cv2.copyTo(a, takes_a.view(np.uint8), b.copy())


def take_larger(bands: BandPair, activity_a: np.ndarray, activity_b: np.ndarray) -> np.ndarray:
    """The coefficient with the larger activity; a tie goes to the anatomical source."""
    return select(activity_a >= activity_b, bands.a, bands.b)


def weigh(bands: BandPair, weight_a: np.ndarray, weight_b: np.ndarray) -> np.ndarray:
    """Both bands, in proportion to their weights."""
    return bands.b + (weight_a + EPSILON) / (weight_a + weight_b + 2 * EPSILON) * (bands.a - bands.b)


def blend_where_similar(a: np.ndarray, b: np.ndarray, share_a: np.ndarray) -> np.ndarray:
    """Blend two float32 bands where they look alike, and elsewhere take the one with more local energy."""
    energy_a, energy_b = activity.local_energy(a), activity.local_energy(b)
    is_similar = 2 * activity.local_mean(a * b) > _SIMILARITY_THRESHOLD * (energy_a + energy_b + EPSILON)
    return select(is_similar, b + share_a * (a - b), select(energy_a > energy_b, a, b))


def choose_max(measure: Activity) -> Rule:
    return Rule(lambda bands, _: take_larger(bands, *bands.measure(measure)))


def weighted_average(measure: Activity) -> Rule:
    return Rule(lambda bands, _: weigh(bands, *bands.measure(measure)))


def _by_majority(bands: BandPair, _: None) -> np.ndarray:
    """Choose-max with consistency verification: each choice follows most of its 3 x 3 neighbours."""
    peak_a, peak_b = bands.measure(activity.local_peak)
    return select(cv2.medianBlur((peak_a > peak_b).view(np.uint8), 3), bands.a, bands.b)


def _by_contrast(bands: BandPair, _: None) -> np.ndarray:
    backgrounds = (bands.low or bands).measure(_background)
    return take_larger(bands, *map(np.divide, bands.measure(activity.magnitude), backgrounds))


def _background(low: np.ndarray) -> np.ndarray:
    return activity.local_mean(np.abs(low)) + _CONTRAST_OFFSET


def _by_variable_weights(bands: BandPair, *features: PerSource) -> np.ndarray:
    def softmax_mean(maps: Sequence[np.ndarray]) -> np.ndarray:
        weights = [np.exp(np.minimum(feature, _LARGEST_EXPONENT)) for feature in maps]
        return np.divide(sum(map(np.multiply, maps, weights)), sum(weights))

    return take_larger(bands, *map(softmax_mean, zip(*features, strict=True)))


def _by_deviation_and_energy(bands: BandPair, deviations: PerSource, energies: PerSource) -> np.ndarray:
    return weigh(bands, *map(np.add, deviations, energies))


def _pooled(sample: Sequence[BandPair]) -> np.ndarray:
    """All coefficients, with a row for each source."""
    return np.concatenate([[bands.a.ravel(), bands.b.ravel()] for bands in sample], axis=1)


class _Densities(NamedTuple):
    """Each source's smoothed histogram over their joint range."""

    centres: np.ndarray
    by_source: list[np.ndarray]


def _fit_densities(sample: Sequence[BandPair]) -> _Densities:
    values = _pooled(sample)
    low = float(values.min())
    width = max(float(values.max()) - low, _LEAST_DENSITY_SPAN) / _DENSITY_BINS
    densities = []
    for source in values:
        bins = ((source - low) / width).astype(np.intp).clip(max=_DENSITY_BINS - 1)
        shares = np.bincount(bins, minlength=_DENSITY_BINS) / source.size
        bandwidth = 1.06 * float(source.std()) * source.size**-0.2  # This is Silverman's rule.
        densities.append(activity.gaussian(shares[None], max(bandwidth / width, 1))[0])
    return _Densities(low + width * (np.arange(_DENSITY_BINS) + 0.5), densities)


def _by_rarity(bands: BandPair, densities: _Densities) -> np.ndarray:
    def rarity(band: np.ndarray, density: np.ndarray) -> np.ndarray:
        return -np.log(np.interp(band, densities.centres, density).astype(np.float32) + EPSILON)

    return weigh(bands, *map(rarity, (bands.a, bands.b), densities.by_source))


def _fit_principal_share(sample: Sequence[BandPair]) -> float:
    """The anatomical source's share of the first principal component."""
    a, b = (source - source.mean() for source in _pooled(sample).astype(float))
    variance_gap, covariance = np.mean(a * a) - np.mean(b * b), np.mean(a * b)
    if np.hypot(variance_gap, covariance) < EPSILON:
        return 0.5
    angle = np.arctan2(2 * covariance, variance_gap) / 2
    return float(np.cos(angle) / (np.cos(angle) + abs(np.sin(angle))))


ANATOMICAL = Rule(lambda bands, _: bands.a)
OTHER = Rule(lambda bands, _: bands.b)
MEAN = Rule(lambda bands, _: (bands.a + bands.b) / 2)
MAJORITY = Rule(_by_majority)
CONTRAST = Rule(_by_contrast)
DEVIATION_AND_ENERGY = normalised(_by_deviation_and_energy, activity.local_deviation, activity.local_energy)
VARIABLE_WEIGHTS = normalised(
    _by_variable_weights, activity.magnitude, activity.local_amplitude, activity.spatial_frequency
)
RARITY = Rule(_by_rarity, _fit_densities)
PRINCIPAL_COMPONENT = Rule(lambda bands, share: bands.b + share * (bands.a - bands.b), _fit_principal_share)
