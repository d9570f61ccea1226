"""Helper processes. They are not forks, which threads could deadlock, and unlike those of
`multiprocessing` they do not run the caller's script again."""

import os
import threading
import time
from concurrent.futures import Executor

import psutil


def process_pool(workers: int, idle_seconds: float) -> Executor:
    """Its processes start on demand, and end when idle, when the pool is dropped, or with us."""
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        workers, timeout=idle_seconds, initializer=end_with, initargs=(os.getpid(),)
    )


def end_with(parent: int) -> None:
    """A worker whose parent was killed would otherwise wait for ever to hand in its result."""

    def watch() -> None:
        while psutil.pid_exists(parent):
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
