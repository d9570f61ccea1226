"""Hand the study's trials to Ray Tune, and write what it reports back into the study."""

import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from sweepkit.cluster.placement import OUT_OF_MEMORY, Placement
from sweepkit.cluster.resources import Resources
from sweepkit.cluster.worker import Assignment, Worker
from sweepkit.config import space
from sweepkit.config.schema import Config
from sweepkit.engine.history import Progress
from sweepkit.engine.workspace import Job
from sweepkit.errors import StorageError
from sweepkit.search import budget
from sweepkit.search.study import Study, Trial
from sweepkit.system.console import say
from sweepkit.system.place import is_local
from sweepkit.system.privacy import redact

if TYPE_CHECKING:
    from sweepkit.cluster.transfer import DriverFiles

REDUCTION = 3  # ASHA lets the best third through, at epochs that are this far apart
RESTARTS = 3  # of a trial whose worker dies


class _Trials(Searcher):
    """One Tune trial per entry of the study, and another each time that one needs more room."""

    def __init__(
        self,
        take: Callable[[], Trial | None],
        assign: Callable[[Trial, Resources], Assignment],
        placement: Placement,
    ) -> None:
        super().__init__("score", "max")
        self.take, self.assign, self.placement = take, assign, placement
        self.by_id: dict[str, tuple[Trial, Resources]] = {}
        self.live: dict[str, Resources] = {}
        self.again: list[Trial] = []
        self.fault: str | None = None  # of a disk or the storage: no trial starts after one
        self._spent = False
        self._said: Resources | None = None

    def suggest(self, trial_id: str) -> Any:
        # Choose a trial only when it can start: by then more results and time spent are known.
        self.placement.look()
        if not self.placement.has_room(self.live.values()):
            return None
        if (trial := self._next()) is None:
            return None if self.live else Searcher.FINISHED  # one that runs may yet come back
        if (resources := self.placement.resources) != self._said:
            gpus = f" and {resources.gpus:g} GPU" if resources.gpus else ""
            say(f"Running {resources.slots} at a time, each on {resources.cpus} CPU{gpus}.")
        self._said = self.live[trial_id] = resources
        self.by_id[trial_id] = trial, resources
        return {"assignment": self.assign(trial, resources)}

    def _next(self) -> Trial | None:
        if self.fault:
            return None
        if self.again:
            return self.again.pop(0)
        trial = None if self._spent else self.take()
        self._spent = trial is None
        return trial

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.live.pop(trial_id, None)

    def save(self, checkpoint_path: str) -> None:
        """The study is this searcher's state."""


class _Recorder(tune.Callback):
    def __init__(self, study: Study, trials: _Trials, files: DriverFiles | None) -> None:
        self.study, self.trials, self.files = study, trials, files

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that is never used

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        if "fault" in result:
            self.trials.fault = self.trials.fault or result["fault"]
            return
        progress = result["progress"]
        if result["done"] and progress.status == "running":
            progress = replace(progress, status="stopped", reason="behind the other trials")
        self.trials.placement.measured(result.get("gpu_peak", 0))
        self._record(trial.trial_id, progress)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        lines = (trial.get_error() or "").strip().splitlines() or ["no reason given"]
        reason = redact(f"Its worker died {RESTARTS + 1} times: {lines[-1]}")
        # The usual killer is the system, when it runs out of memory.
        self._record(trial.trial_id, Progress([], "failed", reason), killed=True)

    def _record(self, trial_id: str, progress: Progress, killed: bool = False) -> None:
        trial, resources = self.trials.by_id[trial_id]
        starved = killed or (progress.status == "failed" and OUT_OF_MEMORY.search(progress.reason))
        if starved and self.trials.placement.widen(trial.number, resources):
            say(f"{trial.name} will go on with fewer neighbours. {progress.reason}")
            self.trials.again.append(trial)
            progress = replace(progress, status="running")
        try:
            if self.files and progress.status in ("finished", "stopped"):
                self.files.collect(trial, trial.history_with(progress.rows))
            self.study.record(trial, progress)
            if self.files:
                self.files.tidy(trial)
        except (StorageError, OSError) as error:
            self.trials.fault = self.trials.fault or str(error)


def _scheduler(config: Config, study: Study, longest: int) -> tuple[Any, tuple[int, ...]]:
    """Tune's scheduler, and the epochs after which it decides."""
    if config.sweep.scheduler == "none" or config.sweep.grace >= longest:
        return None, ()
    steps = (config.sweep.grace * REDUCTION**power for power in itertools.count())
    rungs = tuple(itertools.takewhile(lambda epoch: epoch < longest, steps))
    asha: Any = ASHAScheduler("epoch", "score", "max", longest, config.sweep.grace, REDUCTION)
    for trial, _ in study.ranking():  # a resumed sweep's trials compete with the earlier ones
        earlier = SimpleNamespace(trial_id=f"earlier-{trial.number}")
        asha.on_trial_add(None, earlier)
        for epoch in rungs:
            if epoch <= len(trial.history) and (best := study.goal.best(trial.history[:epoch])):
                score = study.goal.rank(best)[0]
                asha.on_trial_result(None, earlier, {"epoch": epoch, "score": score})
    return asha, rungs


def run_tune(
    config: Config, study: Study, job: Job, take: Callable[[], Trial | None], scratch: Path
) -> None:
    count = budget.trial_count(config)
    left = max(1, count - len(study.trials) + len(study.unfinished()))
    placement, files = Placement(config, left), None
    if not is_local():
        from sweepkit.cluster.transfer import DriverFiles

        files = DriverFiles(study, job.shards)
    candidates = space.corners(config)
    job = replace(
        job,
        frozen_depths=tuple(sorted({each.model.frozen for each in candidates})),
        repeats_epochs=count > 1 and not space.varies_frozen_outputs(config),
    )
    scheduler, rungs = _scheduler(config, study, max(each.train.epochs for each in candidates))

    def assign(trial: Trial, resources: Resources) -> Assignment:
        own = config.with_values(trial.params)
        seconds = budget.seconds_left(config, study, trial.number)
        paths = files.paths(trial, own.model) if files else None
        placed = replace(job, gpu_share=resources.gpus or 1.0)
        return Assignment(placed, own, study.trial_folder(trial), resources, rungs, seconds, paths)

    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(left)  # the searcher sets the real limit
    trials = _Trials(take, assign, placement)
    tune.run(
        Worker,
        name="tune",
        search_alg=trials,
        scheduler=scheduler,
        num_samples=-1,
        reuse_actors=True,
        max_failures=RESTARTS,
        raise_on_failed_trial=False,
        callbacks=[_Recorder(study, trials, files)],
        storage_path=str(scratch / "results"),
        trial_dirname_creator=lambda trial: trial.trial_id,
        verbose=0,
    )
    if trials.fault:
        raise StorageError(f"{trials.fault}\nOnce that is put right, the same command goes on.")
    if files:
        files.close()
