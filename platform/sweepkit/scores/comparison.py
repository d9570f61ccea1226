"""Whether one model is better than another, from their predictions on the same samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweepkit.portable.spec import Arrays
from sweepkit.sample import Sample
from sweepkit.scores.interval import Interval
from sweepkit.scores.jackknife import Groups, spread, subset_scorer
from sweepkit.scores.quantiles import student_quantile
from sweepkit.task import SubsetScorer, Task

type Predicted = tuple[Task, Sequence[Arrays]]  # a model's task, and a prediction per sample

DOUBT = 0.5  # of one more group that goes the other way, as in Agresti and Min's interval


@dataclass(frozen=True)
class Comparison:
    """Scores are NaN where the metric is undefined."""

    metric: str
    first: float
    second: float
    difference: float  # first - second
    interval: Interval | None  # 95%, of the difference; None for a single group
    better: bool  # whether the first has the better score, by however little
    real: bool  # whether the interval leaves out 0


def compare(
    first: Predicted, second: Predicted, samples: Sequence[Sample], metric: str | None = None
) -> Comparison:
    """By `metric`, or else the first model's. The models' classes may differ.

    Both are scored on the same subsets, so that what they have in common cancels: a difference can
    be real although the two scores' own intervals overlap.
    """
    task, metric = first[0], metric or first[0].metric
    groups, everything = Groups(samples), np.arange(len(samples))
    (one, quick), (other, _) = (subset_scorer(t, metric, p, samples) for t, p in (first, second))
    values = float(one(everything)), float(other(everything))
    difference, interval = values[0] - values[1], None

    def gap(subset: np.ndarray) -> float:
        return one(subset) - other(subset)

    if math.isfinite(difference) and (found := spread(gap, groups, quick)):
        step = found.step or groups.weight * max(map(abs, values))
        variance = found.variance + DOUBT * step**2
        if task.classifies(first[1][0]):
            variance += _of_rarest_class(gap, difference, groups)
        reach = student_quantile(found.freedom) * math.sqrt(variance)
        interval = difference - DOUBT * step - reach, difference + DOUBT * step + reach
    return Comparison(
        metric,
        *values,
        difference,
        interval,
        better=difference > 0 if task.metrics[metric] else difference < 0,
        real=interval is not None and not interval[0] <= 0 <= interval[1],
    )


def _of_rarest_class(gap: SubsetScorer, difference: float, groups: Groups) -> float:
    """The variance that the rarest class would add if luck decided the way of each of its groups.

    Where they are few and all go one way, leaving out one of them shows no spread.
    """
    rare = groups.of_rarest_class()
    if rare.all() or not math.isfinite(without := gap(np.flatnonzero(~rare))):
        return 0.0
    return (difference - without) ** 2 / len(np.unique(groups.numbers[rare]))
