"""Refuse a trial that cannot fit in memory, before it takes the machine down with it.

The estimate leaves out all that it is unsure of, so that nothing is refused that would have run.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sweepkit.config.schema import Config
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import InputError
from sweepkit.model import find_model
from sweepkit.models.backbone import Backbone, Network, Stages, blank_input, build_backbone
from sweepkit.models.maps import Resize
from sweepkit.system.device import Device
from sweepkit.system.memory import total_memory
from sweepkit.task import Task

COPIES = 5  # of a weight that trains: itself, its gradient, a moment, its start and its best
USUAL_BYTES = 4000  # for each pixel of a batch: more than the usual backbones need to train
USUAL_WIDTH = 2048  # a task's option up to this makes no head that matters
MEASURED_SIDE = 224  # larger inputs are measured at this size, and scaled


def check_memory(candidates: Sequence[Config], workspace: Workspace) -> None:
    device = Device.for_training(candidates[0].train)
    room = torch.cuda.get_device_properties(0).total_memory if device.on_gpu else total_memory()
    dearest: dict[str, Config] = {}
    for config in sorted(candidates, key=lambda each: (-each.model.frozen, each.train.batch_size)):
        alike = (replace(config.model, frozen=0), config.data.size, _widths(config))
        dearest[repr((alike, config.train.batch_size))] = config
    for config in dearest.values():
        if not _is_usual(config, room):
            with torch.random.fork_rng(devices=[]):
                _check(config, workspace, Device.for_training(config.train), room)


def _widths(config: Config) -> dict[str, list[int]]:
    values = {k: v if isinstance(v, list) else [v] for k, v in asdict(config.options).items()}
    return {key: each for key, each in values.items() if each and type(each[0]) is int}


def _is_usual(config: Config, room: int) -> bool:
    """Measuring means building the model, and that is slow where it takes a library."""
    model = find_model(config.model)
    pixels = math.prod(config.data.size) * max(config.train.batch_size, 32)
    narrow = all(max(each) <= USUAL_WIDTH for each in _widths(config).values())
    return bool(model.imports and model.stage_count) and narrow and pixels * USUAL_BYTES < room


def _refusal(needed: float, room: int, keys: str) -> InputError:
    return InputError(
        f"Training would take at least {needed / 1e9:,.0f} GB of memory, and there are "
        f"{room / 1e9:,.0f} GB. Lower {keys}."
    )


class _WeightLimit(TorchFunctionMode):
    """Stops the making of layers at the first whose weights would be too many."""

    def __init__(self, room: int, copies: int, keys: str) -> None:
        super().__init__()
        self.room, self.copies, self.keys, self.bytes = room, copies, keys, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.empty and args:
            shape = args[0] if isinstance(args[0], Sequence) else args
            self.bytes += 4 * self.copies * math.prod(shape)
            if self.bytes > self.room:
                raise _refusal(min(self.bytes, 1e30), self.room, self.keys)
        return func(*args, **kwargs or {})


def _check(config: Config, workspace: Workspace, device: Device, room: int) -> None:
    real, own_layers = workspace.task(config), "channels" in find_model(config.model).reads
    layers = f"model.channels={config.model.channels}" if own_layers else "the size of model.name"
    sides = ["data.size=" + "x".join(map(str, size))] if (size := real.spec().size) else []
    widths = [f"options.{k}={v}" for k, v in _widths(config).items() if max(v) > USUAL_WIDTH]
    task, backbone, stretch = _measurable(real, workspace, room, layers)
    with _WeightLimit(room, COPIES, " or ".join(widths or sides or [layers])) as head:
        real.head([_stretched(backbone.shapes[index], stretch) for index in backbone.out_indices])

    depth = backbone.depth(config.model.frozen)
    counts = [sum(each.numel() for each in stage.parameters()) for stage in backbone.stages]
    weights = head.bytes + 4 * (sum(counts[:depth]) + COPIES * sum(counts[depth:]))
    if weights > room:
        raise _refusal(weights, room, " or ".join([*widths, layers]))

    scale = math.prod(stretch) * device.dtype.itemsize
    frozen, kept = (scale * numbers for numbers in _activations(backbone, task, depth))
    chunk, batch = device.chunk(3 * math.prod(size)), config.train.batch_size
    if weights + max(frozen * chunk, kept * batch) <= room:
        return
    examples = len(workspace.examples(real, "train"))  # no batch is larger
    frozen, kept = frozen * min(chunk, examples), kept * min(batch, examples)
    if (needed := weights + max(frozen, kept)) > room:
        keys = sides + [f"train.batch_size={batch}"] * (kept > frozen) + widths
        raise _refusal(needed, room, " or ".join(keys + [layers] * own_layers))


def _measurable(
    task: Task, workspace: Workspace, room: int, layers: str
) -> tuple[Task, Backbone, list[float]]:
    """The task and its backbone at a modest size, and how many times higher and wider maps are."""
    config, size = task.config, task.spec().size
    model = find_model(config.model)
    side = max(MEASURED_SIDE, 2 ** (model.stage_count or 0))
    limit = _WeightLimit(room, 2 if config.model.frozen else COPIES, layers)
    with contextlib.nullcontext() if model.imports else limit:
        if max(size, default=0) <= 2 * side:
            return task, workspace.backbone(task), [1.0, 1.0]
        small = [min(each, side) for each in size]
        task = workspace.task(config.with_values({"data.size": small, "model.weights": None}))
        backbone = build_backbone(task.config, task, load=False)
    # A model that has one size only is given that size, however large the image is.
    if any(isinstance(layer, Resize) for layer in backbone.stages[0].children()):
        return task, backbone, [1.0, 1.0]
    return task, backbone, [size[1] / small[1], size[0] / small[0]]


def _stretched(shape: Sequence[int], stretch: Sequence[float]) -> tuple[int, ...]:
    if math.prod(shape[1:]) == 1:  # it is pooled
        return tuple(shape)
    return shape[0], *(round(side * by) for side, by in zip(shape[1:], stretch, strict=True))


def _activations(backbone: Backbone, task: Task, depth: int) -> tuple[int, int]:
    """Numbers for one example: the most that a frozen layer holds, and all that training keeps."""
    held, kept = [0], {}

    def watch(module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        held.append(
            sum(
                x.numel()
                for x in {id(x): x for x in (*inputs, output)}.values()
                if isinstance(x, Tensor)
            )
        )

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.numel()
        return tensor

    frozen, network = Stages(backbone, 0, depth), Network(backbone, task, depth).eval()
    for module in frozen.modules():
        module.register_forward_hook(watch)
    with torch.no_grad():
        state = frozen([blank_input(task.spec())])
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network(*state)
    weights = {each.untyped_storage().data_ptr() for each in network.parameters()}
    return max(held), sum(count for place, count in kept.items() if place not in weights)
