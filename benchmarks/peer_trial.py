"""One trial as people write it in plain PyTorch: in the tutorials' style, and in an expert's.

The model, loss, metric, split, order and augmentation are sweepkit's own, so that all three sides
do the same job. Everything around them is the peer's.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sweepkit.config.schema import Config
from sweepkit.data.loading.augment import Augment, shuffled
from sweepkit.data.loading.examples import Examples
from sweepkit.engine.optimizer import rate
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.models.backbone import Network
from sweepkit.portable.images import crop_windows, open_image
from sweepkit.portable.tables import encode
from sweepkit.system.device import Device


class Inputs(Dataset):
    """Decodes an image whenever it is asked for one."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.rows = examples, None
        if examples.spec.columns:
            self.rows = encode(examples.spec.columns, [each.row for each in examples.split.samples])

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.rows[index] if self.rows is not None else self.crops(index, index + 1)[0]

    def crops(self, start: int, stop: int) -> np.ndarray:
        examples = self.examples
        image = open_image(io.BytesIO(examples.split.image(examples.owners[start])))
        return crop_windows(image, examples.windows[start:stop], examples.spec.size)


_decoded: dict[str, Tensor] = {}


def decoded_once(examples: Examples, device: torch.device, workers: int) -> Tensor:
    """The expert's way: each image is opened once per worker process, and stays on the device."""
    if examples.key not in _decoded:
        inputs = Inputs(examples)
        if inputs.rows is not None:
            parts: Any = [torch.from_numpy(inputs.rows)]
        else:
            starts = [*np.unique(examples.owners, return_index=True)[1], len(examples)]
            spans = list(zip(starts, starts[1:], strict=False))  # noqa: RUF007

            def join(batch: list[Any]) -> Tensor:
                return torch.from_numpy(np.concatenate([inputs.crops(*span) for span in batch]))

            parts = DataLoader(spans, batch_size=64, collate_fn=join, num_workers=workers)
        _decoded[examples.key] = torch.cat([part.to(device, copy=True) for part in parts])
    return _decoded[examples.key]


@cache
def workspace_of(shards: Path) -> Workspace:
    """A reused worker keeps its labels and starting weights. The feature cache is never used."""
    return Workspace(Job(shards))


@dataclass
class PeerTrial:
    config: Config
    shards: Path
    expert: bool
    loader_workers: int = 0

    def __post_init__(self) -> None:
        config, self.workspace = self.config, workspace_of(self.shards)
        self.task = self.workspace.task(config)
        self.device = Device.for_training(config.train)
        self.network = Network(self.workspace.backbone(self.task), self.task)
        if self.expert:
            self.device.place(self.network)
        else:
            self.device = Device(self.device.torch, "fp32")
            self.network.to(self.device.torch)
            # sweepkit's first layer leaves its output channels-last, which tutorials do not.
            first = self.network.stages.get_submodule("0.0")
            first.register_forward_hook(lambda module, inputs, output: output.contiguous())
        self.frozen = list(self.network.stages.children())[: config.model.frozen]
        for stage in self.frozen:
            stage.requires_grad_(False)
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.trainable().items():
            multiple = config.train.backbone_lr if name.startswith("stages") else 1.0
            decay = config.train.weight_decay * (parameter.ndim > 1)
            groups.setdefault((multiple, decay), []).append(parameter)
        self.optimizer = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[
            config.train.optimizer
        ](
            [{"params": p, "multiple": m, "weight_decay": d} for (m, d), p in groups.items()],
            fused=self.expert or None,
        )

    def trainable(self) -> dict[str, Tensor]:
        return {name: p for name, p in self.network.named_parameters() if p.requires_grad}

    def _batches(self, split: str, epoch: int) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
        config, device = self.config, self.device.torch
        examples = self.workspace.examples(self.task, split)
        targets = {name: torch.from_numpy(v).to(device) for name, v in examples.targets.items()}
        order, plan = torch.arange(len(examples)), None
        seed, size = config.data.seed, config.train.batch_size
        augment = Augment(
            config.augment, config.data.size, seed, self.task.mirror, "points" in targets
        )
        if split == "train":
            order = shuffled(seed, epoch, len(examples))
            if augment.key:
                plan = augment.plan(epoch, len(examples)).to(device)
                targets = augment.targets(targets, plan)
        batches = order.to(device).split(size)
        # A loader process takes as long to start as a few hundred images do to decode.
        workers = (
            min(self.loader_workers, len(examples) // 250)
            if self.device.on_gpu
            else self.loader_workers
        )
        if self.expert:
            resident = decoded_once(examples, device, workers)
            inputs: Any = (resident[ids] for ids in batches)
        else:
            inputs = DataLoader(
                Inputs(examples),
                size,
                sampler=order.tolist(),
                num_workers=workers,
                pin_memory=self.device.on_gpu,
            )
        for ids, batch in zip(batches, inputs, strict=True):
            batch = batch.to(device, non_blocking=True)
            batch = batch if plan is None else augment.pixels(batch, plan[ids])
            yield batch, {name: value[ids] for name, value in targets.items()}

    def epoch(self, epoch: int) -> dict[str, float]:
        task, train = self.task, self.config.train
        steps = -(-len(self.workspace.examples(task, "train")) // train.batch_size)
        self.network.train()
        for stage in self.frozen:
            stage.eval()
        total: Any = 0.0
        for step, (inputs, targets) in enumerate(self._batches("train", epoch)):
            for group in self.optimizer.param_groups:
                group["lr"] = rate(train, epoch * steps + step, steps) * group["multiple"]
            with self.device.autocast():
                outputs = self.network(inputs)
            loss = task.loss(outputs, targets)
            self.optimizer.zero_grad()
            loss.backward()
            if train.clip:
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), train.clip)
            self.optimizer.step()
            total += loss.detach() if self.expert else loss.item()

        self.network.eval()
        decoded, losses = [], []
        with torch.no_grad():
            for inputs, targets in self._batches("val", 0):
                with self.device.autocast():
                    outputs = self.network(inputs)
                losses.append(task.loss(outputs, targets))
                decoded.append(task.decode(outputs))
        arrays = {name: torch.cat([d[name] for d in decoded]).cpu().numpy() for name in decoded[0]}
        examples = self.workspace.examples(task, "val")
        return {
            "train_loss": float(total) / steps,
            "val_loss": torch.stack(losses).mean().item(),
            "score": float(
                task.score(examples.predictions(arrays), examples.split.samples)[task.metric]
            ),
        }
