"""Start what docker/compose.yaml and infra/machines.yaml describe, as processes on loopback.

Nothing here is stopped at the end: all of it goes with the namespaces of ./isolated.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from mlflow import MlflowClient

from tests.sweep.faulty import register

ROOT = Path(__file__).parents[2]
PATH = os.pathsep.join([f"{sys.prefix}/bin", f"{ROOT}/.tools/bin", os.environ["PATH"]])
SECRETS = ("POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY")
SECRETS += ("MLFLOW_ADMIN_PASSWORD", "MLFLOW_SECRET_KEY")
# Killing the process that this starts ends all that run under it, as a power cut would.
MACHINE = ("unshare", "--pid", "--mount-proc", "--kill-child")


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {condition}"
        time.sleep(0.2)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start(*command, env=None, **options):
    environment = os.environ | {"PATH": PATH} | (env or {})
    return subprocess.Popen([*map(str, command)], env=environment, text=True, **options)


def call(*command, code=0, **options):
    """Returns the command's standard output, and its error output."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = start(*command, **pipes, **options)
    out, err = process.communicate(timeout=900)
    assert process.returncode == code, out + err
    return out, err


def compose(values, code=0):
    file = ("--file", ROOT / "docker/compose.yaml", "--env-file", os.devnull)
    return call("docker-compose", *file, "config", "--format=json", env=values, code=code)


class Servers:
    """PostgreSQL, SeaweedFS and MLflow, with the commands and variables of the compose file."""

    def __init__(self, folder):
        self.folder, self.values = folder, {name: secrets.token_hex(16) for name in SECRETS}
        self.services = json.loads(compose(self.values | {"WORKERS": "1"})[0])["services"]
        self.settings = {
            "SWEEPKIT_STORAGE": "s3://sweepkit/tests",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
            "AWS_ACCESS_KEY_ID": self.values["S3_ACCESS_KEY"],
            "AWS_SECRET_ACCESS_KEY": self.values["S3_SECRET_KEY"],
            "MLFLOW_TRACKING_URI": "http://127.0.0.1:5000",
            "MLFLOW_TRACKING_USERNAME": "admin",
            "MLFLOW_TRACKING_PASSWORD": self.values["MLFLOW_ADMIN_PASSWORD"],
        }
        self._start("storage", "weed")
        self._postgres()
        self.start_mlflow()
        wait_for(lambda: listens(8333))
        assert self._start("buckets").wait(400) == 0, (folder / "buckets.log").read_text()

    def _start(self, name, *program):
        service = self.services[name]
        words = [word.replace("=/data", f"={self.folder}") for word in service["command"]]
        with (self.folder / f"{name}.log").open("a") as log:
            options = {"env": service["environment"], "cwd": self.folder}
            return start(*MACHINE, *program, *words, stdout=log, stderr=log, **options)

    def _postgres(self):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        folder = Path(tempfile.mkdtemp())
        shutil.chown(folder, "postgres")
        (folder / "password").write_text(self.values["POSTGRES_PASSWORD"])
        own = {"user": "postgres", "cwd": folder}
        login = ("--username=mlflow", "--pwfile=password", "--auth-host=scram-sha-256")
        call(programs / "initdb", "--no-sync", *login, "data", **own)
        call(programs / "pg_ctl", "-D", "data", "-l", "log", "-o", f"-k {folder}", "start", **own)
        call(programs / "createdb", "-h", folder, "-U", "mlflow", "mlflow", **own)

    def start_mlflow(self):
        self.mlflow = self._start("mlflow")

    def stop_mlflow(self):
        self.mlflow.kill()
        wait_for(lambda: not listens(5000))

    def wait(self):
        wait_for(lambda: listens(5000) or self.mlflow.poll() is not None)
        assert listens(5000), (self.folder / "mlflow.log").read_text()

    def children(self, run_id):
        client = MlflowClient(self.settings["MLFLOW_TRACKING_URI"])
        experiment = client.get_run(run_id).info.experiment_id
        return client.search_runs([experiment], f"tags.mlflow.parentRunId = '{run_id}'")


class Cluster:
    """A head without cores, made by `ray up` over ssh, and two workers with a logical GPU each.

    A worker has a /run of its own, so it sees no other's home, data, weights or temporary files.
    """

    def __init__(self, folder, settings):
        self.home = Path.home() / ".sweepkit"
        self.settings = settings | {"PYTHONPATH": register(self.common_folder())}
        inherited = ("RAY_", "AWS_", "MLFLOW_", "HF_HUB_OFFLINE", "TMPDIR")
        self._sshd(folder, {k: v for k, v in os.environ.items() if k.startswith(inherited)})
        (folder / "env").write_text("".join(f"{k}={v}\n" for k, v in self.settings.items()))

        launcher = yaml.safe_load((ROOT / "infra/machines.yaml").read_text())
        launcher["provider"] |= {"head_ip": "127.0.0.1", "worker_ips": []}
        launcher["auth"] = {"ssh_user": "root", "ssh_private_key": str(folder / "key")}
        launcher["file_mounts"]["~/sweepkit.env"] = str(folder / "env")
        launcher["setup_commands"][0] = f"ln -s {sys.prefix} ~/sweepkit-venv"  # in place of pip
        (head,), (self._join,) = (launcher[f"{n}_start_ray_commands"] for n in ("head", "worker"))
        launcher["head_start_ray_commands"] = [
            f"{head} --num-cpus=0 --object-store-memory=80000000"
        ]
        self.file = folder / "cluster.yaml"
        self.file.write_text(yaml.safe_dump(launcher))
        call("ray", "up", "--yes", "--no-config-cache", self.file, cwd=ROOT)
        self.workers = {}
        self.add("127.0.0.2", "127.0.0.3")

    @staticmethod
    def common_folder():
        return Path(tempfile.mkdtemp(dir="/var/log"))  # private to ./isolated, and outside /run

    def _sshd(self, folder, variables):
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        (folder / "sshd").write_text(
            f"ListenAddress 127.0.0.1\nHostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\n"
            "StrictModes no\nPasswordAuthentication no\nUsePAM no\nPidFile none\n"
            f"SetEnv {' '.join(f'{name}={value}' for name, value in variables.items())}\n"
        )
        (Path.home() / ".profile").write_text(". ~/.bashrc\n")
        call("/usr/sbin/sshd", "-f", folder / "sshd")
        wait_for(lambda: listens(22))

    def add(self, *addresses):
        token = (Path.home() / ".ray/auth_token").read_text().strip()
        shared = {"RAY_HEAD_IP": "127.0.0.1", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
        shared["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"  # or Ray refuses a second node
        signs = self.common_folder()
        for address in addresses:
            script = (
                f"mount -t tmpfs none /run && mkdir -p /run/home /run/tmp && {self._join} "
                f"--node-ip-address={address} --num-cpus=1 --num-gpus=1 "
                "--object-store-memory=80000000 --dashboard-agent-listen-port=0 "
                f"--min-worker-port=0 --max-worker-port=0 && touch {signs}/{address} && sleep 1d"
            )
            own = {"NODE": address, "SWEEPKIT_HOME": str(self.home)}
            self.workers[address] = start(
                *MACHINE, "bash", "-c", script, env=self.settings | shared | own, cwd="/"
            )
        for address in addresses:
            worker, sign = self.workers[address], signs / address
            wait_for(lambda worker=worker, sign=sign: sign.exists() or worker.poll() is not None)
            assert worker.poll() is None

    def lose(self, address):
        self.workers.pop(address).kill()

    def homes(self):
        """Each worker's SWEEPKIT_HOME, seen from outside."""
        return [Path(f"/proc/{each.pid}/root{self.home}") for each in self.workers.values()]
