"""Numbers as people write them: with marks between thousands, a decimal comma, or a unit."""

import re
from collections.abc import Iterable
from typing import NamedTuple

OTHER_MARK = {".": ",", ",": "."}
_TAIL = r"([eE][-+]?\d+)?"
# By decimal mark. India puts a comma between every two digits above the thousands.
_WRITTEN = {
    ".": re.compile(
        r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+)" + _TAIL, re.ASCII
    ),
    ",": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _TAIL, re.ASCII),
}
_PLAIN = re.compile(r"-?(?:([1-9]\d{0,2}\.\d{3})|\d+(\.\d+)?)", re.ASCII)
_CURRENCIES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_UNIT = r"US\$|R\$|USD|EUR|GBP|JPY|INR|CHF|[%$£¥\u20a0-\u20c0]"
_UNIT_OUTSIDE = re.compile(rf"([-+(]*) ?({_UNIT}) ?(.+)|(.+?) ?({_UNIT})(\)?)")
_SPACED = re.compile(r"(?<=\d)[ '](?=\d{3}(?!\d))")
_ACCOUNTING = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")  # ways to write a negative number


class Stored(str):
    """The text of what came as a number, from a workbook or a program. Its dot marks decimals."""

    __slots__ = ()


class Numeral(NamedTuple):
    value: float  # with the mark of an ambiguous one taken for the decimal mark
    decimal: str = ""  # the decimal mark that it shows, if any
    thousands: str = ""
    unit: str = ""  # "%" or a currency
    grouped: float | None = None  # only if ambiguous: with `decimal` taken to mark thousands

    @property
    def fraction(self) -> float:
        return hundredth(self.value)


def hundredth(value: float) -> float:
    """As it would be typed: 52.3 / 100 is not quite 0.523."""
    return float(f"{value / 100:.15g}")


def percent_text(fraction: float) -> Stored:
    return Stored(f"{fraction * 100:.15g}%")


def number_text(value: float) -> str:
    """Without the last digits, which spreadsheets round."""
    return f"{value + 0.0:.0f}" if value % 1 == 0 else f"{value:.12g}"


def parse(text: str, stored: bool = False) -> Numeral | None:
    """The number in a tidy text, if it is one. The dot of a `stored` one marks decimals."""
    if plain := _PLAIN.fullmatch(text):
        grouped = float(text.replace(".", "")) if plain[1] and not stored else None
        return Numeral(float(text), "." if plain.lastindex else "", "", "", grouped)
    unit = ""
    if found := _UNIT_OUTSIDE.fullmatch(text):
        unit = found[2] or found[5]
        text = found[1] + found[3] if found[2] else found[4] + found[6]
    text, unit = _ACCOUNTING.sub(r"-\1\2", _SPACED.sub("", text)), _CURRENCIES.get(unit, unit)
    values = {
        mark: float(text.replace(OTHER_MARK[mark], "").replace(",", "."))
        for mark in ("." if stored else ".,")
        if _WRITTEN[mark].fullmatch(text)
    }
    if len(set(values.values())) == 2:
        mark = "." if "." in text else ","
        return Numeral(values[mark], mark, "", unit, values[OTHER_MARK[mark]])
    for mark, value in values.items():
        other = OTHER_MARK[mark]
        return Numeral(value, mark * (mark in text), other * (other in text), unit)
    return None


def decimal_marks(numerals: Iterable[Numeral | None]) -> set[str]:
    """The decimal marks that some of these can only be read with."""
    marks = {(each.decimal, each.thousands) for each in numerals if each and each.grouped is None}
    return {decimal or OTHER_MARK[group] for decimal, group in marks if decimal or group}
