"""A Ray actor that runs one trial after another, and stays warm between them."""

import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from ray import tune

from sweepkit.config.schema import Config
from sweepkit.engine.history import Lineage, Pauses, last_path
from sweepkit.engine.replay import replays
from sweepkit.engine.runner import TrialRunner
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.errors import StorageError
from sweepkit.system import storage
from sweepkit.system.privacy import redact

if TYPE_CHECKING:
    from sweepkit.cluster.transfer import SharedPaths, WorkerFiles

UNSEEN_BYTES = 1e9  # an allowance for CUDA's context and DALI, which PyTorch does not count


@dataclass(frozen=True, repr=False)
class Assignment:
    """What a worker is told each time that a trial starts on it, besides the values from Tune."""

    job: Job
    config: Config  # the sweep's
    lineage: Lineage
    home: Path
    folder: Path
    threads: int
    pauses: Pauses
    seconds: float  # not a time of day: nodes' clocks differ
    paths: SharedPaths | None  # on a cluster, where the paths above are the driver's alone


class Worker(tune.Trainable):
    workspace: Workspace | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        resources = config["resources"]
        return tune.PlacementGroupFactory([{"CPU": resources.cpus, "GPU": resources.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self.params = {key: value for key, value in config.items() if key != "resources"}
        self.runner: TrialRunner | None = None
        self.files: WorkerFiles | None = None
        self.fault: str | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def assign(self, assignment: Assignment) -> None:
        self.assignment, self.deadline = assignment, time.time() + assignment.seconds
        torch.set_num_threads(assignment.threads)
        if not assignment.paths:  # a caller's own Ray may have started under another home
            os.environ["SWEEPKIT_HOME"] = str(assignment.home)

    def step(self) -> dict[str, Any]:
        with self._noting_faults():
            if not self.fault:
                return self._advance()
        return {"fault": self.fault, "done": True}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        runner = self._runner()
        runner.save()
        if self.files:
            self.files.send()
        shutil.copyfile(last_path(runner.folder), last_path(Path(checkpoint_dir)))

    def load_checkpoint(self, checkpoint: Any) -> None:
        """It becomes the trial's own, which outlasts Tune. One that is there is never older."""
        with self._noting_faults():
            if not (own := last_path(self._runner().folder)).exists():
                with storage.replacing(own) as scratch:
                    shutil.copyfile(last_path(Path(checkpoint)), scratch)
                if self.files:
                    self.files.send()

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        """A full disk or a lost storage is no fault of the trial, as Tune would take it to be."""
        try:
            yield
        except (StorageError, OSError) as error:
            self.fault = redact(str(error))

    def _runner(self) -> TrialRunner:
        if self.runner:
            return self.runner
        given = self.assignment
        job, config, folder = given.job, given.config.with_values(self.params), given.folder
        if given.paths:
            from sweepkit.cluster.transfer import WorkerFiles

            self.files = WorkerFiles(given.paths, job, config.cache.node_gigabytes)
            job, folder = self.files.job, self.files.folder
            config = config.with_values(self.files.settings)
        if self.workspace is None or self.workspace.job != job:
            self.workspace = Workspace(job)
        self.runner = TrialRunner(self.workspace, config, folder, given.lineage)
        return self.runner

    def _advance(self) -> dict[str, Any]:
        runner = self._runner()
        progress = runner.advance(self.assignment.pauses, self.deadline)
        report = {"progress": progress, "done": progress.status != "running"}
        if (trainer := runner.trainer) and progress.status != "failed":
            score = trainer.goal.rank(trainer.best)[0] if trainer.best else math.nan
            report |= {"epoch": len(trainer.history), "score": score}
            # Replayed steps keep a GPU busy, so a neighbour would only repeat cached work.
            if not replays(trainer.task):
                report["gpu_peak"] = gpu_peak()
            if self.files:
                self.files.send()
        return report


def gpu_peak() -> float:
    """The largest part of its GPU's memory that this process has taken; 0 if it uses none."""
    if not torch.cuda.is_initialized():
        return 0.0
    total = torch.cuda.get_device_properties(0).total_memory
    return (torch.cuda.max_memory_reserved() + UNSEEN_BYTES) / total
