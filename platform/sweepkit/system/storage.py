"""SWEEPKIT_HOME, and the two habits of everything stored in it: content keys and atomic writes."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sweepkit.errors import InputError


def home() -> Path:
    """The one folder that holds shards, caches, checkpoints and the default MLflow store."""
    return Path(os.environ.get("SWEEPKIT_HOME") or "~/.sweepkit").expanduser().resolve()


def folder(*parts: str) -> Path:
    """A folder below SWEEPKIT_HOME, made if it is missing."""
    path = home().joinpath(*parts)
    path.mkdir(parents=True, exist_ok=True)
    return path


def digest(*parts: Any) -> str:
    """A short, stable key for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty scratch file that takes the place of `path` only if the block succeeds.

    Its permissions follow the umask, even if a library puts a private file in its place.
    """
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        scratch.touch()
        mode = scratch.stat().st_mode
        yield scratch
        if scratch.stat().st_mode != mode:
            scratch.chmod(mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def meant_name(name: str) -> str:
    """A file's name, or the one that it was to have if it is a scratch file of `replacing`."""
    return re.sub(r"^\.(.+)\.[0-9a-f]{8}\.partial$", r"\1", name)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value), encoding="utf-8")


@contextmanager
def holding(lock: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold this lock file. `on_wait` is called if another process has it for over a second."""
    from filelock import FileLock, Timeout

    file = FileLock(lock)
    try:
        file.acquire(timeout=1)
    except Timeout:
        on_wait()
        file.acquire()
    try:
        yield
    finally:
        file.release()


def is_held(lock: Path) -> bool:
    """Whether a live process holds this lock file."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True


def size_of(path: Path) -> int:
    """The bytes of all files below `path`, while others may be adding and removing some."""
    total = 0
    for each in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):
            total += 0 if each.is_dir() else each.lstat().st_size
    return total


def check_version(path: Path, found: object, supported: int) -> None:
    """Refuse a stored format that this release does not know."""
    if found != supported:
        raise InputError(
            f"{path} has format version {found}, and this sweepkit reads version {supported}. "
            "Upgrade sweepkit to open it."
        )
