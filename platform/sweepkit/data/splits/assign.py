"""Decide each sample's split: the source's own, the one that it had, or a new one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sweepkit.config.schema import DataConfig
from sweepkit.data.splits.deal import Group, deal
from sweepkit.data.splits.groups import equal_pairs, joined
from sweepkit.data.splits.related import Related
from sweepkit.errors import InputError
from sweepkit.sample import SPLITS

# What a source says of a sample: a split, nothing, or that it is in train or val.
NOT_TEST = "trainval"
type Given = str | None


@dataclass(frozen=True)
class History:
    """The splits that samples had, by position."""

    kept: Mapping[int, str] = field(default_factory=dict)  # under the same settings
    wished: Mapping[int, str] = field(default_factory=dict)  # under others, with the same seed


@dataclass(frozen=True)
class Plan:
    splits: list[str]
    groups: list[list[int]]
    anew: bool = False  # the kept splits could not be trained on, and were set aside


def shares_of(data: DataConfig, given: Sequence[Given]) -> dict[str, float]:
    shares = {"val": data.val, "test": data.test if None in given else 0}
    if sum(shares.values()) >= 1 and {None, NOT_TEST} & set(given):
        raise InputError(
            f"data.val={data.val} and data.test={data.test} leave nothing to train on. "
            "Their sum must be below 1."
        )
    return {split: share for split, share in shares.items() if share}


def plan_splits(
    related: Related,
    strata: Sequence[str],
    given: Sequence[Given],
    history: History,
    data: DataConfig,
) -> Plan:
    """The first of the groupings that leaves something to validate on."""
    shares, count = shares_of(data, given), sum(each not in SPLITS for each in given)
    marks = [sample.fingerprint for sample in related.samples]
    equal = equal_pairs(marks)
    if history.kept and (bound := equal + equal_pairs(related.keys)):
        history = _released(history, joined(len(marks), bound).members())

    def attempt(groups: list[list[int]], history: History) -> list[str]:
        splits = [each or "" for each in given]
        parts = [part for each in groups for part in _parts(each, marks, given, history)]
        deal(parts, strata, shares, data.seed)
        for part in parts:
            for index in part.members:
                splits[index] = part.split or ""
        return splits

    for groups in related.groupings():
        place = {index: at for at, each in enumerate(groups) for index in each} if equal else {}
        if any(place[first] != place[second] for _, first, second in equal):
            links = [(0.0, each[0], index) for each in groups for index in each[1:]]
            groups = joined(len(marks), links + equal).members()
        plan = Plan(attempt(groups, history), groups)
        if history.kept and not {"train", *shares} <= set(plan.splits):
            splits = attempt(groups, History(wished={**history.wished, **history.kept}))
            plan = Plan(splits, groups, True) if len({*splits}) > len({*plan.splits}) else plan
        if not count or "val" in plan.splits:
            return plan
    free = sum(any(given[index] not in SPLITS for index in each) for each in groups)
    raise InputError(_too_few(count, free, data))


def _released(history: History, bound: Iterable[list[int]]) -> History:
    """Equal samples and matches of `data.group` share a split, even if some of them must move.

    Samples that merely turn out to resemble each other stay, and are reported as leaks.
    """
    kept, wished = dict(history.kept), dict(history.wished)
    for members in bound:
        if len({kept[index] for index in members if index in kept}) > 1:
            wished |= {index: kept.pop(index) for index in members if index in kept}
    return History(kept, wished)


def _parts(
    members: list[int], marks: Sequence[str], given: Sequence[Given], history: History
) -> list[Group]:
    """A group's samples that the source gives no split, by the split that they are bound to."""
    if len(members) == 1 and given[index := members[0]] is None:  # as most are
        return [Group(marks[index], members, history.kept.get(index), history.wished.get(index))]
    free = [index for index in members if given[index] not in SPLITS]
    if not free:
        return []
    barred = "test" if any(given[index] == NOT_TEST for index in free) else None
    kept = {i: s for i in free if (s := history.kept.get(i)) and not (given[i] and s == "test")}
    # A newcomer joins its group. Where that spans splits, training is where it flatters no score.
    known = {*kept.values(), *(given[index] for index in members)} - {barred}
    joins = next((split for split in SPLITS if split in known), None)
    name = min(marks[index] for index in members)
    if joins is None and not kept:
        wishes = {history.wished[index] for index in free if index in history.wished}
        return [Group(name, free, None, min(wishes, key=SPLITS.index, default=None), barred)]
    splits = {index: kept.get(index, joins or "train") for index in free}
    return [
        Group(name, [index for index in free if splits[index] == split], split, barred=barred)
        for split in dict.fromkeys(splits.values())
    ]


def _too_few(samples: int, groups: int, data: DataConfig) -> str:
    start = f"No validation split can be made from {samples} samples"
    if data.group and groups < samples:
        return (
            f"{start}: data.group={data.group} puts them into {groups} groups, and a class needs "
            "at least two. Use a pattern that tells more of them apart."
        )
    return f"{start}, of which {groups} differ: a class needs at least two. Add more data."
