"""One cell of a table as text, and what two spellings of one value have in common."""

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import date, datetime
from numbers import Number
from typing import Any

from .numerals import Stored, number_text, parse

# Programs write these for a gap. The others are gaps among numbers, and may be values among words.
EMPTY = frozenset(("", "nan", "null", "n/a", "#n/a", "<na>"))
INFINITE = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
MISSING = EMPTY | {"na", "n.a.", "none", "nil", "?", "-", "--", ".", "\\n"}
MISSING |= {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}

_TRUTHS = dict.fromkeys(("true", "yes", "1", "wahr", "vrai", "verdadero"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "0", "falsch", "faux", "falso"), False)
_INITIALS = ({"t": True, "f": False}, {"y": True, "n": False})
_TYPOGRAPHY = {
    **dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u00ad\u200e\u200f")),  # these are invisible
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), "-"),
    **dict.fromkeys(map(ord, "\u2018\u2019"), "'"),
    **dict.fromkeys(map(ord, "\u201c\u201d"), '"'),
}
# Unicode would also make 10² the same as 102.
_MEANINGFUL = ("<super>", "<sub>", "<fraction>", "<circle>")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?", re.ASCII | re.IGNORECASE)
_DAY = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)", re.ASCII)
_MONTHS = "january february march april may june july august september october november december"
_NAMED_DAY = re.compile(r"(\d\d?)\.?[ -]([a-z]{3,})\.?[ -](\d{4})|([a-z]{3,})\.? (\d\d?),? (\d{4})")


def text_of(cell: Any) -> str:
    """Any value of Python, NumPy, pandas or a workbook, as a file would hold it."""
    if isinstance(cell, str):
        return cell
    if type(cell) in (float, int):
        return Stored(repr(cell).removesuffix(".0")) if cell == cell else ""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    text = "" if cell is None else str(cell)
    if text in ("nan", "NaT", "<NA>"):
        return ""
    if isinstance(cell, Number) and not isinstance(cell, bool):
        return Stored(text.removesuffix(".0"))
    return text


def tidy(text: str) -> str:
    """The text with single spaces, in one Unicode form, and without typographic variants."""
    if not text.isascii():
        letters = (
            each
            if unicodedata.decomposition(each).startswith(_MEANINGFUL)
            else unicodedata.normalize("NFKC", each)
            for each in text.encode(errors="backslashreplace").decode()
        )
        text = unicodedata.normalize("NFC", "".join(letters).translate(_TYPOGRAPHY))
    return " ".join(text.split())


def fold(text: str) -> str:
    return tidy(text).casefold()


def header_key(name: Any) -> str:
    """The same for "Unit price", "unit_price" and "UNIT.PRICE"."""
    return re.sub(r"[ _.-]", "", fold(str(name)))


def truths(texts: Iterable[str]) -> dict[str, bool]:
    """The words for true and false, if these texts are nothing else. A letter needs its pair."""
    found, words = {plain_number(fold(text)) for text in texts} - MISSING, dict(_TRUTHS)
    for pair in _INITIALS:
        if pair.keys() <= found:
            words |= pair
    return words | _INITIALS[0] | _INITIALS[1] if found and found <= words.keys() else {}


def plain_number(text: str) -> str:
    """The text as it is, except that a spreadsheet's 1.0 is 1."""
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", text)


def number_keys(text: str) -> list[str]:
    """The numbers that a category may stand for: 01234 for 1234, or 1,234 for either of two."""
    if text.isascii() and text.isdigit():
        return [text.lstrip("0") or "0"]
    numeral = parse(text) if "e" not in text.lower() else None
    if numeral is None or numeral.unit not in ("", "%"):
        return []
    values = [numeral.fraction] if numeral.unit else [numeral.value, numeral.grouped]
    return [number_text(value) for value in values if value is not None]


def dates(text: str) -> dict[str, str]:
    """The moments that a text may name, in ISO 8601, by the order of year, month and day."""
    found = {}
    if _ISO.fullmatch(text):
        try:
            return {"ymd": datetime.fromisoformat(text.upper()).isoformat(" ")}
        except ValueError:
            return {}
    if named := _NAMED_DAY.fullmatch(text.lower()):
        months = enumerate(_MONTHS.split(), 1)
        month = next((at for at, name in months if name.startswith(named[2] or named[4])), 0)
        text = f"{named[3] or named[6]}/{month}/{named[1] or named[5]}"
    if not (match := _DAY.fullmatch(text)) or len(match[1] + match[4]) not in (5, 6):
        return {}
    parts = int(match[1]), int(match[3]), int(match[4])
    for order in ["ymd"] if len(match[1]) == 4 else ["dmy"] if match[2] == "." else ["dmy", "mdy"]:
        try:
            found[order] = f"{date(*(parts[order.index(part)] for part in 'ymd'))} 00:00:00"
        except ValueError:
            continue
    return found


def date_orders(texts: Iterable[str]) -> set[str]:
    """Whether 01/02/2024 is in January or February, as far as a column's other dates tell."""
    orders = [set(found) for text in texts if (found := dates(tidy(text))) and "ymd" not in found]
    return set.intersection(*orders) if orders else set()


def moments(text: str, orders: set[str]) -> list[str]:
    """The `dates` of a text in a column with these `date_orders`."""
    found = dates(text)
    return sorted({found[order] for order in found.keys() & orders or found})


def iso_date(text: str, orders: set[str]) -> str:
    """The text as it is, unless it can be only one date."""
    found = moments(tidy(text), orders)
    return found[0].removesuffix(" 00:00:00") if len(found) == 1 else text


def is_padded(text: str) -> bool:
    """Whether the text is a code with a leading zero."""
    return len(text) > 1 and text[0] == "0" and text.isascii() and text.isdigit()


def spelling(cell: float | str | None) -> str:
    """One text for all ways to write a value, as a number or as text. Empty if it is missing."""
    if not isinstance(cell, str):
        return number_text(cell) if cell is not None and math.isfinite(cell) else ""
    if (text := fold(cell)) in MISSING or text in INFINITE:
        return ""
    if text in _TRUTHS:
        return str(int(_TRUTHS[text]))
    found = moments(text, set())
    return found[0] if len(found) == 1 else next(iter(number_keys(text)), text)
