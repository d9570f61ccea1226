"""WebDataset tars. They are read in place: no member is extracted, and none is unpickled."""

import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweepkit.errors import InputError
from sweepkit.sample import Object

from .base import Format
from .cells import class_name
from .entry import Blob, Entry, split_of
from .source import Source
from .text import declared_size, number, parse_json
from .tree import PICTURES, plain, suffix

MAX_LABEL_BYTES = 2**24
_CLASS_KEYS = ("label", "class", "cls", "category")


def find(source: Source) -> list[Path]:
    if not source.is_file and source.images(source.root)[1:]:
        return []  # an archive beside the images that were unpacked from it
    packed = [
        path
        for path in source.files(".gz", ".tgz")
        if ".tar." in path.name or path.suffix == ".tgz"
    ]
    return source.files(".tar") or packed


def read(source: Source, files: list[Path]) -> Iterator[Entry]:
    for path in files:
        origin = source.name(path)
        for key, parts in _samples(path).items():
            name = f"{origin}/{key}"
            image = next(
                (blob for end, blob in parts.items() if suffix(f".{end}") in PICTURES), None
            )
            labels = _labels(parts, source.labels, f"{path}, {key}")
            if labels is not None:
                yield Entry(name, origin, image, split=split_of(origin.split("/")), **labels)
            elif image:
                source.skip(name, "no label: a sample needs a .cls or .json member")


def _samples(path: Path) -> dict[str, dict[str, Blob]]:
    """The members of each sample by their ending. A key ends at the first dot of a file's name."""
    samples: dict[str, dict[str, Blob]] = defaultdict(dict)
    try:
        with tarfile.open(path, "r:") as tar:
            for member in tar:
                folder, slash, name = plain(member.name).removeprefix("./").rpartition("/")
                stem, _, ending = name.partition(".")
                if member.isreg() and not member.issparse() and stem and "__MACOSX" not in folder:
                    parts = samples[folder + slash + stem]
                    if ending.lower() in parts:
                        raise InputError(f"{path} has two members named {member.name}.")
                    parts[ending.lower()] = Blob(str(path), member.offset_data, member.size)
    except (tarfile.TarError, OSError) as error:
        raise InputError(
            f"{path} is no plain, complete tar file ({error}). If it is compressed, unpack it."
        ) from None
    return samples


def _text(blob: Blob, where: str) -> str:
    if blob.size > MAX_LABEL_BYTES:
        raise InputError(f"{where}: its label is over {MAX_LABEL_BYTES:,} bytes.")
    try:
        return blob.read().decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InputError(f"{where}: its label is not UTF-8 text.") from None


def _labels(parts: dict[str, Blob], kind: str, where: str) -> dict[str, Any] | None:
    """A class from .cls, .json or .txt; objects from a .json like those that we write."""
    stated = parse_json(_text(parts["json"], where), where) if "json" in parts else {}
    stated = stated if isinstance(stated, dict) else {"label": stated}
    if kind == "classes":
        found = [_text(parts[end], where) for end in ("cls", "class", "label") if end in parts]
        found += [
            str(stated[k]) for k in _CLASS_KEYS if isinstance(stated.get(k), str | int | float)
        ]
        found += [_text(parts["txt"], where)] if "txt" in parts else []
        return {"label": class_name(plain(found[0]))} if found and found[0] else None
    try:
        if "objects" in stated:
            items = stated["objects"]
        elif "boxes" in stated:
            names = stated.get("labels") or [None] * len(stated["boxes"])
            items = [{"box": a, "label": b} for a, b in zip(stated["boxes"], names, strict=True)]
        elif "points" in stated:
            items = [{"points": stated["points"], "box": stated.get("box")}]
        else:
            return None
        objects = [_object(item, where) for item in items]
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            f"{where}.json: a box must be [x1, y1, x2, y2] with one label, and a point [x, y]."
        ) from None
    return {"objects": objects, "size": declared_size(stated.get("width"), stated.get("height"))}


def _object(item: dict[str, Any], where: str) -> Object:
    def pair(values: Any) -> tuple[float, float]:
        x, y = values
        return number(x, where), number(y, where)

    label, box = item.get("label"), item.get("box")
    return Object(
        None if label is None else plain(str(label)),
        (*pair(box[:2]), *pair(box[2:])) if box else None,
        tuple(pair(point) if point else None for point in item.get("points") or ()),
    )


FORMAT = Format("webdataset", ("classes", "boxes", "points"), "WebDataset tars", find, read)
