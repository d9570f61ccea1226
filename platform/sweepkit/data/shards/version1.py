"""Shards of version 1, which held each split apart and had no fingerprints."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from sweepkit.config.schema import DataConfig
from sweepkit.data.fingerprints import of_rows
from sweepkit.data.formats.entry import Blob
from sweepkit.data.formats.source import existing
from sweepkit.data.shards.images import Picture, inspect_all
from sweepkit.errors import InputError
from sweepkit.sample import SPLITS, Sample
from sweepkit.system import storage

# The settings that a set was filed under, with their defaults then.
_READING: dict[str, object] = dict.fromkeys(("images", "format", "target"))
_READING |= {"categorical": [], "ignore": [], "max_skipped": 0.5}
_SPLITTING = ("group", "resplit", "val", "test", "seed")


def made_with(data: DataConfig, samples: Sequence[Sample]) -> list[Path]:
    """The home's sets that were split as `data` asks and may hold some of `samples`, latest first.

    A set does not state its settings, but its source's record is named by a digest of them.
    """
    root = storage.folder("shards")
    if not (old := {each.parent.name for each in root.glob("*/train.jsonl")}):
        return []
    now = asdict(data) | {"images": data.images and str(existing("data.images", data.images))}
    splitting = {name: now[name] for name in _SPLITTING}
    readings, found = ({name: now[name] for name in _READING}, _READING), []
    for file in sorted(root.glob("sources/*.json"), key=lambda each: -each.stat().st_mtime_ns):
        record = json.loads(file.read_bytes())
        if record["folder"] not in old:
            continue
        folder, source = root / record["folder"], record["stamps"][0][0]
        labels = json.loads((folder / "manifest.json").read_bytes())["labels"]
        settings = (each | splitting | {"source": source} for each in readings)
        if file.stem in [storage.digest("0.1.0", 1, 2, each, labels, False) for each in settings]:
            found.append(folder)
    # Reading every photo of other data sets would take long, and their sizes give them away.
    sizes = {(sample.width, sample.height) for sample in samples}
    return [x for x in found if any((s.width, s.height) in sizes for s in stored_samples(x))]


def stored_samples(folder: Path) -> list[Sample]:
    """Those of train, val and test in turn."""
    lists = (folder / f"{name}.jsonl" for name in SPLITS)
    lines = (line for each in lists for line in each.read_bytes().splitlines())
    return [Sample.from_json(json.loads(line)) for line in lines]


def pictures_of(images: Sequence[Blob]) -> list[Picture]:
    found = list(inspect_all(images, None))
    if reason := next((each for each in found if isinstance(each, str)), None):
        raise InputError(f"The shards in {Path(images[0].path).parent} are damaged: {reason}.")
    return [each for each in found if isinstance(each, Picture)]


def samples_of(folder: Path, pictures: Sequence[Picture]) -> list[Sample]:
    """The samples with the fingerprints that they would get today. A table has no `pictures`."""
    samples = stored_samples(folder)
    marks = [each.digest for each in pictures]
    if not pictures:  # equal rows are numbered in the order of their table
        rows = sorted(samples, key=_place)
        found = of_rows([each.row for each in rows], [each.label for each in rows])
        by_line = {each.file: mark for each, mark in zip(rows, found, strict=True)}
        marks = [by_line[each.file] for each in samples]
    return [replace(s, fingerprint=m) for s, m in zip(samples, marks, strict=True)]


def _place(row: Sample) -> tuple[str, int]:
    table, _, line = row.file.rpartition(":")
    return table, int(line)
