"""Import a worker's libraries once, while the driver starts up, and fork each worker from that.

Ray would import them in every worker, and only once the first trials are waiting. The server is a
new process, since the driver has threads and may have touched a GPU.
"""

import argparse
import json
import os
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from sweepkit.system import process
from sweepkit.system.startup import preload

LAUNCHER = Path(__file__).with_name("ray_launcher.py")
SOCKET = "SWEEPKIT_PREFORK"  # the variable that tells it where the server is


@contextmanager
def server(folder: Path, modules: Sequence[str], settings: Mapping[str, str]) -> Iterator[Path]:
    """Yields the socket for LAUNCHER.

    Importing `modules` must not look for GPUs: Ray tells a worker later which it may see.
    """
    # As Ray does for its workers, which keeps NumPy from starting a thread per core in each.
    environment = {"OMP_NUM_THREADS": "1", **os.environ, **settings}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX) as listener:
        forker = subprocess.Popen(
            [sys.executable, "-Pm", __name__, str(listener.fileno()), *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    with forker:
        try:
            yield folder / "socket"
        finally:
            forker.kill()


def _serve(listener: socket.socket) -> socket.socket:
    """Returns in each fork, with its launcher's connection."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the forks
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        launcher, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()  # Ray ends a worker's whole process group
            listener.close()
            return launcher
        launcher.close()
    shutil.rmtree(Path(listener.getsockname()).parent)  # the driver was killed outright
    sys.exit()


def _work(launcher: socket.socket) -> None:
    """Do what Ray's `setup_worker.py` would, for as long as the launcher lives."""
    arguments, environment = json.loads(launcher.makefile().readline())
    launcher.sendall(b"+")
    threading.Thread(target=lambda: launcher.recv(1) or os._exit(1), daemon=True).start()
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", dest="context", default="{}")
    parser.add_argument("--language")
    setup, sys.argv = parser.parse_known_args(arguments)
    os.environ.clear()
    os.environ.update(environment | json.loads(setup.context).get("env_vars", {}))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    process.own()
    preload(*sys.argv[2:])
    _work(_serve(socket.socket(fileno=int(sys.argv[1]))))
