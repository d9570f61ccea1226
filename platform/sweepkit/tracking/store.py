"""Find or make the MLflow store."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from sweepkit import storage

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
    from mlflow import MlflowClient
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    for name in ("mlflow", "alembic", "urllib3"):  # their warnings can quote the URI's password
        logging.getLogger(name).setLevel(logging.ERROR)
    # Several processes that create one store at once crash, and a killed one leaves half of it.
    with FileLock(storage.folder() / "mlflow.lock"):
        if is_default() and not default_file().exists():
            with storage.replacing(default_file()) as scratch:
                artifacts = storage.folder("artifacts").as_uri()
                SqlAlchemyStore(f"sqlite:///{scratch}", artifacts).engine.dispose()
        return MlflowClient(uri(), uri())


def experiment_id(client: "MlflowClient", name: str) -> str:
    with FileLock(storage.folder() / "mlflow.lock"):
        if experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        artifacts = None if is_server() else storage.folder("artifacts").as_uri()
        kind = {"mlflow.experimentKind": "custom_model_development"}  # opens the training view
        return client.create_experiment(name, artifacts, kind)
