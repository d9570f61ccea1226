import json
import signal
import subprocess

import pytest
from mlflow import MlflowClient

from sweepkit.search.run import run_study
from tests.engine.support import assert_same, setup, trained
from tests.support import TINY, command, run_json
from tests.sweep.watched import Watched

SETTINGS = (*TINY, "train.epochs=40", "sweep.scheduler=none")
SPACE = "sweep.space={train.lr: [0.001, 0.002, 0.003, 0.004, 0.005, 0.006]}"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "terminate"])
def test_a_stopped_sweep_resumes_to_the_same_result(photos, tracked_home, tmp_path, stop):
    def trials(status=None):
        paths = sorted(tracked_home.glob("sweeps/*/trials/*/trial.json"))
        found = [json.loads(path.read_text()) for path in paths]
        return [trial for trial in found if status in (None, trial["status"])]

    def runs():
        client = MlflowClient(f"sqlite:///{tracked_home}/mlflow.db")
        return client.search_runs([each.experiment_id for each in client.search_experiments()])

    arguments = ("sweep", "classify", f"data.source={photos}", *SETTINGS, SPACE)
    watched = Watched(subprocess.Popen(command(*arguments))).until(lambda: trials("finished"))
    watched.process.send_signal(stop)
    assert watched.process.wait(120) != 0
    assert watched.survivors() == []
    done = trials("finished")
    assert 0 < len(done) < 6
    if stop == signal.SIGTERM:
        assert {run.info.status for run in runs()} == {"FINISHED", "KILLED"}

    assert run_json(*arguments)["trials"] == len(trials("finished")) == 6
    assert all(trial in trials() for trial in done)
    assert [run.info.status for run in runs()] == ["FINISHED"] * 7
    workspace, config = setup(photos, *SETTINGS)
    cut_short = next(trial for trial in trials() if trial not in done)
    alone = trained(workspace, config.with_values(cut_short["params"]), tmp_path)
    assert_same(cut_short["history"], alone.history, 0.02)


def test_a_trial_that_ends_just_as_the_sweep_is_stopped_is_not_left_running(photos, tracked_home):
    def interrupt():
        raise KeyboardInterrupt

    def run_trials(config, study, workspace):
        trial = study.add({"train.lr": 0.001})
        study._prune = interrupt  # after the trial is written, before anyone is told
        study.mark(trial, "finished")

    _, config = setup(photos, *SETTINGS, SPACE)
    with pytest.raises(KeyboardInterrupt):
        run_study("sweep", config, [config], run_trials)
    client = MlflowClient(f"sqlite:///{tracked_home}/mlflow.db")
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert sorted(run.info.status for run in runs) == ["FINISHED", "KILLED"]
