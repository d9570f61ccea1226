"""One network with its optimiser, on one pair of training and validation samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sweepkit.data.loading.examples import Examples
from sweepkit.data.shards.reader import Split
from sweepkit.engine.checkpoint import prefixed, under
from sweepkit.engine.clock import Clock
from sweepkit.engine.history import Row
from sweepkit.engine.loader import Loader
from sweepkit.engine.optimizer import Optimizer, rate
from sweepkit.engine.replay import Result, Step, replayed
from sweepkit.engine.scoring import Scorer
from sweepkit.engine.workspace import Workspace
from sweepkit.models.backbone import Network
from sweepkit.patches.cpu_layers import sped_up
from sweepkit.portable.spec import Arrays
from sweepkit.sample import Sample
from sweepkit.system.device import Device
from sweepkit.task import Task, Tensors


class Fold:
    def __init__(
        self,
        workspace: Workspace,
        task: Task,
        splits: tuple[Split, Split],
        device: Device,
        clock: Clock,
        keep: bool,
    ) -> None:
        self.settings, self.device = task.config.train, device
        depth = task.config.model.frozen
        self.network = sped_up(Network(workspace.backbone(task), task, depth), device)
        self.optimizer = Optimizer(self.network, self.settings, device)
        self.train_loader, self.val_loader = (
            Loader(workspace, task, split, device, clock, depth=depth, keep=keep)
            for split in splits
        )
        self._step = _training_step(self.network, task, self.optimizer, device)
        self.scorer = Scorer(self.network, self.val_loader)

    def train(self, epoch: int, limit: int | None = None) -> Row:
        """One pass over the training samples, or their first `limit` batches."""
        # Dropout follows from the seed and the epoch, so a resumed trial draws the same masks.
        torch.manual_seed(int(np.random.default_rng([self.settings.seed, epoch]).integers(2**62)))
        self.network.train()
        sizes = self.train_loader.sizes
        steps = range(epoch * len(sizes), (epoch + 1) * len(sizes))[:limit]
        rates = [rate(self.settings, step, len(sizes)) for step in steps]
        on_device = torch.tensor(rates).to(self.device.torch, non_blocking=True).unbind()
        batches = zip(on_device, self.train_loader.batches(epoch, limit), strict=True)
        # The losses are read once, at the end: reading waits for the device.
        losses = [self._step([lr, *state], targets)[0] for lr, (state, targets) in batches]
        return {"lr": rates[-1], "train_loss": self.train_loader.mean(losses)}

    def state(self, index: int) -> tuple[Tensors, dict[str, Any]]:
        moments, scaler = self.optimizer.state()
        tensors = prefixed(stored("last", index), self.network.state_dict())
        tensors |= prefixed(stored("optimizer", index), moments)
        return tensors, {stored("scaler", index): scaler}

    def load(self, index: int, tensors: Tensors, metadata: dict[str, Any]) -> None:
        self.network.load_state_dict(under(stored("last", index), tensors))
        moments = under(stored("optimizer", index), tensors)
        self.optimizer.load(moments, metadata[stored("scaler", index)])


def stored(part: str, index: int) -> str:
    """The name of a part of fold `index` in a checkpoint."""
    return f"fold{index}/{part}" if index else part


def pooled(
    examples: Sequence[Examples], outputs: Sequence[Arrays]
) -> tuple[list[Arrays], list[Sample]]:
    """Each fold's predictions for its own validation samples, and those samples, fold by fold."""
    pairs = zip(examples, outputs, strict=True)
    predictions = [each for own, decoded in pairs for each in own.predictions(decoded)]
    return predictions, [sample for own in examples for sample in own.split.samples]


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
