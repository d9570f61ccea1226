"""Join the cluster at RAY_ADDRESS, or start a private Ray that listens on loopback alone."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import psutil

from sweepkit.system.console import console
from sweepkit.system.place import is_local
from sweepkit.system.privacy import switch_off_telemetry
from sweepkit.system.startup import importing, preload

TUNE_SETTINGS = {
    # The study and MLflow are the record: Tune need not keep one of its own.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial that fails has no score to report
    "RAY_AIR_NEW_OUTPUT": "0",
}
PRIVATE_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray reads it once per process
    # Tune's actors have a runtime environment, so they cannot use workers that started without.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
# Under `uv run`, Ray would pack the current folder, data and all, and send it to the workers.
UPLOADS_UNDER_UV = "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV"
# The API server asks cloud metadata addresses where it runs, even with usage statistics off. The
# two monitors serve autoscaling and log streaming, which a private Ray has no use for.
NOT_STARTED = ("start_api_server", "start_monitor", "start_log_monitor")


def settings() -> dict[str, str]:
    return TUNE_SETTINGS | (PRIVATE_SETTINGS if is_local() else {})


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Short, and so not in SWEEPKIT_HOME: a socket's path must fit in 107 bytes."""
    root = tempfile.gettempdir() if len(tempfile.gettempdir()) < 25 or os.name == "nt" else "/tmp"
    return tempfile.TemporaryDirectory(prefix="sk", dir=root, ignore_cleanup_errors=True)


@contextmanager
def ray_session(log: Path, forks: Path | None = None) -> Iterator[Path]:
    """Ray, with all that it prints sent to `log`. Yields a scratch folder that ends with it.

    `forks` is the socket of a `prefork` server.
    """
    switch_off_telemetry()
    with ExitStack() as stack:
        stack.enter_context(_environment(settings() | {"SWEEPKIT_PREFORK": str(forks or "")}))
        scratch = stack.enter_context(scratch_folder())
        stack.enter_context(_chatter_to(log))
        with importing:  # MLflow's import waits until the workers have something to do
            preload("ray")
            import ray

            stack.callback(_shut_down)
            stack.enter_context(mock.patch(UPLOADS_UNDER_UV, False))
            if threading.current_thread() is threading.main_thread():  # Ray replaces this handler
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            if is_local():
                _start_private(scratch, forked=bool(forks))
                stack.enter_context(_janitor(scratch))
            else:
                ray.init(log_to_driver=False)
            preload("ray.tune")
        # For statistics that are off, Tune would import MLflow: slowly, and against our own thread.
        stack.enter_context(mock.patch("ray.air._internal.usage.tag_callbacks"))
        yield Path(scratch)


def _shut_down() -> None:
    """Ray ends the process if a reference is freed just after its core worker has gone, as another
    thread's garbage collection can bring about. So the core worker is put out of reach first."""
    import ray
    from ray._private.worker import disconnect, global_worker

    worker: Any = global_worker
    if core := getattr(worker, "core_worker", None):
        disconnect()
        worker.core_worker = SimpleNamespace(shutdown_driver=core.shutdown_driver)
    ray.shutdown()


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    """Not `mock.patch.dict`, which empties the environment for a moment under other threads."""
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


def _start_private(scratch: str, forked: bool) -> None:
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    start_node = Node.start_ray_processes

    def start_and_wait(node: Node) -> None:
        """Ray would ask whether the node is up only once a second, and do nothing meanwhile."""
        if forked:
            node._ray_params.setup_worker_path = str(Path(__file__).with_name("launcher.py"))
        start_node(node)
        preload("ray.tune")
        for _ in range(300):
            if node.get_gcs_client().get_all_node_info():
                break
            time.sleep(0.01)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(Node, "start_ray_processes", start_and_wait))
        # The variable above is read on import, and the caller may have imported Ray already.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # Where ray[default] is installed, the node's agent would collect and serve metrics.
        stack.enter_context(mock.patch("ray._private.utils.get_dashboard_dependency_error"))
        for method in NOT_STARTED:
            stack.enter_context(mock.patch.object(Node, method))
        ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=False,
            object_store_memory=100 * 2**20,  # data never passes through it
            _temp_dir=scratch,
        )


@contextmanager
def _janitor(scratch: str) -> Iterator[None]:
    raylets = [child for child in psutil.Process().children() if child.name() == "raylet"]
    agents = [str(child.pid) for raylet in raylets for child in raylet.children()]
    command = [sys.executable, "-IS", str(Path(__file__).with_name("janitor.py")), scratch, *agents]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as janitor:
        try:
            yield
        finally:
            janitor.kill()


@contextmanager
def _chatter_to(log: Path) -> Iterator[None]:
    shown, console.file = console._file, sys.stderr
    try:
        with log.open("a", buffering=1) as file, redirect_stdout(file), redirect_stderr(file):
            handler = logging.StreamHandler(file)
            loggers = [logging.getLogger(name) for name in ("ray", "ray.tune")]
            with ExitStack() as stack:
                for logger in loggers:
                    stack.enter_context(mock.patch.object(logger, "handlers", [handler]))
                yield
    finally:
        console._file = shown
