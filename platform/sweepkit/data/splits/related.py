"""Decide which samples show one thing, and so must share a split."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from sweepkit.data.shards.images import Picture
from sweepkit.data.splits.duplicates import COPY, NEAR, Thumbnails
from sweepkit.data.splits.groups import equal_pairs, gather, joined, scenes
from sweepkit.sample import Sample

# Pixels [N, side, side, 3] -> features [N, D], or None where no weights can be had.
type Embed = Callable[[np.ndarray], np.ndarray | None]


class Related:
    """The relations among `samples`, whatever their splits. A table has no `pictures`.

    Samples with equal `keys` match in `data.group`. A sample's stratum is its rarest class.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        pictures: Sequence[Picture],
        keys: Sequence[Hashable],
        strata: Sequence[str],
        embed: Embed | None = None,
    ) -> None:
        self.samples, self.keys = samples, keys
        self.contents: list[Hashable] = [picture.digest for picture in pictures] or [
            tuple(sample.row.values()) for sample in samples
        ]
        self.thumbnails = Thumbnails([each.thumbnail for each in pictures]) if pictures else None
        everyone, exact = range(len(samples)), equal_pairs(self.contents)
        # Equal rows of a table may be copies, or all that a few categorical columns can tell apart.
        self._near = self.thumbnails.pairs(everyone, everyone) if self.thumbnails else exact
        self._bound = exact if pictures else []
        self._scene = scenes(self._near, strata)
        self._close = [p for p in self._near if p[0] <= COPY and p[1] not in self._scene]
        copies = joined(len(samples), self._bound + self._close).members()
        self.copies = [each for each in copies if len(each) > 1]

    def groupings(self) -> Iterator[list[list[int]]]:
        """Partitions of the positions: the best, then finer ones for data too small for it."""
        bound = self._bound + equal_pairs(self.keys)
        for pairs in (self._near, [p for p in self._near if p[0] <= NEAR], self._close, []):
            yield gather(len(self.samples), bound, pairs, self._scene).members()
