"""Merge a config's layers: the task's shipped defaults, the user's file, then overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sweepkit.config import layers
from sweepkit.config.layers import SPACE, Setting
from sweepkit.config.rules import check
from sweepkit.config.schema import SECTIONS, Config
from sweepkit.config.space import read_axis
from sweepkit.config.values import PATH_KEYS, Keys
from sweepkit.errors import InputError
from sweepkit.task import find_task, task_names


def load(
    name: str | Path, overrides: Sequence[str] = (), inherited: Mapping[str, Any] | None = None
) -> Config:
    """The config that a command's CONFIG and KEY=VALUE arguments describe.

    `inherited` values replace those of shipped configs, and never what the user has set.
    """
    name = str(name)
    if name in task_names() and name not in layers.shipped():
        stack = [[Setting("task", name, "")]]
    else:
        stack = _stack(layers.find(name))
    pairs = [layers.split_override(text) for text in overrides]
    if "task" in dict(pairs):
        raise InputError("task cannot be overridden. Give the task's name as CONFIG instead.")
    task = [setting.raw for layer in stack for setting in layer if setting.key == "task"][-1]
    options = find_task(str(task)).Options
    keys = Keys(options)
    stack.append([])
    for key, value in pairs:
        is_text = not key.startswith(SPACE) and keys.type_of(key) is str
        stack[-1] += layers.read_override(key, value, is_text)

    values: dict[str, Any] = {}
    space: dict[str, Any] = {}
    written: dict[str, str] = {}
    for layer in stack:
        # A value pins its key: what was asked for by name is not searched, unless this layer says.
        for setting in layer:
            space.pop(setting.key, None)
            if setting.key == f"{SPACE}.train.epochs":  # epochs that were asked for are not capped
                values.pop("sweep.examples", None)
        for setting in layer:
            try:
                _apply(setting, keys, values, space)
            except InputError as error:
                raise InputError(f"{setting.place}{error}") from None
            if setting.key in PATH_KEYS:
                written[setting.key] = setting.raw
    shipped = str(layers.shipped_folder())
    own = (each for layer in stack for each in layer if not each.place.startswith(shipped))
    named = {setting.key.removeprefix(f"{SPACE}.") for setting in own}
    for key, value in (inherited or {}).items():
        if key not in named:
            values[key] = value
            space.pop(key, None)
    config = Config(task, options(), written=written).with_values(values | {SPACE: space})
    check(config)
    return config


def _stack(path: Path, seen: tuple[Path, ...] = ()) -> list[list[Setting]]:
    """A file's settings, after those of the configs that it builds on."""
    if path.resolve() in seen:
        raise InputError(f"{path}: its `base` leads back to itself.")
    layer = layers.read_file(path)
    named = {setting.key: setting.raw for setting in layer}
    if not named.get("task") and not named.get("base"):
        raise InputError(f"{path}: add a line `task: NAME`, with one of {', '.join(task_names())}.")
    default = layers.shipped().get(str(named.get("task")))
    if "base" in named:
        default = named["base"] and layers.find(str(named["base"]), path.parent)
    if not default or ("base" not in named and default.samefile(path)):
        return [layer]
    return [*_stack(default, (*seen, path.resolve())), layer]


def _apply(setting: Setting, keys: Keys, values: dict[str, Any], space: dict[str, Any]) -> None:
    key, raw = setting.key, setting.raw
    if key in ("task", "base") or (raw is None and key in (*SECTIONS, "options")):
        return
    if key == SPACE:
        if raw is not None:
            raise InputError(f"{SPACE} maps keys to values, such as {{train.lr: [1e-4, 1e-3]}}.")
        space.clear()
    elif key.startswith(f"{SPACE}."):
        axis = key.removeprefix(f"{SPACE}.")
        keys.check(axis)
        space.pop(axis, None)
        if raw is not None:
            space[axis] = read_axis(keys, axis, raw)
    else:
        values[key] = keys.convert(key, raw)


def restore(flat: dict[str, Any]) -> Config:
    """The config that `Config.flat` or `shown` stored. Keys added since take their defaults."""
    options = find_task(flat["task"]).Options
    values = {key: value for key, value in flat.items() if key not in ("task", SPACE)}
    return Config(flat["task"], options()).with_values(values)
