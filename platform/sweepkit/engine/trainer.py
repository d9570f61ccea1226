"""The training loop, for every task and device."""

import contextlib
import math
import statistics
import time
from pathlib import Path
from typing import Any

import torch

from sweepkit.config.schema import Config
from sweepkit.engine import checkpoint
from sweepkit.engine.checkpoint import prefixed, under
from sweepkit.engine.clock import Clock
from sweepkit.engine.fold import Fold, pooled, stored
from sweepkit.engine.history import NO_PAUSES, Goal, Pauses, Progress, Row, best_path, last_path
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import SweepkitError
from sweepkit.system.device import Device
from sweepkit.task import Tensors

REPORT_SECONDS = 1.0  # a report costs milliseconds, and an epoch may cost no more
SAVE_SECONDS = 15.0  # the least time between two resumable checkpoints
SAVE_SHARE = 0.03  # and the most of the time that they may take


class Diverged(SweepkitError):
    """The loss is no longer a number."""


class Trainer:
    """One trial. It goes on from the last checkpoint in `folder`, if there is one.

    Its first `inherited` epochs are another trial's, so its best epoch is none of those.

    Its folds train in step, and an epoch is scored on their predictions together. The first fold
    is the ordinary split, and its network is the one that is kept.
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
            self.folds = [
                Fold(workspace, task, splits, device, self.clock, keep)
                for splits in workspace.shards.folds(config.data.folds or 1)
            ]
            kept = self.folds[0]
            self.network, self.optimizer = kept.network, kept.optimizer
            self.train_loader, self.val_loader = kept.train_loader, kept.val_loader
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
            rows = [fold.train(epoch) for fold in self.folds]
            row = {"epoch": epoch + 1, "lr": rows[0]["lr"]}
            row["train_loss"] = sum(each["train_loss"] for each in rows) / len(rows)
        with self.clock("validation"):
            outputs, losses = zip(*(fold.scorer.run() for fold in self.folds), strict=True)
            examples = [fold.val_loader.examples for fold in self.folds]
            row["val_loss"] = statistics.fmean(losses, [len(each) for each in examples])
            if not math.isfinite(row["train_loss"] + row["val_loss"]):
                raise Diverged(
                    f"The loss became infinite or NaN in epoch {epoch + 1}. "
                    f"Try a train.lr below {self.config.train.lr:g}."
                )
            scores = self.task.score(*pooled(examples, outputs))
        row |= {f"val_{name}": float(value) for name, value in scores.items()}
        self.history.append(row | {"time": time.time()})
        if self.goal.best([self.best or row, row]) is row:
            self.best, self._best_saved = row, False
            weights = {name: value.clone() for name, value in self.network.state_dict().items()}
            self._best_state = prefixed("weights", weights)
            for index, arrays in enumerate(outputs):
                decoded = {name: torch.from_numpy(value) for name, value in arrays.items()}
                self._best_state |= prefixed(stored("outputs", index), decoded)

    def _save_best(self) -> None:
        if self.best and not self._best_saved:
            path = best_path(self.folder, self.best["epoch"])
            checkpoint.save(path, self._best_state, {"epoch": self.best["epoch"]})
            self._best_saved = True
            for other in set(self.folder.glob("best-*.safetensors")) - {path}:
                other.unlink(missing_ok=True)

    def state(self) -> tuple[Tensors, dict[str, Any]]:
        """All that is needed to go on from this epoch."""
        tensors, metadata = prefixed("best", self._best_state), {"history": self.history}
        for index, fold in enumerate(self.folds):
            own, scaler = fold.state(index)
            tensors, metadata = tensors | own, metadata | scaler
        return tensors, metadata

    def load(self, tensors: Tensors, metadata: dict[str, Any]) -> None:
        for index, fold in enumerate(self.folds):
            fold.load(index, tensors, metadata)
        self.history = metadata["history"]
        self.best = self.goal.best(self.history[self.inherited :])
        self._best_state = under("best", tensors) if self.best else {}

    def save_last(self) -> None:
        if self._saved_at != len(self.history):
            started = time.monotonic()
            checkpoint.save(last_path(self.folder), *self.state())
            self._saved_at, now = len(self.history), time.monotonic()
            self._next_save = now + max(SAVE_SECONDS, (now - started) / SAVE_SHARE)
