"""Rows of a tensor that are computed once per node, whichever of its processes asks.

A table is one file, which every process maps, so they share its memory. The file starts with each
row's name and checksum. A row counts as present only if its checksum matches, so a killed writer,
a power cut and a damaged file all lead to the same thing: the row is computed again.
"""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from sweepkit.system import storage

LOCKS = 32  # per table
PAGE = 4096

# Row numbers [k] on the CPU -> rows [k, width] on the training device.
type Rows = Callable[[Tensor], Tensor]


class Unwritable(Exception):
    pass


class Table:
    def __init__(self, folder: Path, shape: tuple[int, int], dtype: torch.dtype) -> None:
        self.folder, self.path = folder, folder / "rows"
        self.shape, self.dtype = shape, dtype
        self.start = -(-shape[0] * 12 // PAGE) * PAGE
        self.row_bytes = shape[1] * dtype.itemsize
        self.size = self.start + shape[0] * self.row_bytes

    def is_whole(self) -> bool:
        return self.path.exists() and self.path.stat().st_size == self.size

    def create(self, names: np.ndarray) -> None:
        try:
            self.folder.mkdir(exist_ok=True)
            with storage.replacing(self.path) as scratch, scratch.open("wb") as file:
                file.write(names.tobytes().ljust(self.start, b"\0"))
                file.truncate(self.size)
        except OSError as error:
            raise Unwritable from error

    def names(self) -> np.ndarray:
        """uint64 [rows]: what each row holds, or is to hold."""
        return np.fromfile(self.path, np.uint64, self.shape[0])

    def open(self) -> None:
        """Once it is open and mapped, a table stays usable even if another sweep evicts it."""
        os.utime(self.path)
        self.file = self.path.open("r+b", buffering=0)
        self.mapped = torch.from_file(str(self.path), True, self.size, dtype=torch.uint8)

    def fill(self, rows: np.ndarray, compute: Rows, chunk: int) -> Tensor:
        """Compute those of `rows` that are missing, in turn with other processes.

        Returns the whole table, of which only these rows may be read.
        """
        count, header = self.shape[0], self.mapped[: self.start].numpy()
        names = header[: count * 8].reshape(count, 8)
        sums = header[count * 8 : count * 12].view(np.uint32)
        data = self.mapped[self.start :].view(count, self.row_bytes)
        stored = data.numpy()

        def checksum(row: int, content: np.ndarray) -> int:
            return zlib.crc32(content.data, zlib.crc32(names[row].data)) or 1  # 0 is an empty row

        def absent(among: list[int]) -> list[int]:
            return [at for at in among if not sums[at] or sums[at] != checksum(at, stored[at])]

        def write(among: list[int]) -> None:
            made = compute(torch.tensor(among)).contiguous().cpu().view(torch.uint8).numpy()
            # Through the file, not the map: there a full disk is an error, not a crash.
            for run in np.split(np.arange(len(among)), np.flatnonzero(np.diff(among) > 1) + 1):
                part = made[run[0] : run[-1] + 1]
                try:
                    self.file.seek(self.start + among[run[0]] * self.row_bytes)
                    if self.file.write(part.data) != part.size:
                        raise Unwritable
                except OSError as error:
                    raise Unwritable from error
            sums[among] = [checksum(*pair) for pair in zip(among, made, strict=True)]

        with self.file:
            missing: dict[int, list[int]] = {}
            for row in absent(np.unique(rows).tolist()):
                missing.setdefault(row // chunk, []).append(row)
            for blocking in (False, True):  # first what nobody is working on, then wait
                for index, among in list(missing.items()):
                    lock = FileLock(self.folder / f"{index % LOCKS}.lock")
                    with suppress(Timeout), lock.acquire(blocking=blocking, poll_interval=0.005):
                        if still := absent(among):
                            write(still)
                        del missing[index]
        return data.view(self.dtype)
