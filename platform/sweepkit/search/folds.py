"""Whether a search cross-validates, where the user has not said."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sweepkit.config.schema import Config, SweepConfig
from sweepkit.data.shards.reader import ShardSet
from sweepkit.engine.trainer import Trainer
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import SweepkitError
from sweepkit.search import budget
from sweepkit.search.cost import Cost
from sweepkit.search.study import Study
from sweepkit.system.console import say

FEW = 100  # validation samples; with fewer, one mistake can outweigh the gap between good trials
COUNTS = (5, 4, 3)
ASHA_SHARE = 0.5  # about the part of the epochs that ASHA lets run


def with_folds(config: Config, study: Study, workspace: Workspace, is_sweep: bool) -> Config:
    """The config with `data.folds` decided. A study that has begun keeps its decision."""
    settings, shards = study.metadata["config"], workspace.shards
    if is_sweep and not study.trials and is_undecided(config, shards):
        settings["data.folds"] = choose(config, shards, lambda: _measure(config, workspace))
        study.save()
    if (count := settings.get("data.folds") or 1) > 1:
        scored = sum(len(val.indexes) for _, val in shards.folds(count))
        say(
            f"Cross-validating in {count} folds, so validation scores are those of {scored:,} "
            f"samples, and not of {shards.counts['val']:,}. data.folds=1 switches that off."
        )
    return config.with_values({"data.folds": settings.get("data.folds")})


def is_undecided(config: Config, shards: ShardSet) -> bool:
    """Only a search that sizes itself, on a small validation split, may cross-validate unasked."""
    small = shards.counts["val"] < FEW
    return small and config.data.folds is None and budget.is_automatic(config.sweep)


def choose(config: Config, shards: ShardSet, measure: Callable[[], Cost]) -> int | None:
    """The most folds with which half of the search's trials still fit in its time."""
    groups = len({sample.group for sample in shards.splits["train"].samples})
    if not (counts := [count for count in COUNTS if count <= groups]):
        return None
    try:
        cost = measure()
    except (SweepkitError, RuntimeError, ValueError):  # the trials will say what is wrong
        return None
    for count in counts:
        folds = shards.folds(count)
        needed = cost.shared(config, folds) + _trials(config.sweep) * cost.mean_trial(config, folds)
        if needed <= 60 * config.sweep.target_minutes:
            return count
    say(
        f"{shards.counts['val']} validation samples are few to choose by, but cross-validation "
        f"would take about {needed / 60:.0f} minutes here. data.folds=5 switches it on."
    )
    return None


def _trials(sweep: SweepConfig) -> float:
    """Half of the search, in whole trials' worth of work."""
    trials = min(budget.trial_count(sweep), budget.AUTOMATIC_TRIALS / 2)
    return max(budget.ALWAYS_TRIALS, trials * (ASHA_SHARE if sweep.scheduler == "asha" else 1))


def _measure(config: Config, workspace: Workspace) -> Cost:
    uncached = Workspace(replace(workspace.job, gigabytes=0))
    with tempfile.TemporaryDirectory() as empty:
        return Cost(Trainer(uncached, config, Path(empty), keep=False))
