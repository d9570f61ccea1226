"""CSV, TSV, xlsx and Parquet files as a header and rows of text."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sweepkit.errors import InputError
from sweepkit.portable import grid as portable
from sweepkit.portable.grid import SAMPLE, BadTable, Row, Table

from .entry import split_named
from .text import head, read_text
from .tree import PICTURES, plain, suffix
from .workbook import MAX_CELLS, binary_rows

BINARY = (".xlsx", ".parquet")
SUFFIXES = (".csv", ".tsv", *BINARY)
_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)


@dataclass
class Grid:
    path: Path
    names: list[str]  # an unnamed column is "column N"
    rows: list[Row]
    has_header: bool
    delimiter: str | None  # None where the file itself tells numbers from text
    faults: dict[int, str] = field(default_factory=dict)  # by line: too many cells or too few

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


def read_grid(path: Path, sample: bool = False, wanted: Sequence[str] = ()) -> Grid:
    """The table in a file. A `sample` has the first rows alone, and passes over their faults.

    With the columns that a model `wanted`, nothing is guessed, and a row's fault is its own.
    """
    delimiter, text, ending = None, "", suffix(path.name)
    if ending in BINARY:
        raw = binary_rows(path)
    else:
        text = plain(head(path, 2**18) if sample else read_text(path))
        delimiter = portable.find_delimiter(text, wanted)
        raw = portable.text_rows(path, text, delimiter, strict=not sample)
    rows = _within_limits(path, itertools.islice(raw, SAMPLE if sample else None))
    if wanted:
        table = portable.arrange(rows, wanted, delimiter, text)
    else:
        table = _guessed(rows, delimiter, named=ending == ".parquet")
    if not (sample or wanted):
        for line, fault in table.faults.items():
            raise InputError(f"{path}, line {line} {fault}.")
        name, count = Counter(table.names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{path} has {count} columns named {name!r}. Rename all but one.")
    return Grid(path, table.names, table.rows, table.has_header, delimiter, table.faults)


def _within_limits(path: Path, raw: Iterable[Row]) -> list[Row]:
    rows, cells = [], 0
    try:
        for row in raw:
            if (cells := cells + len(row[1])) > MAX_CELLS:
                raise InputError(f"{path} has over {MAX_CELLS:,} cells, which is the limit.")
            rows.append(row)
    except BadTable as error:
        raise InputError(str(error)) from None
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows


def _guessed(rows: list[Row], delimiter: str | None, named: bool) -> Table:
    """The table of a file whose columns are not known. A `named` one starts with its header."""
    start = 0 if named else _header_position(rows[:SAMPLE])
    first = rows[start][1]
    body = [row for row in rows[start + 1 :] if row[1] != first]  # files joined end to end
    if not named and _is_data(first, [row for _, row in body[:5000]]):
        return portable.shaped(None, rows[start:], delimiter)
    header = ["", *first] if portable.has_row_names(first, body) else first
    return portable.shaped(header, body, delimiter)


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
    if portable.is_numbering(numbers):
        return False
    recurring = []
    for index, cell in enumerate(first):
        below = [row[index] for row in body if index < len(row) and row[index]]
        if cell and not _NUMERIC.fullmatch(cell):
            if below and all(map(_NUMERIC.fullmatch, below)):
                return False
            recurring.append(cell in below)
    return all(recurring) or (bool(numbers) and any(recurring))
