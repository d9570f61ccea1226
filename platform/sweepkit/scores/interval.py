"""A 95% interval for a score on new data of the same kind.

A small split may by luck hold none of the model's failures, and its own spread then says too
little. So each end allows for one more group, as bad or as good as can be. For an accuracy on
single samples, that is close to Clopper and Pearson's exact interval; Fay and Feuer do the same for
weighted rates. `benchmarks/intervals.py` measures the coverage.
"""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from sweepkit.portable.spec import Arrays
from sweepkit.sample import Sample
from sweepkit.scores.jackknife import Groups, Spread, in_parts, spread, subset_scorer
from sweepkit.scores.quantiles import NORMAL, TAIL, beta_quantile, student_quantile
from sweepkit.task import Task

type Interval = tuple[float, float]

# How much the added group counts: about the least at which no accuracy is covered below 94%.
DOUBT = 0.8
OUTLIER = 1.5  # how much worse than the worst so far the added group is, where nothing bounds it


def interval(
    task: Task, predictions: Sequence[Arrays], samples: Sequence[Sample], value: float
) -> Interval | None:
    """Around `value`, the task's metric on the samples. None if that is undefined, or if the
    samples are all one group."""
    groups, value = Groups(samples), float(value)
    if groups.count < 2 or not math.isfinite(value):
        return None
    if task.metric == "balanced_accuracy" and task.classifies(predictions[0]):
        rare = groups.of_rarest_class()
        shared = np.intersect1d(groups.numbers[rare], groups.numbers[~rare])
        if 0 < rare.sum() < len(rare) / 2 and not len(shared):
            return _of_two_parts(task, predictions, samples, value, rare)
    return _of_whole(task, predictions, groups, value)


def _of_two_parts(
    task: Task,
    predictions: Sequence[Arrays],
    samples: Sequence[Sample],
    value: float,
    rare: np.ndarray,
) -> Interval:
    """A mean of recalls, from the intervals of the rarest class and of the rest (Zou and Donner).

    That class can move the mean only by its own share, which one interval for all would overstate.
    """
    share, reaches = 1 / len({sample.label for sample in samples}), []
    for kept, weight in ((rare, share), (~rare, 1 - share)):
        answers, truths = list(compress(predictions, kept)), list(compress(samples, kept))
        own = task.score(answers, truths)[task.metric]
        low, high = _of_whole(task, answers, Groups(truths), own) or (0, 1)
        reaches.append([weight * (own - low), weight * (high - own)])
    down, up = np.hypot(*reaches).tolist()
    return max(value - down, 0.0), min(value + up, 1.0)


def _of_whole(
    task: Task, predictions: Sequence[Arrays], groups: Groups, value: float
) -> Interval | None:
    samples = groups.samples
    rare, count = groups.weightiest(), len(samples)
    added = [samples[index] for index in rare]
    extremes = _extreme_predictions(task, predictions[0], added)
    score, quick = subset_scorer(
        task,
        task.metric,
        [*predictions, *(each for extreme in extremes for each in extreme)],
        [*samples, *added * len(extremes)],
    )
    if not (found := spread(score, groups, quick)):
        return None
    higher = task.metrics[task.metric]
    if not (higher and 0 <= min(value, found.lowest) <= max(value, found.highest) <= 1):
        return _of_measurement(value, found, higher, groups.weight)
    moved = [(value + end * groups.weight) / (1 + groups.weight) for end in (0, 1)]
    if not in_parts(groups, quick):
        starts = range(count, count + len(rare) * len(extremes), len(rare))
        moved += [score(np.r_[:count, start : start + len(rare)]) for start in starts]
    worst, best = np.clip([np.nanmin(moved), np.nanmax(moved)], 0, 1).tolist()
    variance = found.variance
    if found.freedom < groups.count - 1:  # from blocks, and so less sure than the groups allow
        variance *= (student_quantile(found.freedom) / NORMAL) ** 2
    return _lower_end(value, variance, worst), 1 - _lower_end(1 - value, variance, 1 - best)


def _extreme_predictions(task: Task, like: Arrays, samples: list[Sample]) -> list[list[Arrays]]:
    """For the samples: a classifier's wrong and right answers, or any other task's trivial ones."""
    if not task.classifies(like):
        return [task.baseline(samples)]
    truth = np.array([task.class_ids.get(str(sample.label), 0) for sample in samples])
    classes = np.arange(like["probabilities"].shape[1])
    return [
        [like | {"probabilities": (classes == each)[None].astype(np.float32)} for each in answers]
        for answers in ((truth + 1) % len(classes), truth)
    ]


def _lower_end(value: float, variance: float, worst: float) -> float:
    """Of a share, by the beta distribution that it has once a bad group takes it to `worst`."""
    step = value - worst
    mean, variance = value - DOUBT * step, variance + DOUBT * step**2
    if step <= 0 or variance >= mean * (1 - mean):
        return 0.0
    size = mean * (1 - mean) / variance
    return min(value, beta_quantile(TAIL, mean * size, (1 - mean) * size))


def _of_measurement(value: float, found: Spread, higher: bool, weight: float) -> Interval:
    """Student's interval, longer on the bad side and on that of the outliers."""
    # Where nothing went wrong, allow for a group in which all does.
    bad = max(found.step, abs(found.skew)) or weight * max(abs(value), 1)
    good = max(0, found.skew if higher else -found.skew)
    quantile = student_quantile(found.freedom)
    down, up = (
        OUTLIER * step + quantile * math.sqrt(found.variance + step**2)
        for step in ((bad, good) if higher else (good, bad))
    )
    never_negative = not higher and min(value, found.lowest) >= 0
    return max(value - down, 0.0 if never_negative else -math.inf), value + up
