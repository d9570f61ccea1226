"""One source or several as one data set: their names, their own splits, their shared photos."""

import os
from collections.abc import Sequence
from pathlib import Path

from sweepkit.data.formats.entry import Entry, split_named
from sweepkit.data.formats.source import Source
from sweepkit.data.formats.tree import plain
from sweepkit.data.splits.assign import NOT_TEST
from sweepkit.sample import Sample

type Read = tuple[Source, list[Entry]]


def name_apart(read: Sequence[Read]) -> None:
    """Put each source's folder before its files' names, so that week1's 1.jpg is not week2's."""
    shared = Path(os.path.commonpath([source.root for source, _ in read]))
    for source, entries in read:
        if source.root != shared:
            start = plain(source.root.relative_to(shared).as_posix()) + "/"
            for entry in entries:
                entry.file = start + entry.file
            for each in source.skipped:
                each["file"] = start + each["file"]


def settle_splits(read: Sequence[Read], notes: list[str]) -> None:
    """Leave a split on the entries that keep theirs, and None on those that are to get one.

    Listed sources that are each one split, as in [train,test], state a split between them.
    """
    plain_ones: list[Read] = []
    for source, entries in read:
        if len(read) == 1 or len({entry.split for entry in entries}) > 1:
            _settle([(source, entries)], notes, "" if len(read) == 1 else f"{source.path.name}: ")
            continue
        for entry in entries:
            entry.split = entry.split or split_named(source.path.name)
        plain_ones.append((source, entries))
    if any(entries and entries[0].split == "train" for _, entries in plain_ones):
        plain_ones = [pair for pair in plain_ones if pair[1] and pair[1][0].split]
    if plain_ones:
        _settle(plain_ones, notes, "")


def _settle(read: Sequence[Read], notes: list[str], start: str) -> None:
    named, first = {entry.split for _, entries in read for entry in entries}, read[0][0]
    own = len(named - {None}) > 1 if "train" in named else len(named) > 1 and None in named
    if first.whole or first.data.resplit or not own:
        if len(named) > 1 and not (own or first.whole):
            notes.append(f"{start}The source names no training split, so a new split was made.")
        for entry in (entry for _, entries in read for entry in entries):
            entry.split = "test" if first.whole else None
        return
    for source, entries in read:
        if "train" in named:
            for entry in (entry for entry in entries if entry.split is None):
                source.skip(entry.file, "in none of the source's splits", harmless=True)
            entries[:] = [entry for entry in entries if entry.split]
        for entry in (entry for entry in entries if entry.split in (None, "train")):
            entry.split = "train" if "val" in named else NOT_TEST
    made = "" if "val" in named else ", and validation samples were taken from its training split"
    notes.append(f"{start}The source's own split was kept{made}.")


def without_repeats(
    opened: Sequence[Sequence[tuple[Entry, Sample]]], notes: list[str]
) -> list[bool]:
    """Which photos of all sources to keep: of one that several have, the last source's.

    That is the one whose label was corrected, if any was. It takes over a split that was stated.
    """
    last = {s.fingerprint: (at, e, s) for at, pairs in enumerate(opened) for e, s in pairs}
    kept, relabelled = [], []
    for at, pairs in enumerate(opened):
        for entry, sample in pairs:
            place, later_entry, later = last[sample.fingerprint]
            kept.append(place == at)
            if place != at:
                later_entry.split = later_entry.split or entry.split
                if (sample.label, set(sample.objects)) != (later.label, set(later.objects)):
                    relabelled.append(f"{sample.file} by {later.file}")
    if repeats := kept.count(False):
        notes.append(f"Photos that a later source has too, each taken once: {repeats:,}.")
    if relabelled:
        notes.append(
            f"Labels replaced by a later source's: {len(relabelled):,}, such as {relabelled[0]}."
        )
    return kept
