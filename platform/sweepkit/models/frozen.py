"""Frozen stages, made as cheap to run as they can be."""

import contextlib
from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode

from sweepkit.models.backbone import Backbone, Stages
from sweepkit.models.checks import agree, noise
from sweepkit.patches.cpu_layers import sped_up
from sweepkit.system.device import Device

# timm's BatchNormAct2d is a BatchNorm2d, then its `drop` and its `act`.
NORMS = ("BatchNorm2d", "BatchNormAct2d")


def freeze(backbone: Backbone, index: int, device: Device, example: Tensor) -> Stages:
    """One stage in eval mode, its BatchNorms folded and its weights in the device's precision.

    `example` has the shape and type of an input.
    """
    stages = Stages(backbone, index, index + 1).eval().requires_grad_(False)
    x = noise(*example.shape)
    if not _fold(stages, x if example.is_floating_point() else (255 * x).to(example.dtype)):
        stages = Stages(backbone, index, index + 1).requires_grad_(False)
    stages.train().eval()  # some layers keep what they computed in eval mode until then
    for module in stages.modules():
        if type(module) in (nn.Conv2d, nn.Linear):  # autocast would convert these on every call
            module.to(device.dtype)
    return sped_up(stages, device)


class _Readers(TorchFunctionMode):
    """Finds the convolutions whose output one BatchNorm reads, and nothing else."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: Counter[nn.Module] = Counter()
        self.made: dict[int, tuple[nn.Module, Tensor]] = {}  # holding a tensor keeps its id unique
        self.readers: dict[nn.Module, set[nn.Module | None]] = {}  # None: any other code
        self.norm: nn.Module | None = None  # the one that is running

    def after_convolution(self, module: nn.Module, _: object, output: Tensor) -> None:
        self.calls[module] += 1
        self.made[id(output)] = (module, output)

    def before_norm(self, module: nn.Module, _: object) -> None:
        self.calls[module] += 1
        self.norm = module

    def after_norm(self, *_: object) -> None:
        self.norm = None

    def read(self, value: Any) -> None:
        if id(value) in self.made:
            self.readers.setdefault(self.made[id(value)][0], set()).add(self.norm)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if not isinstance(result, torch.Size | torch.dtype | torch.device):
            map_aggregate((args, kwargs), self.read)
        return result

    def pairs(self) -> dict[Any, Any]:
        """Each BatchNorm with its convolution. A module that runs twice is in none."""
        return {
            norm: convolution
            for convolution, (norm, *others) in self.readers.items()
            if norm and not others and self.calls[norm] == self.calls[convolution] == 1
        }


def _fold(stages: Stages, example: Tensor) -> bool:
    """Merge BatchNorms into convolutions. False if that spoiled the stages."""
    norms = [m for m in stages.modules() if type(m).__name__ in NORMS and m.track_running_stats]
    if not norms:
        return True
    watch = _Readers()
    convolutions = [module for module in stages.modules() if type(module) is nn.Conv2d]
    hooks = [module.register_forward_hook(watch.after_convolution) for module in convolutions]
    hooks += [module.register_forward_pre_hook(watch.before_norm) for module in norms]
    hooks += [module.register_forward_hook(watch.after_norm) for module in norms]
    with watch:
        expected = stages([example.clone()])
    watch.read(expected[-1])
    for hook in hooks:
        hook.remove()
    if not (pairs := watch.pairs()):
        return True
    for norm, conv in pairs.items():
        statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
        conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
    for name, norm in list(stages.named_modules(remove_duplicate=False)):
        if norm in pairs:
            stages.set_submodule(name, getattr(norm, "act", nn.Identity()))
    with contextlib.suppress(AttributeError):  # a block may read its BatchNorm's weights itself
        return agree(stages([example]), expected)
    return False


def flatten(state: list[Tensor]) -> Tensor:
    """The state after some stages as rows [B, D], with maps in channels-last order."""
    parts = [(x.permute(0, 2, 3, 1) if x.ndim == 4 else x).flatten(1) for x in state]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def unflatten(rows: Tensor, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    """The inverse of `flatten`."""
    parts = rows.split([torch.Size(shape).numel() for shape in shapes], dim=1)
    return [
        part.contiguous().view(-1, *shape[1:], shape[0]).permute(0, 3, 1, 2)
        if len(shape) == 3
        else part.contiguous().view(-1, *shape)
        for part, shape in zip(parts, shapes, strict=True)
    ]
