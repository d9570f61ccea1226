"""MLflow's UI on this store."""

import os
import sys

from sweepkit import storage
from sweepkit.console import say
from sweepkit.privacy import redact
from sweepkit.tracking import store

PORT = 5000


def link(experiment_id: str, run_id: str) -> str:
    server = redact(store.uri()).replace("***@", "") if store.is_server() else None
    base = (server or f"http://127.0.0.1:{PORT}").rstrip("/")
    return f"{base}/#/experiments/{experiment_id}/runs/{run_id}"


def serve(port: int) -> None:
    """Become a lean MLflow server on loopback."""
    if store.is_server():
        say(f"MLFLOW_TRACKING_URI is a server with a UI of its own: {redact(store.uri())}")
        return
    store.connect()
    say(f"MLflow's UI will be at http://127.0.0.1:{port} in a few seconds. Ctrl-C stops it.")
    # The URI goes through the environment: it may hold a password, and arguments are public.
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store.uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", f"--artifacts-destination={storage.folder('artifacts')}"]
    os.execve(sys.executable, command, environment)
