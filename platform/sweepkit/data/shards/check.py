"""Read a source, keep what is usable, split it, and say what is wrong with it."""

import statistics
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from rich.progress import track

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
from sweepkit.data.splits.assign import classes_of, plan_splits
from sweepkit.data.splits.duplicates import Thumbnails
from sweepkit.data.splits.groups import group_keys
from sweepkit.errors import InputError
from sweepkit.sample import SPLITS, Sample
from sweepkit.system.console import console

FEW = 5  # validation samples below which a class's score is mostly chance


def check(source: Source, scratch: Path) -> tuple[dict[str, list[Item]], dict[str, Any]]:
    """The samples of each split, and the findings for the manifest."""
    whole = source.whole
    format_name, entries = read_source(source)
    if source.labels != "table":  # the order of a label file must not change the split
        entries.sort(key=lambda entry: entry.file)
    entries = _settle_splits(source, entries)
    unify_classes(entries, source.notes)
    if source.labels == "points":
        check_point_counts(entries)
    _check_skipped(source, len(entries))
    entries, items = _open(source, entries, scratch)
    _check_skipped(source, len(entries))
    if source.labels == "boxes":
        check_box_faults(entries, source.repairs)

    samples = [sample for sample, _ in items]
    classes = sorted({label for sample in samples for label in classes_of(sample)})
    _check_classes(source, classes)
    pictures = [picture for _, picture in items if picture]
    contents: list[Hashable] = [
        picture.digest if picture else tuple(sample.row.values()) for sample, picture in items
    ]
    plan = plan_splits(
        samples,
        [entry.split for entry in entries],
        contents,
        group_keys(entries, None if whole else source.data.group, source.notes),
        Thumbnails([picture.thumbnail for picture in pictures]) if pictures else None,
        source.data,
    )
    splits: dict[str, list[Item]] = {name: [] for name in SPLITS}
    for item, split in zip(items, plan.splits, strict=True):
        splits[split].append(item)
    for split in () if whole else SPLITS[:2]:
        if not splits[split]:
            raise InputError(
                f"{source.path}: no sample of its {split} split is usable. Repair them, or set "
                "data.resplit=true to split the others anew."
            )
    tally = {
        name: Counter(label for sample, _ in members for label in classes_of(sample))
        for name, members in splits.items()
    }
    conflicts = [
        [samples[index].file for index in copies]
        for copies in plan.copies
        if any(_conflict(samples[copies[0]], samples[index]) for index in copies[1:])
    ]
    notes = source.notes + _copy_notes(plan.copies, conflicts)
    return splits, {
        "format": format_name,
        "classes": classes,
        "class_counts": {name: dict(sorted(counts.items())) for name, counts in tally.items()},
        "sizes": _sizes(samples),
        "leaks": plan.leaks,
        "conflicts": conflicts,
        "repairs": dict(sorted(source.repairs.items())),
        "notes": notes if whole else notes + _class_notes(classes, tally),
        "skipped": sorted(source.skipped, key=lambda each: each["file"]),
    }


def _settle_splits(source: Source, entries: list[Entry]) -> list[Entry]:
    """Leave a split on the entries that keep theirs, and None on those that are to get one."""
    named = {entry.split for entry in entries}
    own = len(named - {None}) > 1 if "train" in named else len(named) > 1 and None in named
    if source.whole or source.data.resplit or not own:
        if len(named) > 1 and not (own or source.whole):
            source.notes.append("The source names no training split, so a new split was made.")
        for entry in entries:
            entry.split = "test" if source.whole else None
        return entries
    kept = []
    for entry in entries:
        if entry.split is None and "train" in named:
            source.skip(entry.file, "in none of the source's splits", harmless=True)
            continue
        if entry.split in (None, "train"):
            entry.split = "train" if "val" in named else None
        kept.append(entry)
    made = "" if "val" in named else ", and validation samples were taken from its training split"
    source.notes.append(f"The source's own split was kept{made}.")
    return kept


def _open(source: Source, entries: list[Entry], scratch: Path) -> tuple[list[Entry], list[Item]]:
    if source.labels == "table":
        return entries, [(Sample(e.file, label=e.label, row=e.row), None) for e in entries]
    pictures = track(
        inspect_all([entry.image for entry in entries if entry.image], scratch),
        f"Checking {len(entries):,} images",
        total=len(entries),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    kept: list[Entry] = []
    items: list[Item] = []
    for entry, picture in zip(entries, pictures, strict=True):
        if isinstance(picture, str):
            source.skip(entry.file, picture)
        elif isinstance(sample := make_sample(entry, picture, source.labels, source.repairs), str):
            source.skip(entry.file, sample, harmless=sample == "no points")
        else:
            kept.append(entry)
            items.append((sample, picture))
    return kept, items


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


def _conflict(first: Sample, second: Sample) -> bool:
    """Whether two copies' labels differ. Coordinates are comparable only in equal sizes."""
    if sorted(classes_of(first)) != sorted(classes_of(second)):
        return True
    same_size = (first.width, first.height) == (second.width, second.height)
    return same_size and set(first.objects) != set(second.objects)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _copy_notes(copies: list[list[int]], conflicts: list[list[str]]) -> list[str]:
    notes = []
    if copies:
        notes.append(f"Samples that are copies of another: {sum(map(len, copies)) - len(copies)}.")
    if conflicts:
        pairs = [" = ".join(files[:2]) for files in conflicts]
        notes.append(f"Copies with conflicting labels, all kept: {_some(pairs)}.")
    return notes


def _class_notes(classes: list[str], tally: dict[str, Counter[str]]) -> list[str]:
    findings = {
        "Classes with no training samples, which cannot be learnt": [
            name for name in classes if not tally["train"][name]
        ],
        "Classes with no validation samples": [name for name in classes if not tally["val"][name]],
        f"Classes too small to score, with under {FEW} validation samples": [
            name for name in classes if 0 < tally["val"][name] < FEW
        ],
    }
    return [f"{finding}: {_some(names)}." for finding, names in findings.items() if names]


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
