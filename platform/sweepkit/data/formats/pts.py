"""iBUG's .pts files: a header, and one point per line between braces, counted from 1."""

import re
from collections.abc import Iterator
from pathlib import Path

from sweepkit.errors import InputError
from sweepkit.sample import Object, Point

from .base import Format
from .entry import Entry
from .source import Source
from .text import lines, number


def _points(path: Path) -> tuple[Point, ...]:
    points, count = [], None
    for where, line in lines(path):
        if ":" in line:
            key, _, value = line.partition(":")
            count = number(value.strip("{ "), where) if key.strip() == "n_points" else count
        elif words := line.strip("{}").split():
            if len(words) != 2:
                raise InputError(f"{where}: expected x and y, and found {line!r:.60}.")
            points.append((number(words[0], where) - 1, number(words[1], where) - 1))
    if count not in (None, len(points)):
        raise InputError(f"{path} announces {count:g} points, and {len(points)} follow.")
    return tuple(points)


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    entries: dict[object, Entry] = {}
    for path in files:
        # Further faces in photo.jpg are photo_1.pts, photo_2.pts and so on.
        photo = re.sub(r"_\d+$", "", str(path.with_suffix("")))
        entry = source.entry_beside(path, photo, objects=[])
        entry = entries.setdefault((entry.image or path, entry.split), entry)
        entry.objects.append(Object(points=_points(path)))
    yield from entries.values()


FORMAT = Format("pts", ("points",), "an iBUG .pts file per image", lambda s: s.files(".pts"), read)
