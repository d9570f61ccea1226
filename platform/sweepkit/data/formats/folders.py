"""A folder per class, with or without a level for the splits."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .base import Format
from .entry import Blob, Entry, split_named
from .source import Source

Folders = tuple[str, ...]


def _meanings(folders: set[Folders]) -> dict[Folders, tuple[str | None, str]]:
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
    meanings = _meanings(folders) or {(): (None, source.root.name)}
    for path, folder in layout.items():
        if folder in meanings:
            split, label = meanings[folder]
            yield Entry(source.name(path), image=Blob(path), label=label, split=split)
        else:  # competitions come with a test folder that has no classes
            source.skip(source.name(path), "no label: it is in no class folder", bool(folder))


FORMAT = Format("folders", ("classes",), "a folder of images per class", find, read)
