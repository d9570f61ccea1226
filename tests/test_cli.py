import os
import socket
import subprocess
import sys

import pytest
from mlflow import MlflowClient
from PIL import Image

from sweepkit import api
from sweepkit.errors import InputError, SweepkitError
from sweepkit.system.privacy import redact
from tests.support import TINY, run, run_json


def test_help_imports_no_heavy_library():
    program = "import sys, sweepkit.cli; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "numpy", "ray", "mlflow", "pandas", "PIL"} & set(loaded)
    assert all(
        name in run("--help").stdout for name in ("shard", "train", "sweep", "predict", "ui")
    )


def test_shard_and_every_shipped_config_need_no_torch(photos):
    program = f"""
import sys
from sweepkit import api
from sweepkit.config import layers, load
configs = [load.load(name) for name in layers.shipped()]
api.shard("classify", "data.source={photos}")
print(len({{each.task for each in configs}}), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"6", b"False"]


def test_shard(photos):
    result = run_json("shard", "classify", f"data.source={photos}")
    assert sum(result["samples"].values()) == 90
    assert (result["classes"], result["skipped"]) == (["blue", "green", "red"], [])


def test_a_mistake_exits_with_2_before_anything_starts(photos, home):
    done = run("sweep", "classify", f"data.source={photos}", "sweep.space.train.rl=[1,2]", code=2)
    assert "Did you mean train.lr" in done.stderr and "Traceback" not in done.stderr
    assert done.stdout == "" and list(home.iterdir()) == []


def test_a_dry_run_records_nothing(photos, home):
    result = run_json(
        "train", "classify", f"data.source={photos}", *TINY, "sweep.space=null", "--dry-run"
    )
    assert result["samples_per_second"] > 0 and result["peak_megabytes"] > 10
    assert result["sweep_seconds"] >= result["train_seconds"] > 0
    assert Image.open(result["picture"]).width > 1000
    assert not [*home.glob("mlflow.db"), *home.glob("sweeps/*"), *home.glob("cache/*/rows")]


def test_train_needs_no_ray_and_is_one_run(photos, tracked_home, tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError('no Ray here')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = run_json("train", "classify", f"data.source={photos}", *TINY, env=environment)
    client = MlflowClient(f"sqlite:///{tracked_home}/mlflow.db")
    (only,) = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert (only.info.run_id, only.info.status, result["trials"]) == (
        result["run_id"],
        "FINISHED",
        1,
    )
    assert only.data.metrics["test_accuracy"] == result["test"]
    assert len(client.get_metric_history(only.info.run_id, "train_loss")) == 3
    again = api.train("classify", f"data.source={photos}", *TINY)
    assert again.run_id != result["run_id"] and again.val == result["val"]


def test_a_training_that_fails_says_why(photos, tracked_home):
    with pytest.raises(SweepkitError, match="NaN") as caught:
        api.train("classify", f"data.source={photos}", *TINY, "train.lr=1e30")
    assert caught.value.exit_code == 1
    with pytest.raises(InputError, match="tells two classes apart"):
        api.train("classify", f"data.source={photos}", *TINY, "options.output=sigmoid")


def test_a_dead_tracking_server_is_refused_without_showing_its_password(photos):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        uri = f"http://me:pa55-word@127.0.0.1:{unused.getsockname()[1]}"
        environment = os.environ | {"MLFLOW_TRACKING_URI": uri}
        done = run("train", "classify", f"data.source={photos}", *TINY, env=environment, code=2)
    assert "does not answer" in done.stderr and "pa55" not in done.stderr


def test_redaction(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "abcd/efgh1234")
    text = "postgresql://u:p@ss@db/x, https://h/y?sig=1 and abcd/efgh1234 in a@b.jpg"
    assert redact(text) == "postgresql://***@db/x, https://h/y?*** and *** in a@b.jpg"
