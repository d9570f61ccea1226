"""From a table's file to its rows of text: for training, and for a model that knows its columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .cells import header_key
from .tables import BadRow, match_names

SAMPLE = 200  # the rows in which a separator and a header are looked for
DELIMITERS = "\t;|,"
_UNNAMED = re.compile(r"column (\d+)")

Row = tuple[int, list[str]]  # the line's number, and its cells


class BadTable(ValueError):
    """No row of the file can be used; the message says why."""


class Table(NamedTuple):
    names: list[str]  # an unnamed column is "column N"
    rows: list[Row]  # each with a cell for every name
    has_header: bool
    faults: dict[int, str]  # by line, the rows that had too many cells or too few


def find_delimiter(text: str, wanted: Collection[str] = ()) -> str:
    """The separator that sets most of the `wanted` names apart in one line, or else that gives
    the most lines the same number of cells, and more than one."""
    start = text[: 2**18].split("\n")[:SAMPLE]
    if stated := re.fullmatch(r"sep=(.)", start[0].strip()):  # Excel's own hint
        return stated[1]
    keys = set(map(header_key, wanted))

    def rank(delimiter: str) -> tuple[int, int, bool]:
        lines = (line.replace('"', "").split(delimiter) for line in start[:20] if keys)
        named, header = max(((_count(keys, cells), len(cells)) for cells in lines), default=(0, 0))
        if (named, header) == (1, 1):  # a single column, in which a comma separates nothing
            return 1, 0, delimiter == "\t"
        counts = Counter(re.sub(r'"[^"]*"', "", line).count(delimiter) for line in start)
        regular = max((lines for count, lines in counts.items() if count), default=0)
        return named, regular, delimiter == "\t"

    return max(DELIMITERS, key=rank)


def _count(keys: set[str], cells: Iterable[str]) -> int:
    return len(keys.intersection(map(header_key, cells)))


def text_rows(path: Path, text: str, delimiter: str, strict: bool = True) -> Iterator[Row]:
    """The rows that hold anything."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            runs_on = reader.line_num > line and cells[-1].count(delimiter) > 1
            if strict and runs_on and (cells[-1].endswith("\n") or text.count('"') % 2):
                raise csv.Error("a quote is opened and not closed")
            if any(cells := list(map(str.strip, cells))) and not (line == 1 and text[:4] == "sep="):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise BadTable(f"{path}, line {line}: {error}.") from None


def shaped(
    header: list[str] | None,
    rows: list[Row],
    delimiter: str | None,
    exact: bool = False,
    least: int = 0,
) -> Table:
    """Give every row the header's length, and drop the unnamed columns that hold nothing.

    With `exact`, a row may run past the header by empty cells only as far as most rows do. A
    model's table without a header has at `least` so many columns, even if one of them is empty.
    """
    lengths = Counter(len(cells) for _, cells in rows)
    usual = max(lengths, key=lambda length: (lengths[length], -length), default=0)
    names = header or [""] * (usual if delimiter else max(lengths, default=0))
    width, faults = len(names), {}
    needed = max((at for at, name in enumerate(names, 1) if name), default=width)
    for line, cells in rows if lengths.keys() != {width} else ():
        short = delimiter and len(cells) < needed
        ragged = exact and delimiter and width < len(cells) != usual
        if short or ragged or (any(cells[width:]) and (delimiter or not exact)):
            faults[line] = (
                f"has {len(cells)} values, and the table has {width} columns: "
                f"{(delimiter or ',').join(cells)!r:.80}. Complete or remove the line, and put "
                "quotes around a value that contains the separator"
            )
        cells[:] = cells[:width] + [""] * (width - len(cells))
    kept = [at for at, name in enumerate(names) if name or any(cells[at] for _, cells in rows)]
    if least and (width <= least + 1 or len(kept) < least):
        kept = list(range(width))
    if len(kept) < width:
        rows = [(line, [cells[at] for at in kept]) for line, cells in rows]
    names = [names[at] or f"column {number}" for number, at in enumerate(kept, 1)]
    return Table(names, rows, header is not None, faults)


def has_row_names(header: list[str], rows: Sequence[Row]) -> bool:
    """Whether each row starts with a name of its own that the header lacks, as R writes them."""
    longer = all(len(cells) == len(header) + 1 for _, cells in rows)
    distinct = longer and len({cells[0] for _, cells in rows}) == len(rows)
    return distinct and any(cells[-1] for _, cells in rows)


def arrange(rows: list[Row], wanted: Sequence[str], delimiter: str | None, text: str) -> Table:
    """The table for a model with the `wanted` columns. Their names tell which row is the header."""
    places = [int(found[1]) for name in wanted if (found := _UNNAMED.fullmatch(name))]
    keys = set(map(header_key, wanted))
    named = [_count(keys, cells) for _, cells in rows[:SAMPLE]]
    if not any(named) and len(places) == len(wanted) and rows:
        # Trained without a header. A title above the rows has one cell.
        start = next((at for at, (_, cells) in enumerate(rows) if any(cells[1:])), 0)
        start *= max(places) > 1
        if not is_numbering(rows[start][1]):
            return shaped(None, rows[start:], delimiter, True, max(places))
        header = [cell and f"column {int(cell) + 1}" for cell in rows[start][1]]
        header[0] = header[0] or "index"
    else:
        start = named.index(max(named)) if rows else 0
        header = rows[start][1] if rows else []
    body = [row for row in rows[start + 1 :] if row[1] != header]  # files joined end to end
    # R quotes the names. Without that sign, the rows have a cell too many.
    if 1 < len(body) <= text.count('\n"') and has_row_names(header, body):
        header = ["", *header]
    return shaped(header, body, delimiter, True)


def is_numbering(cells: list[str]) -> bool:
    """Whether this is the header that pandas writes for columns without names: 0, 1, 2."""
    numbers = [cell for cell in cells if cell]
    return len(numbers) > 1 and numbers == [str(count) for count in range(len(numbers))]


def model_rows(table: Table, wanted: Sequence[str]) -> list[tuple[int, dict[str, str] | BadRow]]:
    """Each row's line, with the row as a predictor takes it or the reason why there is none."""
    if not table.rows:
        raise BadTable("the table has no rows")
    try:
        places = match_names(wanted, table.names)
    except BadRow as error:
        raise BadTable(str(error)) from None
    pairs = list(zip(wanted, places, strict=True))
    return [
        (line, BadRow(f"the row {table.faults[line]}"))
        if line in table.faults
        else (line, {name: cells[at] for name, at in pairs})
        for line, cells in table.rows
    ]


def read_csv(path: Path, wanted: Sequence[str]) -> list[tuple[int, dict[str, str] | BadRow]]:
    """`model_rows` of a text file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadTable(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadTable(f"{path} is not UTF-8 text. Save it as a CSV file in UTF-8.") from None
    delimiter = find_delimiter(text, wanted)
    rows = list(text_rows(path, text, delimiter))
    return model_rows(arrange(rows, wanted, delimiter, text), wanted)
