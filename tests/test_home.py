"""A home that was moved, copied or made read-only, and the permissions of what is in it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import requests

from sweepkit import api
from sweepkit.engine.runner import TrialRunner
from sweepkit.tracking import store
from tests.deploy.servers import serving
from tests.support import command, write_table

ROW = {"size": 20, "zone": "002", "weight": 1.5}


@pytest.fixture
def settings(tmp_path):
    return ("tabular", f"data.source={write_table(tmp_path / 'data/rows.csv')}", "train.epochs=2")


def interrupt(_):
    raise KeyboardInterrupt


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_moved_home_works_and_its_old_path_stays_gone(
    tracked_home, settings, tmp_path, monkeypatch
):
    first = api.train(*settings)
    wanted = api.load(first.model).predict(ROW)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrialRunner, "advance", interrupt)
        api.train(*settings, "train.seed=1")
    with monkeypatch.context() as patch:  # this one has its winner, of which MLflow knows nothing
        patch.setattr("mlflow.MlflowClient.log_artifact", None)
        unsent = api.train(*settings, "train.seed=2")

    new = tracked_home.rename(tmp_path / "new hôme")
    monkeypatch.setenv("SWEEPKIT_HOME", str(new))
    for uri in (
        "models:/tabular-rows@best",
        "models:/tabular-rows/1",
        f"runs:/{first.run_id}/model",
    ):
        assert api.load(uri).predict(ROW) == wanted
    shutil.move(tmp_path / "data", tmp_path / "away")  # so that only the shards have samples
    assert api.export("models:/tabular-rows/1", tmp_path / "export").samples
    shutil.move(tmp_path / "away", tmp_path / "data")
    resumed, sent = (api.train(*settings, f"train.seed={seed}") for seed in (1, 2))
    assert Path(sent.model) == new / Path(unsent.model).relative_to(tracked_home)
    client = store.connect()
    for result in (first, resumed, sent):
        assert client.list_artifacts(result.run_id, "checkpoint")
        assert Path(client.get_run(result.run_id).data.tags["model"]).is_relative_to(new)
    assert len(client.search_runs(["1"])) == 3 and not tracked_home.exists()


@pytest.mark.slow
def test_a_copy_leaves_its_original_alone(tracked_home, settings, tmp_path, monkeypatch):
    api.train(*settings)
    elsewhere = (tmp_path / "artifacts").as_uri()
    own = store.connect().create_experiment("the user's own", elsewhere)
    settings += ("model.weights=models:/tabular-rows/1",)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrialRunner, "advance", interrupt)
        api.train(*settings)
    before = listing(tracked_home)
    copy = shutil.copytree(tracked_home, tmp_path / "copy", copy_function=shutil.copy)
    monkeypatch.setenv("SWEEPKIT_HOME", str(copy))
    assert Path(api.train(*settings).model).is_relative_to(copy)
    assert [each.status for each in api.list_results().sweeps] == ["finished"] * 2
    assert listing(tracked_home) == before
    shutil.rmtree(tracked_home)
    assert api.load("models:/tabular-rows/1").predict(ROW)
    assert store.connect().get_experiment(own).artifact_location == elsewhere


@pytest.mark.slow
def test_the_ui_of_a_moved_home_shows_the_report(tracked_home, settings, tmp_path, monkeypatch):
    result = api.train(*settings)
    report = Path(result.report).read_bytes()
    monkeypatch.setenv("SWEEPKIT_HOME", str(tracked_home.rename(tmp_path / "new")))
    with serving(command("ui"), cwd=tmp_path) as (url, _):
        query = {"run_uuid": result.run_id, "path": "report.html"}
        assert requests.get(f"{url}/get-artifact", query).content == report
    assert not tracked_home.exists()


@pytest.mark.slow
def test_a_home_mounted_read_only_elsewhere_predicts(tracked_home, settings, tmp_path, monkeypatch):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs mount namespaces")
    wanted = api.load(api.train(*settings).model).predict(ROW)
    (table := tmp_path / "new.csv").write_text("size,zone,weight\n20,002,1.5\n")
    new = tracked_home.rename(tmp_path / "mounted")
    monkeypatch.setenv("SWEEPKIT_HOME", str(new))
    mounted = ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', new]
    before, predict = listing(new), command("predict", "models:/tabular-rows@best", table)
    done = subprocess.run([*mounted, *predict], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"input": f"{table}:2", **wanted}
    listed = subprocess.run([*mounted, *command("list")], capture_output=True, text=True)
    assert "models:/tabular-rows/1" in listed.stdout, listed.stderr
    assert listing(new) == before


def test_files_follow_the_umask(tracked_home, settings, tmp_path):
    before = os.umask(0o002)
    try:
        exported = Path(api.export(api.train(*settings).model, tmp_path / "export").path)
    finally:
        os.umask(before)
    made = {*tracked_home.rglob("*"), *exported.rglob("*")} - {store.default_file()}
    odd = [p for p in made if p.stat().st_mode & 0o777 != (0o775 if p.is_dir() else 0o664)]
    assert not odd
