"""The study's trials as Tune's, each handed over when there is room for it."""

from collections.abc import Callable
from typing import Any

from ray.tune.search import Searcher

from sweepkit.cluster.placement import Placement
from sweepkit.cluster.resources import Resources
from sweepkit.search.study import Trial
from sweepkit.system.console import say


class StudySearcher(Searcher):
    """One Tune trial per entry of the study, and another each time that one needs more room.

    A Tune trial's config is its searched values under their dotted keys, and its `resources`.
    """

    def __init__(self, take: Callable[[], Trial | None], placement: Placement) -> None:
        super().__init__("score", "max")
        self.take, self.placement = take, placement
        # By Tune's trial id:
        self.entries: dict[str, Trial] = {}
        self.resources: dict[str, Resources] = {}
        self.active: set[str] = set()  # on a worker, or waiting for one
        self.paused: set[str] = set()
        self.again: list[Trial] = []
        self.fault: str | None = None  # of a disk or the storage: no trial starts after one
        self._spent = False
        self._said: Resources | None = None

    def has_room(self) -> bool:
        return self.placement.has_room(self.resources[each] for each in self.active)

    def suggest(self, trial_id: str) -> Any:
        # Choose a trial only when it can start: by then more results and time spent are known.
        self.placement.look()
        if not self.has_room():
            return None
        if (trial := self._next()) is None:
            # One that has not ended may yet come back.
            return None if self.active or self.paused else Searcher.FINISHED
        if (resources := self.placement.resources) != self._said:
            gpus = f" and {resources.gpus:g} GPU" if resources.gpus else ""
            say(f"Running {resources.slots} at a time, each on {resources.cpus} CPU{gpus}.")
        self._said = self.resources[trial_id] = resources
        self.entries[trial_id] = trial
        self.active.add(trial_id)
        return trial.params | {"resources": resources}

    def _next(self) -> Trial | None:
        if self.fault:
            return None
        if self.again:
            return self.again.pop(0)
        trial = None if self._spent else self.take()
        self._spent = trial is None
        return trial

    def on_trial_pause(self, trial_id: str) -> None:
        self.active.discard(trial_id)
        self.paused.add(trial_id)

    def on_trial_resume(self, trial_id: str) -> None:
        self.paused.discard(trial_id)
        self.active.add(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.active.discard(trial_id)
        self.paused.discard(trial_id)

    def save(self, checkpoint_path: str) -> None:
        """The study is this searcher's state."""
