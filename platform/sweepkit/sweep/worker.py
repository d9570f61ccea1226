"""A Ray actor that runs one trial after another, and stays warm between them."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from ray import tune

from sweepkit.config.schema import Config
from sweepkit.engine.replay import replays
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.errors import StorageError
from sweepkit.privacy import redact
from sweepkit.runs.attempt import Attempt
from sweepkit.sweep.resources import Share

if TYPE_CHECKING:
    from sweepkit.sweep.remote import Desk, Ticket

UNSEEN_BYTES = 1e9  # an allowance for CUDA's context and DALI, which PyTorch does not count


@dataclass(frozen=True, repr=False)
class Assignment:
    """All that a worker is told about a trial."""

    job: Job
    config: Config
    folder: Path
    share: Share
    rungs: tuple[int, ...]  # epochs after which the scheduler decides
    seconds: float  # not a time of day: nodes' clocks differ
    ticket: "Ticket | None"  # on a cluster, where the paths above are the driver's alone


class Worker(tune.Trainable):
    workspace: Workspace | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        share = config["assignment"].share
        return tune.PlacementGroupFactory([{"CPU": share.cpus, "GPU": share.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self.assignment: Assignment = config["assignment"]
        torch.set_num_threads(self.assignment.share.cpus)
        self.attempt: Attempt | None = None
        self.desk: Desk | None = None
        self.deadline = time.time() + self.assignment.seconds

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        try:
            return self._advance()
        except (StorageError, OSError) as error:
            return {"fault": redact(str(error)), "done": True}

    def _begin(self) -> Attempt:
        given = self.assignment
        job, config, folder = given.job, given.config, given.folder
        if given.ticket:
            from sweepkit.sweep.remote import Desk

            self.desk = Desk(given.ticket, job, config)
            job, config, folder = self.desk.job, self.desk.config, self.desk.folder
        if self.workspace is None or self.workspace.job != job:
            self.workspace = Workspace(job)
        return Attempt(self.workspace, config, folder)

    def _advance(self) -> dict[str, Any]:
        self.attempt = self.attempt or self._begin()
        progress = self.attempt.advance(self.assignment.rungs, self.deadline)
        report = {"progress": progress, "done": progress.status != "running"}
        if (trainer := self.attempt.trainer) and progress.status != "failed":
            score = trainer.goal.rank(trainer.best)[0] if trainer.best else math.nan
            report |= {"epoch": len(trainer.history), "score": score}
            # Replayed steps keep a GPU busy, so a neighbour would only repeat the memo's work.
            if not replays(trainer.task):
                report["gpu_peak"] = gpu_peak()
            if self.desk:
                self.desk.send()
        return report


def gpu_peak() -> float:
    """The largest part of its GPU's memory that this process has taken; 0 if it uses none."""
    if not torch.cuda.is_initialized():
        return 0.0
    total = torch.cuda.get_device_properties(0).total_memory
    return (torch.cuda.max_memory_reserved() + UNSEEN_BYTES) / total
