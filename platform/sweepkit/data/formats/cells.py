"""A column of training files as numbers or categories, and the conventions that it follows."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sweepkit.errors import InputError
from sweepkit.portable.cells import (
    EMPTY,
    INFINITE,
    MISSING,
    date_orders,
    fold,
    is_padded,
    iso_date,
    tidy,
)
from sweepkit.portable.cells import plain_number as class_name
from sweepkit.portable.columns import Numbers, Remark
from sweepkit.portable.numerals import Numeral, Stored, decimal_marks, hundredth, parse
from sweepkit.sample import Cell

from .categories import spelling_notes, usual_spellings
from .grid import Grid

__all__ = ["Column", "class_name", "numbers", "typed"]


class Column(NamedTuple):
    cells: list[Cell]  # of each file in turn
    conventions: dict[str, Any]  # as `portable.columns` describes them
    notes: list[str]


class _Part:
    """A column in one file."""

    def __init__(self, grid: Grid, index: int, as_text: bool = False) -> None:
        self.grid, self.index = grid, index
        self.cells = grid.column(index)
        self.numerals: dict[str, Numeral] = {}
        self.words: set[str] = set()
        for text in () if as_text else set(self.cells):
            if numeral := _numeral(text):
                self.numerals[text] = numeral
            else:
                self.words.add(text)
        self.odd = {text for text in self.words if fold(text) not in MISSING | INFINITE}

    def refusal(self, texts: Any, problem: str) -> InputError:
        """Names the first cell that is one of `texts`."""
        line, cell = next((at, r[self.index]) for at, r in self.grid.rows if r[self.index] in texts)
        return InputError(f"{self.grid.where(line, self.index)}: {problem.format(f'{cell!r:.40}')}")

    def settle(self, elsewhere: set[str]) -> None:
        """Give 1,234 one of its two meanings. `elsewhere` are the decimal marks of other files."""
        unsure = {text: each for text, each in self.numerals.items() if each.grouped is not None}
        mark = self._decimal_mark(unsure, elsewhere) if unsure else ""
        for text, each in unsure.items():
            assert each.grouped is not None
            if each.decimal == mark:
                self.numerals[text] = Numeral(each.value, mark, "", each.unit)
            else:
                self.numerals[text] = Numeral(each.grouped, "", each.decimal, each.unit)

    def _decimal_mark(self, unsure: dict[str, Numeral], elsewhere: set[str]) -> str:
        """The column tells, or else its table, or the other files, or the separator."""
        top = (cell for _, row in self.grid.rows[:500] for cell in row)
        marks = decimal_marks(self.numerals.values()) or decimal_marks(map(_numeral, top))
        if len(marks := marks or elsewhere) == 1:
            return min(marks)
        doubtful = {text for text, each in unsure.items() if each.decimal == ","}
        name = "comma"
        # Where semicolons separate, 950 beside 1.200 may well be the smaller number.
        mixed = self.grid.delimiter == ";" and self.numerals.keys() - unsure
        if not doubtful and (marks or mixed):
            doubtful, name = set(unsure), "dot"
        if doubtful and (marks or self.grid.delimiter != ","):
            fix = "Write the column's numbers as in 1234.5."
            raise self.refusal(
                doubtful, f"the {name} in {{}} may mark decimals or thousands. {fix}"
            )
        return "."


def _numeral(text: str) -> Numeral | None:
    stored = isinstance(text, Stored)
    return parse(text, stored) or parse(tidy(text), stored)


def numbers(grid: Grid, index: int) -> list[float | None]:
    """A column that must hold numbers. None is a missing one."""
    part = _Part(grid, index)
    if part.odd:
        raise part.refusal(part.odd, "{} is not a number. Correct it, or leave the cell empty.")
    part.settle(set())
    values = {text: x.value for text, x in part.numerals.items() if math.isfinite(x.value)}
    return list(map(values.get, part.cells))


def typed(places: Sequence[tuple[Grid, int]], as_text: bool = False) -> Column:
    """One column, which several files may share: numbers if that is what it holds, else text."""
    parts = [_Part(grid, index, as_text) for grid, index in places]
    name = places[0][0].names[places[0][1]]
    if not as_text and _are_numbers(parts, name):
        return _measurements(parts)
    cells = [cell for part in parts for cell in part.cells]
    usual = usual_spellings(
        Counter({k: n for k, n in Counter(cells).items() if fold(k) not in EMPTY})
    )
    notes, conventions = spelling_notes(name, usual), {}
    # 01/03/2024 means nothing without its column, and a row's fingerprint sees the row alone.
    if len(orders := date_orders(usual)) == 1:
        usual = {text: iso_date(value, orders) for text, value in usual.items()}
        conventions["dates"] = min(orders)
    return Column(list(map(usual.get, cells)), conventions, notes)


def _are_numbers(parts: list[_Part], name: str) -> bool:
    if not (odd := set().union(*(part.odd for part in parts))):
        texts = [text for part in parts for text in part.numerals]
        # Leading zeros mark a code, such as a postcode, unless decimals show it to be a measure.
        return not (all(class_name(x).isdigit() for x in texts) and any(map(is_padded, texts)))
    # A slip in a column of measurements must not turn each of them into a category.
    found = {each.value for part in parts for each in part.numerals.values()}
    if len(found) > (2 if any(value % 1 for value in found) else 10):
        cells = [cell for part in parts for cell in part.cells]
        if len(odd) <= 2 or sum(cell in odd for cell in cells) <= len(cells) / 20:
            fix = f"Correct it, or set data.categorical=[{name}] if the column is text."
            fix = fix.replace("{", "{{").replace("}", "}}")
            raise next(part for part in parts if part.odd).refusal(
                odd, f"{{}} is not a number. {fix}"
            )
    return False


def _measurements(parts: list[_Part]) -> Column:
    shown = (decimal_marks(part.numerals.values()) for part in parts if len(parts) > 1)
    marks = set().union(*shown)
    for part in parts:
        part.settle(marks)
    forms = {each[1:4] for part in parts for each in part.numerals.values()}
    decimal, thousands, units = ({form[at] for form in forms} - {""} for at in range(3))
    if len(units) > 1:
        raise _mixed_units(parts)
    unit = min(units, default="")
    tables = [{text: each.value for text, each in part.numerals.items()} for part in parts]
    if unit == "%":
        unit, tables = _percentages(parts)
    cells: list[Cell] = []
    for part, values in zip(parts, tables, strict=True):
        cells += map({k: v for k, v in values.items() if math.isfinite(v)}.get, part.cells)
    conventions = {
        "decimal": "".join(sorted(decimal)),
        "thousands": "".join(sorted(thousands)),
        "unit": unit,
        "missing": sorted({fold(word) for part in parts for word in part.words} - {""}),
    }
    return Column(cells, {key: value for key, value in conventions.items() if value}, [])


def _percentages(parts: list[_Part]) -> tuple[str, list[dict[str, float]]]:
    """The unit of most cells, and the values in it. The others are read as a model would."""
    found = [part.numerals[cell] for part in parts for cell in part.cells if cell in part.numerals]
    unit = "%" if 2 * sum(each.unit == "%" for each in found) >= len(found) else ""
    usual = [hundredth(each.value) if unit else each.value for each in found if each.unit == unit]
    reader = Numbers({"unit": unit, "low": min(usual), "high": max(usual)})

    def value(numeral: Numeral) -> float:
        read = reader.value(numeral)
        return read.value if isinstance(read, Remark) else read

    return unit, [{text: value(each) for text, each in part.numerals.items()} for part in parts]


def _mixed_units(parts: list[_Part]) -> InputError:
    units = (
        (part, cell, part.numerals[cell].unit)
        for part in parts
        for cell in part.cells
        if cell in part.numerals and part.numerals[cell].unit
    )
    (_, _, first), (part, cell, _) = next(
        pair for pair in itertools.pairwise(units) if pair[0][2] != pair[1][2]
    )
    return part.refusal({cell}, f"{{}} follows numbers in {first}. Convert them to one unit.")
