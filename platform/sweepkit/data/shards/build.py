"""Make the shards for a source, unless those that exist are still up to date."""

import filecmp
import hashlib
import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from sweepkit import __version__
from sweepkit.config.schema import DataConfig
from sweepkit.data.formats.source import existing
from sweepkit.data.formats.tree import stamp
from sweepkit.data.shards.reader import VERSION, ShardSet
from sweepkit.errors import SweepkitError
from sweepkit.sample import LabelKind
from sweepkit.system import storage
from sweepkit.system.console import say

MEANING = 2  # raise it when the same files and settings are to give other samples or splits


def ensure_shards(data: DataConfig, labels: LabelKind, whole: bool = False) -> ShardSet:
    """The shards of `data.source`. With `whole`, no split is made and every sample is in "test"."""
    settings = {key: value for key, value in asdict(data).items() if key not in ("size", "grey")}
    settings["source"] = str(existing("data.source", data.source))
    settings["images"] = data.images and str(existing("data.images", data.images))
    key = storage.digest(__version__, VERSION, MEANING, settings, labels, whole)
    record = storage.folder("shards", "sources") / f"{key}.json"
    if shards := _current(record):
        return shards
    waiting = "Waiting for another process that is packing the same data."
    with storage.holding(record.with_suffix(".lock"), lambda: say(waiting)):
        return _current(record) or _build(data, labels, whole, record)


def _current(record: Path) -> ShardSet | None:
    """The shards that `record` names, if they are whole and none of their sources has changed."""
    try:
        known = json.loads(record.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    folder = storage.folder("shards") / known["folder"]
    unchanged = (stamp(path, images_only) == was for path, images_only, was in known["stamps"])
    if _files(folder) == known.get("files") and all(unchanged):
        return ShardSet(folder)
    return None


def _files(folder: Path) -> dict[str, list[int]]:
    """Sizes and times of change: they show any write, without reading a byte."""
    patterns = ("*.tar", "*.idx", "*.jsonl", "manifest.json")
    stats = {path.name: path.stat() for each in patterns for path in folder.glob(each)}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}


def _build(data: DataConfig, labels: LabelKind, whole: bool, record: Path) -> ShardSet:
    # Imported here, so that finding the shards up to date stays quick.
    from sweepkit.data.formats.source import Source
    from sweepkit.data.shards.check import check
    from sweepkit.data.shards.pack import pack
    from sweepkit.data.shards.summary import draw_sheet

    source = Source(data, labels, whole)
    scratch = storage.folder("shards") / f".{record.stem}.partial"
    shutil.rmtree(scratch, ignore_errors=True)  # left by a run that was killed
    made = scratch / "set"
    made.mkdir(parents=True)
    try:
        splits, findings = check(source, scratch)
        content = hashlib.sha256(labels.encode())
        shards = {name: pack(made, name, items, content) for name, items in splits.items()}
        manifest: dict[str, Any] = {
            "version": VERSION,
            "hash": content.hexdigest()[:20],
            "labels": labels,
            "counts": {name: len(items) for name, items in splits.items()},
            "shards": shards,
            **findings,
        }
        (made / "manifest.json").write_bytes(json.dumps(manifest, indent=1).encode())
        draw_sheet(made, splits)
        folder = scratch.with_name(storage.digest(manifest))
        with FileLock(record.with_name("publish.lock")):  # other sources may give the same set
            if any(filecmp.cmpfiles(made, folder, _files(made), shallow=False)[1:]):
                shutil.rmtree(folder, ignore_errors=True)
                made.rename(folder)
    except OSError as error:
        raise SweepkitError(
            f"The shards could not be written to {scratch.parent}: {error}"
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    stamps = [(*watched, value) for watched, value in source.stamps.items()]
    storage.write_json(record, {"folder": folder.name, "files": _files(folder), "stamps": stamps})
    return ShardSet(folder)
