import json
import os
import shlex
import subprocess
import sys

import psutil
import pytest

from sweepkit.cluster.session import warm_workers
from sweepkit.patches import ray_workers
from tests.support import TINY, command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
WORKER = """
import json, os, subprocess, sys, time
facts = {
    "warm": "torch" in sys.modules,
    "arguments": sys.argv[2:],
    "variables": [os.environ.get(name) for name in ("FROM_RAYLET", "FROM_TUNE")],
    "exit code": subprocess.run(["false"]).returncode,
}
with open(sys.argv[1], "w") as pipe:
    json.dump([os.getpid(), facts], pipe)
time.sleep(100)
"""


def launch(socket, folder):
    """As a raylet does. Returns the launcher, its worker, and what the worker found."""
    (folder / "worker.py").write_text(WORKER)
    os.mkfifo(folder / "facts")
    context = json.dumps({"env_vars": {"FROM_TUNE": "b"}})
    launcher = subprocess.Popen(
        [
            *(sys.executable, ray_workers.LAUNCHER),
            *(folder / "worker.py", folder / "facts", "--port=1", "--language=PYTHON"),
            f"--serialized-runtime-env-context={context}",
        ],
        env=os.environ | {"SWEEPKIT_PREFORK": str(socket), "FROM_RAYLET": "a"},
    )
    pid, facts = json.loads((folder / "facts").read_text())
    return launcher, psutil.Process(pid), facts


def test_a_fork_is_like_rays_own_worker_which_starts_if_the_server_is_gone(tmp_path_factory):
    expected = {"arguments": ["--port=1"], "variables": ["a", "b"], "exit code": 1}
    with warm_workers([]) as socket:
        for ending in ("launcher", "worker"):
            launcher, worker, facts = launch(socket, tmp_path_factory.mktemp("worker"))
            assert facts == expected | {"warm": True}
            assert os.getpgid(worker.pid) == worker.pid
            (launcher if ending == "launcher" else worker).kill()
            launcher.wait(30)
            worker.wait(30)
    assert not socket.parent.exists()
    launcher, _, facts = launch(socket, tmp_path_factory.mktemp("worker"))
    launcher.kill()
    launcher.wait()
    assert facts == expected | {"warm": False}


def test_the_server_has_no_thread_and_has_not_looked_for_gpus():
    program = """
import threading, torch
from unittest import mock
from sweepkit.system.startup import preload
with mock.patch.multiple(torch.cuda, **{name: mock.DEFAULT for name in NAMES}) as spies:
    preload("ray.tune", "sweepkit.cluster.worker", "timm")
print([name for name, spy in spies.items() if spy.called], threading.active_count())
""".replace("NAMES", '["is_available", "device_count", "_lazy_init"]')
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] 1\n"


def test_under_uv_run_the_current_folder_is_not_packed(photos, tracked_home, tmp_path):
    (tmp_path / "uv").symlink_to("/bin/sh")  # Ray looks for a parent called `uv run`
    sweep = command("sweep", "classify", f"data.source={photos}", *TINY, "sweep.trials=1")
    (tmp_path / "run").write_text(f"{shlex.join(sweep)} || exit 1\n")
    with (tmp_path / "video").open("wb") as file:
        file.truncate(600 * 2**20)  # past Ray's limit
    done = subprocess.run([tmp_path / "uv", "run"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
