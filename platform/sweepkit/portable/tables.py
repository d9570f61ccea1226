"""From a table's rows to the network's input."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .cells import header_key, text_of, tidy
from .columns import REACH, Categories, Numbers, Remark, refusal, shown
from .numerals import Stored, decimal_marks, parse

Columns = Sequence[Mapping[str, Any]]


class BadRow(ValueError):
    """A row does not fit the model's columns; the message says why."""


class Reading(NamedTuple):
    """Rows as a model means them. Errors and warnings are by the row's position."""

    cells: list[Any]  # for each column: categories or numbers, with None or NaN for a gap
    errors: dict[int, str]
    warnings: dict[int, list[str]]


def match_names(wanted: Sequence[str], names: Sequence[Any]) -> list[int]:
    """Where each of the `wanted` columns is: under its own name, or else another spelling of it."""
    exact, loose = defaultdict(list), defaultdict(list)
    # pandas numbers the columns of a table without a header from 0.
    numbered = "0" in map(str, names)
    for at, name in enumerate(map(str, names)):
        exact[name].append(at)
        if name not in wanted:
            number = numbered and name.isascii() and name.isdigit() and len(name) < 9
            loose[header_key(f"column {int(name) + 1}" if number else name)].append(at)
    found = {name: exact.get(name) or loose.get(header_key(name), []) for name in wanted}
    if absent := [name for name, places in found.items() if not places]:
        these = "a column" if len(absent) == 1 else "columns"
        raise BadRow(f"the model needs {these} named {', '.join(map(repr, absent))}")
    owners: dict[int, str] = {}
    for name, (first, *others) in found.items():
        if others:
            both = " and ".join(shown(str(names[at])) for at in (first, others[0]))
            raise BadRow(f"the columns {both} may each be the model's {name!r}; rename one")
        if owners.setdefault(first, name) != name:
            raise BadRow(f"the column {names[first]!r} may be {owners[first]!r} or {name!r}")
    return list(owners)


class RowReader:
    """Reads rows, however they are spelled, by the conventions that `columns` store."""

    def __init__(self, columns: Columns) -> None:
        self.names: list[str] = [column["name"] for column in columns]
        self.readers = [(Categories if "values" in each else Numbers)(each) for each in columns]

    def read(self, rows: Sequence[Any]) -> Reading:
        """A row maps names to values. A `BadRow` in its place becomes that row's error."""
        errors: dict[int, str] = {}
        if set(map(type, rows)) == {dict} and not any(None in row for row in rows):
            try:
                return self.read_columns([[row[name] for row in rows] for name in self.names])
            except KeyError:
                pass
        places = functools.cache(functools.partial(match_names, self.names))
        table = []
        for at, row in enumerate(rows):
            try:
                names, cells = _items(row)
                table.append([cells[place] for place in places(names)])
            except BadRow as error:
                errors[at] = str(error)
                table.append([None] * len(self.names))
        reading = self.read_columns([[row[at] for row in table] for at in range(len(self.names))])
        reading.errors.update(errors)
        return reading

    def read_columns(self, given: Sequence[Sequence[Any]]) -> Reading:
        reading = Reading([], {}, defaultdict(list))
        for name, reader, cells in zip(self.names, self.readers, given, strict=True):
            values, remarks = _read_column(reader, cells)
            for at, remark in remarks.items():
                if remark.ambiguous and isinstance(reader, Numbers):
                    remark = _remark(reader.read(text_of(cells[at]), self._row_mark(given, at)))
                values[at] = remark.value
                if remark.failed:
                    reading.errors.setdefault(at, f"column {name!r}: {remark.text}")
                elif remark.text:
                    reading.warnings[at].append(f"column {name!r}: {remark.text}")
            reading.cells.append(values)
        return reading

    def _row_mark(self, given: Sequence[Sequence[Any]], at: int) -> str:
        """The decimal mark that the numbers written in one row agree on, if they do."""
        pairs = zip(self.readers, given, strict=True)
        texts = [text_of(cells[at]) for reader, cells in pairs if isinstance(reader, Numbers)]
        marks = decimal_marks([parse(tidy(each)) for each in texts if not isinstance(each, Stored)])
        return marks.pop() if len(marks) == 1 else ""


def _items(row: Any) -> tuple[tuple[Any, ...], list[Any]]:
    if isinstance(row, BadRow):
        raise row
    if not callable(getattr(row, "items", None)) or hasattr(row, "columns"):  # a data frame
        raise BadRow("this model takes rows: objects with a value for each column")
    pairs = list(row.items())
    if any(name is None for name, _ in pairs):  # where csv.DictReader puts a line's other cells
        raise BadRow("the row has more values than the table has columns")
    return tuple(name for name, _ in pairs), [cell for _, cell in pairs]


def _remark(found: Any) -> Remark:
    return found if isinstance(found, Remark) else Remark(found, "")


def _read_column(
    reader: Categories | Numbers, cells: Sequence[Any]
) -> tuple[Any, dict[int, Remark]]:
    def read(cell: Any) -> Any:
        if isinstance(cell, tuple):
            return refusal("holds a list or an object, and must hold one value")
        if isinstance(cell, int) and cell.bit_length() > 1000:
            return refusal("holds too large a number")
        return reader.read(text_of(cell))

    kinds = set(map(type, cells))
    if isinstance(reader, Numbers) and reader.unit != "%" and kinds <= {float, int, type(None)}:
        try:
            numbers = np.array(cells, dtype=float)
        except OverflowError:
            pass
        else:
            far = np.flatnonzero((numbers < reader.near[0]) | (numbers > reader.near[1])).tolist()
            return numbers, {at: _remark(read(cells[at])) for at in far}
    if not all(issubclass(kind, Hashable) and not issubclass(kind, tuple) for kind in kinds):
        cells = [() if isinstance(x, tuple) or not isinstance(x, Hashable) else x for x in cells]
    if kinds == {str}:
        values = list(map({text: reader.read(text) for text in set(cells)}.__getitem__, cells))
    else:  # 1, 1.0 and True are equal, and yet may be spelled differently
        values = list(map(functools.lru_cache(None, typed=True)(read), cells))
    if Remark not in set(map(type, values)):
        return values, {}
    return values, {at: value for at, value in enumerate(values) if isinstance(value, Remark)}


def width(columns: Columns) -> int:
    return encode(columns, []).shape[1]


def encode(columns: Columns, rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """The `features` of rows from the model's own shards, which have been read already."""
    return features(columns, ([row[column["name"]] for row in rows] for column in columns))


def features(columns: Columns, cells: Iterable[Any]) -> np.ndarray:
    """float32 [rows, features], from the values of each column.

    A column with `values` is one-hot, and all zero for a value that is missing or new. Any other
    is standardised by `mean` and `std`; a missing number becomes the mean, and raises a flag if
    the column had `gaps` in training.
    """
    parts: list[np.ndarray] = []
    for column, values in zip(columns, cells, strict=True):
        if "values" in column:
            places = {value: place for place, value in enumerate(column["values"])}
            found = np.array([places.get(value, -1) for value in values], dtype=int)
            parts.append(found[:, None] == np.arange(len(places)))
            continue
        numbers = np.array(values, dtype=float)[:, None]
        gaps, reach = np.isnan(numbers), REACH * column["std"]
        parts.append(
            np.where(gaps, 0, numbers - column["mean"]).clip(-reach, reach) / column["std"]
        )
        if column["gaps"]:
            parts.append(gaps)
    return np.concatenate(parts, axis=1, dtype=np.float32)
