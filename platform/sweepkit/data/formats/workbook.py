"""The rows of xlsx and Parquet files, as text."""

import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sweepkit.errors import InputError
from sweepkit.portable.cells import text_of
from sweepkit.portable.grid import Row
from sweepkit.portable.numerals import percent_text

from .entry import MAX_BYTES
from .text import checked
from .tree import plain, suffix

MAX_CELLS = 100_000_000
# In a workbook's styles: a format that shows 0.523 as 52.3%, or 1234 as 01234.
_DISPLAYS = re.compile(rb'numFmtId="(9|10)"|formatCode="(00+"|[^"]*%)')
_LITERALS = re.compile(r'"[^"]*"|\\.')


def binary_rows(path: Path) -> Iterator[Row]:
    """The rows that hold anything."""
    try:
        rows = (_sheet if suffix(path.name) == ".xlsx" else _parquet)(checked(path))
        for line, values in enumerate(rows, 1):
            cells = [plain(x.strip()) if type(x) is str else text_of(x) for x in values]
            if any(cells):
                yield line, cells
    except InputError:
        raise
    except Exception as error:  # both libraries raise many types on damaged files
        raise InputError(f"{path} cannot be read as a {suffix(path.name)} file: {error}") from None


def _check_unpacked(path: Path, size: int, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        raise InputError(f"{path} unpacks to over {MAX_BYTES:,} bytes or {MAX_CELLS:,} cells.")


def _sheet(path: Path) -> Iterator[Iterable[Any]]:
    """The rows of the one sheet that holds a table."""
    import openpyxl  # it refuses XML entities, as defusedxml is installed

    with zipfile.ZipFile(path) as archive:
        _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        styles = (archive.read(name) for name in archive.namelist() if name.endswith("styles.xml"))
        formatted = any(map(_DISPLAYS.search, styles))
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
        for row in (tables or sheets)[0].iter_rows(values_only=not formatted):
            yield map(_displayed, row) if formatted else row


def _displayed(cell: Any) -> Any:
    """A number as the sheet shows it, where that says what it is. No digit is rounded away."""
    if type(cell.value) not in (int, float):
        return cell.value
    form = cell.number_format
    if "%" in form and "%" in _LITERALS.sub("", form):
        return percent_text(cell.value)
    is_code = len(form) > 1 and not form.strip("0") and cell.value % 1 == 0
    return f"{cell.value:0{len(form)}.0f}" if is_code else cell.value


def _parquet(path: Path) -> Iterator[Iterable[Any]]:
    import pyarrow.parquet

    def values(column: Any) -> list[Any]:
        if column.type == pyarrow.float32():  # its 0.1 would become 0.10000000149
            column = column.cast(pyarrow.string()).cast(pyarrow.float64())
        return column.to_pylist()

    with pyarrow.parquet.ParquetFile(path) as file:
        meta = file.metadata
        size = sum(meta.row_group(index).total_byte_size for index in range(meta.num_row_groups))
        _check_unpacked(path, size, meta.num_rows * meta.num_columns)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        yield names
        for batch in file.iter_batches(4096, columns=names):
            yield from zip(*map(values, batch.columns), strict=True)
