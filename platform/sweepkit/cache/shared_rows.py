"""A split's rows, wherever in the node's tables they are.

A row is named for what it is computed from. A new table gets only the rows that no table of its
kind has, so another split, a fold and next week's data all read the rows that are there.
"""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sweepkit.cache.table import Rows, Table, Unwritable


class SharedRows:
    is_cuda = False

    def __init__(
        self, kind: Path, names: np.ndarray, width: int, dtype: torch.dtype, chunk: int
    ) -> None:
        """The tables of a `kind` are the folders KIND-ROWS-DIGEST. `names` is uint64 [rows]."""
        self.kind, self.names, self.width, self.dtype, self.chunk = kind, names, width, dtype, chunk
        self.nbytes = len(names) * width * dtype.itemsize
        self._tables: list[Table] = []
        self._filled: list[Tensor] = []
        self._table_of, self._row_of = np.full((2, len(names)), -1)

    def find(self) -> bool:
        """Open the tables that have some of the rows, if there are any. Needs the cache's lock."""
        for folder in sorted(self.kind.parent.glob(f"{self.kind.name}-*")):
            table = Table(folder, (int(folder.name.split("-")[1]), self.width), self.dtype)
            if table.is_whole():
                self._take(table, table.names())
        return bool(self._tables)

    def add_rest(self, make_room: Callable[[int], bool]) -> None:
        """Make a table for the other rows, if there is room for it. Needs the cache's lock."""
        rest = self.names[self._table_of < 0]
        rest = rest[np.sort(np.unique(rest, return_index=True)[1])]
        name = f"{self.kind.name}-{len(rest)}-{hashlib.sha256(rest.tobytes()).hexdigest()[:20]}"
        table = Table(self.kind.with_name(name), (len(rest), self.width), self.dtype)
        if len(rest) and make_room(table.size):
            try:
                table.create(rest)
            except Unwritable:  # a full disk costs time, not the result
                shutil.rmtree(table.folder, ignore_errors=True)
            else:
                self._take(table, rest)

    def _take(self, table: Table, names: np.ndarray) -> None:
        order = np.argsort(names)
        rows = order[np.searchsorted(names, self.names, sorter=order).clip(max=len(names) - 1)]
        if (found := (names[rows] == self.names) & (self._table_of < 0)).any():
            table.open()
            self._table_of[found], self._row_of[found] = len(self._tables), rows[found]
            self._tables.append(table)

    def fill(self, compute: Rows) -> bool:
        """Compute the rows that have a place and are not in it yet. False if none has a place."""
        for number, table in enumerate(self._tables):
            ours = np.flatnonzero(self._table_of == number)
            try:
                rows = self._fill(table, ours, compute)
            except Unwritable:
                shutil.rmtree(table.folder, ignore_errors=True)
                rows, self._table_of[ours] = torch.empty(0), -1
            self._filled.append(rows)
        return bool((self._table_of >= 0).any())

    def _fill(self, table: Table, ours: np.ndarray, compute: Rows) -> Tensor:
        ids = torch.zeros(table.shape[0], dtype=torch.int64)
        ids[self._row_of[ours]] = torch.from_numpy(ours)
        return table.fill(self._row_of[ours], lambda rows: compute(ids[rows]), self.chunk)

    @property
    def is_complete(self) -> bool:
        return bool((self._table_of >= 0).all())

    def read(self, ids: Tensor, compute: Rows) -> Tensor:
        """These rows, on the CPU. Those that found no room are computed."""
        tables, rows = self._table_of[ids.numpy()], torch.from_numpy(self._row_of[ids.numpy()])
        numbers = np.unique(tables).tolist()
        if len(numbers) == 1 and numbers[0] >= 0:
            return self._filled[numbers[0]].index_select(0, rows)
        whole = torch.empty(len(ids), self.width, dtype=self.dtype)
        for number in numbers:
            at = torch.from_numpy(np.flatnonzero(tables == number))
            part = (
                self._filled[number].index_select(0, rows[at]) if number >= 0 else compute(ids[at])
            )
            whole.index_copy_(0, at, part.cpu())
        return whole
