"""Shards of version 1, which held each split apart and had no fingerprints."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sweepkit.data.fingerprints import fingerprinted
from sweepkit.data.formats.entry import Blob
from sweepkit.data.shards.images import Picture, inspect_all
from sweepkit.errors import InputError
from sweepkit.sample import SPLITS, Sample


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
    marks = [each.digest for each in pictures] or [s.fingerprint for s in fingerprinted(samples)]
    return [replace(s, fingerprint=m, group=m) for s, m in zip(samples, marks, strict=True)]
