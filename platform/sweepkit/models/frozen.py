"""Frozen stages, made as cheap to run as they can be."""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from sweepkit.models.backbone import Backbone, Stages
from sweepkit.patches.cpu_layers import sped_up
from sweepkit.system.device import Device


def freeze(backbone: Backbone, index: int, device: Device, example: Tensor) -> Stages:
    """One stage in eval mode, its BatchNorms folded and its weights in the device's precision."""
    stages = Stages(backbone, index, index + 1).eval().requires_grad_(False)
    _fold(stages, example)
    for module in stages.modules():
        if type(module) in (nn.Conv2d, nn.Linear):  # autocast would convert these on every call
            module.to(device.dtype)
    return sped_up(stages, device)


def _fold(stages: Stages, example: Tensor) -> None:
    """Merge each BatchNorm into the convolution whose output it is seen to take."""
    latest: dict[str, tuple[nn.Conv2d, Tensor, int]] = {}
    pairs: dict[nn.Module, nn.Conv2d] = {}

    def after_convolution(module: nn.Conv2d, _: object, output: Tensor) -> None:
        latest["call"] = (module, output, output._version)

    def before_norm(module: nn.Module, inputs: tuple[Tensor]) -> None:
        convolution, output, version = latest.pop("call", (None, None, 0))
        if convolution is not None and inputs[0] is output and output._version == version:
            pairs[module] = convolution

    # timm's BatchNormAct2d is a BatchNorm2d, then its `drop` and its `act`.
    norms = [m for m in stages.modules() if type(m).__name__ in ("BatchNorm2d", "BatchNormAct2d")]
    if not norms:
        return
    hooks = [module.register_forward_pre_hook(before_norm) for module in norms]
    convolutions = [module for module in stages.modules() if type(module) is nn.Conv2d]
    hooks += [module.register_forward_hook(after_convolution) for module in convolutions]
    stages([example])
    for hook in hooks:
        hook.remove()
    for name, norm in list(stages.named_modules()):
        if isinstance(norm, nn.BatchNorm2d) and (conv := pairs.get(norm)):
            assert norm.running_mean is not None and norm.running_var is not None
            statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            stages.set_submodule(name, getattr(norm, "act", nn.Identity()))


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
