"""What a label format implements."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from sweepkit.sample import LabelKind

from .entry import Entry
from .source import Source


@dataclass(frozen=True)
class Format:
    """`find` picks the source's files that are in this format, and `read` reads them."""

    name: str
    kinds: tuple[LabelKind, ...]
    expects: str  # shown to the user when nothing was recognised
    find: Callable[[Source], list[Path]]
    read: Callable[[Source, list[Path]], Iterable[Entry]]
