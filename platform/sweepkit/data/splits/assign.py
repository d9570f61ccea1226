"""Assign samples to splits, and count where a split that the user made leaks."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from sweepkit.config.schema import DataConfig
from sweepkit.data.splits.duplicates import COPY, NEAR, Thumbnails
from sweepkit.data.splits.groups import equal_pairs, gather, joined, scenes
from sweepkit.errors import InputError
from sweepkit.sample import SPLITS, Sample


@dataclass
class Plan:
    splits: list[str]
    copies: list[list[int]]  # sets of samples that show the same thing
    leaks: dict[str, int] = field(default_factory=lambda: {"val": 0, "test": 0})


def classes_of(sample: Sample) -> list[str]:
    """The sample's class, or that of each of its objects."""
    labels = [sample.label, *(item.label for item in sample.objects)]
    return [label for label in labels if label is not None]


def plan_splits(
    samples: Sequence[Sample],
    given: Sequence[str | None],
    contents: Sequence[Hashable],
    keys: Sequence[Hashable],
    thumbnails: Thumbnails | None,
    data: DataConfig,
) -> Plan:
    """Keep the `given` splits, and share the samples that have none among those that are missing.

    Samples with equal `contents` are exact copies; those with equal `keys` match in `data.group`.
    """
    everyone, strata = range(len(samples)), _strata(samples)
    exact = equal_pairs(contents)
    # Equal rows of a table may be copies, or all that a few categorical columns can tell apart.
    near, bound = (thumbnails.pairs(everyone, everyone), exact) if thumbnails else (exact, [])
    scene = scenes(near, strata)
    close = [pair for pair in near if pair[0] <= COPY and pair[1] not in scene]
    copies = joined(len(samples), bound + close).members()
    plan = Plan([split or "train" for split in given], [each for each in copies if len(each) > 1])

    if None in given:
        shares = {"val": data.val, "test": 0 if "test" in given else data.test}
        if sum(shares.values()) >= 1:
            raise InputError(
                f"data.val={data.val} and data.test={data.test} leave nothing to train on. "
                "Their sum must be below 1."
            )
        shares = {"train": 1 - sum(shares.values())} | {k: v for k, v in shares.items() if v}
        bound = bound + equal_pairs(keys)
        # A handful of similar frames is still to be split.
        for pairs in (near, [pair for pair in near if pair[0] <= NEAR], close, []):
            groups = gather(len(samples), bound, pairs, scene).members()
            groups = [free for each in groups if (free := [i for i in each if given[i] is None])]
            for group, split in _deal(groups, strata, shares, data.seed):
                for index in group:
                    plan.splits[index] = split
            if "val" in plan.splits:
                break
        if "val" not in plan.splits:
            raise InputError(_too_few(given.count(None), len(groups), data))

    for position, split in enumerate(SPLITS[1:], 1):
        earlier = [index for index in everyone if plan.splits[index] in SPLITS[:position]]
        if earlier and (own := [index for index in everyone if given[index] == split]):
            pairs = thumbnails.pairs(own, earlier) if thumbnails else []
            leaked = {index for distance, index, _ in pairs if distance <= NEAR}
            for values in (contents, keys):
                seen = {values[index] for index in earlier} - {None}
                leaked.update(index for index in own if values[index] in seen)
            plan.leaks[split] = len(leaked)
    return plan


def _strata(samples: Sequence[Sample]) -> list[str]:
    """Each sample's rarest class, which is the one that is hardest to get into every split."""
    labels = [sorted(set(classes_of(sample))) for sample in samples]
    totals = Counter(label for each in labels for label in each)
    return [min(each, key=totals.__getitem__, default="") for each in labels]


def _deal(
    groups: list[list[int]], strata: Sequence[str], shares: dict[str, float], seed: int
) -> list[tuple[list[int], str]]:
    """Give each group to the split that is furthest behind its share of the group's strata."""
    totals = Counter(strata[index] for group in groups for index in group)
    left, held = totals.copy(), {split: Counter[str]() for split in shares}
    random.Random(seed).shuffle(groups)
    # Large groups go first, so that small ones can even out what they upset.
    groups.sort(key=lambda group: len(group) <= max(1, totals[strata[group[0]]] / 20))
    dealt, sizes = [], dict.fromkeys(shares, 0)
    for group in groups:
        counts = Counter(strata[index] for index in group)
        left.subtract(counts)
        behind = {
            split: sum(n * (held[split][s] + n / 2) / totals[s] for s, n in counts.items()) / share
            for split, share in shares.items()
        }
        # A stratum's last group goes where the stratum is still missing.
        last = [stratum for stratum in counts if not left[stratum]]
        lacking = [split for split in shares if any(not held[split][s] for s in last)]
        _, _, split = min((round(behind[s], 9), sizes[s] / shares[s], s) for s in shares)
        split = lacking[0] if lacking else split
        held[split].update(counts)
        sizes[split] += len(group)
        dealt.append((group, split))
    return dealt


def _too_few(samples: int, groups: int, data: DataConfig) -> str:
    start = f"No validation split can be made from {samples} samples"
    if data.group and groups < samples:
        return (
            f"{start}: data.group={data.group} puts them into {groups} groups, and a class needs "
            "at least two. Use a pattern that tells more of them apart."
        )
    return f"{start}, of which {groups} differ: a class needs at least two. Add more data."
