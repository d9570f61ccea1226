"""Which point of the space to try next. It follows from the study, so a resumed sweep goes on."""

from collections.abc import Callable
from typing import Any

from sweepkit.config import space
from sweepkit.config.schema import Range, SweepConfig
from sweepkit.search import budget
from sweepkit.search.study import Study
from sweepkit.system import process
from sweepkit.system.startup import preload

type Point = dict[str, Any]
RANDOM_START = 5  # trials before TPE has enough to model
DRAWS = 30  # before a point that was tried already is given up on


class Sampler:
    def __init__(
        self, sweep: SweepConfig, own: Point, study: Study, meaning: Callable[[Point], Point] = dict
    ) -> None:
        """`own` holds the config's own value for every key. Points of equal `meaning` are one."""
        self.meaning = meaning
        self.sweep, self.own, self.study, self.space = sweep, own, study, sweep.space
        self.search = space.search_of(sweep)
        self._grid = space.grid(self.space)
        runs_to_its_end = budget.trial_count(sweep) == space.size(self.space)
        if self.search == "grid" and runs_to_its_end and not sweep.minutes:
            # The longest trials first, so that the workers finish together.
            self._grid = iter(sorted(self._grid, key=_cheapness))
        self._study: Any = None
        self._told: set[int] = set()

    def next(self) -> Point | None:
        """A point that is new and within the budget. A repeat would give the same result."""
        if self.study.sampled >= budget.trial_count(self.sweep):
            return None
        tried = [self.meaning(trial.params) for trial in self.study.trials]
        if self.search != "grid":
            for draw in range(DRAWS):
                point = (None if tried else self._own()) or self._sample(draw)
                if self.meaning(point) not in tried and self._fits(point):
                    return point
            if space.size(self.space) > budget.UNLIMITED:
                return None
        left = next((point for point in self._grid if self.meaning(point) not in tried), None)
        return left if left is not None and self._fits(left) else None

    def _fits(self, point: Point) -> bool:
        return budget.has_room(self.sweep, self.study, point, (self.own | point)["train.epochs"])

    def _own(self) -> Point | None:
        """The config's own values go first, so that a sweep does no worse than one training."""
        inside = all(
            self.own[key] in axis
            if isinstance(axis, list)
            else self.own[key] is not None and axis.low <= self.own[key] <= axis.high
            for key, axis in self.space.items()
        )
        return {key: self.own[key] for key in self.space} if inside else None

    def _sample(self, draw: int) -> Point:
        preload("optuna")
        import optuna

        process.silence(optuna.logging.ERROR, "optuna")
        distributions = {key: _distribution(axis) for key, axis in self.space.items()}
        self._study = self._study or optuna.create_study(direction="maximize")
        seed = hash((self.sweep.seed, len(self.study.trials), draw)) % 2**32
        # TPE keeps proposing its favourite, so after a few draws any point will do.
        if self.search == "tpe" and draw < 3:
            self._tell(distributions)
            self._study.sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=RANDOM_START
            )
        else:
            self._study.sampler = optuna.samplers.RandomSampler(seed)
        asked = self._study.ask(distributions)
        self._study.tell(asked, state=optuna.trial.TrialState.FAIL)  # results come from the study
        return {
            key: axis[asked.params[key]]
            if isinstance(axis, list)
            else tidy(asked.params[key], axis)
            for key, axis in self.space.items()
        }

    def _tell(self, distributions: dict[str, Any]) -> None:
        import optuna

        for trial in self.study.trials:
            if trial.ended and trial.status != "interrupted" and trial.number not in self._told:
                self._told.add(trial.number)
                row = None if trial.status == "failed" else self.study.best_row(trial)
                params = {
                    key: axis.index(trial.params[key])
                    if isinstance(axis, list)
                    else trial.params[key]
                    for key, axis in self.space.items()
                }
                value = self.study.goal.rank(row)[0] if row else -float("inf")
                told = optuna.create_trial(params=params, distributions=distributions, value=value)
                self._study.add_trial(told)


def _cheapness(point: Point) -> tuple[int, int]:
    return point.get("model.frozen", 0), -point.get("train.epochs", 0)


def _distribution(axis: list[Any] | Range) -> Any:
    from optuna import distributions

    if isinstance(axis, list):  # by position, since a value may itself be a list
        return distributions.CategoricalDistribution(range(len(axis)))
    if isinstance(axis.low, int):
        return distributions.IntDistribution(axis.low, int(axis.high), log=axis.log)
    return distributions.FloatDistribution(axis.low, axis.high, log=axis.log)


def tidy(value: float, axis: Range) -> float:
    """Three digits, so that the value that people see and retype is the one that ran."""
    rounded = value if isinstance(value, int) else float(f"{value:.3g}")
    return min(max(rounded, axis.low), axis.high)
