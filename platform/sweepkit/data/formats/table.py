"""Tables whose rows are the samples: one file, a file per split, or inputs and labels apart."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from sweepkit.errors import InputError, suggest
from sweepkit.sample import Cell

from .base import Format
from .cells import MISSING, class_name, loosely, typed
from .entry import Entry, split_named, split_of
from .grid import SUFFIXES, Grid, key, read_grid
from .source import Source

_ROW_NAME = re.compile(r"(id|index|idx|row|rowid|no|nr|unnamed\d+)")


def read_rows(path: Path, text_columns: Collection[str] = ()) -> list[tuple[int, dict[str, Cell]]]:
    """The line number and cells of every row. The `text_columns` stay text, as typed."""
    grid = read_grid(path)
    columns = [
        typed(grid, at, True) if name in text_columns else loosely(grid, at)
        for at, name in enumerate(grid.names)
    ]
    return [
        (line, dict(zip(grid.names, cells, strict=True)))
        for (line, _), *cells in zip(grid.rows, *columns, strict=True)
    ]


def find(source: Source) -> list[Path]:
    return source.files(*SUFFIXES, *((".txt", ".data", ".tab") if source.is_file else ()))


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    grids = _by_split(source, files)
    first = grids.get("train") or next(iter(grids.values()))
    target = _target(source, first)
    for split, grid in list(grids.items()):
        if target not in grid.names:  # as in a competition's test file
            source.notes.append(f"{source.name(grid.path)} has no column {target!r}: left out.")
            del grids[split]
    group = _known(first, "data.group", [source.data.group] if source.data.group else [])
    text = _known(first, "data.categorical", source.data.categorical)
    inputs = _inputs(
        source, first, {target, *group, *_known(first, "data.ignore", source.data.ignore)}
    )
    for grid in grids.values():
        if absent := [name for name in (*inputs, *group) if name not in grid.names]:
            raise InputError(f"{grid.path} lacks the column {absent[0]!r} of {first.path.name}.")
    columns = {name: _column(list(grids.values()), name, name in text) for name in inputs}
    position = 0
    for split, grid in grids.items():
        file, at, own = source.name(grid.path), grid.names.index(target), grid.split_column()
        labels = {text: class_name(text) for text in set(grid.column(at))}
        # Among words, "None" and "-" may be classes.
        numeric = all(re.fullmatch(r"-?[\d.,]+", x) or x.lower() in MISSING for x in labels)
        if not source.whole and grid is first:
            _check_labels(grid, target, len(labels))
        for line, cells in grid.rows:
            if cells[at].lower() in (MISSING if numeric else ("", "nan", "n/a", "#n/a", "null")):
                source.skip(f"{file}:{line}", f"no value in the column {target!r}")
            else:
                yield Entry(
                    f"{file}:{line}",
                    file,
                    label=labels[cells[at]],
                    row={name: values[position] for name, values in columns.items()},
                    split=split if own is None else split_named(cells[own]),
                    group=cells[grid.names.index(group[0])] or None if group else None,
                )
            position += 1


def _column(grids: list[Grid], name: str, as_text: bool) -> list[Cell]:
    """A column over all the files: it is text in each of them if it is in one."""
    cells = [cell for grid in grids for cell in typed(grid, grid.names.index(name), as_text)]
    mixed = {float, str} <= set(map(type, cells))
    return _column(grids, name, True) if mixed else cells


def _known(grid: Grid, setting: str, names: Collection[str]) -> list[str]:
    """The columns that a setting names, whatever its capitals."""
    found = []
    for name in names:
        index = grid.names.index(name) if name in grid.names else grid.named(key(name))
        if index is None:
            hint = suggest(name, grid.names)
            raise InputError(f"{setting}: {grid.path} has no column {name!r}. {hint}")
        found.append(grid.names[index])
    return found


def _target(source: Source, grid: Grid) -> str:
    if source.data.target:
        return _known(grid, "data.target", [source.data.target])[0]
    split = grid.split_column()
    name = [name for index, name in enumerate(grid.names) if index != split][-1]
    stated = grid.named("label", "target")
    if stated is not None and key(name) not in ("label", "target", "class", "y"):
        raise InputError(
            f"{grid.path} ends with the column {name!r}, but also has {grid.names[stated]!r}. "
            f"Say which holds the classes, as in data.target={grid.names[stated]}."
        )
    source.notes.append(f"The classes come from the column {name!r}; data.target names another.")
    return name


def _check_labels(grid: Grid, target: str, distinct: int) -> None:
    if distinct > max(20, len(grid.rows) * 0.7):
        raise InputError(
            f"{grid.path}: the column {target!r} has {distinct} different values in "
            f"{len(grid.rows)} rows, so they are no classes. Set data.target to the label column."
        )


def _inputs(source: Source, grid: Grid, others: set[str]) -> list[str]:
    """A column that numbers the rows is left out: in a sorted table it gives the class away."""
    inputs, split = [], grid.split_column()
    for index, name in enumerate(grid.names):
        if name in others or index == split:
            continue
        column = grid.column(index)
        named = _ROW_NAME.fullmatch(key(name)) or re.search(r"([ _]id|[a-z]I[dD]|[ _]ID)$", name)
        unnamed = grid.has_header and name == "column 1"
        unique = (named or unnamed) and len(set(column)) == len(column) > 1
        # A few rows to score may differ in a column that the model does use.
        if unique and (unnamed or not source.whole) and name not in source.data.categorical:
            source.notes.append(f"The column {name!r} names the rows, and is no input.")
        else:
            inputs.append(name)
    if not inputs:
        raise InputError(
            f"{grid.path} has no columns to learn from. Its separator must be a comma, a "
            "semicolon, a tab or a bar."
        )
    return inputs


def _by_split(source: Source, files: list[Path]) -> dict[str | None, Grid]:
    paths = defaultdict(list)
    for path in files:
        paths[split_of(source.name(path).split("/"))].append(path)
    if "train" in paths and None in paths:
        others = ", ".join(map(source.name, paths.pop(None)))
        source.notes.append(f"Left out, as they belong to no split: {others}.")
    grids = {}
    for split, found in paths.items():
        grid = read_grid(found[0]) if len(found) == 1 else None
        if len(found) == 2:
            first, second = map(read_grid, found)
            grid = _joined(first, second) or _joined(second, first)
        if grid is None:
            names = ", ".join(map(source.name, found[:8]))
            raise InputError(f"{source.path} has several tables: {names}. Set data.source to one.")
        grids[split] = grid
    return grids


def _joined(inputs: Grid, labels: Grid) -> Grid | None:
    """The inputs with a last column of classes, if `labels` is one-hot or a single column."""
    kept = [
        i for i, name in enumerate(labels.names) if (name, labels.has_header) != ("column 1", True)
    ]
    rows = [[class_name(cells[index]).lower() for index in kept] for _, cells in labels.rows]
    hot = [[i for i, x in zip(kept, row, strict=True) if x in ("1", "true")] for row in rows]
    if len(kept) == 1:
        classes = labels.column(kept[0])
    elif {x for row in rows for x in row} <= {"0", "1", "true", "false"} and rows:
        if sum(len(each) == 1 for each in hot) < 0.9 * len(hot):
            return None
        if odd := [line for (line, _), each in zip(labels.rows, hot, strict=True) if len(each) > 1]:
            raise InputError(
                f"{labels.path}, line {odd[0]} marks several classes, and may mark one."
            )
        names = labels.names if labels.has_header else list(map(str, kept))
        # pandas.get_dummies puts the column's name before each class.
        prefix = names[kept[0]].partition("_")[0] + "_"
        prefix = prefix if all(names[index].startswith(prefix) for index in kept) else ""
        classes = [names[each[0]].removeprefix(prefix) if each else "" for each in hot]
    else:
        return None
    if len(classes) != len(inputs.rows):
        raise InputError(
            f"{inputs.path} has {len(inputs.rows)} rows, and {labels.path} has {len(classes)} "
            "labels. They must match row by row."
        )
    name = "label" if "label" not in inputs.names else labels.path.name
    joined = [(at, [*row, x]) for (at, row), x in zip(inputs.rows, classes, strict=True)]
    return Grid(inputs.path, [*inputs.names, name], joined, inputs.has_header, inputs.delimiter)


FORMAT = Format("table", ("table",), "a CSV, TSV, xlsx or Parquet file", find, read)
