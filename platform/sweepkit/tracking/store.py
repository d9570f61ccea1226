"""Find or make the MLflow store."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from sweepkit.errors import StorageError
from sweepkit.system import home, process, storage
from sweepkit.system.privacy import redact, switch_off_telemetry
from sweepkit.system.startup import preload
from sweepkit.tracking import moving

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow's own defaults retry an unreachable server for minutes.
PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0"}


def default_file() -> Path:
    return storage.home() / "mlflow.db"


def uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{default_file()}"


def is_default() -> bool:
    return uri() == f"sqlite:///{default_file()}"


def is_server() -> bool:
    return uri().startswith(("http:", "https:", "databricks"))


def is_missing() -> bool:
    return is_default() and not default_file().exists()


def opened() -> str:
    """The URI to give MLflow. For a home that cannot be written, that of a copy of its store."""
    if is_default() and home.is_read_only():
        return (
            f"sqlite:///{_copy(default_file(), default_file().stat().st_mtime_ns).name}/mlflow.db"
        )
    return uri()


@cache
def _copy(file: Path, changed: int) -> "tempfile.TemporaryDirectory[str]":
    """It lasts until this process ends."""
    scratch = tempfile.TemporaryDirectory(prefix="sweepkit-")
    moving.follow(shutil.copyfile(file, Path(scratch.name, file.name)))
    return scratch


def connect() -> "MlflowClient":
    """A client of the store, which is made if it is new."""
    for name, value in PATIENCE.items():
        os.environ.setdefault(name, value)
    # MLflow prints a server's address, login included, to stdout, which is for results alone.
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    switch_off_telemetry()
    preload("mlflow", *[] if is_server() else ["mlflow.store.tracking.sqlalchemy_store"])
    from mlflow import MlflowClient

    # Their warnings can quote the URI's password, and errors also arrive as exceptions.
    process.silence(logging.CRITICAL, "mlflow", "alembic", "urllib3")
    if home.is_read_only():
        return MlflowClient(opened(), opened())
    # Several processes that create one store at once crash, and a killed one leaves half of it.
    with FileLock(storage.folder() / "mlflow.lock"):
        if is_missing():
            _create(default_file())
        elif is_default():
            moving.follow(default_file())
        return MlflowClient(uri(), uri())


@contextmanager
def answering() -> Iterator[None]:
    """The store's failures as messages."""
    client = connect()
    from mlflow import MlflowException

    try:
        if is_server():
            ping(client)
        yield
    except MlflowException as error:
        raise StorageError(redact(f"MLflow at {uri()} failed: {error}")) from None


def ping(client: "MlflowClient") -> None:
    """Fail in seconds where a firewall drops packets. Other requests wait for minutes."""
    hurried = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "8"}
    with process.environment(hurried):
        client.search_experiments(max_results=1)


def _create(path: Path) -> None:
    """Wait for the drive once, at the end, and not after each of MLflow's many migrations."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy import Engine, event

    with storage.replacing(path) as scratch:
        address = f"sqlite:///{scratch}"

        def hurry(connection: Any) -> None:
            if connection.engine.url.database == str(scratch):
                connection.connection.execute("PRAGMA synchronous=OFF")

        event.listen(Engine, "engine_connect", hurry)
        try:
            SqlAlchemyStore(address, storage.folder("artifacts").as_uri()).engine.dispose()
        finally:
            event.remove(Engine, "engine_connect", hurry)
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())


def experiment_id(client: "MlflowClient", name: str) -> str:
    from mlflow import MlflowException

    with FileLock(storage.folder() / "mlflow.lock"):
        if experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        artifacts = None if is_server() else storage.folder("artifacts").as_uri()
        kind = {"mlflow.experimentKind": "custom_model_development"}  # opens the training view
        try:
            return client.create_experiment(name, artifacts, kind)
        except MlflowException:  # another machine shares the server, and not this lock
            if experiment := client.get_experiment_by_name(name):
                return experiment.experiment_id
            raise
