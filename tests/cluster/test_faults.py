"""Lost nodes, servers and disks. A trial with the fault "wait" holds still meanwhile."""

import json
import signal
import subprocess

import pytest
from mlflow import MlflowClient

from tests.cluster.machines import call, wait_for
from tests.engine.support import assert_same
from tests.support import command, run, run_json
from tests.sweep.faulty import children, install, trials_in, unbroken


@pytest.fixture
def arguments(photos, signs, monkeypatch):
    return (
        "sweep",
        *install(signs, photos, monkeypatch),
        "sweep.space={options.fault: [none, wait]}",
        "sweep.cpus=1",
    )


@pytest.fixture
def begin(arguments, signs, home):
    """Start the sweep; return once one trial has ended and the other waits in its fourth epoch."""

    def is_ready():
        seen = [(trial["status"], len(trial["history"])) for trial in trials_in(home)]
        return (signs / "wait").exists() and seen == [("finished", 6), ("running", 3)]

    def begin():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            command(*arguments, "--json"),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
            **pipes,
        )
        wait_for(lambda: process.poll() is not None or is_ready())
        assert process.poll() is None, process.communicate()[1]
        return process, trials_in(home)

    return begin


def finish(process, code=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == code and "Traceback" not in err, err
    return out, err


def assert_went_on(before, home, photos, folder):
    """Nothing ran twice, as the rows' times show, and the result is that of an unbroken run."""
    ended, resumed = trials_in(home)
    assert ended == before[0] and resumed["history"][:3] == before[1]["history"]
    assert_same(resumed["history"], unbroken(photos, folder), 2e-3)


def assert_tracked(servers, result):
    runs, client = servers.children(result["run_id"]), MlflowClient("http://127.0.0.1:5000")
    assert sorted(each.data.params["options.fault"] for each in runs) == ["none", "wait"]
    for each in runs:
        points = client.get_metric_history(each.info.run_id, "val_loss")
        assert each.info.status == "FINISHED"
        assert sorted(point.step for point in points) == [1, 2, 3, 4, 5, 6]
    assert client.get_run(result["run_id"]).info.status == "FINISHED"


def test_a_node_is_lost_while_the_tracking_server_is_down(
    driver, cluster, servers, begin, signs, home, photos, tmp_path
):
    process, before = begin()
    servers.stop_mlflow()
    (signs / "hold").touch()
    cluster.lose(lost := (signs / "wait").read_text())
    wait_for(lambda: len(trials_in(home)[1]["history"]) == 4)
    servers.start_mlflow()
    servers.wait()
    (signs / "hold").unlink()
    out, _ = finish(process)
    cluster.add(lost)
    assert_went_on(before, home, photos, tmp_path)
    assert_tracked(servers, json.loads(out))


def test_ctrl_c_and_then_a_tracking_server_that_is_down_until_the_end(
    driver, servers, arguments, begin, signs, home, photos, tmp_path
):
    process, before = begin()
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    client = MlflowClient("http://127.0.0.1:5000")
    everything = [each.experiment_id for each in client.search_experiments()]
    assert client.search_runs(everything, "status = 'RUNNING'") == []

    process = subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True)
    assert any("Resuming" in line for line in process.stderr)
    servers.stop_mlflow()
    said = process.stderr.read()
    servers.start_mlflow()
    assert process.wait() == 0 and "the same command sends the rest" in said
    servers.wait()
    assert_tracked(servers, run_json(*arguments))
    assert_went_on(before, home, photos, tmp_path)


@pytest.fixture
def small_disk(home, empty_store):
    call("mount", "-t", "tmpfs", "-o", "size=32m", "none", home)
    (home / empty_store.name).write_bytes(empty_store.read_bytes())


def damage(path):
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(255 - byte for byte in content[middle:]))


def test_the_disk_fills_and_then_files_are_damaged(
    small_disk, arguments, begin, signs, home, photos, tmp_path
):
    process, before = begin()
    # Once MLflow has it all, no journal is left to end and free some room.
    wait_for(lambda: {r.data.tags.get("sweepkit.epochs") for r in children(home)} == {"6", "3"})
    with pytest.raises(OSError, match="No space"):
        (home / "filler").write_bytes(bytes(32 * 2**20))
    (signs / "go").touch()
    assert "No space left" in finish(process, 1)[1].splitlines()[-1]
    (home / "filler").unlink()

    shards = {path: path.read_bytes() for path in home.glob("shards/*/*.tar")}
    tables = list(home.glob("cache/*/rows"))
    assert shards and tables
    for path in [*shards, *tables]:
        damage(path)
    result = run_json(*arguments)
    assert {path: path.read_bytes() for path in shards} == shards
    assert_went_on(before, home, photos, tmp_path)

    (best,) = home.glob("sweeps/*/trials/*/best-*.safetensors")
    damage(best)
    call("rm", result["model"])
    assert "is damaged" in run(*arguments, code=1).stderr
    assert run_json(*arguments)["scores"] == result["scores"]
