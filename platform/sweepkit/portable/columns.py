"""What a cell means in one of a model's columns. No other row has a say in that.

A column is a JSON object with a `name`. One of categories has `values`; one of numbers has `mean`
and `std`. Models of format version 1 store nothing else but `gaps` for numbers.

    gaps                whether training had missing values
    open                most training rows had a category of their own, as with names
    low, high, places   the range of the training rows, and the most decimals among them
    decimal, thousands  the marks that the training files used for each
    unit                a currency, or "%", in which case the numbers are fractions
    dates               "dmy" or "mdy": the order in which the files wrote a column of dates
    missing             the words that stood for a missing number
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .cells import (
    INFINITE,
    MISSING,
    date_orders,
    fold,
    is_padded,
    moments,
    number_keys,
    plain_number,
    tidy,
    truths,
)
from .numerals import Numeral, Stored, hundredth, number_text, parse

# A number further than this many deviations from the training mean counts as just that far.
REACH = 10
# Two readings of a number differ a hundredfold or more, so one within this factor of the training
# range is plausible.
SLACK = 3
_BOOLEAN = truths(["true"])


class Remark(NamedTuple):
    """A cell that cannot be used (`failed`), or whose value deserves a warning."""

    value: Any
    text: str
    failed: bool = False
    ambiguous: bool = False  # its decimal mark, which the rest of its row may show


def refusal(text: str) -> Remark:
    return Remark(None, text, failed=True)


def shown(text: str) -> str:
    return repr(str(text) if len(text) <= 60 else text[:57] + "...")


class Categories:
    """Finds the value that a text spells: the same text if there is one, else the nearest form."""

    def __init__(self, column: Mapping[str, Any]) -> None:
        self.column, values = column, column["values"]
        self.exact = set(values)
        self.truths, self.orders = truths(values), date_orders(values)
        if "dates" in column:
            self.orders = {column["dates"]}
        self.forms: dict[tuple[str, str], list[str]] = defaultdict(list)
        for value in values:
            for kind, keys in self._forms(value):
                for key in keys:
                    self.forms[kind, key].append(value)
        # pandas reads None and NA as gaps. If training had no others, a gap is that word.
        words = [value for value in values if fold(value) in MISSING]
        self.gap = words[0] if len(words) == 1 and column.get("gaps") is False else None

    def _forms(self, text: str) -> Iterable[tuple[str, list[str]]]:
        """From the closest to the loosest."""
        text = tidy(text)
        yield "text", [text]
        yield "case", [folded := text.casefold()]
        if (word := plain_number(folded)) in self.truths:
            yield "truth", [str(self.truths[word])]
        yield "number", number_keys(text)
        yield "date", moments(text, self.orders)

    def matches(self, text: str) -> list[str]:
        """The values that `text` may be. A stored number has lost the zeros that it had."""
        stored = isinstance(text, Stored)
        if text in self.exact and not stored:
            return [text]
        for kind, keys in self._forms(text):
            if stored and kind in ("text", "case") and number_keys(text):
                continue
            keys = keys[:1] if stored else keys
            found = [value for key in keys for value in self.forms.get((kind, key), ())]
            if kind == "number" and is_padded(text):  # 001 is not 01
                found = [value for value in found if not is_padded(value)]
            if found:
                return [*found, *keys[1:]][:2] if kind == "date" else list(dict.fromkeys(found))
        return []

    def read(self, text: str) -> str | Remark | None:
        found = self.matches(text)
        if len(found) == 1:
            return found[0]
        if fold(text) in MISSING:
            return self.gap
        if found and len(moments(tidy(text), self.orders)) > 1:
            return refusal(f"{shown(text)} may start with the day or the month; write YYYY-MM-DD")
        if found:
            return refusal(
                f"{shown(text)} may be {shown(found[0])} or {shown(found[1])}, which training "
                "told apart; give one of them, as text"
            )
        if self.column.get("open"):
            return None
        return Remark(None, f"{shown(tidy(text))} is none of the values that the model learnt")


class Numbers:
    """Reads a number with the column's marks and unit, or else as the column's range allows."""

    def __init__(self, column: Mapping[str, Any]) -> None:
        self.column, self.unit = column, column.get("unit", "")
        self.has_range = "low" in column
        if self.has_range:
            self.low, self.high = column["low"], column["high"]
            margin = (self.high - self.low) / 2
        else:
            self.low, self.high = (column["mean"] + side * column["std"] for side in (-3, 3))
            margin = (REACH - 3) * column["std"]
        self.near = self.low - margin, self.high + margin

    def read(self, text: str, mark: str = "") -> float | Remark | None:
        """None is a missing number. `mark` is the decimal mark of the rest of the row."""
        whole = text.isdigit() and text.isascii() and self.unit != "%"  # the commonest, quickly
        if whole and self.near[0] <= (number := float(text)) <= self.near[1]:
            return number
        stored, text = isinstance(text, Stored), tidy(text)
        if (numeral := parse(text, stored)) is None:
            return self._word(text)
        found = self.value(numeral, stored, mark)
        if isinstance(found, Remark):
            return found._replace(text=f"{shown(text)} {found.text}")
        if self.near[0] <= found <= self.near[1]:
            return found
        if not math.isfinite(found):
            return refusal(f"{shown(text)} is too large a number")
        seen = f"which lay around {self._shown(self.column.get('mean', 0))}"
        if self.has_range:
            seen = f"{self._shown(self.low)} to {self._shown(self.high)}"
        return Remark(found, f"{self._shown(found)} is far outside the training values, {seen}")

    def value(self, numeral: Numeral, stored: bool = False, mark: str = "") -> float | Remark:
        if numeral.unit and self.unit and numeral.unit != self.unit:
            return refusal(f"is in {numeral.unit}, and training had {self.unit}")
        if numeral.grouped is None:
            return self._scaled(numeral.value, numeral.unit, stored)
        readings = [self._scaled(x, numeral.unit, stored) for x in (numeral.value, numeral.grouped)]
        values = [each.value if isinstance(each, Remark) else each for each in readings]
        choice = self._by_marks(numeral.decimal, values, mark)
        return choice if isinstance(choice, Remark) else readings[choice]

    def _word(self, text: str) -> float | Remark | None:
        word = text.casefold()
        if word in MISSING or word in self.column.get("missing", ()):
            return None
        if word in INFINITE:
            return Remark(None, "an infinite number was read as a missing one")
        if word in _BOOLEAN and self._is_binary():
            return float(_BOOLEAN[word])
        return refusal(f"{shown(text)} is not a number, and training had numbers")

    def _is_binary(self) -> bool:
        if self.has_range:
            return self.low >= 0 and self.high <= 1 and self.column.get("places") == 0
        mean = self.column["mean"]  # this is the variance of zeros and ones, and of nothing else
        return math.isclose(self.column["std"] ** 2, mean * (1 - mean), rel_tol=1e-6)

    def _by_marks(self, mark: str, values: list[float], row_mark: str) -> int | Remark:
        """Whether the mark in 1,234 is that of decimals (0) or of thousands (1)."""
        own = [mark in self.column.get(key, "") for key in ("decimal", "thousands")]
        near = [self._is_near(value) for value in values]
        likely = [near[0] and self._has_places(values[0]), near[1]]
        if not any(own) and self.column.get("places", 3) < 3:  # then 1,000 is not 1 either
            likely[0] = False
        if own[0] != own[1]:
            choice = own.index(True)
            if likely[choice] or not likely[1 - choice]:
                return choice
        elif likely[0] != likely[1]:
            # Nothing but the training values speaks for taking a dot as the mark of thousands.
            choice = likely.index(True)
            if (mark, choice) != (".", 1) or not near[0] or row_mark == ",":
                return choice
        elif near[0] != near[1]:
            return near.index(True)
        elif row_mark:
            return int(row_mark != mark)
        elif not self.has_range or not any(near):
            return self._doubt(values, int(mark == ","), ambiguous=True, silent=mark == ".")
        else:
            both = " or ".join(map(self._shown, values))
            return Remark(None, f"may be {both}; write it as in 1234 or 1.2340", True, True)
        return self._doubt(values, choice, ambiguous=own[0] == own[1])

    def _scaled(self, value: float, unit: str, stored: bool) -> float | Remark:
        """Percentages and fractions, in whichever of the two the column holds."""
        if (unit == "%") == (self.unit == "%") or not value:
            return hundredth(value) if unit == "%" else value
        small = hundredth(value)
        if self.unit == "%":  # a plain number is a fraction, or a percentage without its sign
            if not self._is_near(value):
                return small if self._is_near(small) else value
            if not (self._is_near(small) and self._has_places(small) and round(value, 2) == value):
                return value
            inside = [self._is_near(each, 1.05) for each in (value, small)]
            return self._doubt([value, small], int(inside == [False, True]))
        size, near = max(-self.low, self.high), [self._is_near(each) for each in (value, small)]
        if size >= 10 or near == [True, False]:
            return value
        if near == [False, True]:
            return small
        if size < 1.5:  # version 1 kept a workbook's fraction, and dropped the sign from a text
            return small if self.has_range or stored else self._doubt([value, small], 0)
        return (
            self._doubt([value, small], 0) if self.has_range and self._has_places(small) else value
        )

    def _doubt(
        self, values: list[float], choice: int, ambiguous: bool = False, silent: bool = False
    ) -> Remark:
        taken, other = self._shown(values[choice]), self._shown(values[1 - choice])
        text = "" if silent else f"was read as {taken}, and may mean {other}"
        return Remark(values[choice], text, ambiguous=ambiguous)

    def _is_near(self, value: float, slack: float = SLACK) -> bool:
        low, high = self.low, self.high
        return min(low / slack, low * slack) <= value <= max(high / slack, high * slack)

    def _has_places(self, value: float) -> bool:
        return "places" not in self.column or round(value, self.column["places"]) == value

    def _shown(self, value: float) -> str:
        return f"{value * 100:.6g}%" if self.unit == "%" else number_text(float(f"{value:.6g}"))
