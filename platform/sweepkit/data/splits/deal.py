"""Share groups of samples among splits or folds, class by class.

Groups are taken in an order that follows from their fingerprints and the seed alone, and a split
takes the first ones that it needs. So one more sample moves a few others at most, where dealing
in turns would move most of them.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sweepkit.errors import InputError
from sweepkit.sample import Sample, classes_of

type Tally = tuple[tuple[str, int], ...]  # how many samples of each stratum a group has


@dataclass(slots=True)
class Group:
    """Samples that go to one split together."""

    name: str  # the least of their fingerprints
    members: list[int]  # positions
    split: str | None = None  # None while it is open
    wish: str | None = None  # a split that it once had, and gets again if there is room
    barred: str | None = None  # a split that it may not get


def strata_of(samples: Sequence[Sample]) -> list[str]:
    """Each sample's rarest class, which is the one that is hardest to get into every split."""
    if not any(sample.objects for sample in samples):
        return [sample.label or "" for sample in samples]
    labels = [sorted(set(classes_of(sample))) for sample in samples]
    totals = Counter(label for each in labels for label in each)
    return [min(each, key=totals.__getitem__, default="") for each in labels]


def deal(
    groups: Iterable[Group], strata: Sequence[str], shares: Mapping[str, float], seed: int
) -> None:
    """Give open groups to the splits that are short of their share, and the rest to "train"."""
    order = sorted(groups, key=lambda each: hashlib.sha256(f"{seed} {each.name}".encode()).digest())
    pairs = [(group, _tally(group.members, strata)) for group in order]
    # How many groups of each stratum are left for training. Its last one stays there.
    spare = Counter(s for group, tally in pairs if group.split in (None, "train") for s, _ in tally)
    for split, share in shares.items():
        _fill(split, share, [pair for pair in pairs if pair[0].barred != split], spare)
        pairs.reverse()  # from the other end, so that one split's share does not move another
    for group in order:
        group.split = group.split or "train"


def _tally(members: list[int], strata: Sequence[str]) -> Tally:
    if len(members) == 1:
        return ((strata[members[0]], 1),)
    return tuple(sorted(Counter(strata[index] for index in members).items()))


def _total(tallies: Iterable[Tally]) -> Counter[str]:
    total = Counter[str]()
    for tally, times in Counter(tallies).items():
        total.update({stratum: count * times for stratum, count in tally})
    return total


def _fill(split: str, share: float, pairs: list[tuple[Group, Tally]], spare: Counter[str]) -> None:
    totals = _total(tally for _, tally in pairs)
    held = _total(tally for group, tally in pairs if group.split == split)
    wanted = _rounded({stratum: total * share for stratum, total in totals.items()})

    def take(group: Group, tally: Tally) -> None:
        if not group.split and all(spare[stratum] > 1 for stratum, _ in tally):
            group.split = split
            for stratum, count in tally:
                held[stratum] += count
                spare[stratum] -= 1

    turns, needless = {split: 0, None: 1, "train": 2}, set[Tally]()
    free = [pair for pair in pairs if not pair[0].split]
    free.sort(key=lambda pair: turns.get(pair[0].wish, 3))
    for group, tally in (pair for pair in free if pair[1] not in needless):
        # The change in the squared distance from what is wanted.
        if sum(n * (n + 2 * (held[s] - wanted[s])) / totals[s] for s, n in tally) < 0:
            take(group, tally)
        else:
            needless.add(tally)
    if not all(held[stratum] for stratum in totals):
        for group, tally in sorted(free, key=lambda pair: len(pair[0].members)):
            if not all(held[stratum] for stratum, _ in tally):
                take(group, tally)


def _rounded(exact: dict[str, float]) -> dict[str, int]:
    """Whole numbers with the same sum: those with the largest remainders are rounded up."""
    whole = {name: int(round(value, 6)) for name, value in exact.items()}
    by_remainder = sorted(exact, key=lambda name: round(whole[name] - exact[name], 6))
    for name in by_remainder[: round(sum(exact.values())) - sum(whole.values())]:
        whole[name] += 1
    return whole


def parts(samples: Sequence[Sample], count: int, seed: int) -> list[list[int]]:
    """The positions of `samples` in `count` stratified parts, each group whole in one of them."""
    members = defaultdict(list)
    for index, sample in enumerate(samples):
        members[sample.group].append(index)
    if len(members) < count:
        raise InputError(
            f"{count + 1} folds need {count} unrelated training samples, and there are "
            f"{len(members)}. Lower data.folds."
        )
    strata, found = strata_of(samples), []
    for left in range(count, 1, -1):
        groups = [Group(name, each) for name, each in members.items()]
        deal(groups, strata, {"val": 1 / left}, seed)
        taken = [group for group in groups if group.split == "val"] or groups[:1]
        taken = taken[: len(groups) - left + 1]  # each later part needs a group too
        found.append([index for group in taken for index in members.pop(group.name)])
    found.append([index for each in members.values() for index in each])
    return [sorted(part) for part in found]
