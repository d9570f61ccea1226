"""A Ray actor that runs one trial after another, and stays warm between them."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from ray import tune

from sweepkit.cluster.resources import Resources
from sweepkit.config.schema import Config
from sweepkit.engine.replay import replays
from sweepkit.engine.runner import TrialRunner
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.errors import StorageError
from sweepkit.system.privacy import redact

if TYPE_CHECKING:
    from sweepkit.cluster.transfer import SharedPaths, WorkerFiles

UNSEEN_BYTES = 1e9  # an allowance for CUDA's context and DALI, which PyTorch does not count


@dataclass(frozen=True, repr=False)
class Assignment:
    """All that a worker is told about a trial."""

    job: Job
    config: Config
    folder: Path
    resources: Resources
    rungs: tuple[int, ...]  # epochs after which the scheduler decides
    seconds: float  # not a time of day: nodes' clocks differ
    paths: SharedPaths | None  # on a cluster, where the paths above are the driver's alone


class Worker(tune.Trainable):
    workspace: Workspace | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        resources = config["assignment"].resources
        return tune.PlacementGroupFactory([{"CPU": resources.cpus, "GPU": resources.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self.assignment: Assignment = config["assignment"]
        torch.set_num_threads(self.assignment.resources.cpus)
        self.runner: TrialRunner | None = None
        self.files: WorkerFiles | None = None
        self.deadline = time.time() + self.assignment.seconds

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        try:
            return self._advance()
        except (StorageError, OSError) as error:
            return {"fault": redact(str(error)), "done": True}

    def _begin(self) -> TrialRunner:
        given = self.assignment
        job, config, folder = given.job, given.config, given.folder
        if given.paths:
            from sweepkit.cluster.transfer import WorkerFiles

            self.files = WorkerFiles(given.paths, job, config)
            job, config, folder = self.files.job, self.files.config, self.files.folder
        if self.workspace is None or self.workspace.job != job:
            self.workspace = Workspace(job)
        return TrialRunner(self.workspace, config, folder)

    def _advance(self) -> dict[str, Any]:
        self.runner = self.runner or self._begin()
        progress = self.runner.advance(self.assignment.rungs, self.deadline)
        report = {"progress": progress, "done": progress.status != "running"}
        if (trainer := self.runner.trainer) and progress.status != "failed":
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
