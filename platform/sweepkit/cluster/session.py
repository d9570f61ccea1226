"""Use the caller's Ray, join the cluster at RAY_ADDRESS, or start a private Ray on loopback."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from sweepkit import patches
from sweepkit.patches import ray_start, ray_workers, tune_imports
from sweepkit.system import process
from sweepkit.system.console import pinned_to_stderr
from sweepkit.system.place import is_local, ray_is_running
from sweepkit.system.startup import importing, preload, without_gc

TUNE_SETTINGS = {
    # The study and MLflow are the record: Tune need not keep one of its own.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial that fails has no score to report
    "RAY_AIR_NEW_OUTPUT": "0",
}
PRIVATE_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # every listener on loopback
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray reads it once per process
    # Tune's actors have a runtime environment, so they cannot use workers that started without.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
# Under `uv run`, Ray would pack the current folder, data and all, and send it to the workers.
NO_UPLOAD = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
HOMES = ("HOME", "USERPROFILE")


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Short, and so not in SWEEPKIT_HOME: a socket's path must fit in 107 bytes."""
    root = tempfile.gettempdir() if len(tempfile.gettempdir()) < 25 or os.name == "nt" else "/tmp"
    return tempfile.TemporaryDirectory(prefix="sk", dir=root, ignore_cleanup_errors=True)


@contextmanager
def warm_workers(modules: Sequence[str]) -> Iterator[Path | None]:
    """Import `modules` for the workers of a private Ray, if one will start. For `ray_session`."""
    patched = patches.applies("ray_workers") and patches.applies("ray_start")
    # macOS's libraries do not survive a fork.
    if sys.platform != "linux" or ray_is_running() or not is_local() or not patched:
        yield None
        return
    modules = ["torch", "ray.tune", "sweepkit.cluster.worker", *modules]
    with (
        scratch_folder() as folder,  # only its owner can enter it
        ray_workers.server(Path(folder), modules, TUNE_SETTINGS | PRIVATE_SETTINGS) as socket,
    ):
        yield socket


@contextmanager
def ray_session(log: Path, forks: Path | None = None) -> Iterator[Path]:
    """Ray, with all that it prints sent to `log`. Yields a scratch folder that ends with it."""
    with process.guest(), process.environment(TUNE_SETTINGS), ExitStack() as stack:
        scratch = Path(stack.enter_context(scratch_folder()))
        with importing:  # MLflow's import waits until the workers have something to do
            if not ray_is_running():
                _import_ray()
            stack.enter_context(_chatter_to(log))
            if not ray_is_running():
                stack.enter_context(_connected(scratch, forks))
            preload("ray.tune")
            if patches.applies("tune_imports"):
                stack.enter_context(tune_imports.callbacks_uncounted())
            else:  # here, since Tune's import of it could meet that of the logger's thread
                preload("mlflow")
        yield scratch


def _import_ray() -> None:
    """Ray reads some settings on import, for good. The patch sets them for one start alone."""
    settings = NO_UPLOAD | (PRIVATE_SETTINGS if is_local() else {})
    with process.environment({} if patches.applies("ray_start") else settings):
        preload("ray")


@contextmanager
def _connected(scratch: Path, forks: Path | None) -> Iterator[None]:
    import ray

    def shut_down() -> None:
        # Ray ends the process if another thread's collection frees a reference just now.
        with without_gc():
            ray.shutdown()

    with ExitStack() as stack:
        if private := is_local():
            fork_server = {ray_workers.SOCKET: str(forks or "")}
            stack.enter_context(process.environment(PRIVATE_SETTINGS | fork_server))
        if threading.current_thread() is threading.main_thread():  # Ray replaces this handler
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        if patches.applies("ray_start"):
            stack.enter_context(ray_start.own_settings())
        stack.callback(shut_down)
        if private:
            _start_private(scratch, forked=bool(forks))
            stack.enter_context(_janitor(scratch))
        else:
            ray.init(log_to_driver=False)
        yield


def _start_private(scratch: Path, forked: bool) -> None:
    import ray

    options: dict[str, Any] = {
        "address": "local",
        "include_dashboard": False,
        "log_to_driver": False,
        "object_store_memory": 100 * 2**20,  # data never passes through it
    }
    with process.environment({"RAY_TMPDIR": str(scratch)}):
        if patches.applies("ray_start"):
            script = ray_workers.LAUNCHER if forked else None
            with ray_start.lean(script, meanwhile=partial(preload, "ray.tune")):
                ray.init(**options)
            return
        # A head asks cloud metadata addresses where it runs, even with usage statistics off,
        # unless its home has this file. The workers get the real home back.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        options["runtime_env"] = {"env_vars": dict.fromkeys(HOMES, str(Path.home()))}
        with process.environment(dict.fromkeys(HOMES, str(scratch))):
            ray.init(**options)


@contextmanager
def _janitor(scratch: Path) -> Iterator[None]:
    raylets = [child for child in psutil.Process().children() if child.name() == "raylet"]
    agents = [str(child.pid) for raylet in raylets for child in raylet.children()]
    script = Path(__file__).with_name("janitor.py")
    command = [sys.executable, "-IS", str(script), str(scratch), *agents]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as janitor:
        try:
            yield
        finally:
            janitor.kill()


@contextmanager
def _chatter_to(log: Path) -> Iterator[None]:
    with pinned_to_stderr(), log.open("a", buffering=1) as file, ExitStack() as stack:
        stack.enter_context(redirect_stdout(file))
        stack.enter_context(redirect_stderr(file))
        handler = logging.StreamHandler(file)
        process.silence(logging.INFO, "ray")
        for logger in map(logging.getLogger, ("ray", "ray.tune")):
            stack.enter_context(mock.patch.object(logger, "handlers", [handler]))
        yield
