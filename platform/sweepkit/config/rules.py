"""Rules that span several keys."""

from collections.abc import Sequence
from dataclasses import fields

from sweepkit.config.schema import AugmentConfig, Config, ModelConfig
from sweepkit.errors import InputError, suggest
from sweepkit.model import STAGES, find_model
from sweepkit.task import find_task


def check(config: Config) -> None:
    task = find_task(config.task)
    if config.train.metric not in (None, *task.metrics):
        hint = suggest(str(config.train.metric), task.metrics)
        raise InputError(f"train.metric={config.train.metric}: {config.task} has no such. {hint}")
    _check_model(config.model, task.labels == "table", config.data.size)
    if config.data.val + config.data.test >= 1:
        raise InputError("data.val and data.test must leave a share of the samples for training.")


def _check_model(config: ModelConfig, table: bool, size: Sequence[int]) -> None:
    model = find_model(config)
    if (model.inputs == "table") != table:
        raise InputError(
            f"model.name={config.name}: this model is not for {'tables' if table else 'images'}. "
            "mlp is the model for tables, and only for them."
        )
    if not config.channels:
        raise InputError("model.channels=[]: give the width of at least one stage, such as [64].")
    if config.frozen > max(model.stage_count or 0, STAGES):
        count = model.stage_count or f"at most {STAGES}"
        raise InputError(
            f"model.frozen={config.frozen}: {config.name} has {count} stages. "
            "Set model.frozen to that or less."
        )
    model.check(size)


def unused(config: Config) -> dict[str, str]:
    """The keys that have no effect under this config, each with the reason."""
    task, model, train = find_task(config.task), config.model, config.train
    pixels = ["data.size", "data.grey", *(f"augment.{f.name}" for f in fields(AugmentConfig))]
    kind = find_model(model)
    unread = {f.name for f in fields(model)} - {"name", "frozen", "weights", *kind.reads}
    all_frozen = model.frozen >= (kind.stage_count or STAGES)
    cases = [
        (task.labels == "table", pixels, "a table has no pixels"),
        (True, [f"model.{name}" for name in unread], f"{model.name} does not read it"),
        (model.weights, ["model.pretrained"], "model.weights names the weights"),
        (all_frozen, ["train.backbone_lr"], "every stage is frozen"),
        (train.optimizer != "sgd", ["train.momentum"], "only train.optimizer=sgd reads it"),
        (train.epochs <= (train.patience or 0), ["train.patience"], "training ends sooner"),
    ]
    reasons = {key: reason for holds, keys, reason in cases if holds for key in keys}
    return reasons | task.unused(config)
