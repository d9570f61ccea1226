"""From a table's rows to the network's input."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# A number further than this many deviations from the training mean counts as just that far.
REACH = 10


class BadRow(ValueError):
    """A row does not fit the model's columns; the message says why."""


def width(columns: Sequence[Mapping[str, Any]]) -> int:
    return encode(columns, []).shape[1]


def encode(columns: Sequence[Mapping[str, Any]], rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """float32 [rows, features].

    A column with `values` is one-hot, and all zero for a value that is missing or new. Any other
    is standardised by `mean` and `std`; a missing number becomes the mean, and raises a flag if
    the column had `gaps` in training.
    """
    parts: list[np.ndarray] = []
    for column in columns:
        name = column["name"]
        if any(name not in row for row in rows):
            raise BadRow(f"the model needs a column named {name!r}")
        cells = [row[name] for row in rows]
        if "values" in column:
            places = {value: place for place, value in enumerate(column["values"])}
            found = np.array([places.get(_text(cell), -1) for cell in cells], dtype=int)
            parts.append(found[:, None] == np.arange(len(places)))
            continue
        numbers = np.array([_number(name, cell) for cell in cells], dtype=float)[:, None]
        scaled = (numbers - column["mean"]) / column["std"]
        parts.append(np.nan_to_num(scaled).clip(-REACH, REACH))
        if column["gaps"]:
            parts.append(np.isnan(numbers))
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _text(cell: Any) -> str | None:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return None if cell is None else str(cell)


def _number(name: str, cell: Any) -> float:
    try:
        return math.nan if cell is None or cell == "" else float(cell)
    except (TypeError, ValueError, OverflowError):
        raise BadRow(f"column {name!r} held numbers in training, but here holds {cell!r}") from None
