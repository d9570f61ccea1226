"""Rows of a tensor that are computed once per node, whichever of its processes asks.

A table is one file, which every process maps, so they share its memory. The file starts with a
checksum per chunk of rows. A chunk counts as present only if its checksum matches, so a killed
writer, a power cut and a damaged file all lead to the same thing: the chunk is computed again.
"""

import os
import zlib
from collections.abc import Callable
from pathlib import Path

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
    def __init__(self, folder: Path, shape: tuple[int, int], dtype: torch.dtype, chunk: int):
        self.folder, self.path = folder, folder / "rows"
        self.shape, self.dtype, self.chunk = shape, dtype, chunk
        self.chunks = -(-shape[0] // chunk)
        self.start = -(-self.chunks * 8 // PAGE) * PAGE
        self.row_bytes = shape[1] * dtype.itemsize
        self.size = self.start + shape[0] * self.row_bytes

    def create(self) -> None:
        try:
            self.folder.mkdir(exist_ok=True)
            with storage.replacing(self.path) as scratch, scratch.open("wb") as file:
                file.write(bytes(self.start))
                file.truncate(self.size)
        except OSError as error:
            raise Unwritable from error

    def open(self) -> None:
        """Once it is open and mapped, a table stays usable even if another sweep evicts it."""
        os.utime(self.path)
        self.file = self.path.open("r+b", buffering=0)
        self.mapped = torch.from_file(str(self.path), True, self.size, dtype=torch.uint8)

    def fill(self, compute: Rows) -> Tensor:
        """Compute the missing chunks, in turn with other processes, and return all rows."""
        with self.file as file:
            sums = self.mapped[: self.chunks * 8].view(torch.int64).numpy()
            data = self.mapped[self.start :].view(self.shape[0], self.row_bytes)

            def present(index: int) -> bool:
                rows = data[index * self.chunk : (index + 1) * self.chunk]
                return bool(sums[index]) and sums[index] == _checksum(rows)

            def write(index: int) -> None:
                first = index * self.chunk
                rows = compute(torch.arange(first, min(first + self.chunk, self.shape[0])))
                rows = rows.contiguous().cpu().view(torch.uint8)
                # Through the file, not the map: there a full disk is an error, not a crash.
                try:
                    file.seek(self.start + first * self.row_bytes)
                    if file.write(rows.numpy().data) != rows.numel():
                        raise Unwritable
                except OSError as error:
                    raise Unwritable from error
                sums[index] = _checksum(rows)

            missing = [index for index in range(self.chunks) if not present(index)]
            for blocking in (False, True):  # first what nobody is working on, then wait
                waiting, missing = missing, []
                for index in waiting:
                    try:
                        with FileLock(self.folder / f"{index % LOCKS}.lock").acquire(
                            blocking=blocking, poll_interval=0.005
                        ):
                            if not present(index):
                                write(index)
                    except Timeout:
                        missing.append(index)
        return data.view(self.dtype)


def _checksum(rows: Tensor) -> int:
    return zlib.crc32(rows.numpy().data) | 1 << 32  # never 0, which marks an empty chunk
