"""Read YAML files and overrides into flat settings that are still text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from sweepkit.config.sources import as_source
from sweepkit.errors import InputError, suggest

SPACE = "sweep.space"
NULLS = ("", "~", "null", "Null", "NULL", "None")


@dataclass(frozen=True)
class Setting:
    key: str
    raw: Any  # text, None, or lists and dicts of those
    place: str  # "file:line: " for messages; empty on the command line


def shipped_folder() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / "configs"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / "configs"


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder().glob("*.yaml"))}


def find(name: str, beside: Path = Path()) -> Path:
    """The file that a CONFIG argument or a `base:` means."""
    if name in shipped():
        return shipped()[name]
    if (path := beside / Path(name).expanduser()).is_file():
        return path
    raise InputError(f"{name} is neither a file nor a shipped config. {suggest(name, shipped())}")


def read_file(path: Path) -> list[Setting]:
    root = _compose(path.read_bytes(), str(path))
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path}: a config is a YAML mapping, such as `task: classify`.")
    settings: dict[str, Setting] = {}
    for key, node, line in _walk("", root):
        if key in settings:
            raise InputError(f"{path}:{line}: {key} is set twice. Remove one of the two.")
        raw = _raw(node)
        if key == "data.source" and isinstance(raw, list) and all(type(x) is str for x in raw):
            raw = as_source(raw)
        settings[key] = Setting(key, raw, f"{path}:{line}: ")
    return list(settings.values())


def split_override(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{text}: an override is KEY=VALUE, such as data.source=photos.")
    return key.strip(), value


def read_override(key: str, value: str, is_text: bool) -> list[Setting]:
    node = None if is_text else _compose(value, f"{key}={value}")
    if node is None:
        return [Setting(key, None if value in NULLS else value, "")]
    if key == SPACE and isinstance(node, yaml.MappingNode):
        axes = [Setting(name, _raw(axis), "") for name, axis, _ in _walk(f"{SPACE}.", node)]
        return [Setting(SPACE, None, ""), *axes]
    return [Setting(key, _raw(node), "")]


def _compose(text: str | bytes, origin: str) -> yaml.Node | None:
    try:
        return yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{origin}, line {line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{origin}: not YAML in UTF-8: {error}") from None


def _walk(prefix: str, mapping: yaml.MappingNode) -> Iterator[tuple[str, yaml.Node, int]]:
    for name, node in mapping.value:
        key, line = f"{prefix}{name.value}", name.start_mark.line + 1
        if key == SPACE and isinstance(node, yaml.MappingNode):
            # A file's space takes the place of the one below it.
            yield key, yaml.ScalarNode("", ""), line
        # Deeper than a section, a mapping is a range, unless it spells a dotted key of the space.
        depth = key.count(".") - (2 if key.startswith(f"{SPACE}.") else 0)
        if isinstance(node, yaml.MappingNode) and (depth == 0 or key == SPACE):
            yield from _walk(f"{key}.", node)
        else:
            yield key, node, line


def _raw(node: yaml.Node, depth: int = 0) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if node.value in NULLS and not node.style else node.value
    if depth > 1:  # no setting nests deeper, and YAML's aliases could nest without end
        return "[...]"
    if isinstance(node, yaml.SequenceNode):
        return [_raw(item, depth + 1) for item in node.value]
    return {str(name.value): _raw(item, depth + 1) for name, item in node.value}
