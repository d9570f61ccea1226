"""A winner as a logged model, and the way back from its URI."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweepkit.errors import InputError
from sweepkit.system import process, storage
from sweepkit.system.privacy import redact
from sweepkit.tracking import package, store
from sweepkit.tracking.versions import KEY, key_of

if TYPE_CHECKING:
    from mlflow import MlflowClient


@dataclass(frozen=True)
class Entry:
    """What MLflow is told of a winner."""

    weights: Path  # in a folder that is named for this winner alone
    data_hash: str
    scores: dict[str, dict[str, float]]  # by split
    params: dict[str, Any]
    columns: list[str]  # of a table's model
    fields: list[str]  # of its answers
    plugins: dict[str, str]  # the name that it uses of each group of entry points


def publish(client: "MlflowClient", experiment_id: str, run_id: str, entry: Entry) -> None:
    """Each step is skipped if it has been done, so this can be repeated after a failure."""
    from mlflow.entities import LoggedModelOutput

    key = key_of(run_id, entry.weights)
    tags = {"data_hash": entry.data_hash, KEY: key} | {
        f"{split}_{metric}": repr(value)
        for split, scores in entry.scores.items()
        for metric, value in scores.items()
        if math.isfinite(value)
    }
    query = f"tags.{KEY} = '{key}'"
    params = {key: redact(str(value)) for key, value in entry.params.items()}
    found = client.search_logged_models([experiment_id], query)
    model = (
        found[0]
        if found
        else client.create_logged_model(experiment_id, "model", run_id, tags, params)
    )
    if model.status != "READY":
        with tempfile.TemporaryDirectory() as scratch:
            (files := Path(scratch, "model")).mkdir()  # MLflow would copy the private mode too
            package.write(files, model, entry.columns, entry.fields, entry.plugins)
            client.log_model_artifacts(model.model_id, str(files))
        client.log_model_artifact(model.model_id, str(entry.weights))
        outputs = getattr(client.get_run(run_id).outputs, "model_outputs", ())
        if model.model_id not in [each.model_id for each in outputs]:
            client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        client.finalize_logged_model(model.model_id, "READY")


@contextmanager
def fetched(model_uri: str) -> Iterator[Path]:
    """A copy of the files that an MLflow URI names."""
    if store.is_missing() and model_uri.startswith(("models:/", "runs:/")):
        raise InputError(f"{model_uri} is not there: nothing was trained in {storage.home()}.")
    store.connect()
    from mlflow import MlflowException
    from mlflow.artifacts import download_artifacts

    # MLflow resolves these URIs in the store that the environment names, whatever it is passed.
    with (
        tempfile.TemporaryDirectory() as scratch,
        process.environment(
            {"MLFLOW_TRACKING_URI": store.opened(), "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
        ),
    ):
        try:
            path = download_artifacts(model_uri, dst_path=scratch)
        except MlflowException as error:
            raise InputError(redact(f"{model_uri} is not in {store.uri()}: {error}")) from None
        yield Path(path)
