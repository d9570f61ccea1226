"""Copy the state of runs to MLflow from a thread, so that training never waits for it.

Callers say what a run should look like now, not what changed. The mirror works out the rest from
the store itself, so after an outage or a crash it sends exactly what is missing.
"""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweepkit.engine.history import Row
from sweepkit.system import storage
from sweepkit.system.privacy import redact
from sweepkit.tracking import registry, store, ui

PAUSE = 2.0  # seconds between rounds
# A trial that was stopped early is a result, so MLflow should not show it as an error.
STATUS = {"running": "RUNNING", "interrupted": "KILLED", "failed": "FAILED"}
PARENT = "parent"


@dataclass(frozen=True)
class Run:
    key: str  # PARENT, or a name for one of its children
    name: str
    status: str  # running, finished, stopped early, failed or interrupted
    started: float
    ended: float | None = None
    params: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    history: Sequence[Row] = ()
    summary: dict[str, float] = field(default_factory=dict)
    artifacts: dict[str, Path] = field(default_factory=dict)  # by their folder in the run
    model: registry.Entry | None = None
    comparison: ui.Comparison | None = None


class MlflowLogger:
    """One parent run and its children. It connects in the background, once work has begun."""

    def __init__(self) -> None:
        self.error: str | None = None  # why the latest round failed
        self.experiment_id: str | None = None
        self.run_ids: dict[str, str] = {}
        self.seconds = 0.0
        self._place: tuple[str, str] | None = None
        self._client: Any = None
        self._tags: dict[str, dict[str, str]] = {}  # what the store has, by key
        self._due: dict[str, Run] = {}
        self._queue_lock, self._round_lock = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, name="mlflow", daemon=True)
        self._thread.start()

    def attach(self, experiment: str, family: str) -> None:
        """`family` tells these runs from all others, also for a process that comes later."""
        self._place = experiment, family

    def put(self, run: Run) -> None:
        with self._queue_lock:
            self._due[run.key] = run

    def flush(self) -> bool:
        """Send what is due now. False if that failed; `error` then says why."""
        with self._round_lock:
            started = time.perf_counter()
            try:
                self._round()
                self.error = None
            except Exception as error:  # whatever the store's trouble, training goes on
                self.error = redact(" ".join(str(error).split()))[:400]
                self.experiment_id = None  # a request may have landed: look again next time
            self.seconds += time.perf_counter() - started
            return self.error is None

    def close(self) -> bool:
        self._closed.set()
        self._thread.join()
        return not self._due or self.flush()

    def _work(self) -> None:
        while not self._closed.wait(PAUSE):
            if self._due and self._place:
                self.flush()

    def _round(self) -> None:
        self._client = self._client or store.connect()
        if not self._place:
            if store.is_server():
                store.ping(self._client)
            return
        if self.experiment_id is None:
            self._find_runs(*self._place)
        with self._queue_lock:
            due = sorted(self._due.values(), key=lambda run: run.key != PARENT)
        for run in due:
            self._send(run, self._place[1])
            with self._queue_lock:
                if self._due[run.key] is run:
                    del self._due[run.key]

    def _find_runs(self, experiment: str, family: str) -> None:
        found, token = store.experiment_id(self._client, experiment), None
        self.run_ids, self._tags = {}, {}
        while True:
            query = f"tags.`sweepkit.id` = '{family}'"
            page = self._client.search_runs([found], query, page_token=token)
            for run in page:
                key = run.data.tags["sweepkit.key"]
                self.run_ids[key], self._tags[key] = run.info.run_id, dict(run.data.tags)
            if not (token := page.token):
                break
        self.experiment_id = found

    def _send(self, run: Run, family: str) -> None:
        from mlflow.entities import Metric, Param, RunTag

        client = self._client
        if run.key not in self.run_ids:
            tags = {"sweepkit.id": family, "sweepkit.key": run.key}
            if run.key != PARENT:
                tags["mlflow.parentRunId"] = self.run_ids[PARENT]
            made = client.create_run(self.experiment_id, _ms(run.started), tags, run.name)
            self.run_ids[run.key], self._tags[run.key] = made.info.run_id, {}
        run_id, known = self.run_ids[run.key], self._tags[run.key]
        files = {folder: str(path) for folder, path in run.artifacts.items()}
        state = storage.digest(run.status, run.ended, run.tags, len(run.history), files)
        if known.get("sweepkit.state") == state:
            return

        sent = int(known.get("sweepkit.epochs", 0))
        points = [
            Metric(name, value, _ms(row["time"]), int(row["epoch"]))
            for row in run.history[sent:]
            for name, value in row.items()
            if name not in ("epoch", "time") and math.isfinite(value)
        ]
        points += [
            Metric(name, value, _ms(run.ended or run.started), 0)
            for name, value in run.summary.items()
            if math.isfinite(value)
        ]
        params = {} if "sweepkit.state" in known else run.params
        tags = run.tags | {
            "status": run.status,
            "sweepkit.epochs": str(max(sent, len(run.history))),
        }
        if points or params:
            client.log_batch(run_id, points, [Param(k, redact(str(v))) for k, v in params.items()])
        for folder, path in run.artifacts.items():
            client.log_artifact(run_id, str(path), folder or None)
        status = STATUS.get(run.status, "FINISHED")
        if run.status != known.get("status", "running") or run.ended:
            client.set_terminated(run_id, status, _ms(run.ended or time.time()))
        if run.comparison and "sweepkit.state" not in known:
            view = run.comparison.tag(run.name, run_id, family, _ms(run.started))
            client.set_experiment_tag(self.experiment_id, *view)
        if run.model:
            registry.publish(client, str(self.experiment_id), run_id, run.model)
        # Last, because these tags say that all of the above has arrived.
        tags["sweepkit.state"] = state
        client.log_batch(run_id, tags=[RunTag(k, redact(v)) for k, v in tags.items()])
        known.update(tags)


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
