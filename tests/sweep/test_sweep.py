"""One real sweep, run as a user runs it, and everything that must be true of it."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

from sweepkit import api
from sweepkit.engine.trained import TrainedModel
from tests.engine.support import assert_same, setup, trained
from tests.support import TINY, command, run_json
from tests.sweep.watched import Watched, recording_proxy

SECRET = "s3cret-from-the-environment"
SETTINGS = (*TINY, "augment.rotate=10", "options.dropout=0.2", "sweep.scheduler=none")
SPACE = "sweep.space={model.frozen: [0, 1, 2], train.lr: [0.02, 1e30, 0.001]}"
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.fixture(scope="module")
def swept(tmp_path_factory, photos):
    home, user, scratch = (tmp_path_factory.mktemp(name) for name in ("home", "user", "scratch"))
    (scratch / SECRET).symlink_to(photos)
    arguments = ("sweep", "classify", "data.source=${oc.env:PHOTOS}", *SETTINGS, SPACE)
    with recording_proxy() as (environment, requests):
        environment |= {"SWEEPKIT_HOME": str(home), "HOME": str(user), "MY_API_TOKEN": SECRET}
        environment["PHOTOS"] = str(scratch / SECRET)
        with (scratch / "out").open("w") as out, (scratch / "err").open("w") as err:
            process = subprocess.Popen(
                command(*arguments, "--json"), env=environment, stdout=out, stderr=err, cwd=user
            )
            watched = Watched(process).until()
        stderr, asked = (scratch / "err").read_text(), list(requests)
        assert process.returncode == 0, stderr
        probe = "import requests; requests.get('http://probe.invalid/')"
        subprocess.run([sys.executable, "-c", probe], env=environment, check=True)
        assert requests[len(asked) :] == ["GET http://probe.invalid/ HTTP/1.1"]

        result = json.loads((scratch / "out").read_text())
        client = MlflowClient(f"sqlite:///{home}/mlflow.db")
        parent = client.get_run(result["run_id"])

        def children():
            query = f"tags.mlflow.parentRunId = '{result['run_id']}'"
            return client.search_runs([parent.info.experiment_id], query)

        trials = [json.loads(path.read_text()) for path in home.glob("sweeps/*/trials/*/*.json")]
        yield SimpleNamespace(**locals())


def test_it_listens_on_loopback_and_calls_nobody(swept):
    assert swept.watched.listeners and swept.watched.listeners <= LOOPBACK
    assert swept.watched.peers <= LOOPBACK
    assert swept.asked == []


def test_it_leaves_no_process_and_no_file_outside_its_home(swept):
    assert swept.watched.survivors() == []
    assert [path for path in swept.user.rglob("*") if path.is_file()] == []


def test_no_secret_is_logged_or_stored(swept):
    assert SECRET not in swept.stderr
    # That folder lists the source files to watch for changes, by their real paths.
    files = [p for p in swept.home.rglob("*") if p.is_file() and p.parent.name != "sources"]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []


def test_the_terminal_shows_trials_and_none_of_rays_chatter(swept):
    assert swept.stderr.count("best val accuracy") >= 9
    assert not any(word in swept.stderr for word in ("INFO", "WARNING", "pid=", "Traceback"))
    assert "Started a local Ray instance" in next(swept.home.glob("sweeps/*/ray.log")).read_text()


def test_the_winner_is_the_best_epoch_of_the_best_trial(swept):
    result = swept.result
    finished = [trial for trial in swept.trials if trial["status"] == "finished"]
    rows = [(row, trial) for trial in finished for row in trial["history"]]
    row, trial = max(rows, key=lambda pair: (pair[0]["val_accuracy"], -pair[0]["val_loss"]))
    assert (result["metric"], result["trials"]) == ("accuracy", 9)
    assert (result["val"], result["epoch"]) == (row["val_accuracy"], row["epoch"])
    assert result["params"] == trial["params"]
    assert result["test"] > result["baselines"]["test"]["accuracy"]
    kept = [path.parts[-2:] for path in swept.home.glob("sweeps/*/trials/*/*.safetensors")]
    assert kept == [(str(trial["number"]), f"best-{row['epoch']}.safetensors")]
    assert (
        TrainedModel.load(Path(result["model"])).task.config.train.lr == trial["params"]["train.lr"]
    )


def test_a_trial_equals_the_same_config_trained_alone(swept, photos, tmp_path):
    for trial in swept.trials:
        if trial["status"] == "finished":
            workspace, config = setup(photos, *SETTINGS, "cache.gigabytes=0")
            folder = tmp_path / str(trial["number"])
            alone = trained(workspace, config.with_values(trial["params"]), folder)
            assert_same(trial["history"], alone.history, 2e-3)


def test_mlflow_has_a_parent_and_a_child_per_trial(swept):
    parent, children = swept.parent, swept.children()
    assert parent.info.status == "FINISHED"
    assert parent.data.metrics["best_val_accuracy"] == swept.result["val"]
    assert parent.data.metrics["test_accuracy"] == swept.result["test"]
    saved = swept.client.download_artifacts(parent.info.run_id, "checkpoint/model.safetensors")
    assert Path(saved).read_bytes() == Path(swept.result["model"]).read_bytes()
    assert len(children) == 9
    for trial in swept.trials:
        params = {key: str(value) for key, value in trial["params"].items()}
        (run,) = [run for run in children if params.items() <= run.data.params.items()]
        tags, metrics = run.data.tags, run.data.metrics
        assert tags["data_hash"] == parent.data.tags["data_hash"] and tags["code_version"]
        assert not any(name.startswith("test") for name in metrics)
        if trial["params"]["train.lr"] == 1e30:
            assert (run.info.status, tags["status"]) == ("FAILED", "failed")
            assert "NaN" in tags["reason"]
            continue
        assert (run.info.status, tags["status"]) == ("FINISHED", "finished")
        points = swept.client.get_metric_history(run.info.run_id, "val_accuracy")
        expected = [(row["epoch"], row["val_accuracy"]) for row in trial["history"]]
        assert sorted((point.step, point.value) for point in points) == expected
        assert metrics["best_val_accuracy"] == max(value for _, value in expected)
        assert metrics["seconds_training"] > 0
        assert ("memo_hit_rate" in metrics) == (trial["params"]["model.frozen"] > 0)


def test_the_same_command_again_gives_the_result_without_ray(swept):
    log = next(swept.home.glob("sweeps/*/ray.log"))
    before = log.read_text()
    again, first = run_json(*swept.arguments, env=swept.environment), swept.result["registered"]
    assert again | {"registered": first} == swept.result
    assert (again["registered"]["uri"], again["registered"]["moved"]) == (first["uri"], False)
    assert log.read_text() == before and len(swept.children()) == 9


def test_asha_stops_weak_trials_and_more_trials_extend_the_sweep(photos, tracked_home):
    rates = "sweep.space={train.lr: [0.03, 0.02, 1e-7, 1e-8, 1e-9, 1e-10]}"
    settings = (f"data.source={photos}", *TINY, "train.epochs=8", rates, "sweep.search=grid")
    first = api.sweep("classify", *settings, "sweep.grace=4", "sweep.trials=2")
    before = [path.read_text() for path in sorted(tracked_home.glob("sweeps/*/trials/*/*.json"))]
    second = api.sweep("classify", *settings, "sweep.grace=4", "sweep.trials=5")
    after = [path.read_text() for path in sorted(tracked_home.glob("sweeps/*/trials/*/*.json"))]
    assert (first.trials, second.trials, second.run_id) == (2, 5, first.run_id)
    assert after[:2] == before and second.val == first.val
    stopped = [trial for trial in map(json.loads, after) if trial["status"] == "stopped"]
    assert stopped and all(len(trial["history"]) == 4 for trial in stopped)
    client = MlflowClient(f"sqlite:///{tracked_home}/mlflow.db")
    experiment = client.get_run(second.run_id).info.experiment_id
    assert len(client.search_runs([experiment], "tags.status = 'stopped early'")) == len(stopped)
