"""The training loop, for every task and device."""

import contextlib
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sweepkit.config.schema import Config
from sweepkit.engine import checkpoint
from sweepkit.engine.checkpoint import prefixed, under
from sweepkit.engine.clock import Clock
from sweepkit.engine.history import NO_PAUSES, Goal, Pauses, Progress, Row, best_path, last_path
from sweepkit.engine.loader import Loader
from sweepkit.engine.optimizer import Optimizer, rate
from sweepkit.engine.replay import Result, Step, replayed
from sweepkit.engine.scoring import Scorer
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import SweepkitError
from sweepkit.models.backbone import Network
from sweepkit.patches.cpu_layers import sped_up
from sweepkit.system.device import Device
from sweepkit.task import Task, Tensors

REPORT_SECONDS = 1.0  # a report costs milliseconds, and an epoch may cost no more
SAVE_SECONDS = 15.0  # the least time between two resumable checkpoints
SAVE_SHARE = 0.03  # and the most of the time that they may take


class Diverged(SweepkitError):
    """The loss is no longer a number."""


class Trainer:
    """One trial. It goes on from the last checkpoint in `folder`, if there is one.

    Its first `inherited` epochs are another trial's, so its best epoch is none of those.
    """

    def __init__(
        self,
        workspace: Workspace,
        config: Config,
        folder: Path,
        keep: bool = True,
        inherited: int = 0,
    ) -> None:
        self.config, self.folder, self.inherited, self.clock = config, folder, inherited, Clock()
        with self.clock("startup"):
            self.task = task = workspace.task(config)
            self.goal = Goal.of(task)
            self.device = device = Device.for_training(config.train)
            depth = config.model.frozen
            self.network = sped_up(Network(workspace.backbone(task), task, depth), device)
            self.optimizer = Optimizer(self.network, config.train, device)
            self.train_loader, self.val_loader = (
                Loader(workspace, task, split, device, self.clock, depth=depth, keep=keep)
                for split in ("train", "val")
            )
            self._step = _training_step(self.network, task, self.optimizer, device)
            self.scorer = Scorer(self.network, self.val_loader)
            self.history: list[Row] = []
            self.best: Row | None = None
            self._best_state: Tensors = {}  # the best epoch's weights and validation outputs
            self._best_saved = False
            self._reported = inherited
            self._saved_at: int | None = None  # the epoch of the last checkpoint
            self._next_save = time.monotonic() + SAVE_SECONDS
            # Training is repeatable, so a lost checkpoint costs only time.
            with contextlib.suppress(FileNotFoundError, checkpoint.Damaged):
                self.load(*checkpoint.load(last_path(folder)))
                self._saved_at = len(self.history)

    def advance(self, pauses: Pauses = NO_PAUSES, deadline: float = math.inf) -> Progress:
        """Train until a report is due, a pause is reached, or the trial ends.

        No epoch starts that would end after `deadline`, a `time.time()`, except a trial's first.
        """
        report_at = time.monotonic() + REPORT_SECONDS
        status, reason = self._status(time.time() if self.best else -math.inf, deadline)
        while status == "running" and len(self.history) < pauses.until:
            started = time.time()
            self.epoch()
            status, reason = self._status(2 * time.time() - started, deadline)
            if len(self.history) in pauses.rungs or time.monotonic() >= report_at:
                break
        if status != "running" and self.best is None:
            status, reason = "failed", f"{self.goal.metric} is undefined on the validation split"
        held = len(self.history) >= pauses.until
        with self.clock("checkpoints"):
            if status != "running" or held or len(self.history) in pauses.rungs:
                self._save_best()
            if status == "running" and (held or time.monotonic() >= self._next_save):
                self.save_last()
        return self.report(status, reason)

    def report(self, status: str, reason: str) -> Progress:
        rows, self._reported = self.history[self._reported :], len(self.history)
        return Progress(rows, status, reason, self.clock.stats())

    def _status(self, next_end: float, deadline: float) -> tuple[str, str]:
        train, done = self.config.train, len(self.history)
        if done >= train.epochs:
            return "finished", ""
        if train.patience and self.best and done - self.best["epoch"] >= train.patience:
            return "stopped", f"no better in {train.patience} epochs"
        return ("stopped", "out of time") if next_end > deadline else ("running", "")

    def epoch(self) -> None:
        epoch = len(self.history)
        with self.clock("training"):
            row = {"epoch": epoch + 1, **self.train(epoch)}
        with self.clock("validation"):
            outputs, row["val_loss"] = self.scorer.run()
            if not math.isfinite(row["train_loss"] + row["val_loss"]):
                raise Diverged(
                    f"The loss became infinite or NaN in epoch {epoch + 1}. "
                    f"Try a train.lr below {self.config.train.lr:g}."
                )
            examples = self.val_loader.examples
            scores = self.task.score(examples.predictions(outputs), examples.split.samples)
        row |= {f"val_{name}": float(value) for name, value in scores.items()}
        self.history.append(row | {"time": time.time()})
        if self.goal.best([self.best or row, row]) is row:
            self.best, self._best_saved = row, False
            weights = {name: value.clone() for name, value in self.network.state_dict().items()}
            decoded = {name: torch.from_numpy(value) for name, value in outputs.items()}
            self._best_state = prefixed("weights", weights) | prefixed("outputs", decoded)

    def train(self, epoch: int, limit: int | None = None) -> Row:
        """One pass over the training split, or its first `limit` batches."""
        # Dropout follows from the seed and the epoch, so a resumed trial draws the same masks.
        torch.manual_seed(
            int(np.random.default_rng([self.config.train.seed, epoch]).integers(2**62))
        )
        self.network.train()
        sizes = self.train_loader.sizes
        steps = range(epoch * len(sizes), (epoch + 1) * len(sizes))[:limit]
        rates = [rate(self.config.train, step, len(sizes)) for step in steps]
        on_device = torch.tensor(rates).to(self.device.torch, non_blocking=True).unbind()
        batches = zip(on_device, self.train_loader.batches(epoch, limit), strict=True)
        # The losses are read once, at the end: reading waits for the device.
        losses = [self._step([lr, *state], targets)[0] for lr, (state, targets) in batches]
        return {"lr": rates[-1], "train_loss": self.train_loader.mean(losses)}

    def _save_best(self) -> None:
        if self.best and not self._best_saved:
            path = best_path(self.folder, self.best["epoch"])
            checkpoint.save(path, self._best_state, {"epoch": self.best["epoch"]})
            self._best_saved = True
            for other in set(self.folder.glob("best-*.safetensors")) - {path}:
                other.unlink(missing_ok=True)

    def state(self) -> tuple[Tensors, dict[str, Any]]:
        """All that is needed to go on from this epoch."""
        moments, scaler = self.optimizer.state()
        tensors = prefixed("last", self.network.state_dict())
        tensors |= prefixed("best", self._best_state)
        tensors |= prefixed("optimizer", moments)
        return tensors, {"history": self.history, "scaler": scaler}

    def load(self, tensors: Tensors, metadata: dict[str, Any]) -> None:
        self.network.load_state_dict(under("last", tensors))
        self.optimizer.load(under("optimizer", tensors), metadata["scaler"])
        self.history = metadata["history"]
        self.best = self.goal.best(self.history[self.inherited :])
        self._best_state = under("best", tensors) if self.best else {}

    def save_last(self) -> None:
        if self._saved_at != len(self.history):
            started = time.monotonic()
            checkpoint.save(last_path(self.folder), *self.state())
            self._saved_at, now = len(self.history), time.monotonic()
            self._next_save = now + max(SAVE_SECONDS, (now - started) / SAVE_SHARE)


def _training_step(network: Network, task: Task, optimizer: Optimizer, device: Device) -> Step:
    def step(inputs: list[Tensor], targets: Tensors) -> Result:
        lr, *state = inputs
        with device.autocast():
            outputs = network(*state)
        loss = task.loss(outputs, targets)
        optimizer.update(loss, lr)
        return loss.detach(), {}

    replays = network.replayable and not optimizer.waits
    return replayed(step, task, device.torch) if replays else step
