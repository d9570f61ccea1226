"""`sweepkit compare`: several models on the samples that none of them saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sweepkit.data.fingerprints import spelling
from sweepkit.data.question import Question
from sweepkit.data.shards.reader import Split
from sweepkit.deploy.evaluate import items_of, shards_for, to_score, with_own_classes
from sweepkit.deploy.models import Opened
from sweepkit.engine.history import Goal
from sweepkit.errors import InputError
from sweepkit.portable.predictor import Predictor
from sweepkit.sample import Sample, classes_of
from sweepkit.scores import comparison
from sweepkit.scores.comparison import Predicted
from sweepkit.scores.interval import Interval, interval
from sweepkit.scores.scorecard import for_json
from sweepkit.system.console import tracked
from sweepkit.task import Task


@dataclass(frozen=True)
class Compared:
    """An undefined score is None, and so is the best model's difference from itself."""

    model: str
    value: float | None
    interval: Interval | None
    scores: dict[str, float | None]
    difference: float | None  # its value less the best model's
    difference_interval: Interval | None
    real: bool | None  # whether that is more than luck explains


@dataclass(frozen=True)
class Comparison:
    metric: str
    samples: int  # that all were scored on
    seen: int  # that were left out, because some model was trained or selected on them
    best: str  # of equals, the first
    real: bool  # whether its lead over each of the others is more than luck explains
    models: list[Compared]  # in the order given
    warnings: list[str]


def compare(
    models: Sequence[tuple[str, Opened]], source: str, overrides: Sequence[str]
) -> Comparison:
    """By the first model's metric."""
    tasks = [opened.task() for _, opened in models]
    metric = tasks[0].metric
    _check_alike([name for name, _ in models], tasks)
    splits, everything, warnings = [], [], []
    for (name, opened), task in zip(models, tasks, strict=True):
        whole = shards_for(task, source, overrides).splits["test"]
        try:
            rest, _, doubts = to_score(opened, whole, None)
        except InputError:
            raise InputError(_nothing_left(source)) from None
        splits.append(rest)
        everything.append({sample.file for sample in whole.samples})
        warnings += [f"{name}: {doubt}" for doubt in doubts]
    splits = in_common(splits)
    if not splits[0].indexes:
        raise InputError(_nothing_left(source))
    _check_labels([name for name, _ in models], splits)
    runs = zip(tasks, (opened.predictor for _, opened in models), splits, strict=True)
    samples, predicted = predicted_by_all(list(runs))
    if not samples:
        raise InputError(f"No sample of {source} can be read by all of these models.")
    if lost := len(splits[0].indexes) - len(samples):
        warnings.append(f"{lost:,} samples are left out, since some model cannot read them.")
    present = {label for sample in samples for label in classes_of(sample)}
    for (name, _), (task, _) in zip(models, predicted, strict=True):
        if task.labels != "points" and (unknown := sorted(present - set(task.classes))):
            warnings.append(f"{name} lacks {', '.join(unknown[:10])}: those count as mistakes.")

    predicted = [(_judged_by(task, metric), answers) for task, answers in predicted]
    scores = [task.score(answers, samples) for task, answers in predicted]
    rows = [{f"val_{metric}": float(each[metric])} for each in scores]
    if not (ranking := Goal.of(tasks[0]).ranked(enumerate(rows))):
        raise InputError(f"{metric} is undefined on the {len(samples):,} samples that are left.")
    best, results = ranking[0][0], []
    for at, ((name, _), own) in enumerate(zip(models, predicted, strict=True)):
        shown = for_json({key: float(value) for key, value in scores[at].items()})
        ends = interval(*own, samples, scores[at][metric])
        result = Compared(name, shown[metric], ends, shown, None, None, None)
        if at != best and shown[metric] is not None:
            gap = comparison.compare(own, predicted[best], samples, metric)
            result = replace(
                result, difference=gap.difference, difference_interval=gap.interval, real=gap.real
            )
        results.append(result)
    seen = len(set.intersection(*everything)) - len(splits[0].indexes)
    real = all(each.real for at, each in enumerate(results) if at != best)
    return Comparison(metric, len(samples), seen, models[best][0], real, results, warnings)


def predicted_by_all(
    runs: Sequence[tuple[Task, Predictor, Split]],
) -> tuple[list[Sample], list[Predicted]]:
    """The samples that every model can read, and each one's predictions of them.

    The splits hold the same samples. The tasks come back with classes spelt as in the first.
    """
    results = []
    for _, predictor, split in runs:
        count = len(split.indexes)
        found = predictor.predictions(items_of(predictor.spec, split, range(count)))
        results.append(list(tracked(found, "Comparing", count)))
    rows = zip(*results, strict=True)
    good = [at for at, row in enumerate(rows) if not any(isinstance(each, str) for each in row)]
    samples = with_own_classes(runs[0][0], [runs[0][2].samples[at] for at in good])
    return samples, [
        (_spelt_as(task, samples), [each for at in good if not isinstance(each := found[at], str)])
        for (task, _, _), found in zip(runs, results, strict=True)
    ]


def _spelt_as(task: Task, samples: Sequence[Sample]) -> Task:
    pairs = zip(with_own_classes(task, samples), samples, strict=True)
    names: Mapping[str | None, str | None] = {own.label: other.label for own, other in pairs}
    return type(task)(task.config, [names.get(x) or x for x in task.classes], task.fitted)


def _judged_by(task: Task, metric: str) -> Task:
    return type(task)(task.config.with_values({"train.metric": metric}), task.classes, task.fitted)


def in_common(splits: Sequence[Split]) -> list[Split]:
    """Each model reads a table in its own way, so samples are matched by their file or line."""
    places = [dict(zip((s.file for s in x.samples), x.indexes, strict=True)) for x in splits]
    if all(split.shards.path == splits[0].shards.path for split in splits):
        shared = sorted(set(splits[0].indexes).intersection(*(each.indexes for each in splits)))
        return [replace(split, indexes=shared) for split in splits]
    files = [file for file in places[0] if all(file in each for each in places)]
    pairs = zip(splits, places, strict=True)
    return [replace(split, indexes=[place[file] for file in files]) for split, place in pairs]


def _check_alike(names: Sequence[str], tasks: Sequence[Task]) -> None:
    first = tasks[0]
    for name, task in zip(names, tasks, strict=True):
        same_points = Question.of(task).points == Question.of(first).points
        if task.labels != first.labels or first.metric not in task.metrics or not same_points:
            why = Question.of(first).differences(Question.of(task))
            raise InputError(f"{name} cannot be compared with {names[0]}: {why}.")


def _check_labels(names: Sequence[str], splits: Sequence[Split]) -> None:
    first, *others = ([spelling(sample.label) for sample in split.samples] for split in splits)
    for name, labels in zip(names[1:], others, strict=True):
        if labels != first:
            raise InputError(f"{name} and {names[0]} predict different columns.")


def _nothing_left(source: str) -> str:
    return (
        f"Every sample of {source} trained or selected one of these models, so none is left to "
        "compare them on. Give data that is new to all of them."
    )
