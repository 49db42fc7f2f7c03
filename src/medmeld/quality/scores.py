"""The metrics' means over the slices of a pair."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from medmeld.core.choices import MethodOptions
from medmeld.display.pair import Pair, Source
from medmeld.fusion.catalogue import MethodChoice
from medmeld.fusion.fuse import prepare
from medmeld.fusion.method import Slab
from medmeld.quality.measures.triple import Triple
from medmeld.quality.metrics import METRICS
from medmeld.quality.sampling import Part, Sample, every_slice
from medmeld.system.threads import thread_map


class Scores(dict[str, float]):
    """A number for each metric's key.

    Attributes:
        sample: What was scored. It `is_exact`, or else prints as, for example, "40 of 300 slices".
        errors: Each score's standard error from sampling, which is 0 if nothing was left out.
    """

    sample: Sample
    errors: dict[str, float]


def score_slices(pair: Pair, fused: Source, keys: Sequence[str], sample: Sample | None = None) -> Scores:
    """The mean of each metric over the slices, or over a sample; NaN, without a warning, where it is never defined."""
    return _score(pair, lambda part, slab: fused[part], keys, sample or every_slice(pair))


def score_method(pair: Pair, method: MethodChoice, like: Scores) -> Scores:
    """A method's scores on the metrics and the sample of `like`. Nothing else is fused."""

    def fuse(part: Part, slab: Slab) -> np.ndarray:
        return prepare(_cropped(pair, part), method, MethodOptions())(slab)[0]

    return _score(pair, fuse, list(like), like.sample)


def fits(key: str, pair: Pair) -> bool:
    return min(pair.slice_shape) >= METRICS[key].smallest_side


def _score(pair: Pair, fused: Callable[[Part, Slab], np.ndarray], keys: Sequence[str], sample: Sample) -> Scores:
    metrics = {key: METRICS[key] for key in keys if fits(key, pair)}

    def score(part: Part) -> tuple[bool, dict[str, tuple[float, float]]]:
        anatomical, other = pair.anatomical[part], pair.other[part]
        images = anatomical, other, fused(part, Slab(anatomical[None], other[None], [part.position]))
        triple = Triple(*(np.rint(image * np.float32(255)).astype(np.uint8) for image in images))
        with np.errstate(all="ignore"):
            values = {key: (metric.measure(triple), metric.weight(triple)) for key, metric in metrics.items()}
        return bool(np.ptp(triple.a) and np.ptp(triple.b)), values

    shows_both, parts = zip(*thread_map(score, sample.parts, "Measuring" * (len(sample.parts) > 1)), strict=True)
    is_counted = np.array(shows_both) | (not any(shows_both))
    scores = Scores(dict.fromkeys(keys, np.nan))
    scores.sample, scores.errors = sample, dict(scores)
    for key in metrics:
        values, weights = np.array([part[key] for part in parts]).T
        scores[key], scores.errors[key] = sample.estimate(values, weights * (is_counted & ~np.isnan(values)))
    return scores


def _cropped(pair: Pair, part: Part) -> Pair:
    """The rows and columns of `part`, in every slice."""

    def crop(source: Source) -> Source:
        box = [part.rows, part.columns]
        if source.image.is_volume:
            box.insert(source.axis, slice(None))
        data, coverage = source.image.data, source.image.coverage
        image = replace(source.image, data=data[*box], coverage=None if coverage is None else coverage[*box])
        return replace(source, image=image)

    return replace(pair, anatomical=crop(pair.anatomical), other=crop(pair.other))
