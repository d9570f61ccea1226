"""Which computed rows are kept, and where: in files that a node shares, or on the GPU."""

import hashlib
import shutil
import time

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from sweepkit.cache.eviction import evict
from sweepkit.cache.shared_rows import SharedRows
from sweepkit.cache.table import Rows
from sweepkit.system import home, storage
from sweepkit.system.memory import total_memory

VERSION = 3  # of the files and of the code that fills them; part of every key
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
        self.budget = total_memory() / 2 if gigabytes is None else gigabytes * 1e9
        self.started = started
        self.gpu_share = gpu_share
        self.may_use_gpu = True
        self._open: dict[str, Tensor | SharedRows] = {}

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
        names: np.ndarray | None = None,
    ) -> Rows:
        """A function equal to `compute`. Nothing happens until it is first called.

        Rows with the same `key` and the same of `names` (uint64) are equal, and are computed once.
        Without `names`, they are equal by position. Without `keep`, no table is made.
        """
        kind = storage.digest(VERSION, key, shape if names is None else shape[1], str(dtype))
        named = np.arange(shape[0], dtype=np.uint64) if names is None else names
        name = kind + hashlib.sha256(named.tobytes()).hexdigest()
        partial: SharedRows | None = None  # others may find room for the rest, so it is not kept
        tried = False

        def chunked(ids: Tensor) -> Tensor:
            return torch.cat([compute(part) for part in ids.split(chunk)])

        def read(ids: Tensor) -> Tensor:
            nonlocal tried, partial
            if not tried and name not in self._open:
                shared = SharedRows(self.root / kind, named, shape[1], dtype, chunk)
                fill = self._for_gpu if device.type == "cuda" else self._filed
                rows = fill(shared, compute, keep) if shared.nbytes <= self.budget else None
                if isinstance(rows, SharedRows) and not rows.is_complete:
                    partial = rows
                elif rows is not None:
                    self._open[name] = rows
                tried = True
            if (stored := self._open.get(name, partial)) is None:
                return chunked(ids)
            if isinstance(stored, SharedRows):
                return stored.read(ids, chunked).to(device, non_blocking=True)
            return stored.index_select(0, ids.to(stored.device, non_blocking=True))

        return read

    def leave_gpu(self) -> bool:
        """Give the GPU's memory to training, until `may_use_gpu` is set. False if none was held."""
        self.may_use_gpu, before = False, len(self._open)
        self._open = {name: rows for name, rows in self._open.items() if not rows.is_cuda}
        return len(self._open) < before

    def _filed(self, shared: SharedRows, compute: Rows, keep: bool) -> SharedRows | None:
        with FileLock(self.root / "lock"):
            shared.find()
            if keep:
                shared.add_rest(self._make_room)
        return shared if shared.fill(compute) else None

    def _make_room(self, size: int) -> bool:
        files = {path: path.stat() for path in self.root.glob(f"{home.KEY}*/rows")}
        used = sum(stat.st_size for stat in files.values())
        # Leave half of the disk to checkpoints and to everyone else.
        excess = used + size - min(self.budget, (used + shutil.disk_usage(self.root).free) / 2)
        idle = {
            path.parent: (stat.st_mtime, stat.st_size)
            for path, stat in files.items()
            if stat.st_mtime < self.started
        }
        return not evict(idle, excess)

    def _for_gpu(self, shared: SharedRows, compute: Rows, keep: bool) -> Tensor | SharedRows | None:
        with FileLock(self.root / "lock"):
            on_file = shared.find()
        if not (keep or on_file):
            return None
        chunks = torch.arange(len(shared.names)).split(shared.chunk)
        made, pace = {}, 0.0
        for ids in () if on_file else chunks[:2]:  # the first also sets kernels up
            torch.cuda.synchronize()
            started = time.perf_counter()
            made[tuple(ids.tolist())] = rows = compute(ids)
            torch.cuda.synchronize()
            pace = rows.nbytes / (time.perf_counter() - started)

        def once(ids: Tensor) -> Tensor:
            rows = made.pop(tuple(ids.tolist()), None)
            return compute(ids) if rows is None else rows

        fits = self._fits_on_gpu(shared.nbytes)
        slow = pace < (WORTH_SHARING if fits else WORTH_KEEPING)
        filed = self._filed(shared, once, keep) if slow else None
        if not (fits and keep):
            return filed
        whole = torch.empty((len(shared.names), shared.width), dtype=shared.dtype, device="cuda")
        for ids, part in zip(chunks, whole.split(shared.chunk), strict=True):
            part.copy_(filed.read(ids, once) if filed else once(ids))
        return whole

    def _fits_on_gpu(self, size: int) -> bool:
        held = sum(rows.nbytes for rows in self._open.values() if rows.is_cuda)
        free, total = torch.cuda.mem_get_info()
        room = min(total * self.gpu_share * GPU_PART, self.budget) - held
        return self.may_use_gpu and size < min(room, free * GPU_PART)
