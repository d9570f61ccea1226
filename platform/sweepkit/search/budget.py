"""How many trials a sweep runs, and for how long.

`sweep.trials` and `sweep.minutes` are limits. A grid without them runs to its end. Any other search
without them sizes itself: up to AUTOMATIC_TRIALS, as far as they fit in `sweep.target_minutes`.
Large data stretches that: the first trials always run to their end, and the others get half as long
again as the very first took.
"""

import math
from typing import Any

from sweepkit.config import space
from sweepkit.config.schema import Config
from sweepkit.search.study import Study

AUTOMATIC_TRIALS = 16
ALWAYS_TRIALS = 2
STRETCH = 1.5
FEWEST_EPOCHS = 3
GPU_PACE = 50  # how many times as many examples a GPU is given
UNLIMITED = 100_000


def is_automatic(config: Config) -> bool:
    return not (config.sweep.trials or config.sweep.minutes or space.search_of(config) == "grid")


def fit_epochs(config: Config, examples: int, on_gpu: bool) -> Config:
    """The config with its listed epochs scaled down to `sweep.examples`, if the data is that large.

    The shipped lists suit a few hundred images. More data needs fewer passes, and a schedule that
    is short from the start does better than a long one that is cut off.
    """
    listed = config.sweep.space.get("train.epochs")
    if not config.sweep.examples or not isinstance(listed, list):
        return config
    share = config.sweep.examples * (GPU_PACE if on_gpu else 1) / (examples * max(listed))

    def scaled(epochs: int) -> int:
        return min(epochs, max(FEWEST_EPOCHS, round(epochs * share)))

    axes = config.sweep.space | {"train.epochs": list(dict.fromkeys(map(scaled, listed)))}
    return config.with_values({"sweep.space": axes, "train.epochs": scaled(config.train.epochs)})


def trial_count(config: Config) -> int:
    """The most trials that the sweep may run."""
    wanted = AUTOMATIC_TRIALS if is_automatic(config) else config.sweep.trials or UNLIMITED
    return int(min(wanted, space.size(config.sweep.space)))


def seconds_left(config: Config, study: Study, number: int) -> float:
    """How long trial `number` may run from now."""
    minutes = config.sweep.minutes
    if is_automatic(config) and number > ALWAYS_TRIALS:
        first = study.trials[0].stats
        took = sum(value for name, value in first.items() if name.startswith("seconds_"))
        minutes = max(config.sweep.target_minutes, STRETCH * took / 60)
    return minutes * 60 - study.seconds if minutes else math.inf


def has_room(config: Config, study: Study, params: dict[str, Any]) -> bool:
    """Whether another trial is allowed, and could end in time at the best pace seen so far."""
    number = len(study.trials) + 1
    timed = [trial for trial in study.trials if trial.history]
    alike = [t for t in timed if t.params.get("model.frozen") == params.get("model.frozen")]
    paces = [
        sum(trial.stats.get(f"seconds_{part}", 0) for part in ("training", "validation"))
        / len(trial.history)
        for trial in alike or timed
    ]
    needed = min(paces, default=0) * params.get("train.epochs", config.train.epochs)
    return number == 1 or needed < seconds_left(config, study, number)


def expected_seconds(config: Config, all_trials: float, one_trial: float) -> float:
    """What is left of an estimate once the budget is applied."""
    if is_automatic(config):
        return min(all_trials, max(config.sweep.target_minutes * 60, ALWAYS_TRIALS * one_trial))
    return min(all_trials, (config.sweep.minutes or math.inf) * 60)
