"""Find or make the MLflow store."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from sweepkit.system import storage
from sweepkit.system.startup import preload

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow's own defaults retry an unreachable server for minutes.
PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0"}


def default_file() -> Path:
    return storage.folder() / "mlflow.db"


def uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{default_file()}"


def is_default() -> bool:
    return uri() == f"sqlite:///{default_file()}"


def is_server() -> bool:
    return uri().startswith(("http:", "https:", "databricks"))


def connect() -> "MlflowClient":
    """A client of the store, which is made if it is new."""
    for name, value in PATIENCE.items():
        os.environ.setdefault(name, value)
    os.environ.setdefault("MLFLOW_CONFIGURE_LOGGING", "false")
    preload("mlflow", *[] if is_server() else ["mlflow.store.tracking.sqlalchemy_store"])
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic", "urllib3"):  # their warnings can quote the URI's password
        logging.getLogger(name).setLevel(logging.CRITICAL)  # errors also arrive as exceptions
    # Several processes that create one store at once crash, and a killed one leaves half of it.
    with FileLock(storage.folder() / "mlflow.lock"):
        if is_default() and not default_file().exists():
            _create(default_file())
        return MlflowClient(uri(), uri())


def ping() -> None:
    """Fail in seconds where a firewall drops packets. Other requests wait for minutes."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    if uri().startswith("http"):
        http_request(get_default_host_creds(uri()), "/health", "GET", max_retries=0, timeout=8)


def _create(path: Path) -> None:
    """Wait for the drive once, at the end, and not after each of MLflow's many migrations."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy import event

    with storage.replacing(path) as scratch:
        address = f"sqlite:///{scratch}"
        engine = SqlAlchemyStore._get_or_create_engine(address)
        engine.dispose()
        event.listen(engine, "connect", lambda link, _: link.execute("PRAGMA synchronous=OFF"))
        SqlAlchemyStore(address, storage.folder("artifacts").as_uri())
        engine.dispose()
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())


def experiment_id(client: "MlflowClient", name: str) -> str:
    with FileLock(storage.folder() / "mlflow.lock"):
        if experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        artifacts = None if is_server() else storage.folder("artifacts").as_uri()
        kind = {"mlflow.experimentKind": "custom_model_development"}  # opens the training view
        return client.create_experiment(name, artifacts, kind)
