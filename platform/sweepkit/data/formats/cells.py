"""A grid's text as numbers, however the user's language writes them."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable

from sweepkit.errors import InputError
from sweepkit.sample import Cell

from .grid import Grid

MISSING = frozenset("na n/a nan null none nil ? - -- . #n/a #div/0! <na> inf -inf".split()) | {""}  # noqa: SIM905
_TAIL = r"([eE][-+]?\d+)?"
# By decimal mark: a number with or without marks between its thousands.
_WRITTEN = {
    ".": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)" + _TAIL, re.ASCII),
    ",": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _TAIL, re.ASCII),
}
_DECORATION = re.compile(r"[$€£¥%]|(?<=\d)[\s'’](?=\d{3})")  # noqa: RUF001
_ACCOUNTING = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")  # ways to write a negative number
_CODE = re.compile(r"0\d+")


def class_name(text: str) -> str:
    """A class as typed, except that a spreadsheet's 1.0 is 1."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _bare(text: str) -> str:
    if text.isascii() and text.replace(".", "").isdigit():
        return text
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return _ACCOUNTING.sub(r"-\1\2", _DECORATION.sub("", text).strip())


def _marks(values: Iterable[str]) -> set[str]:
    """The decimal marks that some value can only be read with."""
    found = set()
    for value in values:
        fitting = [mark for mark, rule in _WRITTEN.items() if rule.fullmatch(value)]
        if len(fitting) == 1:
            found.add(fitting[0])
    return found


def _decimal_mark(grid: Grid, index: int, values: Collection[str]) -> str:
    """1,234 can be either: the column tells, or else the table, or else its separator."""
    if not any("," in value or "." in value for value in values):
        return "."
    marks = _marks(values) or _marks(_bare(cell) for _, row in grid.rows[:500] for cell in row)
    if len(marks) == 1:
        return marks.pop()
    unsure = [value for value in values if "," in value and not _marks([value])]
    unsure = [value for value in unsure if _WRITTEN[","].fullmatch(value)]
    if not unsure or (grid.delimiter == "," and not marks):
        return "."
    line, cell = next((at, row[index]) for at, row in grid.rows if _bare(row[index]) in unsure)
    raise InputError(
        f"{grid.where(line, index)}: the comma in {cell!r} may mark decimals or thousands. "
        "Write the column's numbers as in 1234.5."
    )


def _parsed(grid: Grid, index: int) -> tuple[dict[str, float | None], set[str]]:
    """The value of each distinct text in a column, and the texts that are no numbers."""
    texts = {text: _bare(text) for text in set(grid.column(index))}
    values: dict[str, float | None] = {text: None for text in texts if text.lower() in MISSING}
    mark = _decimal_mark(grid, index, set(texts.values()))
    other = "," if mark == "." else "."
    for text, bare in texts.items():
        if use := next((each for each in (mark, other) if _WRITTEN[each].fullmatch(bare)), None):
            value = float(bare.replace("," if use == "." else ".", "").replace(",", "."))
            values[text] = value if math.isfinite(value) else None
    return values, texts.keys() - values.keys()


def _refuse(grid: Grid, index: int, odd: set[str], fix: str) -> InputError:
    line, cell = next((line, row[index]) for line, row in grid.rows if row[index] in odd)
    return InputError(f"{grid.where(line, index)}: {cell!r:.40} is not a number. {fix}")


def numbers(grid: Grid, index: int) -> list[float | None]:
    """A column that must hold numbers. None is a missing one."""
    values, odd = _parsed(grid, index)
    if odd:
        raise _refuse(grid, index, odd, "Correct it, or leave the cell empty.")
    return [values[text] for text in grid.column(index)]


def loosely(grid: Grid, index: int) -> list[Cell]:
    """Each cell as a number if it is one, so that an odd cell concerns its own row alone."""
    values, _ = _parsed(grid, index)
    return [values.get(text, text) for text in grid.column(index)]


def typed(grid: Grid, index: int, as_text: bool = False) -> list[Cell]:
    """A column of numbers if that is what it holds, and otherwise of text."""
    column = grid.column(index)
    if not as_text:
        values, odd = _parsed(grid, index)
        # Leading zeros mark a code, such as a postcode, unless decimals show it to be a measure.
        coded = any(map(_CODE.fullmatch, values)) and all(
            text.isdigit() or value is None for text, value in values.items()
        )
        if not odd and not coded:
            return [values[text] for text in column]
        # A slip in a column of measurements must not turn each of them into a category.
        found = {value for value in values.values() if value is not None}
        measured = len(found) > (2 if any(value % 1 for value in found) else 10)
        few = len(odd) <= 2 or sum(text in odd for text in column) <= len(column) / 20
        if odd and measured and few:
            fix = (
                f"Correct it, or set data.categorical=[{grid.names[index]}] if the column is text."
            )
            raise _refuse(grid, index, odd, fix)
    return [text or None for text in column]
