"""Batches of one split at one cut: decoded, augmented and past the frozen stages."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from sweepkit.config.schema import AugmentConfig
from sweepkit.engine.backbone import Backbone, Stages, blank_input
from sweepkit.engine.clock import Clock
from sweepkit.engine.device import Device
from sweepkit.engine.frozen import flatten, unflatten
from sweepkit.engine.table import Rows
from sweepkit.engine.workspace import Workspace
from sweepkit.loading import inputs
from sweepkit.loading.augment import MOVED, Augment, shuffled
from sweepkit.task import Task, Tensors

Batch = tuple[list[Tensor], Tensors]
Plan = Callable[[], Tensor]  # made on first use: a batch from the memo needs none
SMALL = 1_000_000  # numbers in a batch, below which calls and weights cost more than the inputs


class Feed:
    def __init__(
        self,
        workspace: Workspace,
        task: Task,
        split: str,
        device: Device,
        clock: Clock,
        *,
        cut: int,
        keep: bool = True,
    ) -> None:
        """Without `keep`, the data is read once, and nothing is added to the memo."""
        config = task.config
        self.workspace, self.task, self.device, self.clock = workspace, task, device, clock
        self.cut, self.keep = cut, keep
        self.examples = workspace.examples(task, split)
        self.training = split == "train"
        self.blank = blank_input(self.examples.spec)
        self.chunk = device.chunk(self.blank.numel())
        self.decoder = inputs.decoder_for(self.examples)
        self.targets = {
            name: torch.from_numpy(array).to(device.torch)
            for name, array in self.examples.targets.items()
        }
        self.augment = Augment(
            config.augment if self.training and self.examples.spec.size else AugmentConfig(),
            config.data.size,
            config.data.seed,
            task.mirror,
            "points" in self.targets,
        )
        # Scoring gives the same at any batch size, and small rows go faster in large batches.
        least = 1 if self.training else SMALL // self._width(cut)
        self.sizes = _batch_sizes(len(self.examples), max(config.train.batch_size, least))

    def order(self, epoch: int) -> Tensor:
        """Each example once: shuffled by the data seed and the epoch in training, else in order."""
        if not self.training:
            return torch.arange(len(self.examples))
        return shuffled(self.task.config.data.seed, epoch, len(self.examples))

    def batches(self, epoch: int = 0, limit: int | None = None) -> Iterator[Batch]:
        count, augment, order = len(self.examples), self.augment, self.order(epoch)
        targets, ids, rows = self.targets, order, count
        plan = self._plan(epoch, count)
        if augment.key and targets.keys() & MOVED:
            targets = augment.targets(targets, plan())
        if self.cut and augment.key and augment.views:
            # One table holds every view of every example, and serves all epochs.
            rows = count * augment.views
            plan = self._plan(0, rows, np.repeat(np.arange(augment.views), count))
            ids = order + count * torch.from_numpy(augment.views_in(epoch, count))[order]
        source = self._source(self.cut, plan, rows, None if augment.views else epoch)
        on_device = order.to(self.device.torch)
        ordered = {name: value[on_device].split(self.sizes) for name, value in targets.items()}

        sizes, start = self.sizes[:limit], 0
        per_block = max(1, self.device.block // (self._width(self.cut) * sizes[0]))
        for first in range(0, len(sizes), per_block):
            block = sizes[first : first + per_block]
            with self.clock("data"):
                state = self._state(self.cut, source(ids[start : start + sum(block)]))
            start += sum(block)
            self.clock.counts["asked"] += sum(block) if self.cut else 0
            parts = zip(*(part.split(block) for part in state), strict=True)
            for index, batch in enumerate(parts, first):
                yield list(batch), {name: value[index] for name, value in ordered.items()}

    def mean(self, losses: Sequence[Tensor]) -> float:
        """The mean loss of an example, from the mean losses of an epoch's first batches."""
        return float(np.average(torch.stack([*losses]).tolist(), weights=self.sizes[: len(losses)]))

    def _plan(self, epoch: int, rows: int, views: np.ndarray | None = None) -> Plan:
        return cache(lambda: self.augment.plan(epoch, rows, views).to(self.device.torch))

    def _source(self, cut: int, plan: Plan, rows: int, epoch: int | None) -> Rows:
        """The state at `cut`, as rows, for the examples under each of the plan's `rows`."""
        count, device = len(self.examples), self.device
        if cut == 0:
            if not self.augment.key:
                return self._inputs

            def augmented(ids: Tensor) -> Tensor:
                (images,) = self._state(0, self._inputs(ids % count))
                return self.augment.pixels(images, plan()[ids.to(device.torch, non_blocking=True)])

            return augmented

        # A deeper cut starts from the next shallower one that the sweep uses.
        job = self.workspace.job
        below = max((other for other in job.cuts if other < cut), default=0)
        source = self._source(below, plan, rows, epoch)
        stages: list[Stages] = []

        def compute(ids: Tensor) -> Tensor:
            state = self._state(below, source(ids))
            with self.clock("frozen"), torch.no_grad():
                stages[:] = stages or [
                    self.workspace.frozen(self.task, index, device) for index in range(below, cut)
                ]
                with device.autocast():
                    for stage in stages:
                        state = stage(state, device.dtype)
            self.clock.counts["computed"] += len(ids) if cut == self.cut else 0
            return flatten(state)

        return self.workspace.memo.rows(
            (self._inputs_key, self.augment.key, epoch, self.backbone.key, cut),
            (rows, self._width(cut)),
            device.dtype,
            compute,
            device=device.torch,
            chunk=self.chunk,
            keep=self.keep and (epoch is None or job.repeats_epochs),
        )

    @property
    def _inputs_key(self) -> tuple[str, ...]:
        return self.examples.key, self.decoder, self.device.torch.type

    @cached_property
    def _inputs(self) -> Rows:
        """Decoded inputs: resident where the budget allows, and streamed where it does not."""
        # Not through `self`: in a cycle, the reader's processes would outlast the feed.
        read, clock = inputs.reader(self.examples, self.decoder, self.device.torch), self.clock

        def decode(ids: Tensor) -> Tensor:
            with clock("data"):
                return read(ids.numpy()).flatten(1)

        return self.workspace.memo.rows(
            self._inputs_key,
            (len(self.examples), self._width(0)),
            self.blank.dtype,
            decode,
            device=self.device.torch,
            chunk=max(self.chunk, self.device.intake // self._width(0)),
            keep=self.keep,
        )

    @cached_property
    def backbone(self) -> Backbone:
        return self.workspace.backbone(self.task)

    def _width(self, cut: int) -> int:
        return sum(map(math.prod, self.backbone.state_shapes(cut))) if cut else self.blank.numel()

    def _state(self, cut: int, rows: Tensor) -> list[Tensor]:
        if cut:
            return unflatten(rows, self.backbone.state_shapes(cut))
        return [rows.view(-1, *self.blank.shape[1:])]


def _batch_sizes(count: int, size: int) -> list[int]:
    """A last batch of one joins the batch before it: BatchNorm cannot train on one example."""
    sizes = [size] * (count // size)
    if count % size == 1 and sizes:
        sizes[-1] += 1
    elif count % size:
        sizes.append(count % size)
    return sizes
