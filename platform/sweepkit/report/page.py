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
from sweepkit.data.shards.reader import ShardSet
from sweepkit.engine.history import Lineage, brief
from sweepkit.engine.trained import TrainedModel
from sweepkit.portable.spec import Arrays
from sweepkit.report import examples, trials
from sweepkit.system import storage
from sweepkit.system.privacy import redact


@dataclass(frozen=True)
class ReportData:
    """Scores, baselines and intervals are by split."""

    name: str
    model: TrainedModel
    shards: ShardSet
    predictions: Sequence[Arrays]  # on the validation split
    scores: dict[str, dict[str, float]]
    baselines: dict[str, dict[str, float]]
    intervals: dict[str, trials.Band]
    lines: Sequence[trials.Line]  # the winner first
    seconds: float
    activities: Counter[str]  # seconds, summed over the trials
    lineage: Lineage  # the winner's
    command: str


def write(story: ReportData, path: Path) -> None:
    task, lines, split = story.model.task, story.lines, story.shards.splits["val"]
    space = {key: axis for key, axis in task.config.sweep.space.items() if key in lines[0].params}
    edges = {key: trials.edge(lines[0].params[key], axis) for key, axis in space.items()}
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
        vars(story),
        task=task,
        metric=task.metric,
        winner=lines[0],
        space=space,
        edges={key: way for key, way in edges.items() if way},
        curves=trials.curves(lines, task.metric),
        scatters=[trials.against(lines, k, a, story.intervals["val"]) for k, a in space.items()],
        extremes=examples.extremes(task, story.predictions, split),
        confusion=examples.confusion(task, story.predictions, split),
        precision_recall=examples.precision_recall(task, story.predictions, split),
        filters=examples.filters(story.model.network),
        manifest=story.shards.manifest,
        leak=summary.leak_warning(story.shards),
        sizes=summary.sizes(story.shards),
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
