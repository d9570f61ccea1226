"""Recognise a source's format, and read it."""

import copy
from collections import defaultdict
from pathlib import Path

from sweepkit.errors import InputError, suggest

from . import asf, coco, corners, dlib, folders, pts, sheets, table, tars, voc, yolo
from .base import Format
from .entry import Entry, split_of
from .source import NO_IMAGE, Source

# Where two formats hold the same labels, the first one here is read.
FORMATS: dict[str, Format] = {
    module.FORMAT.name: module.FORMAT
    for module in (voc, coco, dlib, sheets, yolo, corners, asf, pts, folders, tars, table)
}


def read_source(source: Source) -> tuple[str, list[Entry]]:
    """The format's name and its entries. The rest goes to `source.skipped`."""
    readings = []
    for each, files in _recognise(source):
        attempt = copy.copy(source)  # shares the listings, and keeps its own findings
        attempt.skipped, attempt.notes, attempt.repairs = [], [], source.repairs.copy()
        readings.append((each.name, _merge(list(each.read(attempt, files))), attempt))
    if len(readings) > 1:
        # Images that merely lie in one folder do not rival a label file.
        readings = [each for each in readings if not _is_one_folder(*each[:2])] or readings
    name, entries, attempt = max(readings, key=lambda each: len({e.split for e in each[1]}))
    for other, rivals, _ in readings:
        if other != name and (file := _difference(entries, rivals)):
            raise InputError(
                f"{source.path} has labels in two formats, {name} and {other}, which differ "
                f"(for one, on {file}). Choose with data.format={name} or data.format={other}."
            )
    vars(source).update(vars(attempt))
    if source.labels == "table":
        return name, entries
    entries = _with_images(source, entries)
    _split_by_image_folder(entries)
    return name, entries


def _recognise(source: Source) -> list[tuple[Format, list[Path]]]:
    usable = {name: each for name, each in FORMATS.items() if source.labels in each.kinds}
    if wanted := source.data.format:
        if wanted not in usable:
            raise InputError(
                f"data.format={wanted} is not a format for {source.labels}. "
                + suggest(wanted, usable)
            )
        usable = {wanted: usable[wanted]}
    if found := [(each, files) for each in usable.values() if (files := each.find(source))]:
        return found
    known = "".join(f"\n  {name}: {each.expects}" for name, each in usable.items())
    raise InputError(f"{source.path}: found no {source.labels} in a known format. Expected:{known}")


def _is_one_folder(name: str, entries: list[Entry]) -> bool:
    return name == "folders" and len({entry.label for entry in entries}) < 2


def _same_labels(first: Entry, second: Entry) -> bool:
    if first.label != second.label or len(first.objects) != len(second.objects):
        return False
    if first.fractions != second.fractions:  # not comparable until the image is opened
        return True
    scale = 1000 if first.fractions else 1

    def numbers(entry: Entry) -> list[float]:
        rows = [
            [x for point in item.points if point for x in point] or list(item.box or ())
            for item in entry.objects
        ]
        return [x * scale for row in sorted(rows) for x in row]

    names = [sorted(item.label or "" for item in entry.objects) for entry in (first, second)]
    ours, theirs = numbers(first), numbers(second)
    return (
        (names[0] == names[1] or not all(map(any, names)))
        and len(ours) == len(theirs)
        and all(abs(a - b) <= 1 for a, b in zip(ours, theirs, strict=True))
    )


def _difference(first: list[Entry], second: list[Entry]) -> str | None:
    """A file that two readings label differently. Some formats cannot state an empty image."""
    ours, theirs = (
        {entry.file: entry for entry in entries if entry.image and (entry.label or entry.objects)}
        for entries in (first, second)
    )
    odd = ours.keys() ^ theirs.keys()
    return min(odd or (f for f in ours if not _same_labels(ours[f], theirs[f])), default=None)


def _merge(entries: list[Entry]) -> list[Entry]:
    """One entry per image and split. A file of all labels often lies beside those of the splits."""
    in_a_split = {entry.image for entry in entries if entry.split}
    kept: dict[object, Entry] = {}
    for index, entry in enumerate(entries):
        if entry.image and not entry.split and entry.image in in_a_split:
            continue
        first = kept.setdefault((entry.image, entry.split) if entry.image else index, entry)
        if first is not entry and not _same_labels(first, entry):
            places = " and ".join(dict.fromkeys((first.origin, entry.origin)))
            raise InputError(
                f"{entry.file} is labelled twice, differently, in {places}. Remove one of the "
                "labels, or set data.source to the one label file that is meant."
            )
    return list(kept.values())


def _with_images(source: Source, entries: list[Entry]) -> list[Entry]:
    """The entries whose image exists. Lists those without one, and images without a label."""
    for entry in entries:
        if entry.image is None:
            source.skip(entry.file, f"{NO_IMAGE} in {entry.origin}")
    found = [entry for entry in entries if entry.image]
    used = {entry.image.path for entry in found if entry.image}
    used_folders = {entry.file.rpartition("/")[0] for entry in found}
    known = {each["file"] for each in source.skipped} | {entry.file for entry in found}
    for path in source.searched_images():
        if path not in used and (name := source.name(path)) not in known:
            among_labelled = name.rpartition("/")[0] in used_folders
            # One label file may well cover a part of a folder, such as its test images.
            if among_labelled or not source.is_file:
                source.skip(name, "no label", harmless=source.is_file or not among_labelled)
    return found


def _split_by_image_folder(entries: list[Entry]) -> None:
    """Where the labels name no splits, the images' folders may."""
    if len({entry.split for entry in entries}) > 1:
        return
    by_split = defaultdict(list)
    for entry in entries:
        folders = [part for part in entry.file.split("/")[:-1] if part != entry.label]
        by_split[split_of(folders)].append(entry)
    if None not in by_split and len(by_split) > 1:
        for split, members in by_split.items():
            for entry in members:
                entry.split = split
