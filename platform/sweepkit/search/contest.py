"""Whether a new model is better than the one that holds the alias.

They meet on the new model's validation samples, less those that either was trained on. The test
split takes no part, so its score stays honest however often a model is retrained.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweepkit.data.fingerprints import heading
from sweepkit.data.question import Question
from sweepkit.data.seen import Seen
from sweepkit.data.shards.reader import ShardSet, Split
from sweepkit.deploy.compare import in_common, predicted_by_all
from sweepkit.deploy.evaluate import shards_for
from sweepkit.deploy.models import WEIGHTS, open_trained, with_torch
from sweepkit.engine import checkpoint
from sweepkit.engine.history import Goal, Row
from sweepkit.engine.trained import TrainedModel
from sweepkit.errors import InputError
from sweepkit.sample import Sample
from sweepkit.scores.comparison import Predicted, compare
from sweepkit.system.privacy import redact
from sweepkit.tracking.registry import fetched
from sweepkit.tracking.versions import KEY, Registry, Version

FEWEST = 5  # samples to compare on
MOST_IMAGES = 5000
# The tag that says how a version's validation score stands to the trivial baseline's.
STANDING = "sweepkit.baseline"
BEATEN, AHEAD, NOT_AHEAD = "beaten", "ahead by what luck explains", "not beaten"


class Unusable(Exception):
    """A version cannot be opened here. The message says why."""


class Lost(Unusable):
    """Nor anywhere else."""


@dataclass(frozen=True)
class Verdict:
    moves: bool
    reason: str


@dataclass(frozen=True)
class Challenger:
    version: Version
    question: Question
    goal: Goal
    shards: ShardSet
    source: str


def open_version(registry: Registry, version: Version) -> TrainedModel:
    if KEY not in version.tags:
        raise Unusable("is no model of sweepkit's")
    if WEIGHTS not in registry.files(version):
        raise Lost("has lost its files")
    with fetched(version.uri) as folder:
        try:
            return open_trained(folder)
        except InputError as error:
            if isinstance(error.__context__, checkpoint.Damaged):
                raise Lost("is damaged") from None
            raise Unusable(f"cannot be opened here ({str(error).rstrip('.')})") from None


def judge(registry: Registry, new: Challenger, holder: Version) -> Verdict:
    rival, standing = f"version {holder.number}", new.version.tags[STANDING]
    if standing == NOT_AHEAD and holder.tags.get(STANDING) != NOT_AHEAD:
        return Verdict(False, "the new model is no better than the trivial baseline")
    try:
        model = open_version(registry, holder)
    except Lost as error:
        if standing != BEATEN and holder.tags.get(STANDING, BEATEN) == BEATEN:
            return Verdict(False, f"{rival} {error}, but the new model may have learnt nothing")
        return Verdict(True, f"{rival} {error}")
    except Unusable as error:
        return Verdict(False, f"{rival} {error}")
    if why := new.question.differences(Question.of(model.task)):
        return Verdict(False, f"{rival} answers another question: {why}")
    tags, key = (holder.tags, new.version.tags), f"val_{new.goal.metric}"
    if tags[0].get("data_hash") == new.shards.hash and all(key in each for each in tags):
        names = [name for name in (key, "val_loss") if all(name in each for each in tags)]
        old, own = ({name: float(each[name]) for name in names} for each in tags)
        return _ranked(new.goal, own, old, rival, "the same validation samples")
    winner = open_version(registry, new.version)
    try:
        return _rescored(new, winner, holder, model)
    except Exception as error:  # it may need a column that is gone, or too much memory
        return Verdict(False, redact(f"{rival} cannot be scored on the new data: {error}"))


def _ranked(goal: Goal, new: Row, old: Row, rival: str, where: str) -> Verdict:
    moves = [name for name, _ in goal.ranked([("old", old), ("new", new)])][:1] == ["new"]
    ours, theirs = goal.value(new), goal.value(old)
    reason = f"{goal.metric} {ours:.4f} against {theirs:.4f} for {rival}, on {where}"
    if ours == theirs:
        losses = [row.get("val_loss", 0.0) for row in (new, old)]
        tie = "a tie" if losses[0] == losses[1] else "loss {:.4g} against {:.4g}".format(*losses)
        reason += f"; {tie}"
    return Verdict(moves, reason)


def _rescored(new: Challenger, own: TrainedModel, holder: Version, old: TrainedModel) -> Verdict:
    rival, goal, seen = f"version {holder.number}", new.goal, old.find_seen()
    everything = _as_read_by(old, new)
    trained = _files(own.seen.trained, own, _as_read_by(own, new)) if own.seen else set()
    trained |= _files(seen.trained, old, everything) if seen else set()
    splits = in_common([_untrained(new.shards, trained), everything])
    samples, (ours, theirs) = predicted_by_all(
        [(x.task, with_torch(x), split) for x, split in zip((own, old), splits, strict=True)]
    )
    clear = new.version.tags[STANDING] == BEATEN
    # Few samples suffice against a model that was never shown to have learnt anything.
    easy = clear and holder.tags.get(STANDING, BEATEN) != BEATEN
    if len(samples) < min(FEWEST, new.shards.counts["val"]) and not (easy and samples):
        if easy and holder.tags[STANDING] == NOT_AHEAD:
            return Verdict(True, f"{rival} is no better than the trivial baseline, and this one is")
        return Verdict(
            False,
            f"too little to compare on: of {new.shards.counts['val']:,} validation samples, "
            f"{len(samples)} are new to {rival} and can be read by it",
        )
    where = f"{len(samples):,} validation samples"
    where += " that neither was trained on" if seen else f", which {rival} may have trained on"
    rows = [_row(goal, each, samples) for each in (ours, theirs)]
    verdict = _ranked(goal, rows[0], rows[1], rival, where)
    if not verdict.moves or not seen or easy:
        return verdict

    # The new model was picked for its score on these samples, which flatters it. So its lead must
    # be more than luck, or else hold on those that the holder was picked on too.
    picked = _files(seen.selected, old, everything)
    fair = [at for at, sample in enumerate(samples) if sample.file in picked]
    if len(fair) == len(samples) or (clear and compare(ours, theirs, samples, goal.metric).real):
        return verdict
    if len(fair) >= FEWEST:
        part = [samples[at] for at in fair]
        rows = [_row(goal, (t, [p[at] for at in fair]), part) for t, p in (ours, theirs)]
        if goal.rank(rows[0])[0] >= goal.rank(rows[1])[0]:
            return verdict
    doubt = "but the new model was picked on them, which can explain its lead"
    return Verdict(False, f"{verdict.reason}, {doubt}")


def _as_read_by(model: TrainedModel, new: Challenger) -> Split:
    """All of the new data. A table is read again if the new run left out a column of the model."""
    shards = new.shards.shards
    names = set(map(heading, shards.samples[0].row))
    if any(heading(column["name"]) not in names for column in model.task.spec().columns):
        return shards_for(model.task, new.source, ()).splits["test"]
    return Split(shards, "test", list(range(len(shards.samples))))


def _files(fingerprints: frozenset[str], model: TrainedModel, split: Split) -> set[str]:
    """Those of the split's samples that have one of the model's `fingerprints`."""
    columns = [column["name"] for column in model.task.spec().columns]
    known = Seen(fingerprints, frozenset()).among(split.samples, columns)
    pairs = zip(split.samples, known, strict=True)
    return {sample.file for sample, old in pairs if old or sample.fingerprint in fingerprints}


def _untrained(shards: ShardSet, trained: set[str]) -> Split:
    """The validation samples whose groups have none of the `trained` files."""
    samples, val = shards.shards.samples, shards.splits["val"]
    groups = {sample.group for sample in samples if sample.file in trained}
    fresh = [index for index in val.indexes if samples[index].group not in groups]
    if shards.labels != "table":
        fresh = sorted(fresh, key=lambda index: samples[index].fingerprint)[:MOST_IMAGES]
    return Split(shards.shards, "val", sorted(fresh))


def _row(goal: Goal, predicted: Predicted, samples: Sequence[Sample]) -> Row:
    """A classifier's loss is its log loss, whatever it was trained with."""
    task, predictions = predicted
    row = {f"val_{goal.metric}": float(task.score(predictions, samples)[goal.metric])}
    if task.classifies(predictions[0]):
        right = [
            each["probabilities"][0, task.class_ids[label]] if label in task.class_ids else 0.0
            for each, label in zip(predictions, (str(s.label) for s in samples), strict=True)
        ]
        row["val_loss"] = float(-np.log(np.maximum(right, 1e-12)).mean())
    return row
