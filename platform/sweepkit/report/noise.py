"""How far a score might move on another sample of the same kind of data."""

import math
import time
from collections.abc import Sequence

import numpy as np

from sweepkit.portable.spec import Arrays
from sweepkit.sample import Sample
from sweepkit.task import Task

SECONDS = 0.08  # to spend on one interval
ROUNDS = (40, 400)  # the fewest resamples and the most
SMALLEST = 24  # samples in a resample


def interval(
    task: Task, predictions: Sequence[Arrays], samples: Sequence[Sample], value: float
) -> tuple[float, float] | None:
    """A 95% interval around the split's score `value`, from its bootstrap standard error.

    Where whole resamples would take too long, smaller ones are drawn and their spread is scaled
    by the root of the sizes' ratio: the m-out-of-n bootstrap.
    """
    chance, count = np.random.default_rng(0), len(samples)

    def draw(size: int) -> float:
        picks = chance.integers(count, size=size).tolist()
        return task.score([predictions[i] for i in picks], [samples[i] for i in picks])[task.metric]

    if count < 2 or not math.isfinite(value):
        return None
    started, probe = time.thread_time(), min(count, 200)
    draw(probe)
    affordable = SECONDS / ROUNDS[0] / max(time.thread_time() - started, 1e-5) * probe
    size, chance = min(count, max(SMALLEST, int(affordable))), np.random.default_rng(0)
    draws: list[float] = []
    while len(draws) < ROUNDS[time.thread_time() < started + SECONDS]:
        draws.append(draw(size))
    scores = np.array([each for each in draws if math.isfinite(each)])
    if len(scores) < 2:
        return None
    reach = 1.96 * float(scores.std(ddof=1)) * math.sqrt(size / count)
    is_share = task.metrics[task.metric] and 0 <= scores.min() <= scores.max() <= 1
    if is_share and not reach:
        reach = 3 / count  # no resample of a perfect split has a mistake: the rule of three
    low, high = float(value - reach), float(value + reach)
    return max(low, 0.0) if scores.min() >= 0 else low, min(high, 1.0) if is_share else high
