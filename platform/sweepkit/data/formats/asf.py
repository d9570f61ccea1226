"""The AAM shape files of the IMM databases: a count, rows of points, and the image's name."""

from collections.abc import Iterator
from pathlib import Path

from sweepkit.errors import InputError
from sweepkit.sample import Object

from .base import Format
from .entry import Entry
from .source import Source
from .text import lines, number


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    for path in files:
        (where, first), *rest = list(lines(path)) or [(str(path), "0")]
        count = number(first, f"{where}, the number of points")
        # A row is: path, type, x and y as fractions, and then three or six more columns.
        rows = [(place, line.split()) for place, line in rest]
        host = rest.pop()[1] if rows and not rows[-1][1][-1][-1].isdigit() else ""
        rows = rows[: len(rest)]
        if len(rows) != count:
            raise InputError(f"{where} announces {count:g} points, and {len(rows)} follow.")
        if short := [place for place, words in rows if len(words) < 4]:
            raise InputError(f"{short[0]}: expected a path, a type, x and y.")
        points = tuple((number(words[2], at), number(words[3], at)) for at, words in rows)
        yield source.entry_beside(path, host, objects=[Object(points=points)], fractions=True)


FORMAT = Format("asf", ("points",), "an IMM .asf file per image", lambda s: s.files(".asf"), read)
