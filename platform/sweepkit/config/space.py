"""The axes of a sweep: reading them, listing their points, and refusing those without effect."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from sweepkit.config.rules import check, unused
from sweepkit.config.schema import Config, Range, SweepConfig
from sweepkit.config.values import PATH_KEYS, Keys
from sweepkit.errors import InputError
from sweepkit.model import find_model

# Scores are comparable only on one validation split and by one metric.
SHAPES_INPUT = ("data.size", "data.grey")
FIXED = ("train.metric", "train.device")
# What can change between two epochs, and leaves the weights and the optimiser's state as they are.
MUTABLE: tuple[str, ...] = ("train.lr", "train.backbone_lr", "train.weight_decay", "train.momentum")
MUTABLE += ("train.clip", "train.batch_size", "augment.")


def read_axis(keys: Keys, key: str, raw: Any) -> list[Any] | Range:
    name = f"sweep.space.{key}"
    if key.startswith(("sweep.", "cache.")):
        raise InputError(f"{name}: this key does not change a trial, so it cannot be searched.")
    if key in FIXED or (key.startswith("data.") and key not in SHAPES_INPUT):
        raise InputError(f"{name}: trials that differ in it cannot be compared. Run two sweeps.")
    if key in PATH_KEYS and "${" in str(raw):
        raise InputError(f"{name}: searched values are logged, so they cannot use ${{...}}.")
    if isinstance(raw, list) and raw:
        values = [keys.convert(key, item) for item in raw]
        return [value for index, value in enumerate(values) if value not in values[:index]]
    if not isinstance(raw, dict) or not {"low", "high"} <= raw.keys() <= {"low", "high", "log"}:
        raise InputError(
            f"{name}={raw}: give a list, such as [1, 2, 4], or a range, such as "
            "{low: 1e-4, high: 1e-2, log: true}."
        )
    if keys.type_of(key) not in (int, float) or None in raw.values():
        raise InputError(f"{name}: a range needs two numbers. List the values instead.")
    low, high = keys.convert(key, raw["low"]), keys.convert(key, raw["high"])
    log = str(raw.get("log", low > 0 and high >= 10 * low)).lower()
    if low >= high or log not in ("true", "false") or (log == "true" and low <= 0):
        raise InputError(
            f"{name}={raw}: low must be below high; log is true or false, and needs low above 0."
        )
    return Range(low, high, log == "true")


def search_of(sweep: SweepConfig) -> str:
    """The search method, with "auto" decided: a grid where it can be run to its end."""
    if sweep.search != "auto":
        return sweep.search
    listed = all(isinstance(axis, list) for axis in sweep.space.values())
    return "grid" if listed and size(sweep.space) <= (sweep.trials or math.inf) else "tpe"


def size(space: dict[str, Any]) -> float:
    """How many different points the space has."""
    return math.prod(
        len(axis)
        if isinstance(axis, list)
        else (axis.high - axis.low + 1 if isinstance(axis.low, int) else math.inf)
        for axis in space.values()
    )


def grid(space: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every combination of the listed values and the ranges' ends."""
    axes = [axis if isinstance(axis, list) else [axis.low, axis.high] for axis in space.values()]
    return (dict(zip(space, values, strict=True)) for values in itertools.product(*axes))


def mutable(space: dict[str, Any]) -> dict[str, Any]:
    """The axes along which population-based training may move a trial."""
    return {k: axis for k, axis in space.items() if k.startswith(MUTABLE) and size({k: axis}) > 1}


def corners(config: Config) -> list[Config]:
    """Configs that between them hold each listed value and each end of a range."""
    space = config.sweep.space
    points = list(itertools.islice(grid(space), 500))
    points += [points[0] | point for key in space for point in grid({key: space[key]})]
    return [config.with_values(point) for point in points]


def model_imports(config: Config) -> list[str]:
    """The slow libraries that the sweep's models need, for workers to import ahead of time."""
    return sorted({name for each in corners(config) for name in find_model(each.model).imports})


def check_space(config: Config) -> None:
    """Refuse a space with a point that cannot train, or a key that changes no trial."""
    space = config.sweep.space
    ranges = [key for key, axis in space.items() if isinstance(axis, Range)]
    if config.sweep.search == "grid" and ranges:
        raise InputError(
            f"sweep.search=grid needs a list of values for {ranges[0]}, such as "
            f"sweep.space.{ranges[0]}=[{space[ranges[0]].low},{space[ranges[0]].high}]."
        )
    if config.sweep.scheduler == "pbt" and not mutable(space):
        raise InputError(
            "sweep.scheduler=pbt has nothing to mutate. A running trial can change "
            f"{', '.join(MUTABLE)}*, so search one of those, as in "
            "'sweep.space.train.lr={low: 1e-4, high: 1e-2}'."
        )
    configs = corners(config)
    for each in configs:
        try:
            check(each)
        except InputError as error:
            raise InputError(f"sweep.space: {error}") from None
    reasons = [unused(each) for each in configs]
    for key in space:
        if all(key in each for each in reasons):
            raise InputError(
                f"sweep.space.{key} would change no trial: {reasons[0][key]}. "
                f"Remove it with sweep.space.{key}=null."
            )


def varies_frozen_outputs(space: dict[str, Any]) -> bool:
    """Whether no two trials are likely to see the same augmented data."""
    shaping = [key for key in space if key.startswith(("augment.", "data.", "model.name"))]
    return len(shaping) == len(space) or any(isinstance(space[key], Range) for key in shaping)
