"""Every config key, with its type, default and rule."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sweepkit.config.sources import paths_in
from sweepkit.errors import suggest

# A rule returns what is wrong with a value, or None. A list's rule holds for each item.
type Rule = Callable[[Any], str | None]


def setting(default: Any, rule: Rule | None = None) -> Any:
    """A dataclass field for a config key."""
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata={"rule": rule})
    return field(default=default, metadata={"rule": rule})


def one_of(*names: str) -> Rule:
    return lambda value: None if value in names else f"is not known. {suggest(value, names)}"


def between(low: float, high: float = math.inf) -> Rule:
    wanted = f"at least {low}" if high == math.inf else f"from {low} to {high}"
    return lambda value: None if low <= value <= high and value < math.inf else f"must be {wanted}."


def positive(value: float) -> str | None:
    return None if 0 < value < math.inf else "must be above 0."


def _short(name: str) -> str | None:
    """MLflow takes no longer name for a registered model."""
    return None if len(name) <= 250 else "must have at most 250 characters."


@dataclass(frozen=True)
class DataConfig:
    source: str | None = None  # a path, or several in brackets
    images: str | None = None
    format: str | None = None
    target: str | None = None
    categorical: list[str] = setting([])  # a table's columns that are text even if they hold digits
    ignore: list[str] = setting([])  # a table's columns that are no inputs
    group: str | None = None
    resplit: bool = False  # set the source's own split aside and make a new one
    val: float = setting(0.15, between(0.01, 0.9))
    test: float = setting(0.15, between(0, 0.9))
    seed: int = setting(0, between(0))
    max_skipped: float = setting(0.5, between(0, 1))
    folds: int | None = setting(None, between(1, 10))  # of cross-validation; no shard depends on it
    # The keys below shape the model's input; they leave the shards as they are.
    size: list[int] = setting([224, 224], between(8, 8192))  # width, height
    grey: bool = False

    @property
    def sources(self) -> list[str]:
        return paths_in(self.source) if self.source else []


@dataclass(frozen=True)
class AugmentConfig:
    hflip: bool = False
    vflip: bool = False
    transpose: bool = False
    crop: float = setting(1.0, between(0.01, 1))  # the smallest share of the area that is kept
    zoom: float = setting(0.0, between(0, 0.9))  # scales by 1 - zoom to 1 + zoom
    rotate: float = setting(0.0, between(0, 180))  # degrees, either way
    shift: float = setting(0.0, between(0))  # input pixels, either way
    brightness: float = setting(0.0, between(0, 1))
    contrast: float = setting(0.0, between(0, 1))


@dataclass(frozen=True)
class ModelConfig:
    name: str = "resnet18.tv_in1k"  # a timm model, "cnn", "mlp" or a plug-in
    frozen: int = setting(0, between(0))
    pretrained: bool = True
    weights: str | None = None  # an earlier model, or a local file to use instead of the hub
    pooled: bool = False  # end with the timm model's own pooling and pre-logit layers
    channels: list[int] = setting([32, 64, 128], between(1))  # the stages of "cnn" and "mlp"
    batch_norm: bool = False  # in "cnn" and "mlp"


@dataclass(frozen=True)
class TrainConfig:
    lr: float = setting(1e-3, positive)
    backbone_lr: float = setting(1.0, positive)  # the backbone's rate, as a multiple of `lr`
    epochs: int = setting(10, between(1))
    batch_size: int = setting(32, between(1))
    optimizer: str = setting("adamw", one_of("adamw", "adam", "sgd", "rmsprop"))
    momentum: float = setting(0.9, between(0, 0.999))
    weight_decay: float = setting(0.0, between(0))
    schedule: str = setting("constant", one_of("constant", "cosine", "trapezoid"))
    warmup: float = setting(0.0, between(0))  # epochs
    clip: float | None = setting(None, positive)
    patience: int | None = setting(None, between(1))
    metric: str | None = None  # chooses the best epoch and trial; the task's first by default
    precision: str = setting("auto", one_of("auto", "fp32", "bf16", "fp16"))
    device: str = setting("auto", one_of("auto", "cpu", "cuda"))
    seed: int = setting(0, between(0))


@dataclass(frozen=True)
class Range:
    """An axis of a sweep that takes any number from `low` to `high`."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class SweepConfig:
    name: str | None = setting(None, _short)
    space: dict[str, Any] = field(default_factory=dict)  # key -> a list of values or a Range
    search: str = setting("auto", one_of("auto", "grid", "random", "tpe"))
    scheduler: str = setting("none", one_of("none", "asha", "pbt"))
    grace: int = setting(2, between(1))  # epochs before a scheduler may end a trial
    trials: int | None = setting(None, between(1))
    minutes: float | None = setting(None, positive)
    target_minutes: float = setting(8.0, positive)  # sizes a sweep that was given no budget
    examples: int | None = setting(None, between(1))  # per trial on a CPU; caps listed epochs
    cpus: int | None = setting(None, between(1))  # per trial
    gpus: float | None = setting(None, between(0, 1))  # per trial
    seed: int = setting(0, between(0))


@dataclass(frozen=True)
class CacheConfig:
    gigabytes: float | None = setting(None, between(0))
    node_gigabytes: float | None = setting(None, positive)  # a cluster node's copies of shards


SECTIONS: dict[str, type] = {
    "data": DataConfig,
    "augment": AugmentConfig,
    "model": ModelConfig,
    "train": TrainConfig,
    "sweep": SweepConfig,
    "cache": CacheConfig,
}


@dataclass(frozen=True)
class Config:
    task: str
    options: Any  # an instance of the task's own `Options`
    data: DataConfig = field(default_factory=DataConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    sweep: SweepConfig = field(default_factory=SweepConfig)
    cache: CacheConfig = field(default_factory=CacheConfig)
    # Values that came from the environment, as the user wrote them: records show these instead.
    written: dict[str, str] = field(default_factory=dict, compare=False)

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted key, as JSON can hold it."""
        return {"task": self.task} | {
            f"{section}.{name}": value
            for section in (*SECTIONS, "options")
            for name, value in asdict(getattr(self, section)).items()
        }

    def shown(self) -> dict[str, Any]:
        """`flat()` for logs and stored models: nothing in it comes from the environment."""
        return self.flat() | self.written

    def with_values(self, values: Mapping[str, Any]) -> "Config":
        """A copy with some dotted keys set to values that already have their types."""
        config = self
        for key, value in values.items():
            section, name = key.split(".")
            config = replace(
                config, **{section: replace(getattr(config, section), **{name: value})}
            )
        return config
