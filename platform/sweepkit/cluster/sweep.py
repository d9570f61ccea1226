"""A sweep from its config to its result."""

import threading
from pathlib import Path

from sweepkit.cluster.session import ray_session
from sweepkit.config import space
from sweepkit.config.schema import Config, SweepConfig
from sweepkit.engine.workspace import Workspace
from sweepkit.search import budget
from sweepkit.search.depths import Depths
from sweepkit.search.run import Result, run_study
from sweepkit.search.sampler import Sampler
from sweepkit.search.study import Study, Trial
from sweepkit.system.console import say
from sweepkit.system.place import is_local
from sweepkit.system.startup import preload


def sweep(config: Config, forks: Path | None) -> Result:
    space.check_space(config)
    if not is_local():
        from sweepkit.cluster import preflight

        preflight.check(config.sweep, config.train.device)

    def run_trials(config: Config, study: Study, workspace: Workspace) -> None:
        limits = [config.sweep.trials, config.sweep.minutes, config.sweep.target_minutes]
        if study.unfinished() or study.metadata.get("spent") != limits:
            search(config, study, workspace)
            study.save(spent=limits)

    def search(config: Config, study: Study, workspace: Workspace) -> None:
        sampler = Sampler(config.sweep, config.flat(), study, Depths(config, workspace).meaning)
        waiting = study.unfinished()
        if not waiting:
            if (first := sampler.next()) is None:
                return  # nothing is left to do, so Ray need not start
            waiting.append(study.add(first))

        def take() -> Trial | None:
            if waiting:
                study.mark(waiting[0], "running")
                return waiting.pop(0)
            if (point := sampler.next()) is not None:
                return study.add(point)
            # For the winner, while the last trials run.
            threading.Thread(target=preload, args=space.model_imports(config)).start()
            return None

        log = study.folder / "ray.log"
        say(f"{_plan(config.sweep)} Ray's log: {log}")
        with ray_session(log, forks) as scratch:
            from sweepkit.cluster.tuning import (
                run_tune,  # after the session has set Ray's variables
            )

            run_tune(config, study, workspace.job, take, scratch)

    return run_study("sweep", config, space.corners(config), run_trials)


def _plan(sweep: SweepConfig) -> str:
    count = budget.trial_count(sweep)
    search = f"{space.search_of(sweep)} search over {', '.join(sweep.space) or 'nothing'}"
    if budget.is_automatic(sweep):
        return (
            f"Up to {count} trials of {search}, in about {sweep.target_minutes:g} minutes; "
            "sweep.trials or sweep.minutes sets another budget."
        )
    plan = f"{count} trials of {search}" if count < budget.UNLIMITED else f"Trials of {search}"
    if sweep.scheduler == "pbt":
        plan = f"A population of {plan}, mutating {', '.join(space.mutable(sweep.space))}"
    return plan + (f", for {sweep.minutes:g} minutes." if sweep.minutes else ".")
