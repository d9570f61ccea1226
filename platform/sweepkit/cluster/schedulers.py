"""Tune's ASHA and population-based training, each among trials that can be compared."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, PopulationBasedTraining

from sweepkit.cluster.searcher import StudySearcher
from sweepkit.config import space
from sweepkit.config.schema import Range, SweepConfig
from sweepkit.engine.history import Pauses
from sweepkit.search import budget, scheduling
from sweepkit.search.sampler import DRAWS, Point, tidy
from sweepkit.search.study import Study, Trial

type Bracket = Callable[[Trial], tuple[str, int]]


class Scheduler(FIFOScheduler):
    """Lets every trial run to its end."""

    pauses = Pauses()  # for a trial that starts now


class Halving(Scheduler):
    """An ASHA for each bracket."""

    def __init__(
        self, study: Study, searcher: StudySearcher, bracket: Bracket, grace: int, longest: int
    ) -> None:
        super().__init__()
        self.study, self.searcher, self.bracket = study, searcher, bracket
        self.pauses = Pauses(scheduling.rungs(grace, longest))
        settings = ("epoch", "score", "max", longest, grace, scheduling.REDUCTION)
        self._ashas: dict[Any, Any] = defaultdict(
            partial(ASHAScheduler, *settings, stop_last_trials=False)
        )
        for trial in study.trials:  # a resumed sweep's trials compete with the earlier ones
            for epoch in self.pauses.rungs:
                if epoch <= len(trial.history) and (best := study.goal.best(trial.history[:epoch])):
                    self._judge(trial, {"epoch": epoch, "score": study.goal.rank(best)[0]})

    def _judge(self, trial: Trial, result: dict[str, Any]) -> str:
        if result.get("epoch") not in self.pauses.rungs:
            return self.CONTINUE
        # By number, under which a trial that starts again is not judged twice.
        asha, known = self._ashas[self.bracket(trial)], SimpleNamespace(trial_id=trial.number)
        with _seeded(""):
            asha.on_trial_add(None, known)
        return asha.on_trial_result(None, known, result)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self._judge(self.searcher.entries[trial.trial_id], result)

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        self.on_trial_result(tune_controller, trial, result)


class Population(Scheduler):
    """Pauses every trial at one epoch. Tune's PBT then gives the worst of each bracket the
    checkpoints and the mutated values of the best, and all go on.

    In the study such a copy is a new trial, so a trial's values never change.
    """

    def __init__(
        self,
        study: Study,
        searcher: StudySearcher,
        bracket: Bracket,
        sweep: SweepConfig,
        longest: int,
        stop: Callable[[str, str], None],
    ) -> None:
        """`stop` ends the study's entry for a Tune trial id, with a reason."""
        super().__init__()
        self.study, self.searcher, self.bracket = study, searcher, bracket
        self.sweep, self.stop = sweep, stop
        self._axes = space.mutable(sweep.space)
        self._epochs = scheduling.generation_epochs(sweep.grace, longest)
        # A finished sweep that is given more trials starts another population.
        under_way = any(trial.history for trial in study.unfinished())
        self._go_on_from(study.metadata.get("compared_at", 0) if under_way else 0)
        self._due: list[Any] = []  # paused, and free to go on
        self._checkpoints: list[Any] = []

    def _go_on_from(self, epoch: float) -> None:
        self.study.save(compared_at=epoch)
        self.pauses = Pauses(until=epoch + self._epochs)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.PAUSE if result.get("epoch", 0) >= self.pauses.until else self.CONTINUE

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        searcher = self.searcher
        paused = [each for each in tune_controller.get_trials() if each.trial_id in searcher.paused]
        if searcher.fault:
            for trial in paused:
                tune_controller.stop_trial(trial)
            return None
        if paused and not (self._due or searcher.active or searcher.again):
            self._next_generation(sorted(paused, key=lambda each: self._entry(each).number))
        if not (self._due and searcher.has_room()):
            return None
        searcher.on_trial_resume(self._due[0].trial_id)
        return self._due.pop(0)

    def _entry(self, trial: Any) -> Trial:
        return self.searcher.entries[trial.trial_id]

    def _next_generation(self, paused: list[Any]) -> None:
        for checkpoint in self._checkpoints:  # every trial has a later one by now
            with suppress(OSError):
                checkpoint.filesystem.delete_dir(checkpoint.path)
        self._checkpoints = [each.checkpoint for each in paused]
        epoch, brackets = self.pauses.until, defaultdict(list)
        for trial in paused:
            brackets[self.bracket(self._entry(trial))].append(trial)
        try:
            self._go_on_from(epoch)
            if budget.seconds_left(self.sweep, self.study, len(self.study.trials)) > 0:
                with _seeded(f"{self.sweep.seed} {epoch}"):
                    for members in brackets.values():
                        self._evolve(members)
        except OSError as error:
            self.searcher.fault = str(error)
        # Copies first: until one has started, only Tune holds its checkpoint.
        self._due = sorted(paused, key=lambda each: -self._entry(each).number)

    def _evolve(self, members: list[Any]) -> None:
        """A synchronous PBT remembers nothing between generations, so each gets a new one.

        A lasting one would wait for ever on a trial that has failed, and could not be resumed.
        """
        pbt: Any = PopulationBasedTraining(
            "generation",
            "score",
            "max",
            perturbation_interval=1,
            hyperparam_mutations={key: _mutation(axis) for key, axis in self._axes.items()},
            log_config=False,
            synch=True,
        )
        view = SimpleNamespace(
            search_alg=None, get_trials=lambda: members, get_live_trials=lambda: members
        )
        owners = {each.checkpoint.path: self._entry(each) for each in members}
        # What is copied is a trial's latest state, so its latest score counts, and not its best.
        ranking = self.study.goal.ranked((each, self._entry(each).history[-1]) for each in members)
        scores = {each.trial_id: -place for place, (each, _) in enumerate(ranking)}
        for trial in members:
            pbt.on_trial_add(view, trial)
        for trial in members:
            score = scores.get(trial.trial_id, -math.inf)
            pbt.on_trial_result(view, trial, {"generation": 1, "score": score})
        for trial in members:
            if (parent := owners[trial.checkpoint.path]) is not self._entry(trial):
                taken = [self._entry(each).params for each in members]
                child = self.study.add(self._new_point(trial.config, taken), parent)
                reason = f"replaced by #{child.number}, a copy of #{parent.number}"
                self.stop(trial.trial_id, reason)
                self.searcher.entries[trial.trial_id] = child
                trial.set_config(trial.config | child.params)

    def _new_point(self, mutated: Point, taken: Sequence[Point]) -> Point:
        """Inside the space. A copy with unchanged values would only repeat its original."""
        point = {key: mutated[key] for key in self.sweep.space}
        for _ in range(DRAWS):
            ranges = ((key, axis) for key, axis in self._axes.items() if isinstance(axis, Range))
            point |= {key: tidy(point[key], axis) for key, axis in ranges}
            if point not in taken:
                break
            key = random.choice([*self._axes])
            point[key] = _draw(self._axes[key])
        return point


def _mutation(axis: list[Any] | Range) -> Any:
    """Tune moves along a list, and scales any other value or draws it anew."""
    if isinstance(axis, Range):
        return partial(_draw, axis)
    return axis if None in axis else sorted(axis)


def _draw(axis: list[Any] | Range) -> Any:
    if isinstance(axis, list):
        return random.choice(axis)
    share = random.random()
    low, high = axis.low, axis.high
    value = low * (high / low) ** share if axis.log else low + (high - low) * share
    return tidy(round(value) if isinstance(low, int) else value, axis)


@contextmanager
def _seeded(seed: str) -> Iterator[None]:
    """Tune's schedulers draw from the global generators, which belong to the caller."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
