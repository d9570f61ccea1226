"""Tables whose rows are the samples: one file, a file per split, or inputs and labels apart."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from sweepkit.errors import InputError, suggest
from sweepkit.portable.cells import EMPTY, MISSING, fold, header_key

from .base import Format
from .cells import class_name
from .entry import Entry, split_named, split_of
from .grid import SUFFIXES, Grid, key, read_grid
from .source import Source
from .table_rows import Conventions, ModelTable, TableFile, fill_rows, model_rows, places

_ROW_NAME = re.compile(r"(id|index|idx|row|rowid|no|nr|unnamed\d+)")


def find(source: Source) -> list[Path]:
    return source.files(*SUFFIXES, *((".txt", ".data", ".tab") if source.is_file else ()))


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    """Unless a model says how to read their cells, the entries get them from `finish`."""
    model = source.model_table
    grids = _by_split(source, files, [each["name"] for each in model["columns"]] if model else ())
    first = grids.get("train") or next(iter(grids.values()))
    target = _model_target(source, first, model) if model else _target(source, first)
    group = _known(first, "data.group", [source.data.group] if source.data.group else [])
    _known(first, "data.categorical", source.data.categorical)
    others = {target, *group, *_known(first, "data.ignore", source.data.ignore)}
    inputs = [] if model else _inputs(source, first, others)
    for split, grid in sorted(grids.items(), key=lambda pair: pair[1] is not first):
        if header_key(target) not in map(header_key, grid.names):  # as in a competition's test file
            source.notes.append(f"{source.name(grid.path)} has no column {target!r}: left out.")
            continue
        at, *groups = places(grid, [target, *group], f"a table that goes with {first.path.name}")
        if not source.whole and grid is first:
            _check_labels(grid, target, len(set(map(fold, set(grid.column(at))))))
        entries = list(_entries(source, grid, split, at, groups))
        if model:
            _read_by_model(source, grid, entries, model)
        else:
            source.tables.append(TableFile(grid, target, inputs, entries))
        yield from filter(None, entries)


def finish(sources: Sequence[Source], notes: list[str]) -> Conventions:
    """Once all the sources have been read: the cells of their entries, and how they were read."""
    if model := sources[0].model_table:
        warnings = {entry.file: texts for each in sources for entry, texts in each.doubtful}
        return {"target": model["target"], "inputs": model["inputs"], "warnings": warnings}
    files = [file for source in sources for file in source.tables]
    return fill_rows(files, sources[0].data.categorical, notes)


def _entries(
    source: Source, grid: Grid, split: str | None, target: int, groups: list[int]
) -> Iterator[Entry | None]:
    """None for a row that is skipped."""
    file, own = source.name(grid.path), grid.split_column()
    folded = {text: fold(text) for text in set(grid.column(target))}
    # Among words, "None" and "-" may be classes.
    numeric = all(re.fullmatch(r"-?[\d.,]+", x) or x in MISSING for x in folded.values())
    labels = {
        text: x not in (MISSING if numeric else EMPTY) and class_name(text)
        for text, x in folded.items()
    }
    for line, cells in grid.rows:
        if line in grid.faults:
            source.skip(f"{file}:{line}", f"the row {grid.faults[line]}")
            yield None
        elif label := labels[cells[target]]:
            stated = split if own is None else split_named(cells[own])
            group = cells[groups[0]] or None if groups else None
            yield Entry(f"{file}:{line}", file, label=label, split=stated, group=group)
        else:
            source.skip(f"{file}:{line}", f"no value in the column {grid.names[target]!r}")
            yield None


def _read_by_model(
    source: Source, grid: Grid, entries: list[Entry | None], model: ModelTable
) -> None:
    rows, warnings = model_rows(grid, model)
    for at, (entry, row) in enumerate(zip(entries, rows, strict=True)):
        if entry and isinstance(row, str):
            source.skip(entry.file, row)
            entries[at] = None
        elif entry and not isinstance(row, str):
            entry.row = row
            if at in warnings:
                source.doubtful.append((entry, warnings[at]))


def _model_target(source: Source, grid: Grid, model: ModelTable) -> str:
    """The column that training predicted, wherever it stands. Version 1 did not store its name."""
    keys, name = list(map(header_key, grid.names)), model["target"]
    if source.data.target or (name and header_key(name) in keys):
        return _known(grid, "data.target", [source.data.target or name or ""])[0]
    taken = set(map(header_key, model["inputs"]))
    spare = [
        name
        for at, name in enumerate(grid.names)
        if keys[at] not in taken
        and at != grid.split_column()
        and not _ROW_NAME.fullmatch(key(name))
    ]
    if not spare or (name and len(spare) > 1):
        wanted = f"no column {name!r}" if name else "no column besides the model's inputs"
        raise InputError(f"{grid.path} has {wanted}. Name that of the classes with data.target.")
    source.notes.append(f"The classes come from the column {spare[-1]!r}.")
    return spare[-1]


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
        # A few rows to score may differ in a column that a model does use.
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


def _by_split(source: Source, files: list[Path], wanted: Sequence[str]) -> dict[str | None, Grid]:
    paths = defaultdict(list)
    for path in files:
        paths[split_of(source.name(path).split("/"))].append(path)
    if "train" in paths and None in paths:
        others = ", ".join(map(source.name, paths.pop(None)))
        source.notes.append(f"Left out, as they belong to no split: {others}.")
    grids = {}
    for split, found in paths.items():
        grid = read_grid(found[0], wanted=wanted) if len(found) == 1 else None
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
