"""Read shards, and a split of them.

The shards of a data set are one folder, which holds every sample once and no decision:

    manifest.json       version, hash, labels, classes, shard names, skipped files, notes
    samples.jsonl       one `Sample` per line, in the order of the shards
    samples-00000.tar   per sample KEY.json, and for an image KEY.jpg or KEY.png
    samples-00000.idx   DALI's index of that tar
    pictures.npy        each image's thumbnail, so that another split decodes nothing again

Each split of them is a file beside these:

    split-KEY.json      the positions in train, val and test; the groups; counts, leaks, warnings

Version 1 had a list and tars for each of train, val and test, and no fingerprints.
"""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sweepkit.data.formats.entry import Blob
from sweepkit.errors import InputError
from sweepkit.sample import SPLITS, LabelKind, Sample
from sweepkit.system import storage

VERSION = 2
MANIFEST, SAMPLES = "manifest.json", "samples"


class Shards:
    """All the samples in a folder of shards, by position."""

    def __init__(self, path: Path, relations: dict[str, Any] | None = None) -> None:
        """`relations` has by fingerprint the `group` and `copies` of samples that have any."""
        self.path, self.relations = path, relations or {}
        self.manifest: dict[str, Any] = json.loads((path / MANIFEST).read_bytes())
        self.is_old = self.manifest.get("version") == 1
        if not self.is_old:
            storage.check_version(path, self.manifest.get("version"), VERSION)
        names = self.manifest["shards"]
        self.tars: list[str] = [x for s in SPLITS for x in names[s]] if self.is_old else names

    @cached_property
    def samples(self) -> list[Sample]:
        if self.is_old:
            from sweepkit.data.shards.version1 import pictures_of, samples_of

            found = samples_of(self.path, pictures_of([blob for _, blob in self.images]))
            return [replace(sample, group=sample.fingerprint) for sample in found]
        with (self.path / f"{SAMPLES}.jsonl").open(encoding="utf-8") as lines:
            return [self._sample(json.loads(line)) for line in lines]

    def _sample(self, stored: dict[str, Any]) -> Sample:
        mark = stored["group"] = stored["fingerprint"]
        if related := self.relations.get(mark):
            stored |= related | {"copies": tuple(related.get("copies", ()))}
        return Sample.from_json(stored)

    @cached_property
    def images(self) -> list[tuple[str, Blob]]:
        """Each image's extension, and where its bytes are. A table has none."""
        places = []
        for name in self.tars if self.manifest["labels"] != "table" else ():
            tar = self.path / name
            for line in tar.with_suffix(".idx").read_text().splitlines()[1:]:
                extension, offset, size, *_ = line.split()
                places.append((extension, Blob(str(tar), int(offset), int(size))))
        return places


@dataclass(frozen=True)
class Split:
    """Some of the shards' samples, and their image bytes."""

    shards: Shards
    name: str
    indexes: list[int] = field(repr=False)  # positions in the shards, ascending

    @cached_property
    def key(self) -> str:
        """Equal for the same samples with the same labels."""
        return storage.digest(self.shards.manifest["hash"], self.indexes)

    @cached_property
    def samples(self) -> list[Sample]:
        return [self.shards.samples[index] for index in self.indexes]

    def image(self, index: int) -> bytes:
        """The encoded image of `samples[index]`."""
        return self.shards.images[self.indexes[index]][1].read()


class ShardSet:
    """Shards under one split. `ShardSet(shards.file)` opens the same again."""

    def __init__(self, path: Path) -> None:
        """`path` is a split's file, or a folder of shards that holds no second one."""
        self.path = path if path.is_dir() else path.parent
        self.file = path if not path.is_dir() else _only_split(path)
        split = json.loads(self.file.read_bytes())
        self.shards = Shards(self.path, split.pop("relations", {}))
        packed = self.shards.manifest
        if self.shards.is_old:
            places = iter(range(sum(packed["counts"].values())))
            split = {s: [next(places) for _ in range(packed["counts"][s])] for s in SPLITS}
        self.splits = {name: Split(self.shards, name, split.pop(name)) for name in SPLITS}
        both = {name: packed[name] + split.get(name, []) for name in ("notes", "skipped")}
        self.manifest: dict[str, Any] = packed | split | both
        self.hash: str = self.manifest["hash"]  # of the samples and their split
        self.labels: LabelKind = self.manifest["labels"]
        self.classes: list[str] = self.manifest["classes"]
        self.counts: dict[str, int] = self.manifest["counts"]
        self.warnings: list[str] = self.manifest.get("warnings", [])
        self._folds: dict[int, list[tuple[Split, Split]]] = {}

    def files(self) -> list[Path]:
        """What another machine needs to open this set."""
        return [each for each in self.path.iterdir() if each == self.file or _is_shared(each)]

    def with_val(self) -> Split:
        """The training and the validation samples together, for a last training."""
        train, val = self.splits["train"], self.splits["val"]
        return replace(train, indexes=sorted(train.indexes + val.indexes))

    def folds(self, count: int) -> list[tuple[Split, Split]]:
        """`count` pairs of train and val, in which each sample outside test is in val once.

        The first pair is the ordinary split. The others divide its training samples evenly.
        """
        if count not in self._folds:
            train, val = self.splits["train"], self.splits["val"]
            self._folds[count] = [(train, val), *self._other_folds(count - 1)]
        return self._folds[count]

    def _other_folds(self, count: int) -> list[tuple[Split, Split]]:
        from sweepkit.data.splits.deal import parts

        train, both, folds = self.splits["train"], self.with_val(), []
        for part in parts(train.samples, count, self.manifest.get("seed", 0)) if count else ():
            val = Split(self.shards, "val", [train.indexes[at] for at in part])
            # By group: a source's own val may have copies of its training samples.
            apart = {sample.group for sample in val.samples}
            pairs = zip(both.indexes, both.samples, strict=True)
            rest = [index for index, sample in pairs if sample.group not in apart]
            folds.append((Split(self.shards, "train", rest), val))
        return folds


def _is_shared(file: Path) -> bool:
    return not file.name.startswith(("split-", "."))


def _only_split(folder: Path) -> Path:
    found = list(folder.glob("split-*.json")) or [folder / MANIFEST] * Shards(folder).is_old
    if len(found) != 1:
        raise InputError(f"{folder} has {len(found)} splits. Open one by its file, split-KEY.json.")
    return found[0]
