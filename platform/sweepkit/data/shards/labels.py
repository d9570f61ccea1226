"""From an entry and its picture to a sample: coordinates made upright, boxes repaired."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sweepkit.data.formats.entry import Entry
from sweepkit.data.shards.images import Picture
from sweepkit.errors import InputError
from sweepkit.sample import Box, LabelKind, Object, Point, Sample

# EXIF orientation -> whether x and y swap, and then whether each runs backwards.
_TURNS = {
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_SWAPPED = "boxes whose corners were in the wrong order"
_OUTSIDE = "boxes dropped for lying outside their image"


def _same_shape(first: Sequence[float], second: Sequence[float]) -> bool:
    return math.isclose(first[0] / first[1], second[0] / second[1], rel_tol=0.02)


def upright(entry: Entry, picture: Picture, repairs: Counter[str]) -> list[Object] | None:
    """The objects in pixels of the upright picture; None if they were made for another picture.

    Labels are taken to be upright, unless the size that they declare is that of the stored pixels.
    """
    size = (picture.width, picture.height)
    frame = entry.size if entry.size and min(entry.size) > 0 else size
    swap = flip_x = flip_y = False
    if frame != size and entry.objects:
        stored = size[::-1] if picture.orientation in _TURNS else None
        if stored and (frame == stored or not _same_shape(frame, size)):
            if not _same_shape(frame, stored):
                return None
            swap, flip_x, flip_y = _TURNS[picture.orientation]
            repairs["images whose labels were turned with their EXIF orientation"] += 1
        elif not entry.fractions:
            if not _same_shape(frame, size):
                return None
            repairs["images whose labels were scaled from the size that they declare"] += 1
    width, height = (1, 1) if entry.fractions else frame

    def move(x: float, y: float) -> Point:
        x, y = (y / height, x / width) if swap else (x / width, y / height)
        x, y = (1 - x if flip_x else x) * size[0], (1 - y if flip_y else y) * size[1]
        # Fractions are written with about six digits; what lies below is rounding noise.
        return round(x, 2) + 0.0, round(y, 2) + 0.0

    def move_box(box: Box) -> Box:
        if box[2] < box[0] or box[3] < box[1]:
            repairs[_SWAPPED] += 1
        (x1, y1), (x2, y2) = move(*box[:2]), move(*box[2:])
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)

    return [
        Object(
            item.label,
            move_box(item.box) if item.box else None,
            tuple(move(*point) if point else None for point in item.points),
        )
        for item in entry.objects
    ]


def make_sample(
    entry: Entry, picture: Picture, labels: LabelKind, repairs: Counter[str]
) -> Sample | str:
    """The sample, or why there is none."""
    size = (picture.width, picture.height)
    if labels == "classes":
        return Sample(entry.file, *size, label=entry.label)
    objects = upright(entry, picture, repairs)
    if objects is None:
        assert entry.size is not None
        declared = "x".join(f"{side:g}" for side in entry.size)
        return f"{entry.origin} declares {declared} pixels, and the image has {size[0]}x{size[1]}"
    if labels == "points":
        objects = [
            Object(item.label, item.box if item.box and _has_area(item.box) else None, item.points)
            for item in objects
            if any(item.points)
        ]
        return Sample(entry.file, *size, objects=tuple(objects)) if objects else "no points"
    return Sample(entry.file, *size, objects=tuple(_clipped(objects, size, repairs)))


def _has_area(box: Box) -> bool:
    return box[2] > box[0] and box[3] > box[1]


def _clipped(objects: list[Object], size: tuple[int, int], repairs: Counter[str]) -> list[Object]:
    kept = []
    for item in objects:
        if item.box is None:
            continue
        x1, y1, x2, y2 = (
            min(max(value, 0.0), float(side))
            for value, side in zip(item.box, size * 2, strict=True)
        )
        box = (x1, y1, x2, y2)
        if not _has_area(item.box):
            repairs["boxes dropped for having no area"] += 1
        elif not _has_area(box):
            repairs[_OUTSIDE] += 1
        else:
            if box != item.box:
                repairs["boxes clipped to their image"] += 1
            kept.append(Object(item.label or "object", box))
    if repeated := len(kept) - len(set(kept)):
        repairs["boxes dropped for being listed twice"] += repeated
    return list(dict.fromkeys(kept))


def check_box_faults(entries: Sequence[Entry], repairs: Counter[str]) -> None:
    """A few odd boxes are slips. Many mean that the numbers are not what they are taken for."""
    total = sum(len(entry.objects) for entry in entries)
    faulty = repairs[_SWAPPED] + repairs[_OUTSIDE]
    if faulty > max(3, total / 4):
        raise InputError(
            f"{entries[0].origin}: of the source's {total} boxes, {repairs[_SWAPPED]} end before "
            f"they start and {repairs[_OUTSIDE]} lie outside their image. Check that the numbers "
            "are in the format's order (corners are x1 y1 x2 y2, not x y width height), and that "
            "the images were not resized after labelling."
        )


def unify_classes(entries: Sequence[Entry], notes: list[str]) -> None:
    """Give "Cat", "cat" and "cat." the commonest of their spellings.

    The shortest names keep their capitals, which tell letters and genotypes apart.
    """
    tally = Counter(e.label for e in entries) + Counter(o.label for e in entries for o in e.objects)
    usual: dict[str, str] = {}
    renamed: dict[str | None, str] = {}
    for name in sorted(filter(None, tally), key=lambda name: -tally[name]):
        key = " ".join(unicodedata.normalize("NFKC", name).rstrip(".").split())
        if usual.setdefault(key := key.casefold() if len(key) > 2 else name, name) != name:
            renamed[name] = usual[key]
            notes.append(f"The class {name!r} was read as {usual[key]!r}.")
    for entry in entries if renamed else ():
        entry.label = renamed.get(entry.label, entry.label)
        entry.objects = [replace(o, label=renamed.get(o.label, o.label)) for o in entry.objects]


def check_point_counts(entries: Sequence[Entry]) -> None:
    """A model has one output per point, so every object needs the same number of them."""
    counts = [(len(o.points), entry) for entry in entries for o in entry.objects if any(o.points)]
    tally = Counter(count for count, _ in counts)
    if len(tally) > 1:
        usual = tally.most_common(1)[0][0]
        count, entry = next(pair for pair in counts if pair[0] != usual)
        raise InputError(
            f"{entry.origin}: an object in {entry.file} has {count} points, and most have {usual}. "
            "Every object needs the same points in the same order; correct or remove this one."
        )
