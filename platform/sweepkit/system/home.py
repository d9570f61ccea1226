"""The parts of SWEEPKIT_HOME: which files in them are sweepkit's, and who is using them.

The home may be a folder that the user keeps other things in, with a `work` or a `cache` of their
own. So nothing is removed for lying in a folder, but only for having a name that sweepkit gives.
"""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweepkit.errors import SweepkitError
from sweepkit.system import storage

# These are both glob patterns and regular expressions.
KEY = "[0-9a-f]" * 20  # what `storage.digest` returns
PROCESS = "[0-9a-f]" * 32

SHARD_FILES = r"(train|val|test|samples)(-\d+)?\.(tar|idx|jsonl)|manifest\.json|pictures\.npy"
SHARD_FILES += rf"|sheet\.jpg|split-{KEY}\.(json|suspects\.csv)"
# By folder: what it holds, and the paths that sweepkit makes in it.
REBUILDABLE = {
    "shards": (
        "packed data sets, and the features by which related photos are found",
        rf"{KEY}/({SHARD_FILES})|sources/{KEY}\.(json|lock)|\.{KEY}\.partial/.+"
        rf"|features/[^/]+/{KEY}\.npz",
    ),
    "cache": (
        "decoded images and the outputs of frozen stages",
        rf"{KEY}(-\d+-{KEY})?/(rows|\d+\.lock)",
    ),
    "proposals": ("selective-search windows", rf"{KEY}\.(safetensors|lock)"),
    "node": (
        "this node's copies of a cluster's shards and weights",
        rf"{KEY}/(files/[^/]+|verified|{PROCESS}\.lock)",
    ),
    "work": (
        "this node's copies of checkpoints",
        rf"{PROCESS}(\.lock|/(last|best-\d+)\.safetensors)",
    ),
    "weights": ("copies of MLflow's models that training went on from", rf"{KEY}\.\w+"),
    "dry-run": ("pictures of batches", r"(?P<task>[^/]+)-batch\.png"),
    "demo": ("the demo's images", r"digits(\.partial)?/\d/\d{4}\.png"),
}
KEPT = {
    "splits": "the split that each sample was given",
    "sweeps": "the record of each sweep, and its leader's checkpoint",
    "models": "winners and their reports",
    "artifacts": "MLflow's files",
    "mlflow.db": "MLflow's runs",
    "shared": "a cluster's files, while SWEEPKIT_STORAGE is not set",
}
USERS = ".in-use"  # holds a lock for each command that is under way
# Also held by a cluster's workers, for as long as they live, and by the commands of version 0.1.0.
LOCKS: tuple[str, ...] = (f"{USERS}/{PROCESS}.lock", "sweeps/*.lock", f"shards/sources/{KEY}.lock")
LOCKS += (f"node/{KEY}/{PROCESS}.lock", f"work/{PROCESS}.lock")


def made(part: str, inside: str = "") -> list[Path]:
    """The files that sweepkit made in a rebuildable part, or in one folder `inside` that."""
    root = (storage.home() / part).resolve()  # it may be a link to another disk
    pattern = re.compile(REBUILDABLE[part][1])
    if part == "demo" and not (root / "digits.lock").exists():
        return []

    def is_ours(path: Path) -> bool:
        name = path.with_name(storage.meant_name(path.name)).relative_to(root).as_posix()
        if (match := pattern.fullmatch(name)) and "task" in match.groupdict():
            from importlib.metadata import entry_points

            return match["task"] in entry_points(group="sweepkit.tasks").names
        return bool(match)

    files = (folder / name for folder, _, names in (root / inside).walk() for name in names)
    return list(filter(is_ours, files))


def remove(part: str, inside: str = "") -> None:
    """Remove those files, and the folders that this leaves empty."""
    root, files = (storage.home() / part).resolve(), made(part, inside)
    for file in files:
        file.unlink(missing_ok=True)
    for folder in sorted({up for file in files for up in file.parents if root in up.parents})[::-1]:
        with suppress(OSError):
            folder.rmdir()


def is_read_only() -> bool:
    return storage.home().exists() and not os.access(storage.home(), os.W_OK)


@contextmanager
def in_use(create: bool = True) -> Iterator[None]:
    """Keep `disk --clear` away during the block, which waits for one that is under way.

    Without `create`, a home that does not exist is left so.
    """
    if is_read_only() or not (create or storage.home().exists()):
        yield
        return
    from filelock import FileLock

    folder = storage.folder(USERS)
    own = folder / f"{uuid.uuid4().hex}.lock"
    lock = FileLock(own)
    with FileLock(folder / "gate"):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
        own.unlink(missing_ok=True)


@contextmanager
def alone() -> Iterator[None]:
    """Refuse if a command is using the home. None starts during the block."""
    from filelock import FileLock

    home = storage.home()
    with FileLock(storage.folder(USERS) / "gate"):
        if any(storage.is_held(lock) for pattern in LOCKS for lock in home.glob(pattern)):
            raise SweepkitError(
                f"A run is using {home}. Nothing was removed: try again when it ends."
            )
        for left in home.glob(LOCKS[0]):  # by commands that were killed
            left.unlink(missing_ok=True)
        yield


def lasting_name(file: Path) -> str | None:
    """The path in the home of a model's file, which no other model ever has. None if elsewhere."""
    path = Path(os.path.relpath(file.absolute(), storage.home())).as_posix()
    own = rf"models/[^/]+-[0-9a-f]{{8}}-\d+/model\.safetensors|weights/{KEY}\.\w+"
    return path if re.fullmatch(own, path) else None


def moved(path: str, part: str) -> Path:
    """Where a file or folder is now, whose `path` below `part` was noted in any earlier home."""
    _, found, below = Path(path).as_posix().rpartition(f"/{part}/")
    return storage.home() / part / below if found else Path(path)
