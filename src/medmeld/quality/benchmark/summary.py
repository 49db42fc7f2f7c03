"""From one row per pair and method to means, intervals and paired tests.

The case, not the slice, is the independent unit.
"""

from collections.abc import Sequence
from operator import sub
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import stdtr, stdtrit

from medmeld.quality.benchmark.trial import PairResult

SIGNIFICANCE = 0.05  # Tests and intervals are both at the customary level.
_ROUND_OFF = 1e-7  # A standard error below this is float32's, and no measure of chance.


class Interval(NamedTuple):
    """A mean, its 95% confidence interval, and the two-sided p-value of its being zero. What is unknown is `None`."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None


def estimate(values: Sequence[float], cases: Sequence[str]) -> Interval:
    """The mean of the finite `values`. Its error comes from leaving out each case in turn (the jackknife).

    With one value per case, or equally many, this is Student's t-test on the cases' means.
    """
    is_finite = np.isfinite(values)
    numbers = np.asarray(values)[is_finite]
    if not numbers.size:
        return Interval()
    mean = float(numbers.mean())
    _, groups, counts = np.unique(np.asarray(cases)[is_finite], return_inverse=True, return_counts=True)
    degrees = len(counts) - 1
    if not degrees:
        return Interval(mean)
    without_each = (numbers.sum() - np.bincount(groups, numbers)) / (len(numbers) - counts)
    error = float(np.sqrt(degrees * without_each.var()))
    margin = float(stdtrit(degrees, 1 - SIGNIFICANCE / 2)) * error
    p = float(2 * stdtr(degrees, -abs(mean) / error)) if error > _ROUND_OFF else None
    return Interval(mean, mean - margin, mean + margin, p)


def holm(p_values: dict[str, float]) -> dict[str, float]:
    """The p-values adjusted for there being several."""
    adjusted, floor = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        adjusted[name] = floor = min(1.0, max(floor, p_values[name] * (len(p_values) - rank)))
    return adjusted


class Statistic(TypedDict):
    """A mean with its interval, and its paired difference from the method that others are compared against."""

    mean: float | None
    low: float | None
    high: float | None
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    p: float | None


class TaskSummary(TypedDict):
    """One task, as `summary.json` holds it. `outlined` counts the pairs that have real outlines."""

    pairs: int
    cases: int
    outlined: int
    against: str
    methods: dict[str, dict[str, Statistic]]  # They are keyed by method, and then by measure.


def summarise(rows: Sequence[PairResult], against: str) -> dict[str, TaskSummary]:
    tasks = dict.fromkeys(row.task for row in rows)
    return {task: _summarise_task([row for row in rows if row.task == task], against) for task in tasks}


def _summarise_task(rows: Sequence[PairResult], against: str) -> TaskSummary:
    found = {(row.method, row.name): row.values for row in rows}
    case_of = {row.name: row.case for row in rows}
    cases = list(case_of.values())
    methods: dict[str, dict[str, Statistic]] = {row.method: {} for row in rows}
    against = against if against in methods else rows[0].method
    for key in measures(rows):
        values = {method: [found[method, name].get(key, np.nan) for name in case_of] for method in methods}
        differences = {method: estimate([*map(sub, values[method], values[against])], cases) for method in methods}
        adjusted = holm({method: each.p for method, each in differences.items() if each.p is not None})
        for method, difference in differences.items():
            mean, low, high, _ = estimate(values[method], cases)
            methods[method][key] = Statistic(
                mean=mean,
                low=low,
                high=high,
                difference=difference.mean,
                difference_low=difference.low,
                difference_high=difference.high,
                p=adjusted.get(method),
            )
    outlined = sum("outline_kept" in found[against, name] for name in case_of)
    return TaskSummary(pairs=len(cases), cases=len(set(cases)), outlined=outlined, against=against, methods=methods)


def measures(rows: Sequence[PairResult]) -> list[str]:
    """Every key that any row has, in the order of the fullest."""
    return list(dict.fromkeys(key for row in sorted(rows, key=lambda row: -len(row.values)) for key in row.values))
