"""Any timm model as stages, for inputs of any size."""

import contextlib
import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from timm import layers, models
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sweepkit.config.schema import ModelConfig
from sweepkit.errors import InputError, SweepkitError
from sweepkit.model import STAGES, Layout
from sweepkit.models import maps
from sweepkit.models.checks import agree, noise
from sweepkit.models.timm_families import Layers, family_stages
from sweepkit.models.timm_loading import create, load_weights
from sweepkit.models.timm_weights import check_name, weights_file
from sweepkit.models.tracing import Trace

type Image = tuple[int, int]  # height, width
SMALL = 32  # pixels: what most models reduce to one cell


def build(model: ModelConfig, image: Image, load: bool) -> Layout:
    file = weights_file(model) if load else None
    if not load:
        check_name(replace(model, pretrained=False))
    net = create(model.name, random=load and not file)
    if stages := family_stages(net, model.pooled):
        if file:
            load_weights(net, [layer for stage in stages for layer in stage], file, model.name)
        stages = _fit_family(net, stages, model, image, check=load)
        return Layout(
            stages, net.pretrained_cfg["mean"], net.pretrained_cfg["std"], replayable=True
        )
    if file:
        load_weights(net, [net], file, model.name)
    elif not load:  # where it is cut depends on checks, and those need sound numbers
        net = create(model.name, random=True)
    return _traced(net, model, image)


def _too_small(model: ModelConfig, image: Image, least: int) -> InputError:
    return InputError(
        f"data.size={image[1]}x{image[0]} is too small for {model.name}. "
        f"Each side needs at least {least} pixels."
    )


@torch.no_grad()
def _fit_family(
    net: Any, stages: list[Layers], model: ModelConfig, image: Image, check: bool
) -> list[Layers]:
    probe = (SMALL, SMALL)
    if isinstance(net, models.VisionTransformer):
        patch = getattr(net.patch_embed, "feat_ratio", lambda: SMALL)()
        if min(image) < patch:
            raise _too_small(model, image, patch)
        net.set_input_size(probe := image)  # resamples the position embedding
        stages = family_stages(net, model.pooled) or []
    if check:
        x = noise(1, 3, *probe)
        found = nn.Sequential(*(layer for stage in stages for layer in stage))(x)
        expected = net.forward_features(x)
        if model.pooled:
            expected = maps.VectorToMap()(net.forward_head(expected, pre_logits=True))
        elif expected.ndim == 3:
            expected = maps.TokensToMap(found.shape[2:])(expected)
        if not agree([found], [expected]):
            raise SweepkitError(
                f"The stages of {model.name} do not give what timm's whole model gives. "
                "This version of timm has changed it; choose another model.name."
            )
    return stages


class _Whole(nn.Module):
    """One of the outputs that timm's models have in common."""

    def __init__(self, net: Any, output: str) -> None:
        super().__init__()
        self.net, self.output = net, output

    def forward(self, x: Tensor) -> Any:
        if self.output in ("map", "normed map"):
            norm = self.output == "normed map"
            return self.net.forward_intermediates(x, indices=1, norm=norm, intermediates_only=True)[
                0
            ]
        features = self.net.forward_features(x)
        if self.output == "pooled":
            return self.net.forward_head(features, pre_logits=True)
        return features[-1] if self.output == "last" else features


def _traced(net: Any, model: ModelConfig, image: Image) -> Layout:
    """A model that cannot take the image's size gets it resized: a little, or else to its own."""
    native = tuple(net.pretrained_cfg["input_size"][1:])
    step = max((each["reduction"] for each in getattr(net, "feature_info", [])), default=SMALL)
    rounded = tuple(max(1, round(side / step)) * step for side in image)
    for size in dict.fromkeys([image, rounded, native]):
        try:
            sized = net if size == native else _with_size(net, size)
            whole, after, expected = _find_output(sized, model.pooled, size)
            break
        except (AssertionError, RuntimeError, ValueError, ZeroDivisionError, IndexError):
            if min(image) < SMALL:
                raise _too_small(model, image, SMALL) from None
            if size == native:
                raise
    stages: list[Layers] = [[piece] for piece in _cut(whole, size, expected)]
    stages[-1] += after
    notes = []
    if size != image:
        stages[0].insert(0, maps.Resize(size))
        notes.append(
            f"{model.name} cannot take {image[1]}x{image[0]} pixels, so images are resized to "
            f"{size[1]}x{size[0]} for it. Set data.size to that to keep more of their detail."
        )
    # Some keep attention biases from one call to the next, so none counts as replayable.
    return Layout(stages, net.pretrained_cfg["mean"], net.pretrained_cfg["std"], notes=notes)


def _with_size(net: Any, image: Image) -> Any:
    if hasattr(net, "set_input_size"):
        net = copy.deepcopy(net)
        with warnings.catch_warnings(action="ignore"):  # PyTorch's, about timm's interpolation
            net.set_input_size(img_size=image)
    return net.eval()


class _AttentionRanks(TorchFunctionMode):
    """Notes how many axes the queries of fused attention have."""

    def __init__(self) -> None:
        super().__init__()
        self.ranks: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.scaled_dot_product_attention and args:
            self.ranks.add(args[0].ndim)
        return func(*args, **kwargs or {})


@torch.no_grad()
def _find_output(net: Any, pooled: bool, image: Image) -> tuple[_Whole, Layers, Tensor]:
    """The model's output, the layers that make a map of it, and its value for `noise`."""
    x = noise(1, 3, *image)
    with _AttentionRanks() as attention:
        features = net.forward_features(x)
    if attention.ranks - {4}:  # ONNX has no fused attention for these, and timm has a plain form
        for module in net.modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = False
    vector = None
    with contextlib.suppress(NotImplementedError, AttributeError):  # an encoder has no head
        vector = net.forward_head(features, pre_logits=True)
    has_vector = isinstance(vector, Tensor) and vector.ndim == 2
    pool: Layers = [nn.AdaptiveAvgPool2d(1)] * pooled
    if not (pooled and has_vector):
        output = "features" if isinstance(features, Tensor) else "last"
        last = features if isinstance(features, Tensor) else features[-1]
        if last.ndim == 4:
            turned = maps.has_channels_last(last.shape[1:], image, _channels_last(net))
            return _Whole(net, output), [maps.ChannelsFirst()] * turned + pool, last
        for whole in (_Whole(net, "normed map"), _Whole(net, "map")):
            with contextlib.suppress(AttributeError, AssertionError):  # not every model has it
                return whole, pool, whole(x)
        if grid := maps.token_grid(last.shape[1], image):
            return _Whole(net, output), [maps.TokensToMap(grid), *pool], last
    assert vector is not None
    return _Whole(net, "pooled"), [maps.VectorToMap()], vector


def _channels_last(net: Any) -> bool:
    return getattr(net, "output_fmt", None) == "NHWC"


def _cut(whole: _Whole, image: Image, expected: Tensor) -> Sequence[nn.Module]:
    """The whole model as one stage, unless it can be cut into stages that give the same."""
    net = whole.net
    with contextlib.suppress(Exception):  # code that cannot be traced fails in its own way
        trace = Trace.of(whole, image, _channels_last(net), layers.get_notrace_functions())
        pieces = trace.split(_landmarks(net, trace), STAGES)
        with torch.no_grad():
            if agree([nn.Sequential(*pieces)(noise(1, 3, *image))], [expected]):
                return pieces
    return [whole]


def _landmarks(net: Any, trace: Trace) -> list[int]:
    """Where timm says that the stem ends, and each resolution but the last."""
    levels = {each["reduction"]: each["module"] for each in getattr(net, "feature_info", [])}
    places = [trace.after(f"net.{name}") for name in list(levels.values())[:-1]]
    with contextlib.suppress(AttributeError, AssertionError):  # not every model has groups
        groups = models.group_parameters(net, net.group_matcher(coarse=True), return_values=True)
        stem = set(groups[0])
        beyond = (index for index, used in enumerate(trace.weights) if not stem.issuperset(used))
        places.append(next(beyond, None))
    return [place for place in places if place]
