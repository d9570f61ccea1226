"""A text file per image: perhaps a count, then `x1 y1 x2 y2` in pixels, perhaps with a class."""

import re
from collections.abc import Iterator
from pathlib import Path

from sweepkit.errors import InputError
from sweepkit.sample import Object

from .base import Format
from .entry import Entry
from .source import Source
from .text import head, lines, number

_NUMBER = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", re.IGNORECASE)


def _words(line: str) -> list[str]:
    """Commas part the values, unless something else does and they are decimal commas."""
    words = line.replace(";", " ").replace(", ", " ").replace('"', "").split()
    if len(words) >= 4 and words[0].count(",") < 2:
        return [re.sub(r"(?<=\d),(?=\d)", ".", word) for word in words]
    return line.replace(";", " ").replace(",", " ").replace('"', "").split()


def _box(words: list[str]) -> tuple[list[str], str | None] | None:
    """The four numbers of a row, and the name before or after them."""
    for corners, name in ((words[:4], words[4:]), (words[-4:], words[:-4])):
        numeric = [bool(_NUMBER.fullmatch(word)) for word in (*corners, *name[:1])]
        if numeric in ([True] * 4, [True] * 4 + [False]) and len(corners) == 4:
            return corners, " ".join(name) or None
    return None


def _rows(path: Path) -> list[list[str]]:
    rows = (_words(line) for line in head(path, 512).split("\n")[:8] if not line.startswith("#"))
    return [row for row in rows if row][:2]


def _fits(path: Path) -> bool:
    rows = _rows(path)
    counted = bool(rows) and len(rows[0]) == 1 and rows[0][0].isdigit()
    return bool(rows) and (len(rows[-1]) >= 4 if counted else _box(rows[0]) is not None)


def find(source: Source) -> list[Path]:
    files = source.files(".txt", ".csv")
    # A table's header is no row of numbers, but its rows may be: only files named as images count.
    fitting = [path for path in files if _fits(path)]
    if not any(source.locate(str(path.with_suffix("")), path) for path in fitting):
        return fitting if len(fitting) > 3 else []
    kinds, known = {(path.parent, path.suffix) for path in fitting}, set(fitting)
    return [
        path
        for path in files
        if (path.parent, path.suffix) in kinds
        and (path in known or source.locate(str(path.with_suffix("")), path))
    ]


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    for path in files:
        rows = [(where, words) for where, line in lines(path) if (words := _words(line))]
        if rows and len(rows[0][1]) == 1:
            where, (count,) = rows.pop(0)
            if number(count, where) != len(rows):
                raise InputError(f"{where} announces {count} boxes, and {len(rows)} follow.")
        objects = []
        for where, words in rows:
            if (found := _box(words)) is None:
                raise InputError(
                    f"{where}: expected x1 y1 x2 y2, with or without a class name, and found "
                    f"{' '.join(words)!r:.60}."
                )
            x1, y1, x2, y2 = (number(word, where) for word in found[0])
            if 0 < max(x1, y1, x2, y2) < 1:
                raise InputError(f"{where}: corners are in pixels, and these are fractions.")
            objects.append(Object(found[1], (x1, y1, x2, y2)))
        yield source.entry_beside(path, objects=objects)


FORMAT = Format("corners", ("boxes",), "a text file per image with rows x1 y1 x2 y2", find, read)
