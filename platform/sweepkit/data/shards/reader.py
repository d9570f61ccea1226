"""Read a finished set of shards. Needs the standard library alone.

A set is one folder:

    manifest.json       version, hash, labels, classes, counts, shard names, skipped files, notes
    train.jsonl         one `Sample` per line, in the order of the shards
    train-00000.tar     per sample KEY.json, and for an image KEY.jpg or KEY.png
    train-00000.idx     DALI's index of that tar

and the same for `val` and `test`.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sweepkit.sample import SPLITS, LabelKind, Sample
from sweepkit.system.storage import check_version

VERSION = 1


@dataclass(frozen=True)
class Split:
    """One split's samples and image bytes, by position."""

    path: Path
    name: str
    shards: list[str]

    @cached_property
    def samples(self) -> list[Sample]:
        if not self.shards:
            return []
        with (self.path / f"{self.name}.jsonl").open(encoding="utf-8") as lines:
            return [Sample.from_json(json.loads(line)) for line in lines]

    @cached_property
    def _images(self) -> list[tuple[Path, int, int]]:
        places = []
        for shard in self.shards:
            tar = self.path / shard
            for line in tar.with_suffix(".idx").read_text().splitlines()[1:]:
                words = line.split()
                start = next(i for i in range(0, len(words), 4) if words[i] != "json")
                places.append((tar, int(words[start + 1]), int(words[start + 2])))
        return places

    def image(self, index: int) -> bytes:
        """The encoded image of `samples[index]`."""
        tar, offset, size = self._images[index]
        with tar.open("rb", buffering=0) as file:
            file.seek(offset)
            return file.read(size)


class ShardSet:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest: dict[str, Any] = json.loads((path / "manifest.json").read_bytes())
        check_version(path, self.manifest.get("version"), VERSION)
        self.hash: str = self.manifest["hash"]
        self.labels: LabelKind = self.manifest["labels"]
        self.classes: list[str] = self.manifest["classes"]
        self.counts: dict[str, int] = self.manifest["counts"]
        self.splits = {name: Split(path, name, self.manifest["shards"][name]) for name in SPLITS}
