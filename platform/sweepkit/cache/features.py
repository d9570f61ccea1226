"""Which computed rows are kept, and where: in files that a node shares, or on the GPU."""

import os
import shutil
import sys
import time

import torch
from filelock import FileLock
from torch import Tensor

from sweepkit.cache.eviction import evict
from sweepkit.cache.table import Rows, Table, Unwritable
from sweepkit.system import home, storage

VERSION = 2  # of the files and of the code that fills them; part of every key
GPU_PART = 0.6  # of a trial's share of its GPU, for tables
# Bytes a second. A GPU makes wide feature maps faster than a file takes them or gives them back,
# so a table gets one only if it is made more slowly than this: to share it, or to keep it at all.
WORTH_SHARING, WORTH_KEEPING = 0.1e9, 1e9


class FeatureCache:
    """When the budget is spent, tables that are there stay and new ones are computed on demand.

    That keeps the early epochs, which every trial reads; evicting the oldest would throw out each
    epoch just before its next use. Only tables unused since `started` give way.
    """

    def __init__(self, gigabytes: float | None, started: float, gpu_share: float = 1.0) -> None:
        self.root = storage.folder("cache")
        self.budget = _memory() / 2 if gigabytes is None else gigabytes * 1e9
        self.started = started
        self.gpu_share = gpu_share
        self.may_use_gpu = True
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
        table = Table(self.root / name, shape, dtype, chunk)
        tried = False

        def read(ids: Tensor) -> Tensor:
            nonlocal tried
            if not tried and name not in self._open:
                if table.size <= self.budget and (keep or table.path.exists()):
                    fill = self._for_gpu if device.type == "cuda" else self._filed
                    if (rows := fill(table, compute)) is not None:
                        self._open[name] = rows
                tried = True
            if (stored := self._open.get(name)) is None:
                return torch.cat([compute(part) for part in ids.split(chunk)])
            ids = ids.to(stored.device, non_blocking=True)
            return stored.index_select(0, ids).to(device, non_blocking=True)

        return read

    def leave_gpu(self) -> bool:
        """Give the GPU's memory to training, until `may_use_gpu` is set. False if none was held."""
        self.may_use_gpu, before = False, len(self._open)
        self._open = {name: rows for name, rows in self._open.items() if not rows.is_cuda}
        return len(self._open) < before

    def _filed(self, table: Table, compute: Rows) -> Tensor | None:
        try:
            with FileLock(self.root / "lock"):
                if not (table.path.exists() and table.path.stat().st_size == table.size):
                    if not self._make_room(table.size):
                        return None
                    table.create()
                table.open()
            return table.fill(compute)
        except Unwritable:  # a full disk costs time, not the result
            shutil.rmtree(table.folder, ignore_errors=True)
            return None

    def _make_room(self, size: int) -> bool:
        files = {path: path.stat() for path in self.root.glob(f"{home.KEY}/rows")}
        used = sum(stat.st_size for stat in files.values())
        # Leave half of the disk to checkpoints and to everyone else.
        excess = used + size - min(self.budget, (used + shutil.disk_usage(self.root).free) / 2)
        idle = {
            path.parent: (stat.st_mtime, stat.st_size)
            for path, stat in files.items()
            if stat.st_mtime < self.started
        }
        return not evict(idle, excess)

    def _for_gpu(self, table: Table, compute: Rows) -> Tensor | None:
        chunks = torch.arange(table.shape[0]).split(table.chunk)
        made, pace = {}, 0.0
        for ids in () if table.path.exists() else chunks[:2]:  # the first also sets kernels up
            torch.cuda.synchronize()
            started = time.perf_counter()
            made[int(ids[0])] = rows = compute(ids)
            torch.cuda.synchronize()
            pace = rows.nbytes / (time.perf_counter() - started)

        def once(ids: Tensor) -> Tensor:
            return made.pop(int(ids[0])) if int(ids[0]) in made else compute(ids)

        fits = self._fits_on_gpu(table.size)
        slow = pace < (WORTH_SHARING if fits else WORTH_KEEPING)
        if slow and (filed := self._filed(table, once)) is not None:
            return filed.cuda() if fits else filed
        if not fits:
            return None
        whole = torch.empty(table.shape, dtype=table.dtype, device="cuda")
        for ids, part in zip(chunks, whole.split(table.chunk), strict=True):
            part.copy_(once(ids))
        return whole

    def _fits_on_gpu(self, size: int) -> bool:
        held = sum(rows.nbytes for rows in self._open.values() if rows.is_cuda)
        free, total = torch.cuda.mem_get_info()
        room = min(total * self.gpu_share * GPU_PART, self.budget) - held
        return self.may_use_gpu and size < min(room, free * GPU_PART)


def _memory() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
