"""How often the 95% intervals hold the truth, on simulated splits.

    python -m benchmarks.intervals [RUNS] [WORD IN THE CASES' NAMES]

A case draws a split's samples and a model's predictions, and the task's own code scores them. The
truth is known, or else is the score on a very large split.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from benchmarks.common import print_row
from sweepkit.config.load import load
from sweepkit.portable.spec import Arrays
from sweepkit.sample import Object, Sample
from sweepkit.scores.interval import interval
from sweepkit.task import Task, find_task

type Split = tuple[list[Arrays], list[Sample]]
type Chance = np.random.Generator

BOX = np.array([20.0, 20, 60, 60])
FITTED = {"count": 1, "chosen": [0], "mirror": None, "mean_shape": [[0.5, 0.5]]}
FITTED |= {"mean_box": [0.5, 0.5, 0.9, 0.9], "commonest": "0", "counts": {"0": 1, "1": 1}}


@cache
def task_of(name: str, metric: str, classes: int = 2) -> Task:
    config = load(name, [f"train.metric={metric}"])
    return find_task(name)(config, [str(each) for each in range(classes)], FITTED)


def answered(truth: np.ndarray, right: np.ndarray, groups: np.ndarray | None = None) -> Split:
    """Two classes, and whether each sample's was predicted."""
    answers = [{"probabilities": np.eye(2)[[each]]} for each in (0, 1)]
    groups = np.arange(len(truth)) if groups is None else groups
    return [answers[each] for each in (truth + ~right) % 2], [
        Sample("", label=str(label), group=str(group))
        for label, group in zip(truth, groups, strict=True)
    ]


def single(count: int, accuracy: float, chance: Chance) -> Split:
    return answered(np.arange(count) % 2, chance.random(count) < accuracy)


def rare(common: int, recall: float, chance: Chance) -> Split:
    """Three samples of a class with this recall, beside many of one with 0.95."""
    truth = np.arange(common + 3) < 3
    return answered(truth.astype(int), chance.random(len(truth)) < np.where(truth, recall, 0.95))


def frames(accuracy: float, likeness: float, chance: Chance) -> Split:
    """Ten groups of 5 to 55 frames. `likeness` is the correlation within a group."""
    size = 1 / min(likeness, 0.999) - 1
    groups = np.arange(10).repeat(chance.integers(5, 56, 10))
    own = chance.beta(accuracy * size, (1 - accuracy) * size, 10)
    return answered(groups % 2, chance.random(len(groups)) < own[groups], groups)


def ranked(count: int, chance: Chance) -> Split:
    truth = np.arange(count) % 5 == 0
    scores = 1 / (1 + np.exp(1 - chance.normal(2 * truth)))
    samples = [Sample("", label=str(int(each))) for each in truth]
    return [{"probabilities": np.array([[1 - each, each]])} for each in scores], samples


def boxes(objects: int, count: int, chance: Chance) -> Split:
    """Of three classes. A twentieth of the objects are missed, and the rest are found loosely."""
    predictions, samples = [], []
    for _ in range(count):
        truth = BOX + 100 * np.arange(chance.integers(1, objects + 1))[:, None]
        labels = chance.choice(3, len(truth), p=[0.6, 0.3, 0.1])
        missed = chance.random((len(truth), 1)) < 0.05
        found = truth + chance.normal(0, 4, truth.shape) + 45 * missed
        scores = np.sort(chance.random(len(truth)))[::-1]
        predictions.append({"boxes": found, "labels": labels, "scores": scores})
        items = (Object(str(label), tuple(box)) for label, box in zip(labels, truth, strict=True))
        samples.append(Sample("", 500, 500, objects=tuple(items)))
    return predictions, samples


def points(size: int, count: int, chance: Chance) -> Split:
    """Groups of `size` frames, whose errors have a long tail."""
    groups = np.arange(count).repeat(size)
    errors = chance.lognormal(1, 0.7, count)[groups] * chance.lognormal(0, 0.3, len(groups))
    objects = (Object(points=((10.0, 10.0),)),)
    samples = [Sample("", 100, 100, objects=objects, group=str(group)) for group in groups]
    return [{"points": np.array([[[10 + error, 10]]])} for error in errors], samples


@dataclass(frozen=True)
class Case:
    name: str
    task: Task
    draw: Callable[[Chance], Split]
    truth: float | Callable[[Chance], Split]

    def measure(self, runs: int) -> tuple[float, float, float]:
        """The coverage, the mean width, and the seconds that an interval takes."""
        chance, task, truth = np.random.default_rng(0), self.task, self.truth
        if callable(truth):
            truth = task.score(*truth(chance))[task.metric]
        ends, seconds = [], 0.0
        for _ in range(runs):
            split = self.draw(chance)
            value, started = task.score(*split)[task.metric], time.process_time()
            ends.append(interval(task, *split, value))
            seconds += time.process_time() - started
        low, high = np.array(ends).T
        return ((low <= truth) & (truth <= high)).mean(), (high - low).mean(), seconds / runs


def cases() -> list[Case]:
    accuracy, balanced = (task_of("classify", each) for each in ("accuracy", "balanced_accuracy"))
    found = [
        Case(f"accuracy {truth}, {count} samples", accuracy, partial(single, count, truth), truth)
        for count, truths in ((15, (0.5, 0.9, 0.99)), (40, (0.5, 0.9, 0.99)), (1000, (0.9,)))
        for truth in truths
    ]
    for recall in (0.5, 0.7, 0.9):
        name = f"balanced accuracy, 3 rare samples with recall {recall} among 100"
        found.append(Case(name, balanced, partial(rare, 97, recall), (recall + 0.95) / 2))
    for truth, likeness in ((0.7, 0.1), (0.7, 1), (0.9, 0.1), (0.9, 0.5), (0.9, 1)):
        name = f"accuracy {truth}, ten groups of frames with correlation {likeness}"
        found.append(Case(name, accuracy, partial(frames, truth, likeness), truth))
    for name, task, draw, counts in (
        ("AUROC, {} samples", task_of("classify", "auroc"), ranked, [40]),
        ("IoU, {} images", task_of("localize", "iou", 3), partial(boxes, 1), [30, 200]),
        ("AP50, {} images", task_of("detect", "ap50", 3), partial(boxes, 4), [30]),
        ("pixel error, {} images", task_of("keypoints", "pixel_error"), partial(points, 1), [30]),
    ):
        found += [
            Case(name.format(n), task, partial(draw, n), partial(draw, 10_000)) for n in counts
        ]
    task, truth = task_of("keypoints", "pixel_error"), float(np.exp(1 + (0.7**2 + 0.3**2) / 2))
    return [*found, Case("pixel error, ten groups of frames", task, partial(points, 30, 10), truth)]


def main(runs: str = "1000", word: str = "") -> None:
    print_row("Case", "Coverage", "Mean width", "ms", heading=True)
    for case in cases():
        if word in case.name:
            coverage, width, seconds = case.measure(int(runs))
            print_row(case.name, f"{coverage:.1%}", f"{width:.3f}", f"{1000 * seconds:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
