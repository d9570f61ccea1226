"""A sweep from its config to its result."""

import threading
from pathlib import Path

from sweepkit.config import space
from sweepkit.config.rules import OWN_MODELS
from sweepkit.config.schema import Config
from sweepkit.console import say
from sweepkit.engine.workspace import Workspace
from sweepkit.runs import budget
from sweepkit.runs.conduct import Result, conduct
from sweepkit.runs.ledger import Ledger, Trial
from sweepkit.runs.place import is_local
from sweepkit.startup import preload_timm
from sweepkit.sweep.connection import ray_session
from sweepkit.sweep.points import Points


def sweep(config: Config, forks: Path | None) -> Result:
    space.check_space(config)
    if not is_local():
        from sweepkit.sweep import cluster

        cluster.check(config)

    def run_trials(config: Config, ledger: Ledger, workspace: Workspace) -> None:
        limits = [config.sweep.trials, config.sweep.minutes, config.sweep.target_minutes]
        if ledger.unfinished() or ledger.facts.get("spent") != limits:
            search(config, ledger, workspace)
            ledger.save(spent=limits)

    def search(config: Config, ledger: Ledger, workspace: Workspace) -> None:
        points, waiting = Points(config, ledger), ledger.unfinished()
        if not waiting:
            if (first := points.next()) is None:
                return  # nothing is left to do, so Ray need not start
            waiting.append(ledger.add(first))

        def take() -> Trial | None:
            if waiting:
                ledger.mark(waiting[0], "running")
                return waiting.pop(0)
            if (point := points.next()) is not None:
                return ledger.add(point)
            if config.model.name not in OWN_MODELS:  # for the winner, while the last trials run
                threading.Thread(target=preload_timm).start()
            return None

        log = ledger.folder / "ray.log"
        say(f"{_plan(config)} Ray's log: {log}")
        with ray_session(log, forks) as scratch:
            from sweepkit.sweep.tuning import run_tune  # after the session has set Ray's variables

            run_tune(config, ledger, workspace.job, take, scratch)

    return conduct("sweep", config, space.corners(config), run_trials)


def _plan(config: Config) -> str:
    count, settings = budget.trial_count(config), config.sweep
    search = f"{space.search_of(config)} search over {', '.join(settings.space) or 'nothing'}"
    if budget.is_automatic(config):
        return (
            f"Up to {count} trials of {search}, in about {settings.target_minutes:g} minutes; "
            "sweep.trials or sweep.minutes sets another budget."
        )
    trials = "Trials" if count == budget.UNLIMITED else f"{count} trials"
    return f"{trials} of {search}" + (
        f", for {settings.minutes:g} minutes." if settings.minutes else "."
    )
