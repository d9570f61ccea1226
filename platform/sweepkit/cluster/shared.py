"""The storage that all nodes see: SWEEPKIT_STORAGE, a path or an s3:// URI.

v1/files/SHA256             shards, starting weights and lists of them, named by content
v1/trials/SWEEP/N/          the checkpoints of a trial that has not ended
v1/trials/SWEEP/tune/       those that Tune holds for paused trials
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from pyarrow import fs

from sweepkit.errors import StorageError
from sweepkit.system import storage
from sweepkit.system.privacy import redact, switch_off_telemetry

LAYOUT = "v1"
CHUNK = 8 * 2**20


def location() -> str:
    given = os.environ.get("SWEEPKIT_STORAGE") or str(storage.home() / "shared")
    return given if "://" in given else str(Path(given).expanduser().absolute())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _open(where: str) -> tuple[Any, str]:
    switch_off_telemetry()  # a cluster's workers do not inherit the driver's environment
    return fs.FileSystem.from_uri(where if "://" in where else Path(where))


class _Tree(fs.SubTreeFileSystem):
    """It is pickled as its address, so that each node opens it with its own credentials."""

    def __init__(self, where: str) -> None:
        system, root = _open(where)
        super().__init__(f"{root.rstrip('/')}/{LAYOUT}", system)
        self.where = where

    def __reduce__(self) -> tuple[Any, ...]:
        return _Tree, (self.where,)


class SharedStorage:
    """Names are relative to the storage's root. Any failure is a StorageError."""

    def __init__(self, where: str) -> None:
        self.where = where

    @contextmanager
    def _at(self, name: str) -> Iterator[tuple[Any, str]]:
        try:
            system, root = _open(self.where)
            yield system, f"{root.rstrip('/')}/{LAYOUT}/{name}"
        except (OSError, ValueError) as error:
            raise StorageError(redact(f"The storage at {self.where} failed: {error}")) from error

    @contextmanager
    def _writing(self, name: str) -> Iterator[Any]:
        """A reader sees the old file or the whole new one, whenever the writer dies."""
        with self._at(name) as (system, path):
            scratch = f"{path}.{uuid.uuid4().hex[:8]}.partial"
            system.create_dir(path.rpartition("/")[0])
            try:
                with system.open_output_stream(scratch, compression=None) as stream:
                    yield stream
            except OSError:
                with suppress(OSError):
                    system.delete_file(scratch)
                raise
            system.move(scratch, path)

    def filesystem(self) -> Any:
        """For a library that writes here by itself."""
        return _Tree(self.where)

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        with self._at(name) as (system, path):
            return system.get_file_info(path).size

    def write(self, name: str, content: bytes) -> None:
        with self._writing(name) as stream:
            stream.write(content)

    def read(self, name: str) -> bytes:
        with self._at(name) as (system, path), system.open_input_file(path) as stream:
            return stream.read()

    def put(self, file: Path, name: str) -> None:
        with self._writing(name) as stream, file.open("rb") as source:
            shutil.copyfileobj(source, stream, CHUNK)

    def get(self, name: str, file: Path) -> None:
        with (
            self._at(name) as (system, path),
            system.open_input_file(path) as stream,
            storage.replacing(file) as scratch,
            scratch.open("wb") as target,
        ):
            shutil.copyfileobj(stream, target, CHUNK)

    def remove(self, name: str) -> None:
        """A file or a folder, if it is there."""
        with self._at(name) as (system, path), suppress(FileNotFoundError):
            if system.get_file_info(path).is_file:
                system.delete_file(path)
                return
            try:
                system.delete_dir(path)
            except OSError:  # some S3 servers empty a folder of folders, and refuse to remove it
                below = system.get_file_info(fs.FileSelector(path, recursive=True))
                if any(each.is_file for each in below):
                    raise

    @contextmanager
    def marked(self) -> Iterator[str]:
        """The name of a new file, for `answer` to find from any machine."""
        folder = f"probes/{uuid.uuid4().hex}"
        self.write(f"{folder}/mark", b"sweepkit")
        try:
            yield f"{folder}/mark"
        finally:
            self.remove(folder)

    def answer(self, mark: str) -> None:
        """Show that this machine can read and write here."""
        self.write(f"{mark}-{uuid.uuid4().hex}", self.read(mark))

    def publish(self, files: Mapping[str, Path]) -> str:
        """Upload those of `files` that are missing. Returns the key that a node fetches them by."""

        def upload(file: Path) -> tuple[str, int]:
            digest, size = sha256(file), file.stat().st_size
            if self.size(f"files/{digest}") != size:
                self.put(file, f"files/{digest}")
            return digest, size

        with ThreadPoolExecutor(8) as pool:
            listing = dict(zip(files, pool.map(upload, files.values()), strict=True))
        content = json.dumps(listing, sort_keys=True).encode()
        key = hashlib.sha256(content).hexdigest()
        self.write(f"files/{key}", content)
        return key
