"""Hand the ledger's trials to Ray Tune, and write what it reports back into the ledger."""

import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from sweepkit.config import space
from sweepkit.config.schema import Config
from sweepkit.console import say
from sweepkit.engine.workspace import Job
from sweepkit.privacy import redact
from sweepkit.runs import budget
from sweepkit.runs.ledger import Ledger, Trial
from sweepkit.sweep.resources import share_of
from sweepkit.sweep.worker import Assignment, Worker

REDUCTION = 3  # ASHA lets the best third through, at epochs that are this far apart
RESTARTS = 3  # of a trial whose worker dies


class _Trials(Searcher):
    """One Tune trial per entry of the ledger."""

    def __init__(
        self, take: Callable[[], Trial | None], assign: Callable[[Trial], Assignment], slots: int
    ) -> None:
        super().__init__("score", "max")
        self.take, self.assign, self.slots = take, assign, slots
        self.by_id: dict[str, Trial] = {}
        self.live: set[str] = set()

    def suggest(self, trial_id: str) -> Any:
        # Choose a trial only when it can start: by then more results and time spent are known.
        if len(self.live) >= self.slots:
            return None
        if (trial := self.take()) is None:
            return Searcher.FINISHED
        self.by_id[trial_id] = trial
        self.live.add(trial_id)
        return {"assignment": self.assign(trial)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.live.discard(trial_id)

    def save(self, checkpoint_path: str) -> None:
        """The ledger is this searcher's state."""


class _Recorder(tune.Callback):
    def __init__(self, ledger: Ledger, trials: _Trials) -> None:
        self.ledger, self.by_id = ledger, trials.by_id

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that is never used

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        progress = result["progress"]
        if result["done"] and progress.status == "running":
            progress = replace(progress, status="stopped", reason="behind the other trials")
        self.ledger.record(self.by_id[trial.trial_id], progress)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        lines = (trial.get_error() or "").strip().splitlines() or ["no reason given"]
        reason = redact(f"Its worker died {RESTARTS + 1} times: {lines[-1]}")
        self.ledger.mark(self.by_id[trial.trial_id], "failed", reason)


def _scheduler(config: Config, ledger: Ledger, longest: int) -> tuple[Any, tuple[int, ...]]:
    """Tune's scheduler, and the epochs after which it decides."""
    if config.sweep.scheduler == "none" or config.sweep.grace >= longest:
        return None, ()
    steps = (config.sweep.grace * REDUCTION**power for power in itertools.count())
    rungs = tuple(itertools.takewhile(lambda epoch: epoch < longest, steps))
    asha: Any = ASHAScheduler("epoch", "score", "max", longest, config.sweep.grace, REDUCTION)
    for trial, _ in ledger.ranking():  # a resumed sweep's trials compete with the earlier ones
        earlier = SimpleNamespace(trial_id=f"earlier-{trial.number}")
        asha.on_trial_add(None, earlier)
        for epoch in rungs:
            if epoch <= len(trial.history) and (best := ledger.goal.best(trial.history[:epoch])):
                score = ledger.goal.rank(best)[0]
                asha.on_trial_result(None, earlier, {"epoch": epoch, "score": score})
    return asha, rungs


def run_tune(
    config: Config, ledger: Ledger, job: Job, take: Callable[[], Trial | None], scratch: Path
) -> None:
    count = budget.trial_count(config)
    left = max(1, count - len(ledger.trials) + len(ledger.unfinished()))
    share = share_of(config, [node["Resources"] for node in ray.nodes() if node["Alive"]], left)
    gpus = f" and {share.gpus:g} GPU" if share.gpus else ""
    say(f"Running {share.slots} at a time, each on {share.cpus} CPU{gpus}.")
    candidates = space.corners(config)
    job = replace(
        job,
        cuts=tuple(sorted({each.model.frozen for each in candidates})),
        repeats_epochs=count > 1 and not space.varies_frozen_outputs(config),
        gpu_share=share.gpus or 1.0,
    )
    scheduler, rungs = _scheduler(config, ledger, max(each.train.epochs for each in candidates))

    def assign(trial: Trial) -> Assignment:
        own = config.with_values(trial.params)
        seconds = budget.seconds_left(config, ledger, trial.number)
        return Assignment(job, own, ledger.trial_folder(trial), share.cpus, rungs, seconds)

    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(share.slots)
    trials = _Trials(take, assign, share.slots)
    tune.run(
        Worker,
        name="tune",
        search_alg=trials,
        scheduler=scheduler,
        num_samples=-1,
        resources_per_trial={"cpu": share.cpus, "gpu": share.gpus},
        reuse_actors=True,
        max_failures=RESTARTS,
        raise_on_failed_trial=False,
        callbacks=[_Recorder(ledger, trials)],
        storage_path=str(scratch / "results"),
        trial_dirname_creator=lambda trial: trial.trial_id,
        verbose=0,
    )
