"""Optimisers and learning-rate schedules."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from sweepkit import patches
from sweepkit.config.schema import TrainConfig
from sweepkit.patches.fused_adam import FusedAdam
from sweepkit.system.device import Device
from sweepkit.task import Tensors

DECAY_SHARE = 0.3  # the end of a trapezoid


def rate(train: TrainConfig, step: int, steps_per_epoch: int) -> float:
    """The learning rate of a step, counted from 0."""
    total = train.epochs * steps_per_epoch
    warmup = min(train.warmup * steps_per_epoch, total / 2)
    progress = step / total
    factor = {
        "constant": 1.0,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "trapezoid": min(1.0, (1 - progress) / DECAY_SHARE),
    }[train.schedule]
    return train.lr * factor * min(1.0, (step + 1) / (warmup + 1))


# What each optimiser keeps for a parameter: its name in a checkpoint, and in PyTorch.
ADAM = {"mean": "exp_avg", "square": "exp_avg_sq", "count": "step"}
MOMENTS = {
    "adamw": ADAM,
    "adam": ADAM,
    "sgd": {"mean": "momentum_buffer"},
    "rmsprop": {"square": "square_avg", "count": "step"},
}


class Optimizer:
    """A whole update: loss scaling, clipping and the optimiser's step."""

    def __init__(self, network: nn.Module, train: TrainConfig, device: Device) -> None:
        """`network` has the parts `stages` and `head`."""
        self.clip = train.clip
        self.scaler = torch.amp.GradScaler(device.torch.type, enabled=device.precision == "fp16")
        self.parameters: list[Tensor] = []
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for part, multiple in (("stages", train.backbone_lr), ("head", 1.0)):
            for parameter in network.get_submodule(part).parameters():
                if parameter.requires_grad:
                    decay = train.weight_decay if parameter.ndim > 1 else 0.0  # no biases or norms
                    groups.setdefault((multiple, decay), []).append(parameter)
                    self.parameters.append(parameter)
        self._optimizer = _create(
            [{"params": p, "multiple": m, "weight_decay": d} for (m, d), p in groups.items()],
            train,
            device,
        )
        # Made now, so that a checkpoint can fill them. A moment has its parameter's layout.
        self.moments: Tensors = {}
        for index, weights in enumerate(self.parameters):
            state = self._optimizer.state[weights] = {}
            for stored, name in MOMENTS[train.optimizer].items():
                like = weights.new_empty(()) if name == "step" else weights
                self.moments[f"{index}.{stored}"] = state[name] = torch.zeros_like(like)
        # Whether an update makes the host wait. A fused kernel skips an overflowed step by itself.
        self.waits = self.scaler.is_enabled() and train.optimizer == "rmsprop"

    def update(self, loss: Tensor, lr: Tensor) -> None:
        """`lr` is on the device, where a replayed step finds its new value."""
        for group in self._optimizer.param_groups:
            group["lr"] = lr if group["multiple"] == 1 else lr * group["multiple"]
        self.scaler.scale(loss).backward()
        if self.clip:
            self.scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=True)
        self.scaler.step(self._optimizer)
        self.scaler.update()
        for parameter in self.parameters:
            parameter.grad = None

    def state(self) -> tuple[Tensors, dict[str, Any]]:
        return self.moments, self.scaler.state_dict()

    def load(self, tensors: Tensors, scaler: dict[str, Any]) -> None:
        for key, tensor in self.moments.items():
            tensor.copy_(tensors[key])
        self.scaler.load_state_dict(scaler)


def _create(groups: list[dict[str, Any]], train: TrainConfig, device: Device) -> Any:
    if train.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=train.momentum, fused=True)
    if train.optimizer == "rmsprop":
        return torch.optim.RMSprop(
            groups, alpha=0.9, eps=1e-7, foreach=True, capturable=device.on_gpu
        )
    decoupled = train.optimizer == "adamw"
    if device.precision != "fp16" and patches.applies("fused_adam"):
        return FusedAdam(groups, decoupled, device.torch)
    return torch.optim.Adam(
        groups, decoupled_weight_decay=decoupled, fused=True, capturable=device.on_gpu
    )
