"""What a label format yields, and the splits that names speak of."""

import errno
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sweepkit.sample import Cell, Object

MAX_BYTES = 2**30  # of any one file: twice the labels of COCO's training set


class Blob(NamedTuple):
    """Where an image's bytes are: a whole file, or a range of one."""

    path: str
    offset: int = 0
    size: int = -1

    def read(self) -> bytes:
        with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
            size = file.seek(0, 2) if self.size < 0 else self.size
            if size > MAX_BYTES:
                raise OSError(errno.EFBIG, f"the file is over {MAX_BYTES:,} bytes")
            file.seek(self.offset)
            return file.read(size)


@dataclass(slots=True)
class Entry:
    """A sample as its label file states it, before its image has been opened."""

    file: str
    origin: str = ""  # the label file that it came from
    image: Blob | None = None  # None for a table's row, and for an image that was not found
    label: str | None = None
    objects: list[Object] = field(default_factory=list)
    row: dict[str, Cell] = field(default_factory=dict)
    split: str | None = None
    group: str | None = None
    size: tuple[float, float] | None = None  # the width and height that the labels declare
    fractions: bool = False  # coordinates are fractions of the size rather than pixels


_SPLIT_WORDS = {
    "train": re.compile(r"train(ing|val)?(set|data)?"),
    "val": re.compile(r"(val|valid|validation)(set|data)?"),
    "test": re.compile(r"test(ing)?(set|data)?"),
}


@functools.lru_cache(maxsize=4096)
def split_named(name: str) -> str | None:
    """The one split that a name such as `instances_val2017` or `TrainLabels` speaks of."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    found = {split for split, rule in _SPLIT_WORDS.items() if any(map(rule.fullmatch, words))}
    return found.pop() if len(found) == 1 else None


def split_of(parts: Iterable[str]) -> str | None:
    """The split that the innermost of a path's parts names."""
    return next(filter(None, map(split_named, reversed(list(parts)))), None)
