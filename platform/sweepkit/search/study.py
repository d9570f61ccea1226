"""The record of a sweep or a single training, on disk. MLflow and the report are views of it.

    sweeps/NAME-KEY/sweep.json              version, id, config, time spent, the winner
    sweeps/NAME-KEY/trials/N/trial.json     parameters, status and a row per epoch
    sweeps/NAME-KEY/trials/N/*.safetensors  checkpoints, while they can still be of use

Ray Tune's own snapshots lag behind, and can give a trial other parameters when it is restored. A
trial is written here before it starts and after each report, so resuming repeats nothing.
"""

import json
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sweepkit.config.schema import Config
from sweepkit.config.sources import paths_in
from sweepkit.engine.history import Goal, Lineage, Progress, Row, brief
from sweepkit.system import home, storage

VERSION = 2  # 1 had no copies of trials, and no folds
ENDED = ("finished", "stopped", "failed")
# These change how long or where a sweep runs, and not what its trials are.
BUDGET_KEYS = ("sweep.trials", "sweep.minutes", "sweep.target_minutes")
PLACE_KEYS: tuple[str, ...] = ("sweep.cpus", "sweep.gpus", "data.source", "data.images")
PLACE_KEYS += ("cache.gigabytes", "cache.node_gigabytes")


@dataclass
class Trial:
    number: int
    params: dict[str, Any]
    status: str = "running"  # or interrupted, or one of ENDED
    reason: str = ""
    exit_code: int = 1
    started: float = field(default_factory=time.time)
    ended: float | None = None
    history: list[Row] = field(default_factory=list)
    stats: dict[str, float] = field(default_factory=dict)
    # Population-based training starts a trial as a copy of another, with that one's history so far.
    parent: int | None = None
    inherited: int = 0  # epochs

    @property
    def name(self) -> str:
        values = (f"{key.split('.')[1]}={brief(value)}" for key, value in self.params.items())
        return " ".join([f"#{self.number}", *values])

    @property
    def origin(self) -> str:
        return f"a copy of #{self.parent} after epoch {self.inherited}" if self.parent else ""

    @property
    def own_rows(self) -> list[Row]:
        return self.history[self.inherited :]

    @classmethod
    def read(cls, path: Path) -> "Trial":
        stored = json.loads(path.read_bytes())
        return cls(stats=stored.pop("figures"), **stored)

    def write(self, path: Path) -> None:
        stored = dict(vars(self))
        stored["figures"] = stored.pop("stats")
        storage.write_json(path, stored)

    def history_with(self, rows: list[Row]) -> list[Row]:
        """A resumed trial reports from an earlier epoch again."""
        return self.history[: int(rows[0]["epoch"]) - 1] + rows if rows else self.history


def name_of(config: Config) -> str:
    """`sweep.name`, or the task and the first source's name, which stays as others are added."""
    if config.sweep.name:
        return config.sweep.name
    source = paths_in(str(config.shown()["data.source"]))[0]
    return config.task if "${" in source else f"{config.task}-{Path(source).resolve().stem}"


def folder_of(kind: str, config: Config, data_hash: str) -> Path:
    """The same for the same data and settings, and for nothing else."""
    defaults = Config(config.task, type(config.options)()).flat()
    ignored = BUDGET_KEYS + PLACE_KEYS + (("sweep.",) if kind == "train" else ())
    # Only what differs from the defaults, so that a key added in a later release changes nothing.
    settings = {
        key: value
        for key, value in config.flat().items()
        if value != defaults[key] and not key.startswith(ignored)
    }
    if config.model.weights and (weights := Path(config.model.weights).expanduser()).is_file():
        settings["model.weights"] = (weights.stat().st_size, weights.stat().st_mtime_ns)
        if name := home.lasting_name(weights):  # a copy of the home has other times
            settings["model.weights"] = name
    key = storage.digest(kind, config.task, settings, list(config.sweep.space), data_hash)
    slug = re.sub(r"[^\w-]+", "-", name_of(config))[:60].strip("-")
    return storage.folder("sweeps") / f"{slug}-{key[:12]}"


class Study:
    """The caller holds the folder's lock."""

    def __init__(self, folder: Path, config: Config, goal: Goal) -> None:
        self.folder, self.goal = folder, goal
        self.on_change: Callable[[Trial], None] = lambda trial: None
        path = folder / "sweep.json"
        self.metadata: dict[str, Any] = {
            "version": VERSION,
            "id": uuid.uuid4().hex,
            "config": config.shown(),
            "started": time.time(),
            "seconds": 0.0,
            "winner": None,
        }
        if path.exists():
            self.metadata = json.loads(path.read_bytes())
            if self.metadata.get("version") == 1:
                self.metadata["version"] = VERSION
            storage.check_version(path, self.metadata.get("version"), VERSION)
        stored = map(Trial.read, folder.glob("trials/*/trial.json"))
        self.trials = sorted(stored, key=lambda trial: trial.number)
        self._opened, self._spent_before = time.monotonic(), self.metadata["seconds"]
        self.save()

    @property
    def seconds(self) -> float:
        """Time spent on this sweep by all the commands that ran it."""
        return self._spent_before + time.monotonic() - self._opened

    @property
    def sampled(self) -> int:
        """How many trials the search has chosen. Copies do not count against its budget."""
        return sum(trial.parent is None for trial in self.trials)

    def save(self, **metadata: Any) -> None:
        self.metadata |= metadata
        self.folder.mkdir(exist_ok=True)
        storage.write_json(self.folder / "sweep.json", self.metadata)

    def trial_folder(self, trial: Trial) -> Path:
        return self.folder / "trials" / str(trial.number)

    def add(self, params: dict[str, Any], parent: Trial | None = None) -> Trial:
        trial = Trial(max((each.number for each in self.trials), default=0) + 1, params)
        if parent:
            trial.parent, trial.history = parent.number, list(parent.history)
            trial.inherited = len(parent.history)
        shutil.rmtree(self.trial_folder(trial), ignore_errors=True)
        self.trial_folder(trial).mkdir(parents=True)
        self.trials.append(trial)
        self.mark(trial, "running")
        return trial

    def lineage(self, trial: Trial) -> Lineage:
        if trial.parent is None:
            return []
        parent = next(each for each in self.trials if each.number == trial.parent)
        return [*self.lineage(parent), (parent.params, trial.inherited)]

    def record(self, trial: Trial, progress: Progress) -> None:
        trial.history = trial.history_with(progress.rows)
        trial.stats, trial.exit_code = progress.stats, progress.exit_code
        self.mark(trial, progress.status, progress.reason)

    def mark(self, trial: Trial, status: str, reason: str = "") -> None:
        trial.status, trial.reason = status, reason
        trial.ended = None if status == "running" else time.time()
        trial.write(self.trial_folder(trial) / "trial.json")
        self.save(seconds=self.seconds)
        if status in ENDED:
            self._prune()
        self.on_change(trial)

    def unfinished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status not in ENDED]

    def best_row(self, trial: Trial) -> Row | None:
        return self.goal.best(trial.own_rows)

    def ranking(self, trials: Iterable[Trial] | None = None) -> list[tuple[Trial, Row]]:
        """The trials that ended with a score, and their best epochs, the winner first."""
        return self.goal.ranked(
            (trial, self.best_row(trial))
            for trial in (self.trials if trials is None else trials)
            if trial.status in ("finished", "stopped")
        )

    def would_lead(self, trial: Trial, rows: list[Row]) -> Row | None:
        """The best epoch of `trial`, if ending with these further rows would put it first."""
        ended = replace(trial, status="finished", history=trial.history_with(rows))
        ranking = self.ranking(ended if each is trial else each for each in self.trials)
        return next((row for leader, row in ranking[:1] if leader is ended), None)

    def _prune(self) -> None:
        """Of the trials that ended, only the leader keeps a checkpoint: its best."""
        files = list(self.folder.glob("trials/*/*.safetensors"))
        ended = {str(trial.number): trial for trial in self.trials if trial.status in ENDED}
        holders = {file.parent.name for file in files}
        ranking = self.ranking(trial for name, trial in ended.items() if name in holders)
        leader = str(ranking[0][0].number) if ranking else None
        for file in files:
            if file.parent.name in ended and (file.parent.name != leader or file.stem == "last"):
                file.unlink(missing_ok=True)
