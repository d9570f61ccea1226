"""The steps that `train` and `sweep` share: prepare, run the trials, crown the winner."""

import math
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweepkit import storage
from sweepkit.config.schema import Config
from sweepkit.console import say
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import InputError
from sweepkit.history import Goal
from sweepkit.portable.outputs import answers
from sweepkit.privacy import redact
from sweepkit.runs import winner
from sweepkit.runs.ledger import Ledger, Trial, folder_of, name_of
from sweepkit.runs.prepare import prepare, sized
from sweepkit.runs.progress import Display
from sweepkit.runs.reporting import write_report
from sweepkit.runs.views import Views
from sweepkit.tracking import store, ui
from sweepkit.tracking.mirror import PARENT, Mirror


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


def conduct(
    kind: str,
    config: Config,
    candidates: list[Config],
    run_trials: Callable[[Config, Ledger, Workspace], None],
) -> Result:
    """`run_trials` does whatever the ledger still lacks; `candidates` span what it may try."""
    mirror = Mirror()
    try:
        if store.is_server() and not mirror.flush():
            raise InputError(
                f"The MLflow server at {redact(store.uri())} does not answer: {mirror.error}\n"
                "Start it or correct MLFLOW_TRACKING_URI, or unset that to track on this machine."
            )
        workspace = prepare(config, candidates)
        config = sized(config, workspace) if kind == "sweep" else config
        folder = folder_of(kind, config, workspace.shards.hash)
        waiting = "Another process is running this same command. Waiting for it."
        with storage.holding(folder.with_suffix(".lock"), lambda: say(waiting)):
            ledger = _open(kind, folder, config, Goal.of(workspace.task(config)))
            _run(kind, ledger, workspace, config, mirror, run_trials)
            ledger.save(tracked=mirror.close())
    finally:
        if not mirror.close():
            say(
                f"MLflow has not taken everything: {mirror.error}\n"
                "Nothing is lost: the same command sends the rest.",
                style="yellow",
            )
    return _result(ledger, workspace, mirror)


def _open(kind: str, folder: Path, config: Config, goal: Goal) -> Ledger:
    ledger = Ledger(folder, config, goal)
    over = bool(ledger.trials) and not ledger.unfinished() and ledger.facts.get("tracked", False)
    # A training that is over trains anew. So does a sweep in which nothing worked, since its
    # cause may have been put right.
    failed = bool(ledger.trials) and all(trial.status == "failed" for trial in ledger.trials)
    if failed or (over and kind == "train"):
        shutil.rmtree(folder)
        return Ledger(folder, config, goal)
    if ledger.trials:
        ended = len(ledger.trials) - len(ledger.unfinished())
        say(f"Resuming: {ended} of {len(ledger.trials)} trials had ended.")
    return ledger


def _run(
    kind: str,
    ledger: Ledger,
    workspace: Workspace,
    config: Config,
    mirror: Mirror,
    run_trials: Callable[[Config, Ledger, Workspace], None],
) -> None:
    single = kind == "train"
    if single and not ledger.trials:
        ledger.add({})
    views, display = Views(ledger, config, workspace.shards.hash, single), Display(ledger, config)

    def on_change(trial: Trial) -> None:
        mirror.put(views.trial(trial))
        display.note(trial)

    mirror.put(views.parent("running"))
    for trial in ledger.trials:
        mirror.put(views.trial(trial))
    mirror.attach(name_of(config), ledger.facts["id"])
    ledger.on_change = on_change
    status = "failed"
    try:
        with display.live():
            run_trials(config, ledger, workspace)
        _conclude(ledger, workspace, config, mirror)
        status = "finished"
    except (KeyboardInterrupt, SystemExit):
        status = "interrupted"
        for trial in ledger.trials:  # the signal may have come between a change and its notice
            mirror.put(views.trial(trial))
        raise
    finally:
        mirror.put(views.parent(status, time.time()))
        for trial in ledger.unfinished():
            ledger.mark(trial, "interrupted")


def _conclude(ledger: Ledger, workspace: Workspace, config: Config, mirror: Mirror) -> None:
    """A winner that is on record is not scored again."""
    known = ledger.facts["winner"]
    current = known and known["trials"] == len(ledger.trials) and known.get("report")
    if current and Path(known["model"]).exists() and Path(known["report"]).exists():
        return
    best = winner.crown(ledger, workspace, config)
    spec = best.model.task.spec()
    figures = {"seconds_total": ledger.seconds, "seconds_logging": mirror.seconds}
    ledger.save(
        winner={
            "name": best.trial.name,
            "params": best.trial.params,
            "epoch": int(best.row["epoch"]),
            "trials": len(ledger.trials),
            "model": str(best.path),
            "scores": best.scores,
            "baselines": best.baselines,
            "figures": figures,
            "columns": [column["name"] for column in spec.columns],
            "fields": list(answers(spec, best.predictions["val"][0])[0]),
            "report": write_report(ledger, workspace.shards, best),
        }
    )


def _result(ledger: Ledger, workspace: Workspace, mirror: Mirror) -> Result:
    best, metric, run_id = ledger.facts["winner"], ledger.goal.metric, mirror.run_ids.get(PARENT)
    scores, baselines = (
        {
            split: {name: value if math.isfinite(value) else None for name, value in each.items()}
            for split, each in best[kind].items()
        }
        for kind in ("scores", "baselines")
    )
    place = mirror.experiment_id
    return Result(
        metric=metric,
        val=best["scores"]["val"][metric],
        test=scores.get("test", {}).get(metric),
        model=best["model"],
        run_id=run_id,
        trials=len(ledger.trials),
        report=best.get("report"),
        params=best["params"],
        epoch=best["epoch"],
        scores=scores,
        baselines=baselines,
        leaks=workspace.shards.manifest.get("leaks", {}),
        link=ui.link(place, run_id, bool(best["params"])) if place and run_id else None,
    )
