"""MLflow's UI on this store."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweepkit.engine.history import Goal
from sweepkit.system import storage
from sweepkit.system.console import say
from sweepkit.system.privacy import redact
from sweepkit.tracking import store

PORT = 5000


@dataclass(frozen=True)
class Comparison:
    """A saved view of the runs table and its charts, set up for one sweep's trials."""

    goal: Goal
    keys: Sequence[str]  # that were searched

    def tag(self, name: str, run_id: str, family: str, created: int) -> tuple[str, str]:
        """The experiment tag under which MLflow's UI keeps such a view."""
        metric = self.goal.metric
        best = f"best_val_{metric}"
        columns = [
            f"metrics.`{best}`",
            "metrics.`best_epoch`",
            *(f"params.`{key}`" for key in self.keys),
            "tags.`status`",
        ]
        charts: list[dict[str, Any]] = [
            {"type": "PARALLEL", "selectedParams": list(self.keys), "selectedMetrics": [best]},
            *(
                {
                    "type": "LINE",
                    "metricKey": key,
                    "xAxisKey": "step",
                    "scaleType": "linear",
                    "lineSmoothness": 0,
                }
                for key in (f"val_{metric}", "val_loss", "train_loss")
            ),
        ]
        state = {
            "searchFilter": f"tags.`sweepkit.id` = '{family}'",
            "orderByKey": f"metrics.`{best}`",
            "orderByAsc": not self.goal.maximize,
            "selectedColumns": columns,
            "runsPinned": [run_id],
            "runsHiddenMode": "SHOW_ALL",
            "compareRunSections": [
                {"uuid": "trials", "name": "Trials", "display": True, "columns": 2}
            ],
            "compareRunCharts": [
                chart | {"uuid": f"{run_id}-{index}", "metricSectionId": "trials"}
                for index, chart in enumerate(charts)
            ],
            "isAccordionReordered": True,  # keeps this section above those that the UI adds
        }
        view = {"name": f"{name} {family[:8]}", "createdAt": created, "state": json.dumps(state)}
        return f"mlflow.sharedViewState.{run_id}", json.dumps(view)


def link(experiment_id: str, run_id: str, compared: bool) -> str:
    """To a run's page, or to its `Comparison`."""
    server = redact(store.uri()).replace("***@", "") if store.is_server() else None
    base = (server or f"http://127.0.0.1:{PORT}").rstrip("/")
    page = f"?viewStateShareKey={run_id}&" if compared else f"/{run_id}?"
    return f"{base}/#/experiments/{experiment_id}/runs{page}workflowType=machine_learning"


def serve(port: int) -> None:
    """Become a lean MLflow server on loopback."""
    if store.is_server():
        say(f"MLFLOW_TRACKING_URI is a server with a UI of its own: {redact(store.uri())}")
        return
    store.connect()
    say(f"MLflow's UI will be at http://127.0.0.1:{port} in a few seconds. Ctrl-C stops it.")
    # The URI goes through the environment: it may hold a password, and arguments are public.
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store.opened(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", f"--artifacts-destination={storage.home() / 'artifacts'}"]
    os.execve(sys.executable, command, environment)
