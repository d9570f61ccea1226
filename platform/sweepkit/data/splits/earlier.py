"""Recognise a sample whose fingerprint has changed: a photo saved again, a row with other columns.

Each function gives, by position among the new samples, the position of an earlier one.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sweepkit.data.fingerprints import heading, spelling
from sweepkit.data.splits.duplicates import NEAR, Thumbnails
from sweepkit.sample import Sample

_ANCHORS = 64

type Columns = list[tuple[int, int]]  # a new column, and the earlier one that it is


def earlier_photos(new: Sequence[bytes], earlier: Sequence[bytes]) -> dict[int, tuple[int, bool]]:
    """By thumbnails, the closest pairs first, with whether each is sure to be the same photo.

    It is not if others are nearly as close, as the frames of a fixed camera are.
    """
    count, found, taken = len(new), dict[int, tuple[int, bool]](), set[int]()
    pairs = Thumbnails([*new, *earlier]).pairs(range(count), range(count, count + len(earlier)))
    distances: dict[int, dict[int, float]] = defaultdict(dict)
    for distance, ours, theirs in sorted(pairs, reverse=True):
        distances[ours][theirs] = distances[theirs][ours] = distance
    for distance, ours, theirs in sorted(pairs):
        if distance <= NEAR and ours not in found and theirs not in taken:
            close = sum(x <= 2 * distance for at in (ours, theirs) for x in distances[at].values())
            found[ours] = (theirs - count, close == 2)
            taken.add(theirs)
    return found


class Cells(NamedTuple):
    """Rows of a table, with a checksum in place of each value."""

    columns: list[str]
    fingerprints: list[str]
    cells: np.ndarray  # uint32 [rows, columns + 1], the label last

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Cells":
        names = list(samples[0].row)
        cells = np.empty((len(samples), len(names) + 1), "<u4")
        for at, name in enumerate([*names, None]):
            column = [each.label if name is None else each.row[name] for each in samples]
            sums = {cell: zlib.crc32(spelling(cell).encode()) for cell in set(column)}
            cells[:, at] = [sums[cell] for cell in column]
        return cls(list(map(heading, names)), [each.fingerprint for each in samples], cells)

    def only(self, rows: Sequence[int]) -> "Cells":
        return Cells(self.columns, [self.fingerprints[at] for at in rows], self.cells[list(rows)])


def earlier_rows(new: Cells, earlier: Cells) -> dict[int, int]:
    """By the columns that the two have in common, if they are for the most part one table."""
    least = min(len(new.columns), len(earlier.columns)) / 2
    ways = {tuple(way) for way in _ways_to_pair_columns(new, earlier) if len(way) >= least}
    tries = [_equal_rows(new, earlier, way) for way in sorted(ways, key=lambda x: (-len(x), x))]
    most = max(map(len, tries), default=0)
    if not most or most < min(len(new.cells), len(earlier.cells)) / 2:
        return {}
    return next(found for found in tries if len(found) >= 0.9 * most)


def _ways_to_pair_columns(new: Cells, earlier: Cells) -> Iterator[Columns]:
    places = {name: at for at, name in enumerate(earlier.columns)}
    named = [(at, places[name]) for at, name in enumerate(new.columns) if name in places]
    yield named
    # A column may keep its name and be written in another unit.
    yield [(a, b) for a, b in named if _overlap(new.cells[:, a], earlier.cells[:, b]) >= 0.5]
    if len(new.columns) == len(earlier.columns):
        yield [(at, at) for at in range(len(new.columns))]
    ours, theirs = new.cells[:, :-1], earlier.cells[:, :-1]
    # Rows that are surely the same show which column went where: first rows with the same
    # values in any order, then rows with a value that no other row has.
    sums = [each.sum(axis=1, dtype=np.uint64, keepdims=True) for each in (ours, theirs)]
    for anchors in (_anchors(*sums), _anchors(ours, theirs)):
        if anchors:
            rows = [list(each) for each in zip(*anchors, strict=True)]
            yield _agreeing(ours[rows[0]], theirs[rows[1]])


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    return max(np.isin(first, second).mean(), np.isin(second, first).mean())


def _anchors(ours: np.ndarray, theirs: np.ndarray) -> list[tuple[int, int]]:
    """Some pairs of rows that share a value which occurs once on each side."""
    singles = []
    for cells in (ours, theirs):
        values, places, counts = np.unique(cells, return_index=True, return_counts=True)
        singles.append((values[counts == 1], places[counts == 1] // cells.shape[1]))
    (first, first_rows), (second, second_rows) = singles
    _, a, b = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return list(zip(first_rows[a[:_ANCHORS]], second_rows[b[:_ANCHORS]], strict=True))


def _agreeing(ours: np.ndarray, theirs: np.ndarray) -> Columns:
    """The columns that agree on most of these rows, each in one pair."""
    found, free = [], np.ones(theirs.shape[1], bool)
    for at, column in enumerate(ours.T):
        agreement = (theirs == column[:, None]).mean(axis=0) * free
        if agreement[best := int(agreement.argmax())] > 0.7:
            found.append((at, best))
            free[best] = False
    return found


def _equal_rows(new: Cells, earlier: Cells, columns: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Rows that these columns cannot tell apart are paired by label, and then in their order."""
    found: dict[int, int] = {}
    for label in ([-1], []):
        ours = new.cells[:, [a for a, _ in columns] + label]
        theirs = earlier.cells[:, [b for _, b in columns] + label]
        waiting, taken = defaultdict(list), set(found.values())
        for at in reversed(range(len(theirs))):
            if at not in taken:
                waiting[theirs[at].tobytes()].append(at)
        for at, row in enumerate(ours):
            if at not in found and (equal := waiting.get(row.tobytes())):
                found[at] = equal.pop()
    return found
