"""COCO JSON, with boxes or key points."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweepkit.errors import InputError
from sweepkit.sample import Box, Object, Point

from .base import Format
from .entry import Entry
from .source import Source
from .text import declared_size, head, number, read_json
from .tree import plain

_KEY = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')


def find(source: Source) -> list[Path]:
    files = [path for path in source.files(".json") if _KEY.search(head(path, 2**20))]
    if source.is_file:
        return files or source.files(".json")
    # The publisher's folder has instances_*, person_keypoints_* and captions_* side by side.
    word = "keypoints" if source.labels == "points" else "instances"
    return [path for path in files if word in path.name] or files


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    for path in files:
        content = read_json(path)
        images = _records(content, "images", ("id", "file_name"), path)
        if "annotations" not in content and len(files) > 1:
            source.notes.append(f"{source.name(path)} has no annotations, and was left out.")
            continue
        categories = _records({"categories": []} | content, "categories", ("id", "name"), path)
        names = {_id(each["id"]): plain(str(each["name"]).strip()) for each in categories}
        ids = {_id(image["id"]) for image in images}
        if len(ids) < len(images):
            raise InputError(f"{path}: two images have the same id, so their labels are mixed up.")
        objects, crowded = defaultdict(list), 0
        for index, item in enumerate(_records(content, "annotations", ("image_id",), path), 1):
            where = f"{path}, annotation {index}"
            if _id(item["image_id"]) not in ids:
                source.repairs["annotations dropped for naming no listed image"] += 1
            elif item.get("iscrowd") in (1, "1"):
                crowded += 1
            else:
                objects[_id(item["image_id"])].append(_object(item, names, where, source.labels))
        if crowded:
            source.repairs["crowd regions left out"] += crowded
        for image in images:
            size = declared_size(image.get("width"), image.get("height"))
            found = objects[_id(image["id"])]
            yield source.entry(str(image["file_name"]), path, objects=found, size=size)


def _id(value: Any) -> str:
    """Exporters mix 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _records(content: Any, key: str, needed: tuple[str, ...], path: Path) -> list[dict[str, Any]]:
    records = content.get(key) if isinstance(content, dict) else None
    if not isinstance(records, list):
        raise InputError(f'{path} is no COCO file: it has no list "{key}".')
    for index, record in enumerate(records, 1):
        for name in needed:
            if not isinstance(record, dict) or record.get(name) is None:
                raise InputError(f'{path}: item {index} of "{key}" has no "{name}".')
    return records


def _numbers(values: Any, step: int, where: str) -> list[float]:
    if not isinstance(values, list) or len(values) % step:
        raise InputError(f"{where} must be a list of numbers in groups of {step}.")
    return [number(value, where) for value in values]


def _object(item: dict[str, Any], names: dict[str, str], where: str, labels: str) -> Object:
    category = item.get("category_id")
    if names and _id(category) not in names:
        raise InputError(f'{where}: category_id {category!r:.40} is not in "categories".')
    label = names.get(_id(category), None if category is None else _id(category))
    box: Box | None = None
    if item.get("bbox"):
        x, y, width, height, *_ = _numbers(item["bbox"], 4, f"{where}, bbox")
        box = (x, y, x + max(width, 0), y + max(height, 0))
    elif isinstance(polygons := item.get("segmentation"), list) and any(polygons):
        flat = [x for each in polygons for x in _numbers(each, 2, f"{where}, segmentation")]
        box = (min(flat[::2]), min(flat[1::2]), max(flat[::2]), max(flat[1::2]))
    elif labels == "boxes":
        raise InputError(f'{where} has no "bbox".')
    points: tuple[Point | None, ...] = ()
    if labels == "points":  # visibility 0 is not labelled; 1 is hidden, but its place is known
        values = _numbers(item.get("keypoints") or [], 3, f"{where}, keypoints")
        triples = zip(values[::3], values[1::3], values[2::3], strict=True)
        points = tuple((x, y) if seen > 0 else None for x, y, seen in triples)
    return Object(label, box, points)


FORMAT = Format("coco", ("boxes", "points"), "COCO JSON", find, read)
