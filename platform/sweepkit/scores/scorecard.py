"""All that is said of a model on one set of samples, alike after training and in `evaluate`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from sweepkit.portable.spec import Arrays
from sweepkit.sample import Sample, classes_of
from sweepkit.scores.comparison import compare
from sweepkit.scores.interval import Interval, interval
from sweepkit.task import Task


class ClassScore(TypedDict):
    samples: int
    recall: float | None  # None without samples
    precision: float | None  # None if it was never predicted


@dataclass(frozen=True)
class Scorecard:
    """An undefined score is NaN."""

    samples: int
    scores: dict[str, float]
    baselines: dict[str, float]
    interval: Interval | None  # of the task's metric
    beats_baseline: bool  # by more than luck explains
    classes: dict[str, ClassScore]  # a classifier's
    absent: list[str]  # the model's classes that no sample has


def scorecard(task: Task, predictions: Sequence[Arrays], samples: Sequence[Sample]) -> Scorecard:
    trivial = task.baseline(samples)
    scores, baselines = (
        {name: float(value) for name, value in task.score(each, samples).items()}
        for each in (predictions, trivial)
    )
    value, baseline = scores[task.metric], baselines[task.metric]
    ends = interval(task, predictions, samples, value)
    beats = value > baseline if task.metrics[task.metric] else value < baseline
    if beats and ends and ends[0] <= baseline <= ends[1]:
        beats = compare((task, predictions), (task, trivial), samples).real
    classes = _by_class(task, predictions, samples) if task.classifies(predictions[0]) else {}
    present = {label for sample in samples for label in classes_of(sample)}
    has_classes = classes or task.labels == "boxes"
    absent = [name for name in task.classes if has_classes and name not in present]
    return Scorecard(len(samples), scores, baselines, ends, beats, classes, absent)


def decisions(task: Task, predictions: Sequence[Arrays]) -> list[str]:
    """A classifier's answer for each sample."""
    likeliest = np.concatenate([each["probabilities"] for each in predictions]).argmax(axis=1)
    return [task.classes[index] for index in likeliest.tolist()]


def _by_class(
    task: Task, predictions: Sequence[Arrays], samples: Sequence[Sample]
) -> dict[str, ClassScore]:
    truths, answers = [str(sample.label) for sample in samples], decisions(task, predictions)
    actual, guessed = Counter(truths), Counter(answers)
    right = Counter(truth for truth, answer in zip(truths, answers, strict=True) if truth == answer)
    return {
        name: {
            "samples": actual[name],
            "recall": right[name] / actual[name] if actual[name] else None,
            "precision": right[name] / guessed[name] if guessed[name] else None,
        }
        for name in dict.fromkeys([*task.classes, *sorted(actual)])
    }


def worst_first(classes: Mapping[str, ClassScore]) -> list[str]:
    """By recall, then precision. Those without samples come last."""

    def rank(name: str) -> tuple[bool, float, float]:
        each = classes[name]
        return not each["samples"], each["recall"] or 0, each["precision"] or 0

    return sorted(classes, key=rank)


def for_json(scores: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}
