"""The steps that `train` and `sweep` share: prepare, run the trials, score the winner."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sweepkit.config.schema import Config
from sweepkit.engine.history import Goal
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import InputError
from sweepkit.portable.outputs import answers
from sweepkit.scores.interval import Interval
from sweepkit.scores.scorecard import ClassScore, for_json
from sweepkit.scores.warnings import target_of
from sweepkit.search import winner
from sweepkit.search.folds import with_folds
from sweepkit.search.mlflow_runs import MlflowRuns
from sweepkit.search.prepare import prepare, sized
from sweepkit.search.progress import Display
from sweepkit.search.registration import Registered, register
from sweepkit.search.reporting import write_report
from sweepkit.search.study import Study, Trial, folder_of, name_of
from sweepkit.system import home, storage
from sweepkit.system.console import say
from sweepkit.system.privacy import redact
from sweepkit.task import Task
from sweepkit.tracking import store, ui
from sweepkit.tracking.mirror import PARENT, MlflowLogger


@dataclass(frozen=True)
class Result:
    """What `train` and `sweep` return, and print with --json. An undefined score is None."""

    metric: str
    val: float
    test: float | None
    model: str
    run_id: str | None
    trials: int
    report: str | None
    params: dict[str, Any]  # the winner's searched values
    epoch: int
    scores: dict[str, dict[str, float | None]]  # every metric, by split
    baselines: dict[str, dict[str, float | None]]
    leaks: dict[str, int]  # samples of each split that have a copy in an earlier one
    link: str | None
    target: str | None  # the column that is predicted
    metric_reason: str
    interval: Interval | None  # 95%, of the test score, or of the validation score without one
    intervals: dict[str, Interval | None]  # by split
    classes: dict[str, dict[str, ClassScore]]  # by split, then by a classifier's classes
    warnings: list[str]
    registered: Registered | None  # None if MLflow could not take it


def run_study(
    kind: str,
    config: Config,
    candidates: list[Config],
    run_trials: Callable[[Config, Study, Workspace], None],
) -> Result:
    """`run_trials` does whatever the study still lacks; `candidates` span what it may try."""
    logger = MlflowLogger()
    try:
        if store.is_server() and not logger.flush():
            raise InputError(
                f"The MLflow server at {redact(store.uri())} does not answer: {logger.error}\n"
                "Start it or correct MLFLOW_TRACKING_URI, or unset that to track on this machine."
            )
        workspace = prepare(config, candidates)
        config = sized(config, workspace) if kind == "sweep" else config
        folder = folder_of(kind, config, workspace.shards.hash)
        waiting = "Another process is running this same command. Waiting for it."
        with storage.holding(folder.with_suffix(".lock"), lambda: say(waiting)):
            task = workspace.task(config)
            study = _open(kind, folder, config, Goal.of(task))
            config = _keep_metric(study, task)
            config = with_folds(config, study, workspace, kind == "sweep")
            _run(kind, study, workspace, config, logger, run_trials)
            registered = _register(study, workspace, config, logger)
            study.save(tracked=bool(registered), name=registered and registered.name)
    finally:
        if not logger.close():
            _say_unsent(logger.error)
    return _result(study, task, workspace, logger, registered)


def _register(
    study: Study, workspace: Workspace, config: Config, logger: MlflowLogger
) -> Registered | None:
    if not logger.close():
        return None
    attempt = partial(register, study, workspace, config, logger.run_ids[PARENT])
    try:
        with suppress(Exception):  # a server may refuse one of two sweeps that end at once
            return attempt()
        return attempt()
    except Exception as error:  # whatever the store's trouble, the result stands
        _say_unsent(redact(" ".join(str(error).split()))[:400])
        return None


def _say_unsent(cause: str | None) -> None:
    say(
        f"MLflow has not taken everything: {cause}\n"
        "Nothing is lost: the same command sends the rest.",
        style="yellow",
    )


def _open(kind: str, folder: Path, config: Config, goal: Goal) -> Study:
    study = Study(folder, config, goal)
    if known := study.metadata["winner"]:
        known |= {k: str(home.moved(known[k], "models")) for k in ("model", "report") if known[k]}
    over = bool(study.trials) and not study.unfinished() and study.metadata.get("tracked", False)
    # A training that is over trains anew. So does a sweep in which nothing worked, since its
    # cause may have been put right.
    failed = bool(study.trials) and all(trial.status == "failed" for trial in study.trials)
    if failed or (over and kind == "train"):
        shutil.rmtree(folder)
        return Study(folder, config, goal)
    if study.trials:
        ended = len(study.trials) - len(study.unfinished())
        say(f"Resuming: {ended} of {len(study.trials)} trials had ended.")
    return study


def _keep_metric(study: Study, task: Task) -> Config:
    """A study goes on by the metric that it began with. Version 1 did not look at the data."""
    config = task.config
    began = next(iter(task.metrics)) if study.trials and not config.train.metric else None
    metric = study.metadata.get("metric") or began or task.metric
    study.goal = Goal(metric, task.metrics[metric])
    study.save(metric=metric, target=target_of(task))
    return config if metric == task.metric else config.with_values({"train.metric": metric})


def _run(
    kind: str,
    study: Study,
    workspace: Workspace,
    config: Config,
    logger: MlflowLogger,
    run_trials: Callable[[Config, Study, Workspace], None],
) -> None:
    single = kind == "train"
    if single and not study.trials:
        study.add({})
    runs = MlflowRuns(study, config, workspace.shards.hash, single)
    display = Display(study, config.train.epochs)

    def on_change(trial: Trial) -> None:
        logger.put(runs.trial(trial))
        display.note(trial)

    logger.put(runs.parent("running"))
    for trial in study.trials:
        logger.put(runs.trial(trial))
    logger.attach(name_of(config), study.metadata["id"])
    study.on_change = on_change
    status = "failed"
    try:
        with display.live():
            run_trials(config, study, workspace)
        _conclude(study, workspace, config, logger)
        status = "finished"
    except (KeyboardInterrupt, SystemExit):
        status = "interrupted"
        for trial in study.trials:  # the signal may have come between a change and its notice
            logger.put(runs.trial(trial))
        raise
    finally:
        logger.put(runs.parent(status, time.time()))
        for trial in study.unfinished():
            study.mark(trial, "interrupted")


def _conclude(study: Study, workspace: Workspace, config: Config, logger: MlflowLogger) -> None:
    """A winner that is on record is not scored again."""
    known = study.metadata["winner"]
    current = known and known["trials"] == len(study.trials) and known.get("report")
    if current and Path(known["model"]).exists() and Path(known["report"]).exists():
        return
    best = winner.finalize(study, workspace, config)
    spec = best.model.task.spec()
    stats = {"seconds_total": study.seconds, "seconds_logging": logger.seconds}
    study.save(
        winner={
            "name": best.trial.name,
            "params": best.trial.params,
            "epoch": int(best.row["epoch"]),
            "trials": len(study.trials),
            "model": str(best.path),
            "scores": {split: card.scores for split, card in best.cards.items()},
            "baselines": {split: card.baselines for split, card in best.cards.items()},
            "intervals": {split: card.interval for split, card in best.cards.items()},
            "classes": {split: card.classes for split, card in best.cards.items()},
            "warnings": best.warnings,
            "beats_baseline": best.cards["val"].beats_baseline,
            "figures": stats,
            "columns": [column["name"] for column in spec.columns],
            "fields": list(answers(spec, best.predictions[0])[0]),
            "report": write_report(study, workspace.shards, best),
        }
    )


def _result(
    study: Study,
    task: Task,
    workspace: Workspace,
    logger: MlflowLogger,
    registered: Registered | None,
) -> Result:
    """A winner of version 1 has no intervals, classes or warnings on record."""
    best, metric, run_id = study.metadata["winner"], study.goal.metric, logger.run_ids.get(PARENT)
    scores, baselines = (
        {split: for_json(each) for split, each in best[kind].items()}
        for kind in ("scores", "baselines")
    )
    intervals = {s: ends and (ends[0], ends[1]) for s, ends in best.get("intervals", {}).items()}
    place = logger.experiment_id
    return Result(
        metric=metric,
        val=best["scores"]["val"][metric],
        test=scores.get("test", {}).get(metric),
        model=best["model"],
        run_id=run_id,
        trials=len(study.trials),
        report=best.get("report"),
        params=best["params"],
        epoch=best["epoch"],
        scores=scores,
        baselines=baselines,
        leaks=workspace.shards.manifest.get("leaks", {}),
        link=ui.link(place, run_id, bool(best["params"])) if place and run_id else None,
        target=target_of(task),
        metric_reason=task.metric_reason if metric == task.metric else "as when this sweep began",
        interval=intervals.get("val" if scores.get("test", {}).get(metric) is None else "test"),
        intervals=intervals,
        classes=best.get("classes", {}),
        warnings=best.get("warnings", workspace.shards.warnings),
        registered=registered,
    )
