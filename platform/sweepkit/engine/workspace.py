"""What a process keeps from one trial to the next."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from sweepkit.cache.features import FeatureCache
from sweepkit.config.schema import Config
from sweepkit.data.loading.examples import Examples, examples_of
from sweepkit.data.shards.reader import ShardSet, Split
from sweepkit.engine.earlier import backbone_from
from sweepkit.engine.stored import earlier_file
from sweepkit.models.backbone import Backbone, Stages, blank_input, build_backbone, design_of
from sweepkit.models.frozen import freeze
from sweepkit.system import storage
from sweepkit.system.device import Device
from sweepkit.task import Task, find_task

KEPT = {"fitted": 8, "examples": 24, "backbone": 2, "frozen": 10}  # the latest of each kind


@dataclass(frozen=True)
class Job:
    """What the trials of one sweep have in common."""

    shards: Path  # `ShardSet.file`
    gigabytes: float | None = None
    started: float = field(default_factory=time.time)
    frozen_depths: tuple[int, ...] = ()  # every `model.frozen` that its trials may use
    repeats_epochs: bool = False  # whether other trials will read the same augmented epochs
    gpu_share: float = 1.0


class Workspace:
    """Nothing in here is changed by training, so no trial can affect the next."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.shards = ShardSet(job.shards)
        self.cache = FeatureCache(job.gigabytes, job.started, job.gpu_share)
        self._kept: dict[str, OrderedDict[str, Any]] = {kind: OrderedDict() for kind in KEPT}

    def _keep[T](self, kind: str, key: Any, make: Callable[[], T]) -> T:
        kept, name = self._kept[kind], storage.digest(key)
        if name not in kept:
            if len(kept) == KEPT[kind]:
                kept.popitem(last=False)
            kept[name] = make()
        kept.move_to_end(name)
        return kept[name]

    def task(self, config: Config) -> Task:
        kind, train = find_task(config.task), self.shards.splits["train"]
        key = (config.task, asdict(config.options))
        fitted = self._keep("fitted", key, lambda: kind.fit(config, train.samples))
        if table := self.shards.manifest.get("table"):
            fitted = fitted | {"table": table}  # how its files wrote each column
        return kind(config, self.shards.classes, fitted)

    def examples(self, task: Task, split: str | Split) -> Examples:
        """Of the split with this name, or of any other list of samples, such as a fold."""
        part = self.shards.splits[split] if isinstance(split, str) else split
        key = (task.config.task, asdict(task.options), asdict(task.spec()), part.name, part.key)
        return self._keep("examples", key, lambda: examples_of(part, task, part.name == "train"))

    def backbone(self, task: Task) -> Backbone:
        config = task.config
        key = (
            design_of(config.model, task),
            asdict(replace(config.model, frozen=0)),
            config.train.seed,
        )

        def make() -> Backbone:
            file = earlier_file(config.model)
            return backbone_from(file, task) if file else build_backbone(config, task)

        return self._keep("backbone", key, make)

    def frozen(self, task: Task, index: int, device: Device) -> Stages:
        """Stage `index`, ready to run frozen."""
        backbone = self.backbone(task)

        def make() -> Stages:
            shapes = backbone.shapes
            example = torch.zeros(1, *shapes[index - 1]) if index else blank_input(task.spec())
            return freeze(backbone, index, device, example)

        return self._keep("frozen", (backbone.key, index, str(device)), make)
