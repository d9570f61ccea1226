"""YOLO: a text file per image, of rows `class cx cy w h` or `class x y x y ...` in fractions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from sweepkit.errors import InputError
from sweepkit.sample import Box, Object

from .base import Format
from .entry import Entry, split_named
from .source import Source
from .text import head, lines, number, read_text
from .tree import PICTURES, plain, suffix

_ROW = re.compile(r"\s*(#.*\s*)*\d+(\.0*)?([ \t]+-?[\d.,]+(e[-+]?\d+)?){4}", re.IGNORECASE)
_NAME_FILES = ("classes.txt", "labels.txt", "names.txt", "classes.names", "obj.names")
_MAX_YAML = 2**22


def _descriptions(files: list[Path]) -> list[Path]:
    return [path for path in files if re.search(r"^\W*names\W*:", head(path), re.MULTILINE)]


def _texts(source: Source) -> list[Path]:
    if source.is_file and _descriptions(source.files(".yaml", ".yml")):
        return [Path(path) for path in source.listing(source.root) if suffix(path) == ".txt"]
    return source.files(".txt")


def find(source: Source) -> list[Path]:
    texts = [path for path in _texts(source) if path.name not in _NAME_FILES]
    fitting = {path for path in texts if _ROW.match(head(path, 512))}
    folders = {path.parent for path in fitting}
    folders |= {path.parent for path in texts if folders and "labels" in path.parts[-3:-1]}
    # An empty file is an image without objects, and a faulty one is to be reported.
    return [
        path
        for path in texts
        if path in fitting
        or (path.parent in folders and source.locate(str(path.with_suffix("")), path))
    ]


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    near = _files_near(source, files)
    described = _descriptions(source.files(".yaml", ".yml")) or _descriptions(
        [path for path in near if suffix(path.name) in (".yaml", ".yml")]
    )
    if len(described) > 1:
        raise InputError(
            f"{described[0]} and {described[1]} both describe YOLO data. "
            "Set data.source to the one that is meant."
        )
    description = _description(described[0]) if described else {}
    names = _names(description, described[0]) if described else _listed_names(near)
    if not names:
        source.notes.append(
            "No data.yaml or classes.txt was found, so classes are named by number."
        )
    splits = _splits(source, description, described[0].parent if described else source.root, near)
    for path in files:
        objects = [
            _object(line.split(), names, where, "kpt_shape" in description)
            for where, line in lines(path)
        ]
        entry = source.entry_beside(path, objects=objects, fractions=True)
        image = Path(entry.image.path) if entry.image else path
        stated = next((splits[each] for each in (image, *image.parents) if each in splits), None)
        for split in stated or [entry.split]:
            yield replace(entry, split=split)


def _object(words: list[str], names: dict[int, str], where: str, pose: bool) -> Object:
    index, *values = (number(word, where) for word in words)
    if pose or len(values) == 5:  # key points, or a confidence, after the box
        values = values[:4]
    if len(values) < 4 or len(values) % 2 or index < 0 or index % 1:
        raise InputError(f"{where}: expected a class number, and then cx cy w h or a polygon.")
    if (largest := max(map(abs, values))) > 2:
        raise InputError(
            f"{where}: YOLO coordinates are fractions of the image's size, and {largest:g} is "
            "not. Divide them by the width and the height."
        )
    if names and index not in names:
        raise InputError(f"{where}: class {index:g} is not among the {len(names)} class names.")
    box: Box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    if len(values) == 4:
        x, y, width, height = values
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Object(names.get(int(index), str(int(index))), box)


def _files_near(source: Source, files: list[Path]) -> list[Path]:
    """The files in the labels' folders and above, up to the data set's top."""
    top = source.root
    if "labels" in top.parts[-2:]:
        top = top.parent if top.name == "labels" else top.parent.parent
    top = top.parent if split_named(top.name) else top
    folders = {
        each for folder in {path.parent for path in files} for each in (folder, *folder.parents)
    }
    found = []
    for folder in sorted(each for each in folders if each.is_relative_to(top)):
        if folder.is_relative_to(source.root):
            found += [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
        else:  # outside the source, only the usual names are looked for
            usual = (
                source.watch(folder / name) for name in ("data.yaml", "dataset.yaml", *_NAME_FILES)
            )
            found += [path for path in usual if path.is_file()]
    return found


def _description(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_YAML:
        raise InputError(f"{path} is over {_MAX_YAML:,} bytes, which is too large for a data.yaml.")
    try:
        # Every value stays text, so that the classes "no" and "007" keep their names.
        found = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    return found if isinstance(found, dict) else {}


def _names(description: dict[str, Any], path: Path) -> dict[int, str]:
    names = description.get("names")
    names = {str(i): name for i, name in enumerate(names)} if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(
        key.isdecimal() and isinstance(name, str) for key, name in names.items()
    ):
        raise InputError(f"{path}: `names` must be a list of names, or a map from number to name.")
    return {int(key): plain(name) for key, name in names.items()}


def _listed_names(near: list[Path]) -> dict[int, str]:
    files = [p for p in near if p.name in _NAME_FILES or suffix(p.name) in (".names", ".labels")]
    lists = [[plain(line.strip()) for line in read_text(p).strip().split("\n")] for p in files]
    if other := next((p for p, names in zip(files, lists, strict=True) if names != lists[0]), None):
        raise InputError(f"{files[0]} and {other} list different class names. Keep one of them.")
    return dict(enumerate(lists[0])) if lists else {}


def _splits(
    source: Source, description: dict[str, Any], top: Path, near: list[Path]
) -> dict[Path, list[str | None]]:
    """The splits of folders and images, from data.yaml or from Darknet's lists of images."""
    stated = [
        (split, value)
        for key, values in description.items()
        if (split := split_named(key))
        for value in (values if isinstance(values, list) else [values])
        if isinstance(value, str) and 0 < len(value) < 256
    ] or [
        (split, str(path.relative_to(top)))
        for path in near
        if suffix(path.name) == ".txt" and path.is_relative_to(top)
        if (split := split_named(path.name))
        if suffix(head(path).strip().partition("\n")[0].strip()) in PICTURES
    ]
    splits: dict[Path, list[str | None]] = defaultdict(list)
    home = description.get("path")
    for split, value in stated:
        # The paths are often those of another machine, so their longest tail that exists counts.
        parts = [part for part in re.split(r"[/\\]", value) if part not in ("", ".", "..")]
        base = [top, top / Path(home if isinstance(home, str) else "").name[:255]]
        tails = (each.joinpath(*parts[at:]) for at in range(len(parts)) for each in base)
        if (path := next((each for each in tails if each.exists()), None)) is None:
            continue
        if path.is_dir():
            # Templates name the training images for validation too, which is no split.
            splits[path] = splits[path] or [split]
            continue
        for _, name in lines(source.watch(path)):
            if found := source.locate(name, path, split):
                splits[Path(found)].append(split)
    return splits


FORMAT = Format("yolo", ("boxes",), "YOLO, a text file per image", find, read)
