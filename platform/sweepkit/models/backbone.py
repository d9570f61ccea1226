"""A backbone is a list of stages; a network is some of them and the task's head."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from sweepkit.config.schema import Config, ModelConfig
from sweepkit.errors import InputError
from sweepkit.model import find_model
from sweepkit.portable import tables
from sweepkit.portable.spec import Spec
from sweepkit.system import storage
from sweepkit.task import Shape, Task, Tensors

LUMA = (0.299, 0.587, 0.114)


class Normalise(nn.Module):
    """Pixels [B, height, width, 3] up to 255 -> what a backbone expects, [B, 3, height, width]."""

    scale: Tensor
    shift: Tensor
    luma: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], grey: bool) -> None:
        super().__init__()
        self.grey = grey
        self.register_buffer("scale", 1 / (255 * torch.tensor(std)))
        self.register_buffer("shift", -torch.tensor(mean) / torch.tensor(std))
        self.register_buffer("luma", torch.tensor(LUMA), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.float().contiguous()
        if self.grey:
            pixels = (pixels * self.luma).sum(-1, keepdim=True)
        return torch.addcmul(self.shift, pixels, self.scale).permute(0, 3, 1, 2)


def blank_input(spec: Spec, count: int = 1) -> Tensor:
    if spec.columns:
        return torch.zeros(count, tables.width(spec.columns))
    return torch.zeros(count, *spec.size[::-1], 3, dtype=torch.uint8)


@dataclass(frozen=True)
class Backbone:
    """Stages with their starting weights, on the CPU. They are shared, so nothing changes them."""

    stages: list[nn.Module]
    shapes: list[Shape]  # of each stage's output for one input
    out_indices: list[int]  # the stages whose outputs the head reads
    design: str  # names what the weights do not: the architecture, input and out_indices
    replayable: bool
    notes: Sequence[str] = ()
    start_head: Callable[[nn.Module, Task], None] | None = (
        None  # gives it an earlier head's weights
    )

    def depth(self, frozen: int) -> int:
        """How many stages `model.frozen` freezes: all of them, where there are fewer."""
        return min(frozen, len(self.stages))

    def state_shapes(self, depth: int) -> list[Shape]:
        """The outputs of the first `depth` stages that later stages or the head read."""
        return [self.shapes[i] for i in range(depth) if i in self.out_indices or i == depth - 1]

    @cached_property
    def key(self) -> str:
        weights = hashlib.sha256()
        for stage in self.stages:
            for tensor in stage.state_dict().values():
                weights.update(tensor.contiguous().numpy().reshape(-1).data)
        return storage.digest(self.design, weights.hexdigest())


def design_of(model: ModelConfig, task: Task) -> str:
    """Equal for configs whose backbones differ at most in their starting weights."""
    spec = task.spec()
    layers = [getattr(model, key) for key in find_model(model).reads if key != "pretrained"]
    return storage.digest(model.name, layers, spec.size, spec.grey, spec.columns, task.stride)


def build_backbone(config: Config, task: Task, load: bool = True) -> Backbone:
    """Without `load`, the weights are left unset for the caller to fill."""
    model, spec = config.model, task.spec()
    torch.manual_seed(config.train.seed)
    x = blank_input(spec)
    layout = find_model(model).build((3, *spec.size[::-1]) if spec.size else (x.shape[1],), load)
    first, *rest = layout.stages
    if spec.size:
        first = [Normalise(layout.mean, layout.std, spec.grey), *first]
    stages: list[nn.Module] = [nn.Sequential(*stage).eval() for stage in (first, *rest)]
    shapes = []
    try:
        with torch.no_grad():
            for stage in stages:
                x = stage(x)
                shapes.append(tuple(x.shape[1:]))
    except RuntimeError as error:
        raise InputError(f"data.size={spec.size} is too small for {model.name}: {error}") from None
    for stage in stages:  # some layers keep what they computed in eval mode until they next train
        stage.train().eval()
    out_indices = [len(stages) - 1]
    for index in reversed(range(len(stages) - 1) if task.stride else ()):
        shape = shapes[index]
        finer = len(shape) == 3 and shape[1:] != shapes[out_indices[0]][1:]
        if finer and shape[2] <= -(-spec.size[0] // (task.stride or 1)):
            out_indices.insert(0, index)
    return Backbone(
        stages, shapes, out_indices, design_of(model, task), layout.replayable, layout.notes
    )


def stage_weights(stored: Tensors, network: nn.Module) -> Tensors:
    """`stored` under the names that `network` has. It raises KeyError for one that is lacking.

    A traced model's weights go by the names that it gave them, whichever stage now holds them.
    """

    def plain(name: str) -> str:
        return name.partition(".code.")[2] or name

    found = {plain(name): tensor for name, tensor in stored.items()}
    return {name: found[plain(name)] for name in network.state_dict()}


class Stages(nn.Module):
    """A private copy of the stages from `start` to `stop`, as a function of the state."""

    def __init__(self, backbone: Backbone, start: int, stop: int) -> None:
        super().__init__()
        self.steps = []
        for index in range(start, stop):
            # Named by position in the whole backbone, so that any slice loads into any other.
            self.add_module(str(index), stage := copy.deepcopy(backbone.stages[index]))
            self.steps.append((stage, index - 1 in backbone.out_indices))

    def forward(self, state: list[Tensor], dtype: torch.dtype | None = None) -> list[Tensor]:
        """With `dtype`, each stage's output is rounded to it, however many are frozen."""
        for stage, keeps_input in self.steps:
            x = stage(state[-1])
            state = [*(state if keeps_input else state[:-1]), x.to(dtype) if dtype else x]
        return state


class Network(nn.Module):
    """All but the first `depth` stages, which are frozen. At depth 0, the whole model."""

    def __init__(self, backbone: Backbone, task: Task, depth: int = 0) -> None:
        super().__init__()
        self.stages = Stages(backbone, depth, len(backbone.stages))
        self.replayable = backbone.replayable or depth >= len(backbone.stages)
        torch.manual_seed(task.config.train.seed + 1)
        self.head = task.head([backbone.shapes[index] for index in backbone.out_indices])
        if backbone.start_head:
            backbone.start_head(self.head, task)

    def forward(self, *state: Tensor) -> Tensor:
        return self.head(*self.stages(list(state))).float()
