"""The study and the winner, as the report needs them."""

import json
import shlex
from collections import Counter

from sweepkit.config.load import load
from sweepkit.config.schema import Config
from sweepkit.data.shards.reader import ShardSet
from sweepkit.report import page
from sweepkit.report.trials import TrialSummary
from sweepkit.scores.interval import Interval
from sweepkit.search.study import Study, name_of
from sweepkit.search.winner import Winner
from sweepkit.system.console import say
from sweepkit.system.privacy import redact


def write_report(study: Study, shards: ShardSet, best: Winner) -> str | None:
    """The report's path, beside the model. None if it failed, which must not cost the model."""
    path = best.path.with_name("report.html")
    try:
        page.write(_report_data(study, shards, best), path)
    except Exception as error:  # a user's own task may not fit what the report draws
        say(redact(f"The model is saved, but its report failed: {error!r}"), "yellow")
        return None
    return str(path)


def _report_data(study: Study, shards: ShardSet, best: Winner) -> page.ReportData:
    task = best.model.task
    activities: Counter[str] = Counter()
    for trial in study.trials:
        spent = (pair for pair in trial.stats.items() if pair[0].startswith("seconds_"))
        activities.update({name.removeprefix("seconds_"): seconds for name, seconds in spent})
    return page.ReportData(
        name=name_of(task.config),
        model=best.model,
        shards=shards,
        val=best.val,
        predictions=best.predictions,
        cards=best.cards,
        warnings=best.warnings,
        trials=_trials(study, best.cards["val"].interval),
        seconds=study.seconds,
        activities=activities,
        lineage=study.lineage(best.trial),
        command=command(task.config),
    )


def _trials(study: Study, interval: Interval | None) -> list[TrialSummary]:
    ranking = study.ranking()
    ranked = {trial.number for trial, _ in ranking}
    summaries: list[TrialSummary] = []
    for trial, row in [*ranking, *((t, None) for t in study.trials if t.number not in ranked)]:
        value, epoch = (study.goal.value(row), int(row["epoch"])) if row else (None, None)
        close = interval and value is not None and interval[0] <= value <= interval[1]
        style = "winner" if not summaries else "close" if close else "other"
        fields = (trial.number, trial.name, trial.params, trial.status, trial.reason, trial.history)
        summaries.append(TrialSummary(*fields, value, epoch, style, trial.origin))
    return summaries


def command(config: Config) -> str:
    """`sweepkit train` with every setting that is not the task's default."""
    defaults = load(config.task).shown()
    words = [
        f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for key, value in config.shown().items()
        if value != defaults[key] and not key.startswith(("sweep.", "cache."))
    ]
    return redact(shlex.join(["sweepkit", "train", config.task, *words]))
