"""Rules that span several keys."""

from dataclasses import fields

from sweepkit.config.schema import AugmentConfig, Config
from sweepkit.errors import InputError, suggest
from sweepkit.task import find_task

TIMM_STAGES = 5
OWN_MODELS = ("cnn", "mlp")


def stage_count(config: Config) -> int:
    return len(config.model.channels) if config.model.name in OWN_MODELS else TIMM_STAGES


def check(config: Config) -> None:
    task, model = find_task(config.task), config.model
    if config.train.metric not in (None, *task.metrics):
        hint = suggest(str(config.train.metric), task.metrics)
        raise InputError(f"train.metric={config.train.metric}: {config.task} has no such. {hint}")
    if model.frozen > stage_count(config):
        raise InputError(
            f"model.frozen={model.frozen}: {model.name} has {stage_count(config)} stages. "
            "Set model.frozen to that or less."
        )
    if (model.name == "mlp") != (task.labels == "table"):
        raise InputError(
            f"model.name={model.name}: mlp is the model for tables, and only for them."
        )
    if model.name == "cnn" and min(config.data.size) < 2 ** len(model.channels):
        raise InputError(
            f"data.size={min(config.data.size)}: each of cnn's {len(model.channels)} stages halves "
            f"the input, so it needs at least {2 ** len(model.channels)}."
        )
    if config.data.val + config.data.test >= 1:
        raise InputError("data.val and data.test must leave a share of the samples for training.")


def unused(config: Config) -> dict[str, str]:
    """The keys that have no effect under this config, each with the reason."""
    task, model, train = find_task(config.task), config.model, config.train
    pixels = ["data.size", "data.grey", *(f"augment.{f.name}" for f in fields(AugmentConfig))]
    own = model.name in OWN_MODELS
    cases = [
        (task.labels == "table", pixels, "a table has no pixels"),
        (not own, ["model.channels", "model.batch_norm"], "only cnn and mlp read it"),
        (own, ["model.pretrained", "model.weights", "model.pooled"], "only timm models read it"),
        (model.weights, ["model.pretrained"], "model.weights names the weights"),
        (model.frozen == stage_count(config), ["train.backbone_lr"], "every stage is frozen"),
        (train.optimizer != "sgd", ["train.momentum"], "only train.optimizer=sgd reads it"),
        (train.epochs <= (train.patience or 0), ["train.patience"], "training ends sooner"),
    ]
    reasons = {key: reason for holds, keys, reason in cases if holds for key in keys}
    return reasons | task.unused(config)
