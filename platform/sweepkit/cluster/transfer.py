"""A trial's files on a cluster. They travel through the shared storage, in both directions."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweepkit.cluster import node_cache
from sweepkit.cluster.shared import SharedStorage, location
from sweepkit.config.schema import ModelConfig
from sweepkit.data.shards.reader import ShardSet
from sweepkit.engine.history import Row, best_path, last_path
from sweepkit.engine.stored import starting_file
from sweepkit.engine.workspace import Job
from sweepkit.search.study import ENDED, Study, Trial
from sweepkit.system.console import say
from sweepkit.system.privacy import redact


@dataclass(frozen=True)
class SharedPaths:
    """Where a worker finds a trial's inputs, and leaves its checkpoints."""

    shared: SharedStorage
    run: str
    shards: str
    weights: str | None
    checkpoints: str


class DriverFiles:
    """The driver's side."""

    def __init__(self, study: Study, shards: Path) -> None:
        self.study, self.shared, self.run = study, SharedStorage(location()), uuid.uuid4().hex
        say(redact(f"Sharing the shards through {self.shared.where}."))
        self.shards = self.shared.publish({file.name: file for file in ShardSet(shards).files()})
        self.root = f"trials/{study.metadata['id']}"
        self._weights: dict[Path, str] = {}

    def paths(self, trial: Trial, model: ModelConfig) -> SharedPaths:
        folder = f"{self.root}/{trial.number}"
        return SharedPaths(self.shared, self.run, self.shards, self._weights_of(model), folder)

    def _weights_of(self, model: ModelConfig) -> str | None:
        if not (file := starting_file(model)):
            return None
        if file not in self._weights:  # timm tells a file's format by its suffix
            self._weights[file] = self.shared.publish({f"weights{file.suffix}": file})
        return self._weights[file]

    def tune_storage(self) -> dict[str, Any]:
        """Where Tune keeps checkpoints, as arguments for it."""
        self.shared.remove(f"{self.root}/tune")  # an earlier run's
        return {"storage_path": self.root, "storage_filesystem": self.shared.filesystem()}

    def collect(self, trial: Trial, rows: list[Row]) -> None:
        """Bring home the best checkpoint of a trial that is ending with `rows`, if it may win."""
        if best := self.study.would_lead(trial, rows):
            path = best_path(self.study.trial_folder(trial), best["epoch"])
            self.shared.get(f"{self.root}/{trial.number}/{path.name}", path)

    def tidy(self, trial: Trial) -> None:
        if trial.status in ENDED:
            self.shared.remove(f"{self.root}/{trial.number}")

    def close(self) -> None:
        if not self.study.unfinished():
            self.shared.remove(self.root)


class WorkerFiles:
    """A worker's side: the same job, weights and folder, on this node's own disk."""

    def __init__(self, paths: SharedPaths, job: Job, gigabytes: float | None) -> None:
        def fetch(key: str) -> Path:
            return node_cache.fetch(paths.shared, key, paths.run, gigabytes)

        self.paths = paths
        self.settings: dict[str, str] = {}  # that differ on this node
        self.job = replace(job, shards=fetch(paths.shards))
        if paths.weights:
            weights = next(fetch(paths.weights).glob("weights*"))
            self.settings["model.weights"] = str(weights)
        self.folder = node_cache.empty_folder()
        last = last_path(self.folder)
        if paths.shared.size(name := f"{paths.checkpoints}/{last.name}") is not None:
            paths.shared.get(name, last)
        self._sent = self._stamps()

    def _stamps(self) -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for file in self.folder.glob("*.safetensors")}

    def send(self) -> None:
        """Upload the checkpoints that the trainer has written since the last call."""
        new = self._stamps() - self._sent
        for file, _ in new:
            self.paths.shared.put(file, f"{self.paths.checkpoints}/{file.name}")
        self._sent |= new
