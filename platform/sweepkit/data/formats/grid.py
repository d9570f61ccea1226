"""CSV, TSV, xlsx and Parquet files as a header and rows of text."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweepkit.errors import InputError

from .entry import MAX_BYTES, split_named
from .text import checked, head, read_text
from .tree import PICTURES, plain, suffix

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
MAX_CELLS = 100_000_000
_SAMPLE = 200
_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)

type Row = tuple[int, list[str]]  # the line's number, and its cells


@dataclass
class Grid:
    path: Path
    names: list[str]  # an unnamed column is "column N"
    rows: list[Row]
    has_header: bool
    delimiter: str | None  # None where the file itself tells numbers from text

    def column(self, index: int) -> list[str]:
        return [cells[index] for _, cells in self.rows]

    def named(self, *wanted: str) -> int | None:
        """The first of these columns, whatever its capitals, spaces and punctuation."""
        keys = [key(name) for name in self.names]
        return next((keys.index(name) for name in wanted if name in keys), None)

    def split_column(self) -> int | None:
        index = self.named("split", "set", "subset", "partition", "dataset", "usage", "fold")
        values = set() if index is None else set(self.column(index)) - {""}
        return index if values and all(map(split_named, values)) else None

    def where(self, line: int, index: int) -> str:
        return f"{self.path}, line {line}, column {self.names[index]!r}"


def key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def read_grid(path: Path, sample: bool = False) -> Grid:
    """The table in a file. A `sample` has the first rows alone, and passes over their faults."""
    delimiter, ending = None, suffix(path.name)
    if ending in (".xlsx", ".parquet"):
        raw = _binary_rows(path)
    else:
        text = head(path, 2**18) if sample else read_text(path)
        delimiter = _delimiter(text)
        raw = _text_rows(path, text, delimiter, strict=not sample)
    rows, cells = [], 0
    for line, row in itertools.islice(raw, _SAMPLE if sample else None):
        if (cells := cells + len(row)) > MAX_CELLS:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells, which is the limit.")
        if any(row := [plain(cell.strip()) for cell in row]):
            rows.append((line, row))
    if not rows:
        raise InputError(f"{path} is empty.")
    start = 0 if ending == ".parquet" else _header_position(rows[:_SAMPLE])
    first = rows[start][1]
    body = [row for row in rows[start + 1 :] if row[1] != first]  # files joined end to end
    has_header = ending == ".parquet" or not _is_data(first, [row for _, row in body[:5000]])
    body = body if has_header else rows[start:]
    return _shaped(
        Grid(path, first if has_header else [""] * len(first), body, has_header, delimiter), sample
    )


def _shaped(grid: Grid, lenient: bool) -> Grid:
    """Give every row the header's length, and drop the columns that hold nothing at all."""
    if grid.rows and all(len(cells) == len(grid.names) + 1 for _, cells in grid.rows):
        grid.names = ["", *grid.names] if grid.rows[0][1][-1] else grid.names  # R's row names
    width, needed = len(grid.names), _extent(grid.names)
    for line, cells in grid.rows:
        short = grid.delimiter is not None and len(cells) < needed
        if not lenient and (short or any(cells[width:])):
            raise InputError(
                f"{grid.path}, line {line} has {len(cells)} values, and the table has {width} "
                f"columns: {(grid.delimiter or ',').join(cells)!r:.80}. Complete or remove the "
                "line, and put quotes around a value that contains the separator."
            )
        cells[:] = cells[:width] + [""] * (width - len(cells))
    kept = [i for i, name in enumerate(grid.names) if name or any(grid.column(i))]
    if len(kept) < width:
        grid.rows = [(line, [cells[i] for i in kept]) for line, cells in grid.rows]
    grid.names = [grid.names[i] or f"column {at}" for at, i in enumerate(kept, 1)]
    name, count = Counter(grid.names).most_common(1)[0]
    if count > 1 and not lenient:
        raise InputError(f"{grid.path} has {count} columns named {name!r}. Rename all but one.")
    return grid


def _extent(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _header_position(rows: list[Row]) -> int:
    """Titles and comments above a table fill fewer cells than its header does."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    tally = Counter(filled)
    usual = max(tally, key=lambda count: (tally[count], count))
    for index, (_, cells) in enumerate(rows):
        comment = cells[0].startswith("#") and filled[index] != usual
        unnamed_index = not cells[0] and len(cells) > 1
        if not comment and filled[index] + unnamed_index >= min(usual, max(3, usual // 2 + 1)):
            return index
    return 0


def _is_data(first: list[str], body: list[list[str]]) -> bool:
    """Whether a table's first row is like the others, so that it has no header."""
    if any(suffix(cell) in PICTURES for cell in first):
        return True
    numbers = [cell for cell in first if _NUMERIC.fullmatch(cell)]
    if len(numbers) > 1 and numbers == [str(count) for count in range(len(numbers))]:
        return False  # pandas names columns by their position
    recurring = []
    for index, cell in enumerate(first):
        below = [row[index] for row in body if index < len(row) and row[index]]
        if cell and not _NUMERIC.fullmatch(cell):
            if below and all(map(_NUMERIC.fullmatch, below)):
                return False
            recurring.append(cell in below)
    return all(recurring) or (bool(numbers) and any(recurring))


def _delimiter(text: str) -> str:
    """The separator that gives the most lines the same number of cells, and more than one."""
    start = text[: 2**18].split("\n")[:_SAMPLE]
    if stated := re.fullmatch(r"sep=(.)", start[0].strip()):  # Excel's own hint
        return stated[1]

    def regularity(delimiter: str) -> int:
        unquoted = (re.sub(r'"[^"]*"', "", line) for line in start)
        counts = Counter(line.count(delimiter) for line in unquoted)
        return max((lines for count, lines in counts.items() if count), default=0)

    return max("\t;|,", key=lambda delimiter: (regularity(delimiter), delimiter == "\t"))


def _text_rows(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            runs_on = reader.line_num > line and cells[-1].count(delimiter) > 1
            if strict and runs_on and (cells[-1].endswith("\n") or text.count('"') % 2):
                raise csv.Error("a quote is opened and not closed")
            if not (line == 1 and text.startswith("sep=")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {line}: {error}.") from None


def _binary_rows(path: Path) -> Iterator[Row]:
    try:
        rows = (_sheet if suffix(path.name) == ".xlsx" else _parquet)(checked(path))
        for line, values in enumerate(rows, 1):
            yield line, [_text(value) for value in values]
    except InputError:
        raise
    except Exception as error:  # both libraries raise many types on damaged files
        raise InputError(f"{path} cannot be read as a {suffix(path.name)} file: {error}") from None


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _check_unpacked(path: Path, size: int, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        raise InputError(f"{path} unpacks to over {MAX_BYTES:,} bytes or {MAX_CELLS:,} cells.")


def _sheet(path: Path) -> Iterator[Iterable[Any]]:
    """The rows of the one sheet that holds a table."""
    import openpyxl  # it refuses XML entities, as defusedxml is installed

    with zipfile.ZipFile(path) as archive:
        _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        tables = []
        for sheet in sheets:
            sheet.reset_dimensions()  # some writers state them wrongly
            top = itertools.islice(sheet.iter_rows(values_only=True), 30)
            if sum(sum(value is not None for value in row) > 1 for row in top) > 1:
                tables.append(sheet)
        if len(tables) > 1:
            raise InputError(
                f"{path} has tables on the sheets {tables[0].title!r} and {tables[1].title!r}. "
                "Save the one that is meant as a file of its own."
            )
        yield from (tables or sheets)[0].iter_rows(values_only=True)


def _parquet(path: Path) -> Iterator[Iterable[Any]]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        meta = file.metadata
        size = sum(meta.row_group(index).total_byte_size for index in range(meta.num_row_groups))
        _check_unpacked(path, size, meta.num_rows * meta.num_columns)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        yield names
        for batch in file.iter_batches(4096, columns=names):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
