"""dlib's imglab XML: many images, each with boxes that may hold numbered parts."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from sweepkit.errors import InputError
from sweepkit.sample import Object, Point

from .base import Format
from .entry import Entry
from .source import Source
from .text import declared_size, head, number, read_xml


def find(source: Source) -> list[Path]:
    """Files of boxes alone often lie beside files of the same boxes with points."""
    starts = {path: head(path, 65536) for path in source.files(".xml")}
    files = [path for path, start in starts.items() if re.search(r"<dataset[\s>]", start)]
    wanted = [path for path in files if ("<part" in starts[path]) == (source.labels == "points")]
    return wanted or files


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    roots = {path: read_xml(path) for path in files}
    names = {_key(part.get("name", "")) for root in roots.values() for part in root.iter("part")}
    order = sorted(names, key=lambda name: (len(name) * name.isdigit(), name))
    for path, root in roots.items():
        for image in root.iter("image"):
            name = image.get("file", "")
            objects = []
            for index, box in enumerate(image.iterfind("box"), 1):
                if box.get("ignore", "0") != "0":
                    source.repairs["boxes left out for being marked to ignore"] += 1
                    continue
                where = f"{path}, {name}, box {index}"
                x, y, width, height = (
                    number(box.get(key), f"{where}, {key}")
                    for key in ("left", "top", "width", "height")
                )
                points = _points(box, order, where) if source.labels == "points" else ()
                label = box.findtext("label", "").strip() or None
                objects.append(Object(label, (x, y, x + width, y + height), points))
            size = declared_size(image.get("width"), image.get("height"))
            yield source.entry(name, path, objects=objects, size=size)


def _key(name: str) -> str:
    """The parts "7" and "07" are one point."""
    return (name.lstrip("0") or "0") if name.isdigit() else name


def _points(box: Element, order: list[str], where: str) -> tuple[Point | None, ...]:
    found: dict[str, Point] = {}
    for part in box.iterfind("part"):
        name = part.get("name", "")
        if _key(name) in found:
            raise InputError(f"{where} has two parts named {name!r}.")
        x, y = (number(part.get(axis), f"{where}, part {name}, {axis}") for axis in "xy")
        found[_key(name)] = (x, y)
    return tuple(found.get(name) for name in order)


FORMAT = Format("dlib", ("boxes", "points"), "dlib's imglab XML", find, read)
