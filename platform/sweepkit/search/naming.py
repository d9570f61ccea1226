"""The name that a winner is registered under, when the user gave none.

Many data sets are called `data.csv` or `photos`. The first keeps the plain name, for as long as it
is asked the same question, and each other gets a name of its own.
"""

import heapq
import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from sweepkit.config.schema import DataConfig
from sweepkit.data.question import Question
from sweepkit.data.shards.reader import ShardSet
from sweepkit.search.contest import Unusable, open_version
from sweepkit.system import storage
from sweepkit.task import Task
from sweepkit.tracking.versions import Registry, model_name

TAG = "sweepkit.subject"
MARKS = 32  # fingerprints that stand for a data set
SHARED = 0.2  # of them, for it to count as the same
MOST_NAMES = 200  # of classes and of columns: a tag's length is limited


@dataclass(frozen=True)
class Subject:
    """A question, and the data that it is asked of."""

    question: Question
    places: list[str]  # a key of each source's path
    marks: list[str]  # its lowest fingerprints, which are as good as a random draw

    @classmethod
    def of(cls, task: Task, fingerprints: frozenset[str]) -> "Subject":
        marks = heapq.nsmallest(MARKS, fingerprints)
        return cls(_shortened(Question.of(task)), _places(task.config.data), marks)

    @classmethod
    def from_tags(cls, tags: dict[str, str]) -> "Subject | None":
        if TAG not in tags:
            return None
        stored = json.loads(tags[TAG])
        return cls(Question(**stored["question"]), stored["places"], stored["marks"])

    def tags(self) -> dict[str, str]:
        return {TAG: json.dumps(asdict(self), ensure_ascii=False)}


def _shortened(question: Question) -> Question:
    classes, columns = (sorted(each)[:MOST_NAMES] for each in (question.classes, question.columns))
    return replace(question, classes=classes, columns=columns)


def _places(data: DataConfig) -> list[str]:
    return [storage.digest(str(Path(each).expanduser().resolve())) for each in data.sources]


def fingerprints_of(shards: ShardSet) -> frozenset[str]:
    return frozenset(sample.fingerprint for sample in shards.shards.samples)


def choose_name(
    registry: Registry, plain: str, subject: Subject, fingerprints: frozenset[str]
) -> tuple[str, str | None]:
    """The first name that is free or is this subject's, and why that is not the plain one."""
    reasons = []
    for name in _candidates(plain, subject.question.target):
        known = list(_subjects(registry, name, subject))
        found = [_differences(subject, fingerprints, each) for each in known]
        if not found or None in found:
            break
        reasons.append(f"{name} is another model: {found[-1]}")
    return name, reasons[0] if reasons else None


def _candidates(plain: str, target: str | None) -> Iterator[str]:
    yield plain
    stem = model_name(f"{plain}-{target}") if target else plain
    yield from [stem] * (stem != plain)
    yield from (f"{stem}-{number}" for number in itertools.count(2))


def _subjects(registry: Registry, name: str, new: Subject) -> Iterator[Subject]:
    """What the name has stood for. One that is free is taken for `new`."""
    own = Subject.from_tags(registry.reserve(name, new.tags()))
    if own == new:
        yield own
        return
    versions = registry.versions(name)
    if tagged := list(filter(None, [own, *(Subject.from_tags(each.tags) for each in versions)])):
        yield from tagged
    elif versions:  # from before these tags, so the model itself must tell
        try:
            model = open_version(registry, registry.holder(name) or versions[-1])
        except Unusable:
            return
        seen = model.find_seen()
        yield Subject.of(model.task, seen.trained if seen else frozenset())


def _differences(new: Subject, fingerprints: frozenset[str], old: Subject) -> str | None:
    if why := new.question.differences(old.question):
        return why
    shared = len(fingerprints.intersection(old.marks))
    if set(new.places) & set(old.places) or shared >= SHARED * len(old.marks):
        return None
    return "it was trained on other samples, from another place"
