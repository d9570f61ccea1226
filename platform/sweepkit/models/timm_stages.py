"""timm's models, each cut into the same number of stages."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import timm
from timm import models
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sweepkit.config.schema import ModelConfig
from sweepkit.errors import InputError
from sweepkit.model import STAGES
from sweepkit.models.weights import weights_file

type Layers = list[nn.Module]


def _resnet(net: Any) -> list[Layers]:
    stem = [net.conv1, net.bn1, net.act1, net.maxpool]
    return [stem, [net.layer1], [net.layer2], [net.layer3], [net.layer4]]


def _vgg(net: Any) -> list[Layers]:
    ends = [i + 1 for i, layer in enumerate(net.features) if isinstance(layer, nn.MaxPool2d)]
    return _slices(list(net.features), ends[:-1])


def _mobile(net: Any) -> list[Layers]:
    """MobileNets and EfficientNets: one stage per resolution."""
    last = [net.conv_head, net.bn2] if hasattr(net, "bn2") else []
    names = [feature["module"] for feature in net.feature_info[:-1]]
    ends = [3 + int(name.split(".")[1]) if name.startswith("blocks") else 2 for name in names]
    return _slices([net.conv_stem, net.bn1, *net.blocks, *last], ends)


def _convnext(net: Any) -> list[Layers]:
    return _slices([net.stem, *net.stages, net.norm_pre], [1, 2, 3, 4])


def _vit(net: Any) -> list[Layers]:
    """The embedding, then the blocks in quarters."""
    blocks = list(net.blocks)
    ends = [1 + len(blocks) * quarter // 4 for quarter in range(4)]
    return _slices([_Remainder(net, "embed"), *blocks, net.norm], ends)


def _slices(layers: Layers, ends: Sequence[int]) -> list[Layers]:
    return [layers[a:b] for a, b in zip([0, *ends], [*ends, len(layers)], strict=True)]


FAMILIES: dict[type, Callable[[Any], list[Layers]]] = {
    models.ResNet: _resnet,
    models.VGG: _vgg,
    models.MobileNetV3: _mobile,
    models.EfficientNet: _mobile,
    models.ConvNeXt: _convnext,
    models.VisionTransformer: _vit,
}


class _Remainder(nn.Module):
    """A step that timm writes as a method of the whole model, with only the parts that it uses."""

    def __init__(self, net: Any, step: str, without: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.step = step
        self.net: Any = object.__new__(type(net))
        self.net.__dict__.update(net.__dict__)
        taken = {id(module) for layer in without for module in layer.modules()}
        if step == "embed":
            names = ["patch_embed", "pos_drop", "norm_pre"]
        else:
            self.net._parameters = {}
            names = [
                name
                for name, child in net.named_children()
                if not any(id(module) in taken for module in child.modules())
            ]
        self.net._modules = {name: getattr(net, name) for name in names}

    def forward(self, x: Tensor) -> Tensor:
        if self.step == "embed":
            return self.net.norm_pre(self.net._pos_embed(self.net.patch_embed(x)))
        return self.net.forward_head(x, pre_logits=True)[:, :, None, None]


class _TokensToMap(nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.skipped, self.grid = net.num_prefix_tokens, net.patch_embed.grid_size

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.skipped :].unflatten(1, self.grid).permute(0, 3, 1, 2)


class _SkipInit(TorchFunctionMode):
    """Random values for weights that are about to be loaded cost VGG16 over a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__module__", None) == "torch.nn.init" or func is Tensor.normal_:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def split_stages(
    model: ModelConfig, size: Sequence[int], load: bool
) -> tuple[list[Layers], dict[str, Any]]:
    """The layers of each stage, and timm's metadata about the weights (`mean`, `std`)."""
    file = weights_file(model) if load else None
    with _SkipInit() if file or not load else contextlib.nullcontext():
        net: Any = timm.create_model(model.name, num_classes=0)
    stages = FAMILIES[type(net)](net) if type(net) in FAMILIES else []
    if len(stages) != STAGES:
        families = ", ".join(family.__name__ for family in FAMILIES)
        raise InputError(f"model.name={model.name}: sweepkit cuts only these families: {families}.")
    if model.pooled:
        stages[-1].append(_Remainder(net, "pool", [layer for stage in stages for layer in stage]))
    if file:
        _load(net, stages, file, model.name)
    if isinstance(net, models.VisionTransformer):
        net.set_input_size((size[1], size[0]))  # resamples the position embedding
        stages[0] = [_Remainder(net, "embed")]
        stages[-1] += [] if model.pooled else [_TokensToMap(net)]
    return stages, net.pretrained_cfg


def _load(net: nn.Module, stages: list[Layers], file: Path, name: str) -> None:
    """Read only what the stages hold: nine tenths of VGG16 are its dense layers."""
    layers = nn.ModuleList(layer for stage in stages for layer in stage)
    used = {id(tensor) for tensor in layers.state_dict(keep_vars=True).values()}
    try:
        stored = models.load_state_dict(str(file))
        for key, tensor in net.state_dict(keep_vars=True).items():
            if id(tensor) in used and not key.endswith("num_batches_tracked"):
                if key not in stored or stored[key].shape != tensor.shape:
                    raise ValueError(f"it has no {key} of shape {list(tensor.shape)}")
                tensor.data.copy_(stored[key])
    except Exception as error:  # a wrong file may fail in safetensors, pickle or torch
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{file.name} does not hold weights of {name}: {cause}") from error
