"""Hand the study's trials to Ray Tune, and write what it reports back into the study."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray import tune

from sweepkit.cluster.placement import OUT_OF_MEMORY, Placement
from sweepkit.cluster.resources import Resources
from sweepkit.cluster.schedulers import Halving, Population, Scheduler
from sweepkit.cluster.searcher import StudySearcher
from sweepkit.cluster.worker import Assignment, Worker
from sweepkit.config import space
from sweepkit.config.schema import Config
from sweepkit.engine.history import Progress
from sweepkit.engine.workspace import Job
from sweepkit.errors import StorageError
from sweepkit.search import budget, scheduling
from sweepkit.search.study import Study, Trial
from sweepkit.system import process, storage
from sweepkit.system.console import say
from sweepkit.system.place import is_local
from sweepkit.system.privacy import redact

if TYPE_CHECKING:
    from sweepkit.cluster.transfer import DriverFiles

RESTARTS = 3  # of a trial whose worker dies


class _Recorder(tune.Callback):
    def __init__(
        self,
        study: Study,
        searcher: StudySearcher,
        assign: Callable[[Trial, Resources], Assignment],
        files: DriverFiles | None,
    ) -> None:
        self.study, self.searcher, self.assign, self.files = study, searcher, assign, files
        self._earlier: dict[str, dict[str, float]] = {}  # a trial's stats when it last started

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that is never used

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        """Also after a pause or a worker's death, so the worker gets the time that is left now.

        The call reaches it before Tune's own. Tune's config would not do: it is sent when a worker
        is asked for, which can be minutes earlier, and PBT copies it from trial to trial.
        """
        entry = self.searcher.entries[trial.trial_id]
        self._earlier[trial.trial_id] = entry.stats
        assignment = self.assign(entry, self.searcher.resources[trial.trial_id])
        trial.temporary_state.ray_actor.assign.remote(assignment)

    def on_trial_save(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.searcher.on_trial_pause(trial.trial_id)  # Tune is asked to save for nothing else

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        if "fault" in result:
            self.searcher.fault = self.searcher.fault or result["fault"]
            return
        progress = result["progress"].after(self._earlier[trial.trial_id])
        if result["done"] and progress.status == "running":
            progress = replace(progress, status="stopped", reason="behind the other trials")
        self.searcher.placement.measured(result.get("gpu_peak", 0))
        self._record(trial.trial_id, progress)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        lines = str(trial.get_error() or "").strip().splitlines() or ["no reason given"]
        if lines[-1].startswith("OSError"):  # Tune could not store or fetch a checkpoint
            self.searcher.fault = self.searcher.fault or redact(lines[-1])
            return
        reason = redact(f"Its worker died {RESTARTS + 1} times: {lines[-1]}")
        # The usual killer is the system, when it runs out of memory.
        self._record(trial.trial_id, Progress([], "failed", reason), killed=True)

    def stop(self, trial_id: str, reason: str) -> None:
        stats = self.searcher.entries[trial_id].stats
        self._record(trial_id, Progress([], "stopped", reason, stats))

    def _record(self, trial_id: str, progress: Progress, killed: bool = False) -> None:
        searcher = self.searcher
        trial, resources = searcher.entries[trial_id], searcher.resources[trial_id]
        starved = killed or (progress.status == "failed" and OUT_OF_MEMORY.search(progress.reason))
        if starved and searcher.placement.widen(trial.number, resources):
            say(f"{trial.name} will go on with fewer neighbours. {progress.reason}")
            searcher.again.append(trial)
            progress = replace(progress, status="running")
        try:
            if self.files and progress.status in ("finished", "stopped"):
                self.files.collect(trial, progress.rows)
            self.study.record(trial, progress)
            if self.files:
                self.files.tidy(trial)
        except (StorageError, OSError) as error:
            searcher.fault = searcher.fault or str(error)


def run_tune(
    config: Config, study: Study, job: Job, take: Callable[[], Trial | None], scratch: Path
) -> None:
    sweep, candidates = config.sweep, space.corners(config)
    count = budget.trial_count(sweep)
    left = max(1, max(0, count - study.sampled) + len(study.unfinished()))
    searcher, files = StudySearcher(take, Placement(sweep, config.train.device, left)), None
    if not is_local():
        from sweepkit.cluster.transfer import DriverFiles

        files = DriverFiles(study, job.shards)
    job = replace(
        job,
        frozen_depths=tuple(sorted({each.model.frozen for each in candidates})),
        repeats_epochs=count > 1 and not space.varies_frozen_outputs(sweep.space),
    )

    def assign(trial: Trial, resources: Resources) -> Assignment:
        return Assignment(
            job=replace(job, gpu_share=resources.gpus or 1.0),
            config=config,
            lineage=study.lineage(trial),
            home=storage.home(),
            folder=study.trial_folder(trial),
            threads=resources.cpus,
            pauses=scheduler.pauses,
            seconds=budget.seconds_left(sweep, study, trial.number),
            paths=files.paths(trial, config.with_values(trial.params).model) if files else None,
        )

    def bracket(trial: Trial) -> tuple[str, int]:
        return scheduling.bracket(config.with_values(trial.params).train)

    recorder = _Recorder(study, searcher, assign, files)
    longest = max(each.train.epochs for each in candidates)
    scheduler = Scheduler()
    results: dict[str, Any] = {"storage_path": str(scratch / "results")}
    checkpoints = study.folder / "tune"  # too large for the scratch folder, which may be memory
    if sweep.scheduler == "asha" and sweep.grace < longest:
        scheduler = Halving(study, searcher, bracket, sweep.grace, longest)
    elif sweep.scheduler == "pbt":
        scheduler = Population(study, searcher, bracket, sweep, longest, recorder.stop)
        results = files.tune_storage() if files else {"storage_path": str(checkpoints)}
    pending = {"TUNE_MAX_PENDING_TRIALS_PG": str(left)}  # the searcher sets the real limit
    with process.environment(pending), ExitStack() as stack:
        stack.callback(shutil.rmtree, checkpoints, ignore_errors=True)
        tune.run(
            Worker,
            name="tune",
            search_alg=searcher,
            scheduler=scheduler,
            num_samples=-1,
            reuse_actors=True,
            max_failures=RESTARTS,
            raise_on_failed_trial=False,
            callbacks=[recorder],
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
            **results,
        )
    if searcher.fault:
        raise StorageError(f"{searcher.fault}\nOnce that is put right, the same command goes on.")
    if files:
        files.close()
