"""From the text of one setting to its typed, checked value."""

import re
from dataclasses import fields
from typing import Any, get_args, get_origin, get_type_hints

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sweepkit.config.schema import SECTIONS
from sweepkit.errors import InputError, suggest

# Only paths may read the environment, and records show them as written, so no secret is logged.
PATH_KEYS = ("data.source", "data.images", "model.weights")
LARGEST = {int: 10**18, float: 1e30}  # libraries hold them in 64 and in 32 bits
TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


class Keys:
    """The dotted keys of one task's configs."""

    def __init__(self, options: type) -> None:
        self._owners = {
            f"{section}.{field.name}": (owner, field)
            for section, owner in (SECTIONS | {"options": options}).items()
            for field in fields(owner)
        }

    def check(self, key: str) -> None:
        if key not in self._owners:
            same_name = [
                known for known in self._owners if known.endswith("." + key.split(".")[-1])
            ]
            hint = f"Did you mean {same_name[0]}?" if same_name else suggest(key, self._owners)
            raise InputError(f"{key} is not a config key. {hint}")

    def type_of(self, key: str) -> Any:
        """The key's type, less any `| None`."""
        self.check(key)
        owner, field = self._owners[key]
        hint = get_type_hints(owner)[field.name]
        return get_args(hint)[0] if type(None) in get_args(hint) else hint

    def convert(self, key: str, raw: Any) -> Any:
        """The value of `raw`: text, None, or a list of those."""
        kind = self.type_of(key)
        owner, field = self._owners[key]
        listed = get_origin(kind) is list
        item_kind = get_args(kind)[0] if listed else kind
        wanted = ("a list with each item " if listed else "") + TYPE_NAMES.get(item_kind, "valid")
        problem = InputError(f"{key}={raw}: must be {wanted}.")
        if key == "data.size":
            raw = _size(raw)
        if raw is None:
            if kind == get_type_hints(owner)[field.name]:
                raise problem
            return None
        if listed != isinstance(raw, list) or isinstance(raw, dict):
            raise problem
        if key in PATH_KEYS:
            return _resolved(key, raw)
        value = raw
        if item_kind is not str:  # YAML would turn the text "no" into False, and "007" into 7
            try:
                node = OmegaConf.structured(owner)
                OmegaConf.set_readonly(node, False)
                OmegaConf.update(node, field.name, raw, merge=False)
                value = OmegaConf.to_container(node)[field.name]  # type: ignore[call-overload,index]
            except OmegaConfBaseException:
                raise problem from None
        for item in value if listed else [value]:
            if item_kind in TYPE_NAMES and not isinstance(item, item_kind):
                raise problem
            if (rule := field.metadata.get("rule")) and (wrong := rule(item)):
                raise InputError(f"{key}={item}: {wrong}")
            if (most := LARGEST.get(type(item))) and abs(item) > most:
                raise InputError(f"{key}={item}: must be at most {most:.0e}.")
        return value


def _size(raw: Any) -> list[Any]:
    sides = re.split(r"\s*[xX,]\s*", raw) if isinstance(raw, str) else raw
    if not isinstance(sides, list) or len(sides) not in (1, 2):
        raise InputError(f"data.size={raw}: give one side (224) or width and height (168x95).")
    return sides * (2 // len(sides))


def _resolved(key: str, text: str) -> str:
    try:
        return str(OmegaConf.create({"path": text}).path) if "${oc.env:" in text else text
    except OmegaConfBaseException as error:
        raise InputError(f"{key}={text}: {str(error).splitlines()[0]}") from None
