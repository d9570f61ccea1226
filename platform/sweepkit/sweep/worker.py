"""A Ray actor that runs one trial after another, and stays warm between them."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from ray import tune

from sweepkit.config.schema import Config
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.runs.attempt import Attempt


@dataclass(frozen=True, repr=False)
class Assignment:
    """All that a worker is told about a trial."""

    job: Job
    config: Config
    folder: Path
    threads: int
    rungs: tuple[int, ...]  # epochs after which the scheduler decides
    seconds: float  # not a time of day: nodes' clocks differ


class Worker(tune.Trainable):
    workspace: Workspace | None = None

    def setup(self, config: dict[str, Any]) -> None:
        self.assignment: Assignment = config["assignment"]
        job = self.assignment.job
        torch.set_num_threads(self.assignment.threads)
        if self.workspace is None or self.workspace.job != job:
            self.workspace = Workspace(job)
        self.attempt = Attempt(self.workspace, self.assignment.config, self.assignment.folder)
        self.deadline = time.time() + self.assignment.seconds

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        progress = self.attempt.advance(self.assignment.rungs, self.deadline)
        report = {"progress": progress, "done": progress.status != "running"}
        if (trainer := self.attempt.trainer) and progress.status != "failed":
            score = trainer.goal.rank(trainer.best)[0] if trainer.best else math.nan
            report |= {"epoch": len(trainer.history), "score": score}
        return report
