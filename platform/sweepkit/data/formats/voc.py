"""Pascal VOC: an XML file per image, and perhaps lists of the splits in ImageSets."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sweepkit.errors import InputError
from sweepkit.sample import Object

from .base import Format
from .entry import Entry, split_named
from .source import Source
from .text import declared_size, head, lines, number, read_xml
from .tree import PICTURES, plain, suffix

_ROOT = re.compile(r"<annotation[\s>/]")


def find(source: Source) -> list[Path]:
    return [path for path in source.files(".xml") if _ROOT.search(head(path, 2048))]


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    lists = {folder: _image_sets(source, folder) for folder in {path.parent for path in files}}
    for path in files:
        root = read_xml(path)
        objects = []
        for index, item in enumerate(root.iterfind("object"), 1):
            where = f"{path}, object {index}"
            if (corners := item.find("bndbox")) is None:
                raise InputError(f"{where} has no <bndbox>.")
            x1, y1, x2, y2 = (
                number(corners.findtext(name), f"{where}, <{name}>")
                for name in ("xmin", "ymin", "xmax", "ymax")
            )
            objects.append(
                Object(plain(item.findtext("name", "").strip()) or None, (x1, y1, x2, y2))
            )
        size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
        entry = source.entry_beside(path, root.findtext("filename", ""), objects=objects, size=size)
        for split in lists[path.parent].get(plain(path.stem), [entry.split]):
            yield replace(entry, split=split)


def _image_sets(source: Source, annotations: Path) -> dict[str, list[str | None]]:
    """The splits that list each name. `trainval` counts for the names that are in no other."""
    splits: dict[str, list[str | None]] = defaultdict(list)
    sets = annotations.parent / "ImageSets"
    if source.is_file or not source.watch(sets).is_dir():
        return splits
    folder = sets / "Main" if (sets / "Main").is_dir() else sets
    for name in ("train", "val", "valid", "validation", "test", "trainval"):
        if (path := folder / f"{name}.txt").is_file():
            for _, line in lines(path):
                stem = plain(line)
                stem = stem.replace("\\", "/").rpartition("/")[2]
                stem = stem.rpartition(".")[0] if suffix(stem) in PICTURES else stem
                if name != "trainval" or stem not in splits:
                    splits[stem].append(split_named(name))
    return splits


FORMAT = Format("voc", ("boxes",), "Pascal VOC, an XML file per image", find, read)
