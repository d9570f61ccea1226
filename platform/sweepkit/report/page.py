"""Put the report together."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from sweepkit import __version__
from sweepkit.data.shards import summary
from sweepkit.data.shards.reader import ShardSet, Split
from sweepkit.engine.history import Lineage, brief
from sweepkit.engine.trained import TrainedModel
from sweepkit.portable.spec import Arrays
from sweepkit.report import examples
from sweepkit.report.trials import TrialSummary, against, curves, edge
from sweepkit.scores.scorecard import Scorecard, worst_first
from sweepkit.scores.warnings import target_of
from sweepkit.system import storage
from sweepkit.system.privacy import redact


@dataclass(frozen=True)
class ReportData:
    name: str
    model: TrainedModel
    shards: ShardSet
    val: Split  # with folds, the validation samples of them all
    predictions: Sequence[Arrays]  # for those
    cards: dict[str, Scorecard]  # by split
    warnings: list[str]
    trials: Sequence[TrialSummary]  # the winner first
    seconds: float
    activities: Counter[str]  # seconds, summed over the trials
    lineage: Lineage  # the winner's
    command: str


def write(data: ReportData, path: Path) -> None:
    task, trials, split = data.model.task, data.trials, data.val
    space = {key: axis for key, axis in task.config.sweep.space.items() if key in trials[0].params}
    edges = {key: edge(trials[0].params[key], axis) for key, axis in space.items()}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "brief": brief,
        "score": _score,
        "duration": _duration,
        "redact": redact,
    }
    page = environment.get_template("page.html").render(
        vars(data),
        task=task,
        metric=task.metric,
        winner=trials[0],
        space=space,
        edges={key: way for key, way in edges.items() if way},
        curves=curves(trials, task.metric),
        scatters=[against(trials, k, a, data.cards["val"].interval) for k, a in space.items()],
        extremes=examples.extremes(task, data.predictions, split),
        confusion=examples.confusion(task, data.predictions, split),
        precision_recall=examples.precision_recall(task, data.predictions, split),
        filters=examples.filters(data.model.network),
        manifest=data.shards.manifest,
        target=target_of(task),
        classes=worst_first([*data.cards.values()][-1].classes),
        sizes=summary.sizes(data.shards),
        version=__version__,
        written=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
    )
    with storage.replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _score(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
