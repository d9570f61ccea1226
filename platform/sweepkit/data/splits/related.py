"""Decide which samples show one thing, and so must share a split."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np

from sweepkit.data.shards.images import Picture
from sweepkit.data.splits.duplicates import COPY, NEAR, Pair, Thumbnails
from sweepkit.data.splits.features import Embed
from sweepkit.data.splits.groups import BLOCKS, PARTS, equal_pairs, gather, joined, scenes
from sweepkit.data.splits.survey import FEWEST, Survey
from sweepkit.sample import Sample

__all__ = ["Embed", "Related"]
_UNSURE = 0.5  # a distance of thumbnails


class Related:
    """The relations among `samples`, whatever their splits. A table has no `pictures`.

    Samples with equal `keys` match in `data.group`, which takes the place of any series that the
    names would suggest. A sample's stratum is its rarest class.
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
        self.contents: list[Hashable] = [
            sample.fingerprint if pictures else tuple(sample.row.values()) for sample in samples
        ]
        self.thumbnails = Thumbnails([each.thumbnail for each in pictures]) if pictures else None
        infer = all(key is None for key in keys)
        surveyed = len(pictures) >= FEWEST
        self.survey = Survey(samples, pictures, strata, embed, infer) if surveyed else None
        everyone, exact = range(len(samples)), equal_pairs(self.contents)
        # Equal rows of a table may be copies, or all that a few categorical columns can tell apart.
        self._near = self._pairs(everyone, everyone) if pictures else exact
        self._exact = exact if pictures else []
        self.scene = scenes(self._near, strata)
        self._close = [p for p in self._near if p[0] <= COPY and p[1] not in self.scene]
        copies = joined(len(samples), self._exact + self._close).members()
        self.copies = [each for each in copies if len(each) > 1]

    def groupings(self) -> Iterator[list[list[int]]]:
        """Partitions of the positions: the best, then finer ones for data too small for it."""
        yield self.groups
        for pairs in (self._near, [p for p in self._near if p[0] <= NEAR], self._close, []):
            yield self._gathered(pairs)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The series, joined by what the thumbnails show as far as that leaves them divisible."""
        alike = self._gathered(self._near)
        if not self.survey or not self.survey.series:
            return alike
        order, place, groups = self.survey.order, self.survey.place, self.survey.series.groups
        for copies in self.copies:
            groups.merge([place[index] for index in copies])
        near = self._gathered([pair for pair in self._near if pair[0] <= NEAR])
        for sets, parts in ((near, PARTS), (alike, BLOCKS)):
            for members in sorted(sorted(map(place.__getitem__, m)) for m in sets if len(m) > 1):
                # A set that reaches into no series would have been a group without them.
                whole = sum(groups.size[root] for root in set(map(groups.find, members)))
                if whole == len(members) or groups.fits(members, parts):
                    groups.merge(members)
        return sorted(sorted(order[at] for at in members) for members in groups.members())

    @cached_property
    def group_numbers(self) -> np.ndarray:
        """For each position, the index of its group in `groups`."""
        numbers = np.empty(len(self.samples), int)
        for number, members in enumerate(self.groups):
            numbers[members] = number
        return numbers

    def near_copies(self, queries: Sequence[int], among: Sequence[int]) -> list[Pair]:
        """Of `queries` in `among`, the closest first. Only photos that have any are tried."""
        tried = {index for distance, *pair in self._near if distance <= NEAR for index in pair}
        queries, among = ([index for index in each if index in tried] for each in (queries, among))
        return sorted(pair for pair in self._pairs(queries, among) if pair[0] <= NEAR)

    def _pairs(self, queries: Sequence[int], among: Sequence[int]) -> list[Pair]:
        """Plain surfaces have near thumbnails without being copies, and features tell which."""
        pairs = self.thumbnails.pairs(queries, among) if self.thumbnails else []
        if not (survey := self.survey):
            return pairs
        return [p for p in pairs if not (_UNSURE < p[0] <= NEAR and survey.differ(p[1], p[2]))]

    def _gathered(self, pairs: Sequence[Pair]) -> list[list[int]]:
        bound = self._exact + equal_pairs(self.keys)
        return gather(len(self.samples), bound, pairs, self.scene).members()
