"""A node's copies of shards and weights: fetched once, verified, and kept within a budget.

node/KEY/files/       what `SharedStorage.publish` named KEY
node/KEY/verified     the run for which they were last checked; its time orders eviction
node/KEY/ID.lock      held by each process that reads them
work/ID/              the checkpoints of that process's trial
"""

import hashlib
import json
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import BaseFileLock, FileLock

from sweepkit.cache.eviction import evict
from sweepkit.cluster.shared import SharedStorage, sha256
from sweepkit.errors import StorageError
from sweepkit.system import home, storage

PROCESS = uuid.uuid4().hex  # process ids repeat across machines and containers that share a disk
_held: dict[Path, BaseFileLock] = {}  # until this process ends


def _hold(folder: Path) -> None:
    if folder not in _held:
        _held[folder] = FileLock(folder / f"{PROCESS}.lock", thread_local=False)
        _held[folder].acquire()


def empty_folder() -> Path:
    """This process's folder for checkpoints. Those of processes that have ended are removed."""
    root = storage.folder("work")
    with home.in_use():
        _hold(root)
    for folder in root.glob(f"{home.PROCESS}/"):
        lock = folder.with_suffix(".lock")
        if folder.name == PROCESS:
            shutil.rmtree(folder, ignore_errors=True)
        elif lock.exists() and not storage.is_held(lock):
            home.remove("work", folder.name)
            lock.unlink(missing_ok=True)
    return storage.folder("work", PROCESS)


def budget(gigabytes: float | None) -> float:
    """In bytes. By default half of what the cache could grow to."""
    if gigabytes:
        return gigabytes * 1e9
    root = storage.folder("node")
    return (storage.size_of(root) + shutil.disk_usage(root).free) / 2


def fetch(shared: SharedStorage, key: str, run: str, gigabytes: float | None) -> Path:
    """The folder of the files published as `key`. They are verified once for each `run`."""
    root = storage.folder("node")
    entry = root / key[:20]
    files, verified = entry / "files", entry / "verified"
    with home.in_use(), FileLock(root / "lock"):
        if not (verified.exists() and verified.read_text() == run):
            content = shared.read(f"files/{key}")
            if hashlib.sha256(content).hexdigest() != key:
                raise _damaged(shared, key, "A list of files")
            listing = json.loads(content)
            _make_room(entry, sum(size for _, size in listing.values()), budget(gigabytes))
            files.mkdir(parents=True, exist_ok=True)
            for left in files.glob(".*.partial"):  # by a worker that was killed
                left.unlink()
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda name: _copy(shared, listing[name][0], files / name), listing))
            verified.write_text(run)
        _hold(entry)
    return files


def _copy(shared: SharedStorage, digest: str, file: Path) -> None:
    if not (file.exists() and sha256(file) == digest):
        shared.get(f"files/{digest}", file)
        if sha256(file) != digest:
            file.unlink()
            raise _damaged(shared, digest, file.name)


def _damaged(shared: SharedStorage, digest: str, name: str) -> StorageError:
    shared.remove(f"files/{digest}")  # so that the next run uploads it
    return StorageError(f"{name} was damaged in the shared storage, and has been removed there.")


def _make_room(entry: Path, size: int, limit: float) -> None:
    sizes = {each.parent: storage.size_of(each) for each in entry.parent.glob(f"{home.KEY}/files")}
    sizes.pop(entry, None)
    idle = {
        other: (_last_used(other), sizes[other])
        for other in sizes
        if not any(map(storage.is_held, other.glob("*.lock")))
    }
    if short := evict(idle, sum(sizes.values()) + size - limit):
        raise StorageError(
            f"A node's cache needs {(limit + short) / 1e9:.3g} GB and may take {limit / 1e9:.3g}. "
            "Raise cache.node_gigabytes, or give the node a larger disk."
        )


def _last_used(entry: Path) -> float:
    return max(path.stat().st_mtime for path in entry.iterdir() if path.suffix != ".lock")
