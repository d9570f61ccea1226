"""Start from the weights of a model that sweepkit trained, as far as they still apply."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sweepkit.engine import checkpoint
from sweepkit.engine.stored import stored_task
from sweepkit.errors import InputError
from sweepkit.models.backbone import Backbone, build_backbone, stage_weights
from sweepkit.portable.cells import header_key, spelling
from sweepkit.portable.tables import Columns
from sweepkit.task import Task, Tensors


def backbone_from(file: Path, task: Task) -> Backbone:
    """Its stages, and under the same task its head as well."""
    try:
        weights, metadata = checkpoint.load(file)
    except checkpoint.Damaged as error:
        raise InputError(f"model.weights: {error}") from None
    config, stored = task.config, metadata["config"]
    before = stored_task(metadata) if stored["task"] == config.task else None
    backbone = build_backbone(config, task, load=False)
    if before and task.spec().columns:
        _match_columns(weights, backbone.stages[0], before.spec().columns, task.spec().columns)
    stages = nn.ModuleDict({"stages": nn.ModuleList(backbone.stages)})
    try:
        stages.load_state_dict(stage_weights(weights, stages))
    except (KeyError, RuntimeError):
        keys = ("model.name", "model.channels", "model.batch_norm", "model.pooled", "data.size")
        changed = [
            f"{k}={stored[k]}" for k in keys if k in stored and stored[k] != config.flat()[k]
        ]
        raise InputError(
            f"model.weights: that model has {', '.join(changed) or 'other layers'}, so its weights "
            "do not fit this one. Leave such keys out, and they are taken from it."
        ) from None
    if not before:
        return backbone
    head = {k.removeprefix("head."): v for k, v in weights.items() if k.startswith("head.")}
    return replace(backbone, start_head=partial(_start_head, head, before))


def _start_head(stored: Tensors, before: Task, head: nn.Module, task: Task) -> None:
    """Layers whose shapes have changed start anew. In the last, each class keeps its row."""
    own = head.state_dict()
    last = [name for name, _ in head.named_parameters()][-1:]
    layers = {name.rpartition(".")[0] for name in last}
    outputs = [name for name, _ in head.named_parameters() if name.rpartition(".")[0] in layers]
    for name, tensor in own.items():
        if (old := stored.get(name)) is None or old.shape[1:] != tensor.shape[1:]:
            continue
        if name not in outputs or before.classes == task.classes:
            if old.shape == tensor.shape:
                tensor.copy_(old)
        elif None not in (before.first_class_output, task.first_class_output):
            rows = dict(zip(_row_names(before, len(old)), old, strict=True))
            for row, meaning in zip(tensor, _row_names(task, len(tensor)), strict=True):
                row.copy_(rows.get(meaning, row))


def _row_names(task: Task, count: int) -> Sequence[int | str]:
    """A class for each of its rows. The others are counted from the start, or from the classes."""
    leading = range(task.first_class_output or 0)
    return [*leading, *task.classes, *range(-1, -count, -1)][:count]


def _features(columns: Columns) -> dict[tuple[str, str, str], tuple[int, float, float]]:
    """What each of a table's inputs means -> its place, and the mean and std it was scaled by."""
    found: list[tuple[tuple[str, str, str], float, float]] = []
    for column in columns:
        name = header_key(column["name"])
        if "values" in column:
            found += [((name, "value", spelling(value)), 0, 1) for value in column["values"]]
        else:
            found.append(((name, "number", ""), column["mean"], column["std"]))
            found += [((name, "gap", ""), 0, 1)] * column["gaps"]
    return {meaning: (place, mean, std) for place, (meaning, mean, std) in enumerate(found)}


def _match_columns(weights: Tensors, stage: Any, before: Columns, now: Columns) -> None:
    """Rewrite the first layer for today's columns, categories and scales, so that a row gets the
    answer that it got before. New inputs start without effect."""
    old, new = _features(before), _features(now)
    if old == new:
        return
    names = ("stages.0.0.weight", "stages.0.0.bias")
    if not isinstance(stage[0], nn.Linear) or not all(name in weights for name in names):
        raise InputError("model.weights: that model cannot go on with other columns or categories.")
    if old.keys().isdisjoint(new):
        raise InputError("model.weights: that model shares no column with this table.")
    weight, bias = (weights[name] for name in names)
    matched = torch.zeros(len(weight), stage[0].in_features)
    for meaning, (place, mean, std) in new.items():
        if meaning in old:
            old_place, old_mean, old_std = old[meaning]
            matched[:, place] = weight[:, old_place] * (std / old_std)
            bias = bias + weight[:, old_place] * ((mean - old_mean) / old_std)
    weights.update(zip(names, (matched, bias), strict=True))
