"""A trial's files on a cluster. They travel through the shared storage, in both directions."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from sweepkit.cluster import node_cache
from sweepkit.cluster.shared import SharedStorage, location
from sweepkit.config.schema import Config, ModelConfig
from sweepkit.engine.history import best_path
from sweepkit.engine.workspace import Job
from sweepkit.model import find_model
from sweepkit.search.study import ENDED, Study, Trial
from sweepkit.system.console import say
from sweepkit.system.privacy import redact

LAST = "last.safetensors"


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
        self.shards = self.shared.publish({file.name: file for file in shards.iterdir()})
        self.root = f"trials/{study.metadata['id']}"
        self._weights: dict[Path, str] = {}

    def paths(self, trial: Trial, model: ModelConfig) -> SharedPaths:
        folder = f"{self.root}/{trial.number}"
        return SharedPaths(self.shared, self.run, self.shards, self._weights_of(model), folder)

    def _weights_of(self, model: ModelConfig) -> str | None:
        if not (file := find_model(model).weights_file()):
            return None
        if file not in self._weights:  # timm tells a file's format by its suffix
            self._weights[file] = self.shared.publish({f"weights{file.suffix}": file})
        return self._weights[file]

    def collect(self, trial: Trial, rows: list[dict[str, float]]) -> None:
        """Bring home the best checkpoint of a trial that is ending with `rows`, if it may win."""
        goal, ranking = self.study.goal, self.study.ranking()
        best = goal.best(rows)
        if best and (not ranking or goal.rank(best) >= goal.rank(ranking[0][1])):
            path = best_path(self.study.trial_folder(trial), best["epoch"])
            self.shared.get(f"{self.root}/{trial.number}/{path.name}", path)

    def tidy(self, trial: Trial) -> None:
        if trial.status in ENDED:
            self.shared.remove(f"{self.root}/{trial.number}")

    def close(self) -> None:
        if not self.study.unfinished():
            self.shared.remove(self.root)


class WorkerFiles:
    """A worker's side: the same job, config and folder, on this node's own disk."""

    def __init__(self, paths: SharedPaths, job: Job, config: Config) -> None:
        def fetch(key: str) -> Path:
            return node_cache.fetch(paths.shared, key, paths.run, config.cache.node_gigabytes)

        self.paths, self.config = paths, config
        self.job = replace(job, shards=fetch(paths.shards))
        if paths.weights:
            weights = next(fetch(paths.weights).glob("weights*"))
            self.config = config.with_values({"model.weights": str(weights)})
        self.folder = node_cache.empty_folder()
        if paths.shared.size(f"{paths.checkpoints}/{LAST}") is not None:
            paths.shared.get(f"{paths.checkpoints}/{LAST}", self.folder / LAST)
        self._sent = self._stamps()

    def _stamps(self) -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for file in self.folder.glob("*.safetensors")}

    def send(self) -> None:
        """Upload the checkpoints that the trainer has written since the last call."""
        new = self._stamps() - self._sent
        for file, _ in new:
            self.paths.shared.put(file, f"{self.paths.checkpoints}/{file.name}")
        self._sent |= new
