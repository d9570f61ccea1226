"""Find the validation and test samples that an earlier split gives away, whoever made it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sweepkit.data.splits.related import Related
from sweepkit.sample import SPLITS

CERTAIN = _CONTENT, _GROUP = "same content", "same data.group"  # the other reasons are guesses


class Leak(NamedTuple):
    position: int
    other: int  # in an earlier split
    reason: str


def find_leaks(related: Related, splits: Sequence[str]) -> list[Leak]:
    """One for each such sample, with the surest reason."""
    found: dict[int, Leak] = {}
    for at, split in enumerate(SPLITS[1:], 1):
        earlier = [index for index, each in enumerate(splits) if each in SPLITS[:at]]
        if earlier and (own := [index for index, each in enumerate(splits) if each == split]):
            for leak in _leaks(related, own, earlier):
                found.setdefault(leak.position, leak)
    return sorted(found.values())


def _leaks(related: Related, own: list[int], earlier: list[int]) -> Iterator[Leak]:
    # A row that makes up much of its class is a pattern, which new data will have too.
    patterns = set() if related.thumbnails else related.scene
    contents = {i: each for i, each in enumerate(related.contents) if i not in patterns}
    yield from _matches(contents, own, earlier, _CONTENT)
    yield from _matches(dict(enumerate(related.keys)), own, earlier, _GROUP)
    for _, index, other in related.near_copies(own, earlier):
        yield Leak(index, other, "nearly the same picture")
    if not related.survey or not (series := related.survey.series):
        return
    order, later, before = related.survey.order, set(own), set(earlier)
    for first, second in series.links:
        for index, other in ((order[first], order[second]), (order[second], order[first])):
            if index in later and other in before:
                yield Leak(index, other, "same look")
    keys = {order[at]: key for key, members in enumerate(series.keyed) for at in members}
    yield from _matches(keys, own, earlier, "same series of names")


def _matches(
    values: Mapping[int, Hashable], own: list[int], earlier: list[int], reason: str
) -> Iterator[Leak]:
    first = {values.get(index): index for index in reversed(earlier)}
    first.pop(None, None)
    return (
        Leak(index, first[values[index]], reason) for index in own if values.get(index) in first
    )
