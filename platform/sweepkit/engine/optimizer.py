"""Optimisers and learning-rate schedules."""

import math
from typing import Any

import torch
from torch import Tensor

from sweepkit.config.schema import TrainConfig
from sweepkit.engine.backbone import Network
from sweepkit.engine.device import Device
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


class Optimizer:
    """A torch optimiser with the rest of a step around it: loss scaling and clipping."""

    def __init__(self, network: Network, train: TrainConfig, device: Device) -> None:
        self.clip = train.clip
        self.parameters = [p for p in network.parameters() if p.requires_grad]
        grouped: dict[tuple[float, float], list[Tensor]] = {}
        for module, multiple in ((network.stages, train.backbone_lr), (network.head, 1.0)):
            for parameter in filter(lambda p: p.requires_grad, module.parameters()):
                decay = train.weight_decay if parameter.ndim > 1 else 0.0  # not biases and norms
                grouped.setdefault((multiple, decay), []).append(parameter)
        groups = [
            {"params": parameters, "multiple": multiple, "weight_decay": decay}
            for (multiple, decay), parameters in grouped.items()
        ]
        kinds: dict[str, tuple[Any, dict[str, Any]]] = {
            "adamw": (torch.optim.AdamW, {"fused": True}),
            "adam": (torch.optim.Adam, {"fused": True}),
            "sgd": (torch.optim.SGD, {"fused": True, "momentum": train.momentum}),
            "rmsprop": (torch.optim.RMSprop, {"foreach": True, "alpha": 0.9, "eps": 1e-7}),
        }
        kind, options = kinds[train.optimizer]
        self.inner: torch.optim.Optimizer = kind(groups, lr=train.lr, **options)
        self.scaler = torch.amp.GradScaler(device.torch.type, enabled=device.precision == "fp16")

    def step(self, loss: Tensor, lr: float) -> None:
        for group in self.inner.param_groups:
            group["lr"] = lr * group["multiple"]
        self.scaler.scale(loss).backward()
        if self.clip:
            self.scaler.unscale_(self.inner)
            torch.nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=True)
        self.scaler.step(self.inner)
        self.scaler.update()
        for parameter in self.parameters:
            parameter.grad = None

    def state(self) -> tuple[Tensors, dict[str, Any]]:
        tensors = {
            f"{index}.{name}": value
            for index, parameter in enumerate(self.parameters)
            for name, value in self.inner.state.get(parameter, {}).items()
            if value is not None
        }
        return tensors, self.scaler.state_dict()

    def load(self, tensors: Tensors, scaler: dict[str, Any]) -> None:
        for key, value in tensors.items():
            index, name = key.split(".")
            parameter = self.parameters[int(index)]
            if name != "step":
                # Fused kernels walk memory in order, so the state needs its parameter's layout.
                value = torch.empty_like(parameter).copy_(value)
            elif self.inner.defaults.get("fused"):
                value = value.to(parameter.device)
            self.inner.state[parameter][name] = value.clone()
        if scaler:
            self.scaler.load_state_dict(scaler)
