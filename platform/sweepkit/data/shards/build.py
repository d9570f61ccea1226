"""Make the shards for the sources and a split of them, unless both are still up to date."""

import filecmp
import hashlib
import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from sweepkit import __version__
from sweepkit.config.schema import DataConfig
from sweepkit.data.formats.source import existing
from sweepkit.data.formats.tree import stamp
from sweepkit.data.shards.reader import MANIFEST, SAMPLES, VERSION, Shards, ShardSet
from sweepkit.errors import SweepkitError
from sweepkit.sample import SPLITS, LabelKind, Sample
from sweepkit.system import storage
from sweepkit.system.console import say

if TYPE_CHECKING:
    from sweepkit.data.formats.table_rows import ModelTable
    from sweepkit.data.splits.related import Embed

MEANING = 3  # raise it when the same files and settings are to give other samples or splits
SPLIT_KEYS = ("val", "test", "seed")
_LATER_KEYS = (*SPLIT_KEYS, "size", "grey", "folds")  # which leave the shards as they are

type Packed = dict[str, Any]  # the shards' folder and files, the sources' stamps, what they state


def ensure_shards(
    data: DataConfig,
    labels: LabelKind,
    whole: bool = False,
    embed: "Embed | None" = None,
    model_table: "ModelTable | None" = None,
) -> ShardSet:
    """The shards of `data.source`. With `whole`, no split is made and every sample is in "test".

    With a `model_table`, a table is read by that model's conventions rather than by its own.
    """
    paths = list(dict.fromkeys(str(existing("data.source", each)) for each in data.sources or [""]))
    settings = {key: value for key, value in asdict(data).items() if key not in _LATER_KEYS}
    settings["source"] = paths
    settings["images"] = data.images and str(existing("data.images", data.images))
    key = storage.digest(__version__, VERSION, MEANING, settings, labels, whole, model_table)
    record = storage.folder("shards", "sources") / f"{key}.json"
    if (packed := _current(record)) and (shards := _opened(_split_file(packed, data, whole))):
        return shards
    waiting = "Waiting for another process that is packing the same data."
    with storage.holding(record.with_suffix(".lock"), lambda: say(waiting)):
        samples = None
        if not (packed := _current(record)):
            packed, samples = _pack(
                [replace(data, source=each) for each in paths], labels, whole, model_table, record
            )
        file = _split_file(packed, data, whole)
        return _opened(file) or _split(file, packed, samples, data, embed)


def _current(record: Path) -> Packed | None:
    """What `record` says, if its shards are whole and none of their sources has changed."""
    try:
        packed = json.loads(record.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    folder = storage.folder("shards") / packed["folder"]
    unchanged = (stamp(path, images_only) == was for path, images_only, was in packed["stamps"])
    return packed if _files(folder) == packed.get("files") and all(unchanged) else None


def _files(folder: Path) -> dict[str, list[int]]:
    """Sizes and times of change: they show any write, without reading a byte."""
    patterns = ("*.tar", "*.idx", "*.jsonl", "*.npy", MANIFEST)
    stats = {path.name: path.stat() for each in patterns for path in folder.glob(each)}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}


def _split_file(packed: Packed, data: DataConfig, whole: bool) -> Path:
    settings = [getattr(data, name) for name in SPLIT_KEYS if not whole]
    key = storage.digest(__version__, MEANING, packed["stated"], settings)
    return storage.folder("shards") / packed["folder"] / f"split-{key}.json"


def _opened(file: Path) -> ShardSet | None:
    try:
        return ShardSet(file)
    except (FileNotFoundError, ValueError):
        return None


def _pack(
    configs: list[DataConfig],
    labels: LabelKind,
    whole: bool,
    model_table: "ModelTable | None",
    record: Path,
) -> tuple[Packed, list[Sample]]:
    # Imported here, so that finding the shards up to date stays quick.
    from sweepkit.data.formats.source import Source
    from sweepkit.data.shards.check import check
    from sweepkit.data.shards.pack import pack, write_pictures
    from sweepkit.data.shards.summary import draw_sheet

    sources = [Source(data, labels, whole, model_table) for data in configs]
    scratch = storage.folder("shards") / f".{record.stem}.partial"
    shutil.rmtree(scratch, ignore_errors=True)  # left by a run that was killed
    made = scratch / "set"
    made.mkdir(parents=True)
    try:
        items, findings, stated = check(sources, scratch)
        tars = pack(made, SAMPLES, items)
        pictures = [picture for _, picture in items if picture]
        write_pictures(made, pictures)
        with (made / f"{SAMPLES}.jsonl").open("rb") as listing:
            content = hashlib.file_digest(listing, "sha256").hexdigest()
        manifest = {"version": VERSION, "hash": storage.digest(labels, content), "labels": labels}
        manifest |= {"shards": tars, **findings}
        (made / MANIFEST).write_bytes(json.dumps(manifest, indent=1).encode())
        draw_sheet(made, items)
        folder = scratch.with_name(storage.digest(manifest, [each.checksum for each in pictures]))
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
    stamps = [(*watched, value) for each in sources for watched, value in each.stamps.items()]
    packed = {"folder": folder.name, "files": _files(folder), "stamps": stamps, "stated": stated}
    storage.write_json(record, packed)
    return packed, [sample for sample, _ in items]


def _split(
    file: Path,
    packed: Packed,
    samples: list[Sample] | None,
    data: DataConfig,
    embed: "Embed | None",
) -> ShardSet:
    """`samples` are those of the shards, if they are still in memory."""
    from sweepkit.data.shards.pack import read_pictures
    from sweepkit.data.splits.make import make_split

    shards = Shards(file.parent)
    samples = samples or shards.samples
    split = make_split(samples, read_pictures(shards, samples), packed["stated"], data, embed)
    key = storage.digest(shards.manifest["hash"], [split[name] for name in SPLITS])
    storage.write_json(file, {"version": VERSION, "hash": key} | split)
    return ShardSet(file)
