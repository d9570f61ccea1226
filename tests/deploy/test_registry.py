import base64
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import requests

from sweepkit import api
from sweepkit.tracking import store
from tests.deploy.servers import serving
from tests.support import TINY, command


def pyfunc(made, name, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setenv("SWEEPKIT_HOME", str(made.home))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri())
    return mlflow.pyfunc.load_model(f"models:/{name}@best")


@pytest.mark.parametrize("name", ["classify", "detect", "keypoints"])
def test_logged_model_takes_raw_images(trained, name, monkeypatch):
    made = trained(name)
    bodies = [file.read_bytes() for file in sorted(made.source.parent.rglob("*.png"))[:3]]
    model, direct = pyfunc(made, name, monkeypatch), api.load(made.result.model)
    found = model.predict(pd.DataFrame({"image": bodies}))
    assert found.to_dict("records") == list(direct.predict_many(bodies))
    assert model.metadata.get_output_schema().input_names() == list(found)
    if name == "keypoints":
        found = model.predict(pd.DataFrame({"image": bodies[:1], "box": [[70, 0, 130, 60]]}))
        assert found.to_dict("records") == direct.predict_objects(bodies[0], [(70, 0, 130, 60)])


def test_logged_model_takes_rows_with_whole_numbers_and_gaps(trained, monkeypatch):
    made = trained("tabular")
    rows = [{"size": 3, "zone": "000", "weight": None}, {"size": 20, "zone": None, "weight": 1.5}]
    found = pyfunc(made, "tabular", monkeypatch).predict(pd.DataFrame(rows))
    assert found.to_dict("records") == list(api.load(made.result.model).predict_many(rows))


def test_mlflow_serves_the_model(trained, tmp_path):
    made = trained("classify")
    photo = (made.source / "red" / "1.jpg").read_bytes()
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": f"sqlite:///{made.home}/mlflow.db",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "models:/classify@best"]
    with serving([*command, "--env-manager", "local"], env=environment, cwd=tmp_path) as (url, _):
        good, bad = (
            requests.post(f"{url}/invocations", json={"dataframe_records": [{"image": text}]})
            for text in (base64.b64encode(photo).decode(), "AAAA")
        )
    assert good.json()["predictions"] == [
        pytest.approx(api.load(made.result.model).predict(photo), abs=1e-4)
    ]
    assert bad.status_code == 400


def test_the_logged_code_runs_the_model_without_the_training_libraries(trained, tmp_path):
    made = trained("classify")
    folder = next(made.home.glob("artifacts/models/*/artifacts"))
    wheel = folder / (folder / "requirements.txt").read_text().split()[0]
    code = f"""
import sys
sys.path.insert(0, {str(wheel)!r})
sys.modules.update(dict.fromkeys("ray optuna webdataset typer onnx onnxruntime defusedxml".split()))
from sweepkit.deploy import pyfunc
print(pyfunc.__file__, pyfunc._load_pyfunc({str(folder)!r}).predictor.spec.classes)
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.stdout.startswith(str(wheel)), done.stderr


def test_a_rerun_sends_what_an_outage_left_out_and_nothing_twice(tracked_home, photos, monkeypatch):
    from mlflow import MlflowClient

    def down(*_):
        raise ConnectionError("the store is down")

    settings, results = ("classify", f"data.source={photos}", "sweep.name=n", *TINY), []
    for step in (
        "log_model_artifact",
        "finalize_logged_model",
        "create_model_version",
        "set_registered_model_alias",
    ):
        with monkeypatch.context() as patch:
            patch.setattr(MlflowClient, step, down)
            results.append(api.train(*settings))
    result, client = api.train(*settings), store.connect()
    assert {each.model for each in results} == {result.model}
    run = client.get_run(result.run_id)
    (model,), (version,) = (
        client.search_logged_models([run.info.experiment_id]),
        client.search_model_versions(),
    )
    assert [each.model_id for each in run.outputs.model_outputs] == [model.model_id]
    assert client.get_model_version_by_alias("n", "best").version == version.version
    assert {each.path for each in client.list_artifacts(result.run_id)} == {
        "checkpoint",
        "report.html",
    }
    photo = photos / "red" / "1.jpg"
    assert api.load(f"runs:/{result.run_id}/model").predict(photo) == api.load(
        result.model
    ).predict(photo)


def test_a_server_takes_the_model_and_stdout_stays_clean(tracked_home, photos, monkeypatch, capsys):
    with serving(command("ui"), cwd=tracked_home) as (url, _):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        result = api.train("classify", f"data.source={photos}", "sweep.name=far", *TINY)
        model, photo = api.load("models:/far@best"), photos / "red" / "1.jpg"
    assert model.predict(photo) == api.load(result.model).predict(photo)
    assert not capsys.readouterr().out
