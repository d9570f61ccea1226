"""The split for a model that goes on from an earlier one, and so has seen what that one saw."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sweepkit.data.seen import Seen
from sweepkit.data.shards.reader import ShardSet
from sweepkit.data.splits.deal import Group, deal, strata_of
from sweepkit.errors import InputError
from sweepkit.sample import SPLITS, classes_of
from sweepkit.system import storage

UNKNOWN = (
    "The model in model.weights does not say which samples it was trained on, and its shards are "
    "gone. If today's validation or test samples were among them, the scores are too good."
)


def inheriting(shards: ShardSet, seen: Seen | None, columns: Sequence[str]) -> ShardSet:
    """The same shards, under a split that records `seen` and gains nothing from it."""
    split = json.loads(shards.file.read_bytes())
    warnings = split.setdefault("warnings", [])
    if seen is None:
        warnings.append(UNKNOWN)
    else:
        seen |= Seen.from_json(split["inherited"]) if "inherited" in split else seen
        split["inherited"] = seen.to_json()
        indexes = _without_seen(shards, seen, columns)
        moved = sum(len(set(split[name]) - set(indexes[name])) for name in ("val", "test"))
        if not indexes["val"]:
            raise InputError(
                "model.weights: that model was trained on all of these samples, so none is left to "
                "validate on. Add new samples, or train without model.weights."
            )
        if moved:
            samples = shards.shards.samples
            counts = {name: len(members) for name, members in indexes.items()}
            split |= indexes | {"counts": counts}
            split["class_counts"] = {
                name: Counter(label for at in members for label in classes_of(samples[at]))
                for name, members in indexes.items()
            }
            warnings.append(
                f"The model in model.weights has seen {moved:,} of the validation and test "
                "samples, or related ones. Others took their place where there were any, leaving "
                f"{counts['val']:,} for validation and {counts['test']:,} for the test."
            )
    split["hash"] = storage.digest(split)
    storage.write_json(file := shards.path / f"split-{split['hash']}.json", split)
    return ShardSet(file)


def _without_seen(shards: ShardSet, seen: Seen, columns: Sequence[str]) -> dict[str, list[int]]:
    """What was trained on goes to train, and what was selected on leaves test."""
    samples = shards.shards.samples
    trained = replace(seen, selected=frozenset()).among(samples, columns)
    known = seen.among(samples, columns)
    members = defaultdict(list)
    for name, split in shards.splits.items():
        for index in split.indexes:
            members[name, samples[index].group].append(index)
    groups, moved = [], False
    for (was, name), indexes in members.items():
        group = Group(name, indexes, split=None if was == "train" else was, wish="train")
        if any(trained[index] for index in indexes):
            group.split = "train"
        elif any(known[index] for index in indexes):
            group.barred, group.split = "test", "val" if was == "val" else None
        moved |= was not in ("train", group.split)
        groups.append(group)
    if not moved:
        return {name: split.indexes for name, split in shards.splits.items()}
    total = sum(shards.counts.values())
    shares = {name: shards.counts[name] / total for name in ("val", "test") if shards.counts[name]}
    # What was selected on is of use only in val, so it goes there before anything new does.
    for group in groups:
        group.wish = "val" if group.barred else group.wish
    deal(groups, strata_of(samples), shares, shards.manifest.get("seed", 0))
    return {
        name: sorted(index for group in groups if group.split == name for index in group.members)
        for name in SPLITS
    }
