"""The cells of a table's samples: by the conventions of all its files, or by those of a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from sweepkit.errors import InputError
from sweepkit.portable.cells import header_key, iso_date, tidy
from sweepkit.portable.tables import BadRow, RowReader, match_names
from sweepkit.sample import Cell

from .categories import spelling_notes, usual_spellings
from .cells import typed
from .entry import Entry
from .grid import Grid


class Conventions(TypedDict):
    """How a table was read. Shards and models store it as `table`."""

    target: str | None
    inputs: dict[str, dict[str, Any]]  # by column, as `portable.columns` describes them
    warnings: NotRequired[dict[str, list[str]]]  # by sample, of rows that a model has read


class ModelTable(Conventions):
    columns: list[dict[str, Any]]  # those of the inputs that the model uses


@dataclass(frozen=True)
class TableFile:
    """A file whose rows have become entries, as yet without their cells."""

    grid: Grid
    target: str
    inputs: list[str]
    entries: list[Entry | None]  # for each row; None if it was skipped


def places(grid: Grid, names: Sequence[str], of: str) -> list[int]:
    try:
        return match_names(names, grid.names)
    except BadRow as error:
        raise InputError(f"{grid.path}: {str(error).replace('the model', of, 1)}.") from None


def fill_rows(files: Sequence[TableFile], text: Sequence[str], notes: list[str]) -> Conventions:
    """Give the entries their cells. Each column is typed once, over all the files.

    The first file says which the inputs are. The `text` columns hold categories, whatever they are.
    """
    first, as_text = files[0], set(map(header_key, text))
    for file in files[1:]:
        if header_key(file.target) != header_key(first.target):
            raise InputError(
                f"{first.grid.path} ends with the column {first.target!r}, and {file.grid.path} "
                f"with {file.target!r}. Set data.target to the one that holds the classes."
            )
        used = {file.grid.names[at] for at in _inputs_in(file, first)}
        if extra := [name for name in file.inputs if name not in used]:
            notes.append(
                f"Left out of {file.grid.path.name}, as {first.grid.path.name} has no such "
                f"input: {', '.join(extra)}."
            )
    grids, found = [file.grid for file in files], [_inputs_in(file, first) for file in files]
    columns = [
        typed(list(zip(grids, indexes, strict=True)), header_key(name) in as_text)
        for name, *indexes in zip(first.inputs, *found, strict=True)
    ]
    entries = [entry for file in files for entry in file.entries]
    labels = usual_spellings(Counter(entry.label or "" for entry in entries if entry))
    rows = zip(*(column.cells for column in columns), strict=True)
    for entry, cells in zip(entries, rows, strict=True):
        if entry:
            entry.label = labels[entry.label or ""]
            entry.row = dict(zip(first.inputs, cells, strict=True))
    notes += spelling_notes(first.target, labels)
    notes += [note for column in columns for note in column.notes]
    inputs = {name: each.conventions for name, each in zip(first.inputs, columns, strict=True)}
    return {"target": first.target, "inputs": inputs}


def _inputs_in(file: TableFile, first: TableFile) -> list[int]:
    return places(file.grid, first.inputs, f"a table that goes with {first.grid.path.name}")


def model_rows(
    grid: Grid, model: ModelTable
) -> tuple[list[dict[str, Cell] | str], dict[int, list[str]]]:
    """Each row as the model reads it, or why it cannot; and the warnings by position."""
    reader = RowReader(model["columns"])
    given = [grid.column(at) for at in places(grid, reader.names, "the model")]
    reading, columns = reader.read_columns(given), dict[str, list[Cell]]()
    for column, texts, values in zip(model["columns"], given, reading.cells, strict=True):
        if "values" in column:  # one that is new to the model stays what it is
            orders = {column["dates"]} if "dates" in column else set()
            pairs = zip(texts, values, strict=True)
            values = [
                x or (iso_date(text, orders) if orders else tidy(text)) or None for text, x in pairs
            ]
        columns[column["name"]] = values
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return [reading.errors.get(at, row) for at, row in enumerate(rows)], reading.warnings
