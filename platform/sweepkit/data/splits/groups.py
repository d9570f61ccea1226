"""Which samples belong together: copies of each other, or matches of `data.group`."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from sweepkit.data.formats.entry import Entry
from sweepkit.data.splits.duplicates import NEAR, Pair
from sweepkit.errors import InputError

PARTS = 5  # the fewest groups of a class that still give about 70, 15 and 15 percent
BLOCKS = 20  # the fewest, where nothing says that a group has to be so large
_FEW = 8


class Groups:
    """Disjoint sets of positions. A join can be refused for making a set too large."""

    def __init__(self, count: int) -> None:
        self.parent, self.size = list(range(count)), [1] * count

    def find(self, index: int) -> int:
        while (parent := self.parent[index]) != index:
            self.parent[index] = self.parent[parent]
            index = parent
        return index

    def join(self, first: int, second: int, limit: float = float("inf")) -> None:
        first, second = sorted((self.find(first), self.find(second)))
        if first != second and self.size[first] + self.size[second] <= limit:
            self.parent[second] = first
            self.size[first] += self.size[second]

    def roots(self) -> list[int]:
        return [self.find(index) for index in range(len(self.parent))]

    def members(self) -> list[list[int]]:
        found = defaultdict(list)
        for index in range(len(self.parent)):
            found[self.find(index)].append(index)
        return list(found.values())


def equal_pairs(keys: Iterable[Hashable]) -> list[Pair]:
    """Pairs that link every position to the first with the same key. None matches nothing."""
    first: dict[Hashable, int] = {}
    return [
        (0.0, index, first[key])
        for index, key in enumerate(keys)
        if key is not None and first.setdefault(key, index) != index
    ]


def joined(count: int, pairs: Iterable[Pair]) -> Groups:
    groups = Groups(count)
    for _, first, second in pairs:
        groups.join(first, second)
    return groups


def scenes(pairs: Sequence[Pair], strata: Sequence[str]) -> set[int]:
    """The samples in chains of near pairs that are too long to be copies of one photo."""
    totals, found = Counter(strata), set()
    for members in joined(len(strata), (pair for pair in pairs if pair[0] <= NEAR)).members():
        if len(members) > 4:
            stratum, count = Counter(strata[index] for index in members).most_common(1)[0]
            if count > totals[stratum] * (0.25 if len(members) > 12 else 0.8):
                found.update(members)
    return found


def gather(count: int, bound: Iterable[Pair], pairs: Sequence[Pair], scene: set[int]) -> Groups:
    """Groups that hold every `bound` pair, and as many of `pairs` as leaves the data divisible.

    A fixed camera's frames all resemble each other, and as one group they could not be split. They
    form small groups instead, the closest pairs first, so that a frame still stays with its copy.
    Pairs that are merely similar count where they stand out, rather than being the rule.
    """
    groups, limit = Groups(count), max(4, len(scene) // 40)
    chains, short = joined(count, pairs), min(32, max(4, count // 10))
    for distance, first, second in sorted(pairs):
        if distance <= NEAR:
            groups.join(first, second, limit if first in scene else count)
        elif chains.size[chains.find(first)] <= short:
            groups.join(first, second)
    for _, first, second in bound:
        groups.join(first, second)
    return groups


def group_keys(entries: Sequence[Entry], pattern: str | None, notes: list[str]) -> list[Hashable]:
    """Each entry's cell in the column `data.group`, or what that matches in its name or path."""
    if not pattern or any(entry.row for entry in entries):
        return [entry.group for entry in entries]
    if any(entry.group for entry in entries):
        if blank := [entry.file for entry in entries if not entry.group]:
            notes.append(f"data.group is empty for {len(blank)} images, such as {blank[0]}.")
        return [entry.group for entry in entries]
    try:
        rule = re.compile(pattern)
    except re.error as error:
        raise InputError(f"data.group={pattern} is no regular expression: {error}.") from None
    matches = [rule.search(entry.file.rpartition("/")[2]) for entry in entries]
    if "/" in pattern or not any(matches):
        matches = [rule.search(entry.file) for entry in entries]
    keys: list[Hashable] = [(m.groups() or m[0]) if m and m[0] else None for m in matches]
    missed = [entry.file for entry, key in zip(entries, keys, strict=True) if key is None]
    if len(missed) == len(entries):
        raise InputError(
            f"data.group={pattern} matches no file name, such as {missed[0]}. It is a filled "
            "column of the table of labels, or a regular expression: '^[^_]+' groups by what comes "
            "before the first underscore."
        )
    if missed:
        notes.append(f"data.group does not match {len(missed)} names, such as {missed[0]}.")
    return keys


class Divisible(Groups):
    """Groups that leave every stratum, and the whole, in enough parts to be split."""

    def __init__(self, strata: Sequence[Hashable]) -> None:
        super().__init__(len(strata))
        self.strata, self.totals = strata, Counter(strata)
        self._held: dict[int, Counter[Hashable]] = {}  # for groups of several

    def fits(self, members: Iterable[int], parts: int = PARTS) -> bool:
        """Whether the groups of `members`, as one, would hold at most 1 / `parts` of a stratum.

        A small stratum may give a few photos to a group, as long as it is left in three parts.
        """
        held = self._total(members)
        return held.total() <= max(_FEW, len(self.strata) / max(8, parts)) and all(
            count <= max(1, self.totals[stratum] / parts, min(_FEW, self.totals[stratum] / 3))
            for stratum, count in held.items()
        )

    def merge(self, members: Sequence[int]) -> None:
        held = self._total(members)
        for index in members:
            self._held.pop(self.find(index), None)
            self.join(members[0], index)
        self._held[self.find(members[0])] = held

    def _total(self, members: Iterable[int]) -> Counter[Hashable]:
        held = Counter[Hashable]()
        for root in set(map(self.find, members)):
            held.update(self._held.get(root) or [self.strata[root]])
        return held
