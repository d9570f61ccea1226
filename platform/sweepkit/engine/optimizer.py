"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from sweepkit.config.schema import TrainConfig
from sweepkit.models.backbone import Network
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


MOMENTS = {
    "adamw": ("mean", "square", "count"),
    "adam": ("mean", "square", "count"),
    "sgd": ("mean",),
    "rmsprop": ("square", "count"),
}


class Optimizer:
    """A whole update: loss scaling, clipping, and one of PyTorch's fused kernels.

    It calls them directly. The classes around them import the compiler, which takes most
    of a second, and add a third to the step of a small model.
    """

    def __init__(self, network: Network, train: TrainConfig, device: Device) -> None:
        self.train = train
        self.scaler = torch.amp.GradScaler(device.torch.type, enabled=device.precision == "fp16")
        self._one = torch.ones((), device=device.torch)  # a CPU wraps a number for each tensor
        self.parameters: list[Tensor] = []
        self.moments: dict[str, list[Tensor]] = {name: [] for name in MOMENTS[train.optimizer]}
        self._groups: dict[tuple[float, float], list[int]] = {}
        for module, multiple in ((network.stages, train.backbone_lr), (network.head, 1.0)):
            for parameter in filter(lambda p: p.requires_grad, module.parameters()):
                decay = train.weight_decay if parameter.ndim > 1 else 0.0  # not biases and norms
                self._groups.setdefault((multiple, decay), []).append(len(self.parameters))
                self.parameters.append(parameter)
                for name, tensors in self.moments.items():
                    # Fused kernels walk memory in order, so a moment has its parameter's layout.
                    like = parameter.new_empty(()) if name == "count" else parameter
                    tensors.append(torch.zeros_like(like))
        # What the scaler looks for. A fused kernel skips a step that overflowed by itself.
        self.param_groups = [{"params": self.parameters}]
        self._step_supports_amp_scaling = train.optimizer != "rmsprop"
        # Whether an update makes the host wait for the device.
        self.waits = self.scaler.is_enabled() and not self._step_supports_amp_scaling

    def update(self, loss: Tensor, lr: Tensor) -> None:
        """`lr` is on the device, where a replayed step finds its new value."""
        self.scaler.scale(loss).backward()
        scaled: Any = self
        if self.train.clip:
            self.scaler.unscale_(scaled)
            torch.nn.utils.clip_grad_norm_(self.parameters, self.train.clip, foreach=True)
        self.scaler.step(scaled, lr)
        self.scaler.update()
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, lr: Tensor) -> None:
        kind = self.train.optimizer
        scaling: Any = {name: getattr(self, name, None) for name in ("grad_scale", "found_inf")}
        for (multiple, decay), members in self._groups.items():
            members = [index for index in members if self.parameters[index].grad is not None]
            if not (parameters := [self.parameters[index] for index in members]):
                continue
            values, grads = _as_stored(parameters), _as_stored(each.grad for each in parameters)
            own = {
                name: _as_stored(all_[i] for i in members) for name, all_ in self.moments.items()
            }
            common: Any = {"weight_decay": decay, "maximize": False}
            common["lr"] = lr if multiple == 1 else lr * multiple
            if kind == "sgd":
                common |= {"momentum": self.train.momentum, "dampening": 0.0, "nesterov": False}
                sgd(values, grads, own["mean"], fused=True, **common, **scaling)
            elif kind == "rmsprop":
                common |= {"alpha": 0.9, "eps": 1e-7, "momentum": 0.0, "centered": False}
                common["capturable"] = lr.is_cuda
                rmsprop(values, grads, own["square"], [], [], own["count"], foreach=True, **common)
            else:
                common |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False} | scaling
                torch._foreach_add_(own["count"], self._one, alpha=1)
                kernel = torch._fused_adamw_ if kind == "adamw" else torch._fused_adam_
                kernel(values, grads, own["mean"], own["square"], [], own["count"], **common)
                if (skipped := scaling["found_inf"]) is not None:
                    torch._foreach_sub_(own["count"], [skipped] * len(values))

    def state(self) -> tuple[Tensors, dict[str, Any]]:
        tensors = {
            f"{index}.{name}": tensor
            for name, each in self.moments.items()
            for index, tensor in enumerate(each)
        }
        return tensors, self.scaler.state_dict()

    def load(self, tensors: Tensors, scaler: dict[str, Any]) -> None:
        for key, tensor in self.state()[0].items():
            tensor.copy_(tensors[key])
        self.scaler.load_state_dict(scaler)


def _as_stored(tensors: Iterable[Any]) -> Any:
    """Channels-last tensors as contiguous views. The CPU's kernel would else copy each gradient."""
    return [each.permute(0, 2, 3, 1) if each.ndim == 4 else each for each in tensors]
