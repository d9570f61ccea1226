"""Faults on one machine. Those that need servers, nodes or a small disk are in tests/cluster."""

import json
import subprocess
from functools import partial

import pytest
import ray

from sweepkit import api
from tests.engine.support import assert_same
from tests.support import TINY, command, run
from tests.sweep.faulty import assert_ran_for, children, install, trials_in, unbroken


@pytest.fixture
def faulty(photos, tmp_path, monkeypatch):
    return install(tmp_path, photos, monkeypatch)


def test_trials_are_packed_and_a_sweep_outlives_their_faults(
    faulty, photos, tracked_home, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(ray, "init", partial(ray.init, num_cpus=2, num_gpus=1))
    faults = "sweep.space={options.fault: [die, raise, crowded, huge]}"
    api.sweep(*faulty, faults, "options.gpu_peak=0.3")
    said = capsys.readouterr().err
    shares = [line.partition("each on ")[2] for line in said.splitlines() if "at a time" in line]
    assert shares[:3] == ["2 CPU and 1 GPU.", "1 CPU and 0.5 GPU.", "2 CPU and 1 GPU."]

    runs = {each.data.params["options.fault"]: each for each in children(tracked_home)}
    assert len(children(tracked_home)) == 4
    statuses = {fault: each.info.status for fault, each in runs.items()}
    assert statuses == {
        "die": "FINISHED",
        "raise": "FAILED",
        "crowded": "FINISHED",
        "huge": "FAILED",
    }
    assert runs["raise"].data.tags["reason"] == "ValueError: no such luck"
    assert "CUDA out of memory" in runs["huge"].data.tags["reason"]

    died, _, crowded, _ = trials_in(tracked_home)
    alone = unbroken(photos, tmp_path)
    assert_same(died["history"], alone, 2e-3)
    assert_same(crowded["history"], alone, 2e-3)
    death = (tmp_path / "die").stat().st_mtime + 0.1  # file times are coarse
    assert [row["time"] < death for row in died["history"]] == [True] * 3 + [False] * 3


@pytest.mark.slow
def test_a_restarted_worker_gets_only_the_time_that_is_left(faulty, tracked_home, tmp_path):
    space = "sweep.space={options.fault: [die_late]}"
    api.sweep(*faulty, "train.epochs=1000000", space, "sweep.minutes=0.7")
    assert (tmp_path / "die_late").exists()
    assert_ran_for(0.7, tracked_home)


def test_if_all_trials_fail_the_command_gives_the_first_cause(faulty, tracked_home):
    arguments = ("sweep", *faulty, "options.fault=raise", "sweep.space={train.lr: [0.1, 0.2]}")
    last = run(*arguments, code=1).stderr.splitlines()[-1]
    assert last == "Error: All 2 trials failed. The first cause: ValueError: no such luck"


def test_two_sweeps_at_once_on_a_new_home_both_finish(photos, home):
    def start(rate):
        space = f"sweep.space={{train.lr: [{rate}]}}"
        settings = (f"data.source={photos}", *TINY, space, "sweep.cpus=1")
        return subprocess.Popen(
            command("sweep", "classify", *settings, "--json"), stdout=subprocess.PIPE
        )

    results = [json.loads(each.communicate(timeout=600)[0]) for each in [start(0.01), start(0.02)]]
    assert [result["params"] for result in results] == [{"train.lr": 0.01}, {"train.lr": 0.02}]
    found = {
        (each.data.tags["mlflow.parentRunId"], each.data.params["train.lr"], each.info.status)
        for each in children(home)
    }
    assert found == {(r["run_id"], str(r["params"]["train.lr"]), "FINISHED") for r in results}
