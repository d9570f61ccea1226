"""`sweepkit list` and `sweepkit promote`: what was trained, and which version is the best."""

import json
import math
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sweepkit.errors import InputError
from sweepkit.system import home, storage
from sweepkit.system.console import say
from sweepkit.tracking import store
from sweepkit.tracking.versions import Registry, Version


@dataclass(frozen=True)
class ListedSweep:
    """A sweep or a single training. What it does not have yet is None."""

    name: str
    date: str  # ISO 8601, in local time
    status: str  # finished, running or unfinished
    task: str
    source: str | list[str]
    target: str | None
    trials: int
    metric: str | None
    val: float | None
    test: float | None
    model: str | None


@dataclass(frozen=True)
class ListedModel:
    name: str
    version: int
    uri: str
    best: bool
    date: str
    target: str | None
    metric: str | None
    val: float | None
    test: float | None


@dataclass(frozen=True)
class Listing:
    sweeps: list[ListedSweep]  # of this home, the oldest first
    models: list[ListedModel]  # of the registry, by name and version


@dataclass(frozen=True)
class Promotion:
    name: str
    version: int
    uri: str
    previous: int | None  # the version that had the alias


def listing() -> Listing:
    sweeps = []
    for file in storage.home().glob("sweeps/*/sweep.json"):
        try:
            sweeps.append(_sweep(file))
        except (OSError, ValueError, KeyError, TypeError):
            say(f"{file} cannot be read, and is left out.", "yellow")
    models = []
    if not store.is_missing():
        with store.answering():
            registry = Registry()
            holders = registry.holders()
            models = [_model(each, holders.get(each.name)) for each in registry.versions()]
    return Listing([sweep for _, sweep in sorted(sweeps, key=lambda pair: pair[0])], models)


def promote(model: str) -> Promotion:
    if store.is_missing():
        raise InputError(
            f"{model} is no registered model: nothing was trained in {storage.home()}."
        )
    if store.is_default() and home.is_read_only():
        raise InputError(f"{storage.home()} is read-only, so the alias cannot be moved.")
    with store.answering():
        registry = Registry()
        version = registry.find(model)
        if not registry.files(version):
            raise InputError(f"{version.uri} has lost its files, so the alias stays where it is.")
        holder = registry.holder(version.name)
        registry.promote(version)
    return Promotion(version.name, version.number, version.uri, holder.number if holder else None)


def _sweep(file: Path) -> tuple[float, ListedSweep]:
    stored, lock = json.loads(file.read_bytes()), file.parent.with_suffix(".lock")
    config, winner = stored["config"], stored["winner"] or {}
    trials = len(list(file.parent.glob("trials/*/trial.json")))
    status = "finished" if winner.get("trials") == trials else "unfinished"
    if lock.exists() and not home.is_read_only() and storage.is_held(lock):
        status = "running"
    scores = winner.get("scores", {})
    # Version 1 names no metric: unless the config does, it was the task's first.
    metric = (
        stored.get("metric") or config["train.metric"] or next(iter(scores.get("val", ())), None)
    )
    return stored["started"], ListedSweep(
        name=stored.get("name") or file.parent.name.rpartition("-")[0],
        date=_date(stored["started"]),
        status=status,
        task=config["task"],
        source=config["data.source"],
        target=stored.get("target") or config["data.target"],
        trials=trials,
        metric=metric,
        val=_number(scores.get("val", {}).get(metric)),
        test=_number(scores.get("test", {}).get(metric)),
        model=str(home.moved(winner["model"], "models")) if winner else None,
    )


def _model(version: Version, holder: int | None) -> ListedModel:
    tags = version.tags
    scored = (key.removeprefix("val_") for key in sorted(tags) if key.startswith("val_"))
    metric = tags.get("metric") or next(scored, None)
    return ListedModel(
        name=version.name,
        version=version.number,
        uri=version.uri,
        best=version.number == holder,
        date=_date(version.created),
        target=tags.get("target"),
        metric=metric,
        val=_number(tags.get(f"val_{metric}")),
        test=_number(tags.get(f"test_{metric}")),
    )


def _number(stored: Any) -> float | None:
    return float(stored) if stored is not None and math.isfinite(float(stored)) else None


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
