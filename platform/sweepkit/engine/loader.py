"""Batches of one split at one depth: decoded, augmented and past the frozen stages."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from sweepkit.cache.table import Rows
from sweepkit.config.schema import AugmentConfig
from sweepkit.data.loading import inputs
from sweepkit.data.loading.augment import MOVED, Augment, shuffled
from sweepkit.data.shards.reader import Split
from sweepkit.engine.clock import Clock
from sweepkit.engine.workspace import Workspace
from sweepkit.models.backbone import Backbone, Stages, blank_input
from sweepkit.models.frozen import flatten, unflatten
from sweepkit.system.device import Device
from sweepkit.task import Task, Tensors

type Batch = tuple[list[Tensor], Tensors]
type Plan = Callable[[], Tensor]  # made on first use: a batch from the feature cache needs none
SMALL = 1_000_000  # numbers in a batch, below which calls and weights cost more than the inputs


class Loader:
    def __init__(
        self,
        workspace: Workspace,
        task: Task,
        split: str | Split,
        device: Device,
        clock: Clock,
        *,
        depth: int,
        keep: bool = True,
    ) -> None:
        """Without `keep`, the data is read once, and nothing is added to the feature cache."""
        config = task.config
        self.workspace, self.task, self.device, self.clock = workspace, task, device, clock
        self.depth, self.keep = depth and self.backbone.depth(depth), keep
        self.examples = workspace.examples(task, split)
        self.training = self.examples.split.name == "train"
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
        least = 1 if self.training else SMALL // self._width(self.depth)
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
        if self.depth and augment.key and augment.views:
            # One table holds every view of every example, and serves all epochs.
            rows = count * augment.views
            plan = self._plan(0, rows, np.repeat(np.arange(augment.views), count))
            ids = order + count * torch.from_numpy(augment.views_in(epoch, count))[order]
        source = self._source(self.depth, plan, rows, None if augment.views else epoch)
        on_device = order.to(self.device.torch)
        ordered = {name: value[on_device].split(self.sizes) for name, value in targets.items()}

        sizes, start = self.sizes[:limit], 0
        per_block = max(1, self.device.block // (self._width(self.depth) * sizes[0]))
        for first in range(0, len(sizes), per_block):
            block = sizes[first : first + per_block]
            with self.clock("data"):
                state = self._state(self.depth, source(ids[start : start + sum(block)]))
            start += sum(block)
            self.clock.counts["asked"] += sum(block) if self.depth else 0
            parts = zip(*(part.split(block) for part in state), strict=True)
            for index, batch in enumerate(parts, first):
                yield list(batch), {name: value[index] for name, value in ordered.items()}

    def mean(self, losses: Sequence[Tensor]) -> float:
        """The mean loss of an example, from the mean losses of an epoch's first batches."""
        return float(np.average(torch.stack([*losses]).tolist(), weights=self.sizes[: len(losses)]))

    def _plan(self, epoch: int, rows: int, views: np.ndarray | None = None) -> Plan:
        return cache(lambda: self.augment.plan(epoch, rows, views).to(self.device.torch))

    def _source(self, depth: int, plan: Plan, rows: int, epoch: int | None) -> Rows:
        """The state at `depth`, as rows, for the examples under each of the plan's `rows`."""
        count, device = len(self.examples), self.device
        if depth == 0:
            if not self.augment.key:
                return self._inputs

            def augmented(ids: Tensor) -> Tensor:
                (images,) = self._state(0, self._inputs(ids % count))
                return self.augment.pixels(images, plan()[ids.to(device.torch, non_blocking=True)])

            return augmented

        # A greater depth starts from the next shallower one that the sweep uses.
        job = self.workspace.job
        below = max((other for other in job.frozen_depths if other < depth), default=0)
        source = self._source(below, plan, rows, epoch)
        stages: list[Stages] = []

        def compute(ids: Tensor) -> Tensor:
            state = self._state(below, source(ids))
            with self.clock("frozen"), torch.no_grad():
                stages[:] = stages or [
                    self.workspace.frozen(self.task, index, device) for index in range(below, depth)
                ]
                with device.autocast():
                    for stage in stages:
                        state = stage(state, device.dtype)
            self.clock.counts["computed"] += len(ids) if depth == self.depth else 0
            return flatten(state)

        # Reflections are the same in any split. Other changes are drawn by position in this one.
        drawn = None if self.augment.views else (self.examples.key, self.augment.key, epoch)
        return self.workspace.cache.rows(
            (self._inputs_key, drawn, self.backbone.key, depth),
            (rows, self._width(depth)),
            device.dtype,
            compute,
            device=device.torch,
            chunk=self.chunk,
            keep=self.keep and (epoch is None or job.repeats_epochs),
            names=None if drawn else self._view_names,
        )

    @property
    def _inputs_key(self) -> tuple[object, ...]:
        spec = self.examples.spec
        return spec.size or self.examples.key, self.decoder, self.device.torch.type

    @cached_property
    def _view_names(self) -> np.ndarray | None:
        return self.examples.names(self.augment.view_names())

    @cached_property
    def _inputs(self) -> Rows:
        """Decoded inputs: resident where the budget allows, and streamed where it does not."""
        # Not through `self`: in a cycle, the reader's processes would outlast the loader.
        read, clock = inputs.reader(self.examples, self.decoder, self.device.torch), self.clock

        def decode(ids: Tensor) -> Tensor:
            with clock("data"):
                return read(ids.numpy()).flatten(1)

        return self.workspace.cache.rows(
            self._inputs_key,
            (len(self.examples), self._width(0)),
            self.blank.dtype,
            decode,
            device=self.device.torch,
            chunk=max(self.chunk, self.device.intake // self._width(0)),
            keep=self.keep,
            names=self.examples.names(),
        )

    @cached_property
    def backbone(self) -> Backbone:
        return self.workspace.backbone(self.task)

    def _width(self, depth: int) -> int:
        return (
            sum(map(math.prod, self.backbone.state_shapes(depth))) if depth else self.blank.numel()
        )

    def _state(self, depth: int, rows: Tensor) -> list[Tensor]:
        if depth:
            return unflatten(rows, self.backbone.state_shapes(depth))
        return [rows.view(-1, *self.blank.shape[1:])]


def _batch_sizes(count: int, size: int) -> list[int]:
    """A last batch of one joins the batch before it: BatchNorm cannot train on one example."""
    sizes = [size] * (count // size)
    if count % size == 1 and sizes:
        sizes[-1] += 1
    elif count % size:
        sizes.append(count % size)
    return sizes
