"""How many trials a sweep runs, and for how long.

`sweep.trials` and `sweep.minutes` are limits. A grid without them runs to its end. Any other search
without them sizes itself: up to AUTOMATIC_TRIALS, as far as they fit in `sweep.target_minutes`.
Large data stretches that: the first trials always run to their end, and the others get half as long
again as the very first took. A population is POPULATION trials, which train to their end.
"""

import math
from typing import Any

from sweepkit.config import space
from sweepkit.config.schema import Config, SweepConfig
from sweepkit.search.study import Study

AUTOMATIC_TRIALS = 16
POPULATION = 8
ALWAYS_TRIALS = 2
STRETCH = 1.5
FEWEST_EPOCHS = 3
GPU_PACE = 50  # how many times as many examples a GPU is given
UNLIMITED = 100_000


def is_automatic(sweep: SweepConfig) -> bool:
    given = sweep.trials or sweep.minutes or space.search_of(sweep) == "grid"
    return not given and sweep.scheduler != "pbt"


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


def trial_count(sweep: SweepConfig) -> int:
    """The most trials that the search may choose."""
    wanted = AUTOMATIC_TRIALS if is_automatic(sweep) else sweep.trials or UNLIMITED
    if sweep.scheduler == "pbt" and space.search_of(sweep) != "grid":
        wanted = sweep.trials or POPULATION
    return int(min(wanted, space.size(sweep.space)))


def seconds_left(sweep: SweepConfig, study: Study, number: int) -> float:
    """How long trial `number` may run from now."""
    minutes = sweep.minutes
    if is_automatic(sweep) and number > ALWAYS_TRIALS:
        first = study.trials[0].stats
        took = sum(value for name, value in first.items() if name.startswith("seconds_"))
        minutes = max(sweep.target_minutes, STRETCH * took / 60)
    return minutes * 60 - study.seconds if minutes else math.inf


def has_room(sweep: SweepConfig, study: Study, params: dict[str, Any], epochs: int) -> bool:
    """Whether another trial is allowed, and could end in time at the best pace seen so far."""
    number = len(study.trials) + 1
    timed = [trial for trial in study.trials if trial.own_rows]
    alike = [t for t in timed if t.params.get("model.frozen") == params.get("model.frozen")]
    paces = [
        sum(trial.stats.get(f"seconds_{part}", 0) for part in ("training", "validation"))
        / len(trial.own_rows)
        for trial in alike or timed
    ]
    return number == 1 or min(paces, default=0) * epochs < seconds_left(sweep, study, number)


def expected_seconds(sweep: SweepConfig, all_trials: float, one_trial: float) -> float:
    """What is left of an estimate once the budget is applied."""
    if is_automatic(sweep):
        return min(all_trials, max(sweep.target_minutes * 60, ALWAYS_TRIALS * one_trial))
    return min(all_trials, (sweep.minutes or math.inf) * 60)
