"""The commands, as Python functions. Each imports what it needs, so importing this is instant."""

from pathlib import Path
from typing import TYPE_CHECKING

from sweepkit.privacy import switch_off_telemetry

if TYPE_CHECKING:
    from sweepkit.config.schema import Config
    from sweepkit.runs.conduct import Result
    from sweepkit.runs.dry_run import DryRun
    from sweepkit.shards.reader import ShardSet


def _load(config: str | Path, overrides: tuple[str, ...]) -> "Config":
    switch_off_telemetry()
    from sweepkit.config.load import load

    return load(config, overrides)


def shard(config: str | Path, *overrides: str) -> "ShardSet":
    """Check, split and pack the data. `overrides` are "KEY=VALUE", as on the command line."""
    loaded = _load(config, overrides)
    from sweepkit.shards.build import ensure_shards
    from sweepkit.task import find_task

    return ensure_shards(loaded.data, find_task(loaded.task).labels)


def dry_run(config: str | Path, *overrides: str) -> "DryRun":
    """A few batches through every stage. Records nothing."""
    loaded = _load(config, overrides)
    from sweepkit.runs import dry_run

    return dry_run.dry_run(loaded)


def train(config: str | Path, *overrides: str) -> "Result":
    """One training, in this process."""
    loaded = _load(config, overrides)
    from sweepkit.runs import conduct

    return conduct.train(loaded)


def sweep(config: str | Path, *overrides: str) -> "Result":
    """The search. The same call again resumes it."""
    loaded = _load(config, overrides)
    from sweepkit.sweep import run

    return run.sweep(loaded)
