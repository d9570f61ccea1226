"""Split packed samples, and gather what a split's file says of the result."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from sweepkit.config.schema import DataConfig
from sweepkit.data.shards.check import Stated
from sweepkit.data.shards.images import Picture
from sweepkit.data.splits.assign import History, Plan, plan_splits
from sweepkit.data.splits.deal import strata_of
from sweepkit.data.splits.history import carry_over, plan_and_enter, recognise
from sweepkit.data.splits.record import open_record
from sweepkit.data.splits.related import Embed, Related
from sweepkit.data.splits.review import review
from sweepkit.sample import SPLITS, Sample, classes_of

FEW = 5  # validation samples below which a class's score is mostly chance
MOST_COPIES = 8  # more are the frames of a video rather than forms of one photo
SET_ASIDE = (
    "These samples were split before, as part of more data, and that left one of their splits "
    "empty. They were split anew, so earlier models may have seen some of the test samples."
)


def make_split(
    samples: Sequence[Sample],
    pictures: Sequence[Picture],
    stated: Stated,
    data: DataConfig,
    embed: Embed | None,
) -> dict[str, Any]:
    strata = strata_of(samples)
    related = Related(samples, pictures, stated["keys"], strata, embed)
    given = stated["splits"]
    with open_record() as record:
        if set(given) == {"test"}:  # they are only to be scored
            carried, earlier = None, recognise(record, samples, pictures) if pictures else {}
            plan = plan_splits(related, strata, given, History(), data)
        else:
            carried = carry_over(record, samples, given, data)
            earlier = recognise(record, samples, pictures)
            plan = plan_and_enter(record, related, strata, given, data)
    if carried:
        plan = Plan(carried[1], plan.groups)
    indexes = {name: [i for i, each in enumerate(plan.splits) if each == name] for name in SPLITS}
    tally = {
        name: Counter(label for index in members for label in classes_of(samples[index]))
        for name, members in indexes.items()
    }
    conflicts = [
        [samples[index].file for index in copies]
        for copies in related.copies
        if any(_conflict(samples[copies[0]], samples[index]) for index in copies[1:])
    ]
    notes = stated["notes"] + _copy_notes(related.copies, conflicts)
    found = review(related, plan.splits)
    found["warnings"] += [SET_ASIDE] * plan.anew
    if carried:  # under the hash that it had, a split finds the sweeps that were run on it
        found["hash"] = carried[0]
    return {
        "seed": data.seed,
        "counts": {name: len(members) for name, members in indexes.items()},
        "class_counts": {name: dict(sorted(counts.items())) for name, counts in tally.items()},
        "conflicts": conflicts,
        "notes": notes + _class_notes(tally) if indexes["train"] else notes,
        **found,
        **indexes,
        "relations": _relations(samples, plan.groups, related.copies if pictures else [], earlier),
    }


def _relations(
    samples: Sequence[Sample],
    groups: list[list[int]],
    copies: list[list[int]],
    earlier: dict[str, list[str]],
) -> dict[str, dict[str, Any]]:
    """`Sample.group` and `copies`, by fingerprint. A group is named by its least fingerprint."""
    found: dict[str, dict[str, Any]] = defaultdict(
        dict, {mark: {"copies": forms} for mark, forms in earlier.items()}
    )
    for members in copies:
        marks = sorted({samples[index].fingerprint for index in members})
        for mark in marks if len(marks) <= MOST_COPIES else ():
            found[mark]["copies"] = earlier.get(mark, []) + [x for x in marks if x != mark]
    for members in (each for each in groups if len(each) > 1):
        name, *others = sorted({samples[index].fingerprint for index in members})
        for mark in others:
            found[mark]["group"] = name
    return found


def _conflict(first: Sample, second: Sample) -> bool:
    """Whether two copies' labels differ. Coordinates are comparable only in equal sizes."""
    if sorted(classes_of(first)) != sorted(classes_of(second)):
        return True
    same_size = (first.width, first.height) == (second.width, second.height)
    return same_size and set(first.objects) != set(second.objects)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _copy_notes(copies: list[list[int]], conflicts: list[list[str]]) -> list[str]:
    notes = []
    if copies:
        notes.append(f"Samples that are copies of another: {sum(map(len, copies)) - len(copies)}.")
    if conflicts:
        pairs = [" = ".join(files[:2]) for files in conflicts]
        notes.append(f"Copies with conflicting labels, all kept: {_some(pairs)}.")
    return notes


def _class_notes(tally: dict[str, Counter[str]]) -> list[str]:
    classes = sorted(set().union(*tally.values()))
    findings = {
        "Classes with no training samples, which cannot be learnt": [
            name for name in classes if not tally["train"][name]
        ],
        "Classes with no validation samples": [name for name in classes if not tally["val"][name]],
        f"Classes too small to score, with under {FEW} validation samples": [
            name for name in classes if 0 < tally["val"][name] < FEW
        ],
    }
    return [f"{finding}: {_some(names)}." for finding, names in findings.items() if names]
