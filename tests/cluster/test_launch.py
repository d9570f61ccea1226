"""The ways to start a sweep on a cluster, and the set-ups that are refused."""

import json
import os
import shlex
from pathlib import Path

import pytest
import requests
import timm
import yaml
from mlflow import MlflowClient
from pyarrow import fs
from ray.autoscaler._private.util import prepare_config
from safetensors.torch import save_file

from tests.cluster.machines import MACHINE, ROOT, call
from tests.engine.support import assert_same, setup, trained
from tests.support import TINY, command, run, run_json
from tests.sweep.faulty import trials_in

RATES = "sweep.space={train.lr: [0.02, 0.01, 1e-8, 1e-9]}"
NAME = "a 'b' [c] $HOME (d); $(e)"


def last_json(text):
    return json.loads(next(line for line in text.splitlines()[::-1] if line.startswith("{")))


def copies_on(cluster):
    """Of a shard, on the workers that have run a trial. A quick one may take them all."""
    found = [path for home in cluster.homes() for path in home.glob("node/*/files/samples-*.tar")]
    return [path for path in found if (path.parents[1] / "verified").exists()]


def test_make_submit_with_weights_that_only_the_head_has(
    driver, cluster, servers, photos, tmp_path
):
    name, hub = "test_resnet.r160_in1k", Path.home() / ".cache/huggingface/hub"
    weights = hub / f"models--timm--{name}/snapshots/{'0' * 40}/model.safetensors"
    weights.parent.mkdir(parents=True)
    save_file(timm.create_model(name).state_dict(), weights)
    (weights.parents[2] / "refs").mkdir()
    (weights.parents[2] / "refs/main").write_text("0" * 40)
    model = (f"model.name={name}", "model.frozen=2", "data.size=64", "train.precision=fp32")
    model += ("train.epochs=4",)
    words = shlex.join([*model, RATES, "sweep.scheduler=asha", f"sweep.name={NAME}", "--json"])
    given = (f"CLUSTER={cluster.file}", "CONFIG=classify", f"DATA={photos}", f"ARGS={words}")
    out, err = call("make", "submit", "--assume-old=pyproject.toml", *given, cwd=ROOT)
    result = last_json(out)
    assert "2 at a time, each on 1 CPU and 1 GPU" in out + err

    client = MlflowClient(servers.settings["MLFLOW_TRACKING_URI"])
    assert client.get_run(result["run_id"]).info.run_name == NAME
    assert [each.info.status for each in servers.children(result["run_id"])] == ["FINISHED"] * 4
    saved = client.download_artifacts(result["run_id"], "checkpoint/model.safetensors", tmp_path)
    assert Path(saved).read_bytes() == Path(result["model"]).read_bytes()

    first = trials_in(cluster.home)[0]
    workspace, config = setup(photos, f"model.weights={weights}", base=model)
    alone = trained(workspace, config.with_values(first["params"]), tmp_path)
    assert_same(first["history"], alone.history[: len(first["history"])], 0.02)
    assert copies_on(cluster)
    for home in cluster.homes():
        assert not (home / "shards").exists() and not (home.parent / ".cache/huggingface").exists()
    bucket, root = fs.FileSystem.from_uri(servers.settings["SWEEPKIT_STORAGE"])
    stored = [e.path for e in bucket.get_file_info(fs.FileSelector(root, recursive=True)) if e.size]
    assert {Path(path).parent.name for path in stored} == {"files"}


def test_a_job_on_a_shared_path_repairs_a_nodes_copy(driver, cluster, photos, signs, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS")
    for path in copies_on(cluster):  # those of the test above
        path.write_bytes(bytes(path.stat().st_size))
        (path.parents[1] / "verified").unlink()
    job = ("ray", "job", "submit", "--address=http://127.0.0.1:8265", "--")
    arguments = ("sweep", "classify", f"data.source={photos}", *TINY, RATES, "--json")
    out, _ = call(*job, "env", f"SWEEPKIT_STORAGE={signs}", "sweepkit", *arguments)
    assert last_json(out)["trials"] == 4 and any(signs.glob("v1/files/*"))
    (shard,) = cluster.home.glob("shards/*/samples-00000.tar")
    assert {path.read_bytes() for path in copies_on(cluster)} == {shard.read_bytes()}


def test_workers_are_added_for_a_head_that_has_none(photos, tmp_path, tracked_home):
    """Ray's own autoscaler, with the provider that starts its nodes as local processes."""
    head = "f" * 51 + "00000"
    launcher = prepare_config(yaml.safe_load((ROOT / "infra/aws.yaml").read_text()))
    launcher |= {key: [] for key in launcher if key.endswith("_commands")}
    launcher |= {"max_workers": 2, "file_mounts": {}, "head_node_type": "ray.head.default"}
    launcher["provider"] = {"type": "fake_multinode", "use_node_id_as_ip": True}
    launcher["provider"] |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    kinds = launcher["available_node_types"]
    kinds["ray.head.default"] = kinds.pop("head")
    kinds["gpu"]["resources"] |= {"CPU": 1, "object_store_memory": 80_000_000}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(launcher))
    sweep = command("sweep", "classify", f"data.source={photos}", *TINY, RATES, "--json")
    script = (
        "ip link set lo up && "
        f"RAY_CLOUD_INSTANCE_ID={head} RAY_OVERRIDE_NODE_ID_FOR_TESTING={head} "
        "ray start --head --num-cpus=0 --include-dashboard=false --object-store-memory=80000000 "
        f"--autoscaling-config=$HOME/ray_bootstrap_config.yaml >&2 && {shlex.join(sweep)}"
    )
    own = {
        "HOME": str(tmp_path),
        "RAY_TMPDIR": "/run/scaling",
        "RAY_AUTH_TOKEN": os.urandom(32).hex(),
    }
    own |= {"RAY_FAKE_CLUSTER": "1", "RAY_ADDRESS": "auto", "SWEEPKIT_STORAGE": str(tmp_path)}
    out, err = call(*MACHINE, "--net", "bash", "-c", script, env=own)
    assert json.loads(out)["trials"] == 4 and "2 at a time, each on 1 CPU and 1 GPU" in err


@pytest.mark.parametrize(
    ("variables", "override", "advice"),
    [
        ({"SWEEPKIT_STORAGE": ""}, "sweep.seed=0", "On node 127.0.0."),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "sweep.seed=0", "Set SWEEPKIT_STORAGE"),
        ({"MLFLOW_TRACKING_URI": "http://127.0.0.1:9"}, "sweep.seed=0", "MLFLOW_TRACKING_URI"),
        ({"RAY_ADDRESS": "127.0.0.1:9"}, "sweep.seed=0", "does not answer"),
        ({}, "sweep.cpus=2", "no node"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused_before_packing(
    driver, photos, home, variables, override, advice
):
    arguments = ("sweep", "classify", f"data.source={photos}", *TINY, RATES, override)
    said = run(*arguments, code=2, env=os.environ | variables).stderr
    assert advice in said and "Traceback" not in said
    assert not (home / "shards").exists()


def test_every_server_wants_credentials(cluster):
    for address in ("8265/api/jobs/", "5000/api/2.0/mlflow/experiments/get", "8333/sweepkit"):
        assert requests.get(f"http://127.0.0.1:{address}").status_code in (401, 403), address


def test_doctor_writes_to_the_storage_and_the_server(driver):
    passed = {c["name"]: c["detail"] for c in run_json("doctor")["checks"] if c["status"] == "ok"}
    assert (passed["storage"], passed["tracking"]) == (
        "s3://sweepkit/tests",
        "http://127.0.0.1:5000",
    )
    assert "DALI cpu" in passed
