"""Read the sources, keep what is usable, and say what is wrong with them."""

import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from rich.progress import track

from sweepkit.data.fingerprints import of_rows
from sweepkit.data.formats import table
from sweepkit.data.formats.entry import Entry
from sweepkit.data.formats.registry import read_source
from sweepkit.data.formats.source import Source
from sweepkit.data.shards.images import inspect_all
from sweepkit.data.shards.labels import (
    check_box_faults,
    check_point_counts,
    make_sample,
    unify_classes,
)
from sweepkit.data.shards.pack import Item
from sweepkit.data.shards.sources import Read, name_apart, settle_splits, without_repeats
from sweepkit.data.splits.assign import NOT_TEST, Given
from sweepkit.data.splits.groups import group_keys
from sweepkit.errors import InputError
from sweepkit.sample import Sample, classes_of
from sweepkit.system.console import console


class Stated(TypedDict):
    """What the sources and `data.group` say about splitting. It is no part of the shards."""

    splits: list[Given]
    keys: list[str | None]  # equal for matches of `data.group`
    notes: list[str]


def check(sources: Sequence[Source], scratch: Path) -> tuple[list[Item], dict[str, Any], Stated]:
    """The samples, the findings for the manifest, and what is stated about their splits."""
    first, formats, read = sources[0], [], list[Read]()
    for source in sources:
        format_name, entries = read_source(source)
        if source.labels != "table":  # the order of a label file must not change the shards
            entries.sort(key=lambda entry: entry.file)
        formats.append(format_name)
        read.append((source, entries))
    name_apart(read)
    notes, split_notes = [note for source in sources for note in source.notes], list[str]()
    conventions = {"table": table.finish(sources, notes)} if first.labels == "table" else {}
    settle_splits(read, split_notes)
    entries = [entry for _, own in read for entry in own]
    unify_classes(entries, notes)
    if first.labels == "points":
        check_point_counts(entries)
    for source, own in read:
        _check_skipped(source, len(own))
    entries, items = _rows(entries) if first.labels == "table" else _photos(read, scratch, notes)

    samples = [sample for sample, _ in items]
    classes = sorted({label for sample in samples for label in classes_of(sample)})
    _check_classes(first, classes)
    _check_splits(first, {entry.split for entry in entries})
    keys = group_keys(entries, None if first.whole else first.data.group, split_notes)
    skipped = [each for source in sources for each in source.skipped]
    findings = {
        "format": ", ".join(dict.fromkeys(formats)),
        "classes": classes,
        **conventions,
        "sizes": _sizes(samples),
        "repairs": dict(sorted(sum((each.repairs for each in sources), Counter[str]()).items())),
        "notes": list(dict.fromkeys(notes)),
        "skipped": sorted(skipped, key=lambda each: each["file"]),
    }
    names = [None if key is None else str(key) for key in keys]
    return items, findings, Stated(splits=[e.split for e in entries], keys=names, notes=split_notes)


def _rows(entries: list[Entry]) -> tuple[list[Entry], list[Item]]:
    marks = of_rows([entry.row for entry in entries], [entry.label for entry in entries])
    return entries, [
        (Sample(entry.file, label=entry.label, row=entry.row, fingerprint=mark), None)
        for entry, mark in zip(entries, marks, strict=True)
    ]


def _photos(read: list[Read], scratch: Path, notes: list[str]) -> tuple[list[Entry], list[Item]]:
    opened = [_open(source, entries, scratch) for source, entries in read]
    pairs = [[(entry, item[0]) for entry, item in each] for each in opened]
    kept = list(itertools.compress(itertools.chain(*opened), without_repeats(pairs, notes)))
    return [entry for entry, _ in kept], [item for _, item in kept]


def _open(source: Source, entries: list[Entry], scratch: Path) -> list[tuple[Entry, Item]]:
    pictures = track(
        inspect_all([entry.image for entry in entries if entry.image], scratch),
        f"Checking {len(entries):,} images",
        total=len(entries),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    kept: list[tuple[Entry, Item]] = []
    for entry, picture in zip(entries, pictures, strict=True):
        if isinstance(picture, str):
            source.skip(entry.file, picture)
        elif isinstance(sample := make_sample(entry, picture, source.labels, source.repairs), str):
            source.skip(entry.file, sample, harmless=sample == "no points")
        else:
            kept.append((entry, (replace(sample, fingerprint=picture.digest), picture)))
    _check_skipped(source, len(kept))
    if source.labels == "boxes":
        check_box_faults([entry for entry, _ in kept], source.repairs)
    return kept


def _check_splits(source: Source, given: set[Given]) -> None:
    for split in () if source.whole or given & {None, NOT_TEST} else ("train", "val"):
        if split not in given:
            raise InputError(
                f"{source.path}: no sample of its {split} split is usable. Repair them, or set "
                "data.resplit=true to split the others anew."
            )


def _check_skipped(source: Source, usable: int) -> None:
    lost = len(source.skipped) - source.harmless
    if usable and lost <= source.data.max_skipped * (lost + usable):
        return
    shown = "".join(f"\n  {each['file']}: {each['reason']}" for each in source.skipped[:5])
    fix = "Check data.source" + ("." if source.labels == "table" else ", or set data.images.")
    if not usable:
        raise InputError(f"{source.path} has no usable samples. {fix}{shown}")
    raise InputError(
        f"{source.path}: {lost} of {lost + usable} samples cannot be used, which is more than "
        f"data.max_skipped={source.data.max_skipped} allows, so a path is probably wrong. {fix} "
        f"To go on without them, set data.max_skipped=1.{shown}"
    )


def _check_classes(source: Source, classes: list[str]) -> None:
    if source.whole or source.labels == "points":
        return
    if source.labels == "boxes" and not classes:
        raise InputError(f"{source.path}: none of the images has a box that lies inside it.")
    if source.labels != "boxes" and len(classes) < 2:
        where = "data.target" if source.labels == "table" else "that each class has its own folder"
        raise InputError(
            f"{source.path} has one class, {classes[0]!r}, and training needs two. Check {where}."
        )


def _sizes(samples: Sequence[Sample]) -> dict[str, Any]:
    if samples[0].row:
        return {"columns": list(samples[0].row)}
    sizes = sorted((each.width * each.height, each.width, each.height) for each in samples)
    objects = [item for sample in samples for item in sample.objects]
    return {
        "smallest": sizes[0][1:],
        "median": statistics.median_low(sizes)[1:],
        "largest": sizes[-1][1:],
        "objects": len(objects),
        "points": len(objects[0].points) if objects else 0,
        "empty": sum(not sample.objects for sample in samples) if objects else 0,
    }
