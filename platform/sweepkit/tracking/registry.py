"""A winner as a logged and registered model, and the way back from its URI."""

import json
import math
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from sweepkit.engine.history import Goal
from sweepkit.errors import InputError
from sweepkit.system import process, storage
from sweepkit.system.privacy import redact
from sweepkit.tracking import package, store

if TYPE_CHECKING:
    from mlflow import MlflowClient

ALIAS = "best"


@dataclass(frozen=True)
class Entry:
    """What MLflow is told of a winner."""

    name: str
    weights: Path  # in a folder that is named for this winner alone
    data_hash: str
    goal: Goal
    scores: dict[str, dict[str, float]]  # by split
    params: dict[str, Any]
    columns: list[str]  # of a table's model
    fields: list[str]  # of its answers
    plugins: dict[str, str]  # the name that it uses of each group of entry points


def model_name(name: str) -> str:
    """A sweep's name, less what a registry or a URI cannot hold."""
    return re.sub(r"[^\w. -]+", "-", name).strip(". ") or "model"


def publish(client: "MlflowClient", experiment_id: str, run_id: str, entry: Entry) -> None:
    """Each step is skipped if it has been done, so this can be repeated after a failure."""
    key, name = storage.digest(run_id, entry.weights.parent.name), model_name(entry.name)
    tags = {"data_hash": entry.data_hash, "sweepkit_key": key} | {
        f"{split}_{metric}": repr(value)
        for split, scores in entry.scores.items()
        for metric, value in scores.items()
        if math.isfinite(value)
    }
    model = _log(client, experiment_id, run_id, entry, tags)
    with FileLock(storage.folder() / "mlflow.lock"):  # two sweeps may end at once
        _ensure_registered(client, name)
        query = f"tags.data_hash = '{entry.data_hash}'"
        versions = [each for each in _all(client.search_model_versions, query) if each.name == name]
        own = next((each for each in versions if each.tags.get("sweepkit_key") == key), None)
        if own is None:
            place = model.artifact_location
            own = client.create_model_version(name, place, run_id, tags, model_id=model.model_id)
            versions.append(own)
        listed = json.dumps([{"name": name, "version": str(own.version)}])  # for the UI's table
        client.set_logged_model_tags(model.model_id, {"mlflow.modelVersions": listed})
        # Scores compare only on the same data. The alias goes to the first of the best on it.
        score, sign = f"val_{entry.goal.metric}", 1 if entry.goal.maximize else -1
        best = max(
            (each for each in versions if score in each.tags),
            key=lambda each: (sign * float(each.tags[score]), -int(each.version)),
        )
        client.set_registered_model_alias(name, ALIAS, str(best.version))


def _log(
    client: "MlflowClient", experiment_id: str, run_id: str, entry: Entry, tags: dict[str, str]
) -> Any:
    from mlflow.entities import LoggedModelOutput

    query = f"tags.sweepkit_key = '{tags['sweepkit_key']}'"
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
    return model


def _ensure_registered(client: "MlflowClient", name: str) -> None:
    from mlflow import MlflowException

    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def _all(search: Callable[..., Any], query: str) -> Iterator[Any]:
    yield from (page := search(query))
    while page.token:
        yield from (page := search(query, page_token=page.token))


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
