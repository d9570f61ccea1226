"""Tables of tensors that are computed once per node, whichever of its processes asks.

A table is one file, which every process maps, so they share its memory. The file starts with a
checksum per chunk of rows. A chunk counts as present only if its checksum matches, so a killed
writer, a power cut and a damaged file all lead to the same thing: the chunk is computed again.
"""

import os
import shutil
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from torch import Tensor

from sweepkit import storage

VERSION = 1  # of the files and of the code that fills them; part of every key
LOCKS = 32  # per table
PAGE = 4096

# Row numbers [k] on the CPU -> rows [k, width] on the training device.
Rows = Callable[[Tensor], Tensor]


class Memo:
    """When the budget is spent, tables that are there stay and new ones are computed on demand.

    That keeps the early epochs, which every trial reads; evicting the oldest would throw out each
    epoch just before its next use. Only tables unused since `started` give way.
    """

    def __init__(self, gigabytes: float | None, started: float, gpu_share: float = 1.0) -> None:
        self.root = storage.folder("cache")
        self.budget = _memory() / 2 if gigabytes is None else gigabytes * 1e9
        self.started = started
        self.gpu_share = gpu_share
        self._open: dict[str, Tensor] = {}

    def rows(
        self,
        key: object,
        shape: tuple[int, int],
        dtype: torch.dtype,
        compute: Rows,
        *,
        device: torch.device,
        chunk: int,
        keep: bool,
    ) -> Rows:
        """A function equal to `compute`. Nothing happens until it is first called.

        Without `keep`, a table that exists is used, but none is made.
        """
        name = storage.digest(VERSION, key, shape, str(dtype), chunk)
        table = _Table(self.root / name, shape, dtype, chunk)
        tried = False

        def read(ids: Tensor) -> Tensor:
            nonlocal tried
            if not tried and name not in self._open:
                try:
                    if self._admit(table, keep):
                        self._open[name] = self._resident(table.fill(compute), device)
                except _Unwritable:  # a full disk costs time, not the result
                    shutil.rmtree(table.folder, ignore_errors=True)
            tried = True
            if (stored := self._open.get(name)) is None:
                return torch.cat([compute(part) for part in ids.split(chunk)])
            ids = ids.to(stored.device, non_blocking=True)
            return stored.index_select(0, ids).to(device, non_blocking=True)

        return read

    def _admit(self, table: "_Table", keep: bool) -> bool:
        if table.size > self.budget or not (keep or table.path.exists()):
            return False
        with FileLock(self.root / "lock"):
            if not (table.path.exists() and table.path.stat().st_size == table.size):
                if not self._make_room(table.size):
                    return False
                table.create()
            table.open()
        return True

    def _make_room(self, size: int) -> bool:
        files = {path: path.stat() for path in self.root.glob("*/rows")}
        used = sum(stat.st_size for stat in files.values())
        # Leave half of the disk to checkpoints and to everyone else.
        excess = used + size - min(self.budget, (used + shutil.disk_usage(self.root).free) / 2)
        idle = [path for path, stat in files.items() if stat.st_mtime < self.started]
        if excess > sum(files[path].st_size for path in idle):
            return False
        for path in sorted(idle, key=lambda path: files[path].st_mtime):
            if excess > 0:
                shutil.rmtree(path.parent, ignore_errors=True)
                excess -= files[path].st_size
        return True

    def _resident(self, table: Tensor, device: torch.device) -> Tensor:
        """The table on the GPU, while such copies take under a third of this trial's share."""
        if device.type != "cuda":
            return table
        held = sum(each.nbytes for each in self._open.values() if each.is_cuda)
        free, total = torch.cuda.mem_get_info(device)
        fits = table.nbytes < min(total * self.gpu_share / 3 - held, free / 2)
        return table.to(device) if fits else table


def _memory() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class _Unwritable(Exception):
    pass


class _Table:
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
            raise _Unwritable from error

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
                        raise _Unwritable
                except OSError as error:
                    raise _Unwritable from error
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
