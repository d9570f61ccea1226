"""A folder per class, with or without a level for the splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from sweepkit.errors import InputError

from .base import Format
from .entry import Blob, Entry, split_named
from .source import Source

Folders = tuple[str, ...]
Meanings = dict[Folders, tuple[str | None, str]]  # a folder's split and class
# A folder named for when its photos came: week1, Batch 03, 2024-05, 2024-W07.
_PERIOD = re.compile(
    r"(week|wk|kw|cw|w|month|day|batch|round)[\W_]*\d+|(19|20)\d\d([\W_]*w?\d\d?){0,2}",
    re.IGNORECASE,
)


def _meanings(folders: set[Folders]) -> Meanings:
    """The split and the class of each folder that has a class."""
    depth = 0  # archives unpack into a folder of their own
    while len({each[: depth + 1] for each in folders if len(each) > depth}) == 1 and any(
        len(each) > depth + 1 for each in folders
    ):
        depth += 1
    inner = {each: each[depth:] for each in folders if len(each) > depth}
    tops: dict[str, list[Folders]] = defaultdict(list)
    for parts in inner.values():
        tops[parts[0]].append(parts[1:])
    # A folder named "train" with only images in it may be a class, next to "car".
    splits = {top: split_named(top) for top, below in tops.items() if any(below)}
    named = {split_named(top) for top in tops}
    if None not in named and len(named) > 1 and not any(splits.values()):
        return {}
    if not (any(splits.values()) and len(named - {None}) > 1):
        by_class = all(len(parts) > 1 and split_named(parts[1]) for parts in inner.values())
        return {
            each: (split_named(parts[1]) if by_class else None, parts[0])
            for each, parts in inner.items()
        }
    meanings = {}
    for each, (top, *rest) in inner.items():
        if len(rest) > 1 and len({below[:1] for below in tops[top]}) == 1:
            wraps = rest[0] == top or rest[0].lower() == "images"
            rest = rest[1:] if wraps else rest
        if rest:
            meanings[each] = (split_named(top), rest[0])
    return meanings


def _by_period(source: Source, meanings: Meanings) -> Meanings:
    """Classes that each hold the same folders may be weeks that each hold the classes."""
    below: dict[str, dict[Folders, Folders]] = defaultdict(dict)
    for folder, (_, label) in meanings.items():
        below[label][folder] = folder[folder.index(label) + 1 :]
    inner = {top: _meanings(set(each.values())) for top, each in below.items()}
    names = [{label for _, label in each.values()} for each in inner.values()]
    counts = Counter(name for each in names for name in each if not split_named(name))
    shared = sorted(name for name, count in counts.items() if count > len(names) / 2)
    if len(names) < 2 or not all(names) or len(counts) < 2 or source.data.format == "folders":
        return meanings
    if all(map(_PERIOD.fullmatch, shared)) and shared:  # cat/week1
        return meanings
    tops = sorted(below)
    if shared and all(map(_PERIOD.fullmatch, tops)):
        source.notes.append(
            f"The classes are the folders inside {tops[0]}, {tops[1]} and the like."
        )
        return {
            folder: (meanings[folder][0] or inner[top][rest][0], inner[top][rest][1])
            for top, each in below.items()
            for folder, rest in each.items()
            if rest in inner[top]
        }
    if len(shared) < max(2, len(counts) / 2):
        return meanings
    paths = ",".join(str(source.root.joinpath(*_up_to(below[top], top))) for top in tops[:2])
    raise InputError(
        f"{source.path}: {tops[0]} and {tops[1]} hold folders of the same names, such as "
        f"{shared[0]} and {shared[1]}. If those are the classes, list their parents, as in "
        f"'data.source=[{paths}]'. If {tops[0]} and {tops[1]} are, add data.format=folders."
    )


def _up_to(folders: Iterable[Folders], name: str) -> Folders:
    first = next(iter(folders))
    return first[: first.index(name) + 1]


def _layout(source: Source) -> dict[str, Folders]:
    return {path: tuple(source.name(path).split("/")[:-1]) for path in source.images(source.root)}


def find(source: Source) -> list[Path]:
    if source.is_file or source.data.images:
        return []
    folders = set(_layout(source).values())
    return [source.root] if folders == {()} or _meanings(folders) else []


def read(source: Source, _: list[Path]) -> Iterator[Entry]:
    layout = _layout(source)
    folders = set(layout.values())
    meanings = _by_period(source, _meanings(folders)) or {(): (None, source.root.name)}
    for path, folder in layout.items():
        if folder in meanings:
            split, label = meanings[folder]
            yield Entry(source.name(path), image=Blob(path), label=label, split=split)
        else:  # competitions come with a test folder that has no classes
            source.skip(source.name(path), "no label: it is in no class folder", bool(folder))


FORMAT = Format("folders", ("classes",), "a folder of images per class", find, read)
