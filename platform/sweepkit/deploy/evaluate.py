"""`sweepkit evaluate`: a model's scores on labelled data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sweepkit.config import layers
from sweepkit.config.schema import DataConfig
from sweepkit.config.values import Keys
from sweepkit.data.formats.table_rows import ModelTable
from sweepkit.data.shards.build import ensure_shards
from sweepkit.data.shards.reader import ShardSet, Split
from sweepkit.deploy.models import Opened
from sweepkit.errors import InputError, suggest
from sweepkit.models.embedding import Embedder
from sweepkit.portable.columns import Categories
from sweepkit.portable.numerals import percent_text
from sweepkit.portable.predictor import Boxed
from sweepkit.portable.spec import Arrays, Spec
from sweepkit.sample import SPLITS, Sample, classes_of
from sweepkit.scores.interval import Interval
from sweepkit.scores.scorecard import ClassScore, for_json, scorecard
from sweepkit.scores.warnings import score_warnings
from sweepkit.system.console import say, tracked
from sweepkit.system.startup import keep_freed_memory
from sweepkit.task import Task


@dataclass(frozen=True)
class Evaluation:
    """An undefined score is None."""

    metric: str
    value: float | None
    scores: dict[str, float | None]
    baselines: dict[str, float | None]
    samples: int
    skipped: list[dict[str, str]]  # `file` and `reason`
    unknown_classes: list[str]  # in the data and not in the model; they count as mistakes
    seen: int | None  # samples that it was trained or selected on; None if it cannot know
    warnings: list[str]
    metric_reason: str
    interval: Interval | None  # 95%, of `value`
    classes: dict[str, ClassScore]  # a classifier's


def items_of(spec: Spec, split: Split, indices: Sequence[int]) -> Iterator[object]:
    """Some of a split's samples as a predictor's inputs."""
    inputs = split.shards.manifest.get("table", {}).get("inputs", {})
    shares = [name for name, written in inputs.items() if written.get("unit") == "%"]
    for index in indices:
        sample = split.samples[index]
        boxes = [item.box for item in sample.objects if spec.windows == "objects"]
        # With their signs, since a plain number may be a fraction or a percentage.
        signed = {x: percent_text(v) for x in shares if isinstance(v := sample.row.get(x), float)}
        yield sample.row | signed if spec.columns else Boxed(split.image(index), boxes)


def evaluate(opened: Opened, source: str, overrides: Sequence[str], name: str | None) -> Evaluation:
    if name not in (None, *SPLITS):
        raise InputError(f"There is no split named {name!r}. {suggest(name or '', SPLITS)}")
    task, predictor = opened.task(), opened.predictor
    shards = shards_for(task, source, overrides, as_trained=bool(name))
    split, skipped = shards.splits[name or "test"], list(shards.manifest["skipped"])
    if not split.indexes:
        raise InputError(f"{source} has no {name} split.")
    total = len(split.indexes)
    split, seen, warnings = to_score(opened, split, name)
    if seen and len(split.indexes) < total:
        told = f"The model was trained or selected on {seen:,} of these {total:,} samples"
        say(f"{told}. The other {len(split.indexes):,} are scored.")
    count, samples, predictions = len(split.samples), [], []
    keep_freed_memory()
    results = predictor.predictions(items_of(predictor.spec, split, range(count)))
    for sample, result in zip(split.samples, tracked(results, "Scoring", count), strict=True):
        if isinstance(result, str):
            skipped.append({"file": sample.file, "reason": result})
        else:
            samples.append(sample)
            predictions.append(result)
    if not samples:
        raise InputError(f"{skipped[-1]['file']}: {skipped[-1]['reason']}.")
    for each in skipped[-5:]:
        say(f"Skipped {each['file']}: {each['reason']}", "yellow")
    warnings += _row_warnings(shards, samples, predictions)
    warnings += shards.warnings if name else []  # they are about the splits
    samples = with_own_classes(task, samples)
    present = {label for sample in samples for label in classes_of(sample)}
    unknown = [] if task.labels == "points" else sorted(present - set(task.classes))
    card = scorecard(task, predictions, samples)
    scores = for_json(card.scores)
    return Evaluation(
        metric=task.metric,
        value=scores[task.metric],
        scores=scores,
        baselines=for_json(card.baselines),
        samples=len(samples),
        skipped=skipped,
        unknown_classes=unknown,
        seen=seen,
        warnings=warnings + score_warnings(task, {name or "all": card}, samples),
        metric_reason=task.metric_reason,
        interval=card.interval,
        classes=card.classes,
    )


def shards_for(
    task: Task, source: str, overrides: Sequence[str], as_trained: bool = False
) -> ShardSet:
    """Split `as_trained`, or else with every sample in "test"."""
    data, table = _data(task, source, overrides, as_trained), model_table(task)
    if as_trained:
        return ensure_shards(data, task.labels, embed=Embedder(task.config.model))
    return ensure_shards(data, task.labels, whole=True, model_table=table)


def model_table(task: Task) -> ModelTable | None:
    """How the model reads a table, if it takes one."""
    if not (columns := task.spec().columns):
        return None
    # Version 1 stored the columns alone.
    table = task.fitted.get("table") or {"target": None, "inputs": {c["name"]: {} for c in columns}}
    return {"target": table["target"], "inputs": table["inputs"], "columns": columns}


def with_own_classes(task: Task, samples: Sequence[Sample]) -> list[Sample]:
    """The samples with their classes as the model spells them."""
    classes = Categories({"values": task.classes})
    found = {label: classes.matches(label) for label in {each.label for each in samples} if label}
    own: dict[str | None, str] = {k: v[0] for k, v in found.items() if len(v) == 1 and v != [k]}
    return [replace(each, label=own[each.label]) if each.label in own else each for each in samples]


def _row_warnings(
    shards: ShardSet, samples: Sequence[Sample], predictions: Sequence[Arrays]
) -> list[str]:
    read = shards.manifest.get("table", {}).get("warnings", {})
    found = [
        f"{sample.file}: {(read.get(sample.file) or prediction['warnings'][0])[0]}"
        for sample, prediction in zip(samples, predictions, strict=True)
        if sample.file in read or "warnings" in prediction
    ]
    return [f"{len(found):,} of {len(samples):,} rows have warnings. {x}" for x in found[:1]]


def to_score(opened: Opened, split: Split, name: str | None) -> tuple[Split, int | None, list[str]]:
    """The samples to score, how many the model saw, and what may flatter the score.

    Those that it saw are left out, unless train or val was asked for by name.
    """
    saw, count = opened.saw(split.samples), len(split.samples)
    if saw is None:
        unknown = (
            "This model is from before sweepkit recorded the samples that a model sees, and its "
            "shards are not here. If it was trained on some of these, the score is too good."
        )
        return split, None, [unknown]
    seen = sum(saw)
    told = f"The model was trained or selected on {seen:,} of these {count:,} samples"
    if name in ("train", "val"):
        return split, seen, [f"{told}, so the score does not hold for new data."] * bool(seen)
    if seen == count:
        raise InputError(
            f"The model was trained or selected on all {count:,} of these samples, so none is left "
            "to score. Give it new data, or score them all the same with --split val or train."
        )
    known = {sample.group for sample, old in zip(split.samples, saw, strict=True) if old}
    rest = replace(
        split, indexes=[at for at, old in zip(split.indexes, saw, strict=True) if not old]
    )
    alike = sum(sample.group in known for sample in rest.samples if not sample.row)
    warning = f"{alike:,} of the scored photos resemble one that the model saw, which flatters it."
    return rest, seen, [warning] * bool(alike)


def _data(task: Task, source: str, overrides: Sequence[str], as_trained: bool) -> DataConfig:
    config = task.config
    data = replace(config.data, source=source, images=None)
    if not as_trained:
        target = data.target if task.labels == "table" else None
        data = DataConfig(source=source, target=target)
    keys, config = Keys(type(config.options)), replace(config, data=data)
    for key, value in map(layers.split_override, overrides):
        if not key.startswith("data.") or key in ("data.size", "data.grey"):
            raise InputError(f"{key} belongs to the model. Only keys that find data can be set.")
        (setting,) = layers.read_override(key, value, keys.type_of(key) is str)
        config = config.with_values({key: keys.convert(key, setting.raw)})
    return config.data
