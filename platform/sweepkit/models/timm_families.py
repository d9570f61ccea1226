"""The commonest timm families, cut along their own parts, which takes no tracing.

Model files name their weights by these stages, so a cut here must never change.
"""

import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any

from timm import models
from torch import Tensor, nn

from sweepkit.model import STAGES
from sweepkit.models.maps import TokensToMap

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
    return _slices([_Embedding(net), *blocks, net.norm], ends)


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


def _with_only(net: Any, names: Collection[str]) -> Any:
    """A model that shares the named children and weights of `net`, and skips its other children."""
    shared: dict[int, Any] = {id(weight): weight for weight in net.parameters(recurse=False)}
    for name, child in net.named_children():
        shared[id(child)] = child if name in names else nn.Identity()
    part = copy.deepcopy(net, shared)
    for name, _ in net.named_parameters(recurse=False):
        if name not in names:
            setattr(part, name, None)
    return part


class _Embedding(nn.Module):
    """All that a ViT does before its first block."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        own = [name for name, _ in net.named_parameters(recurse=False)]
        self.net = _with_only(net, [*own, "patch_embed", "pos_drop", "patch_drop", "norm_pre"])

    def forward(self, x: Tensor) -> Tensor:
        return self.net.forward_features(x)


class _Pooling(nn.Module):
    """All that a model does after `layers`, up to its classifier."""

    def __init__(self, net: Any, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        taken = {module for layer in layers for module in layer.modules()}
        left = [name for name, child in net.named_children() if taken.isdisjoint(child.modules())]
        self.net = _with_only(net, left)

    def forward(self, x: Tensor) -> Tensor:
        return self.net.forward_head(x, pre_logits=True)[:, :, None, None]


def family_stages(net: Any, pooled: bool) -> list[Layers] | None:
    """None for a model of another family. The stages share the weights of `net`."""
    stages = FAMILIES[type(net)](net) if type(net) in FAMILIES else []
    if len(stages) != STAGES:
        return None
    if pooled:
        stages[-1].append(_Pooling(net, [layer for stage in stages for layer in stage]))
    elif isinstance(net, models.VisionTransformer):
        stages[-1].append(TokensToMap(net.patch_embed.grid_size))
    return stages
