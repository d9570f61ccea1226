"""Set a process up for speed: quick imports, and an allocator that suits training."""

import ctypes
import gc
import importlib
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Two threads that import one library through different doors can each see half of it.
_importing = threading.RLock()


def preload(*modules: str) -> None:
    """Import with the garbage collector off, then take what was made out of its sight.

    It finds nothing in a library's classes and functions, but looking makes up a third of the time
    that importing them and exiting take.
    """
    with _importing:
        if missing := [name for name in modules if name not in sys.modules]:
            with without_gc():
                for name in missing:
                    importlib.import_module(name)
                gc.freeze()


@contextmanager
def without_gc() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. It would return each tensor's pages to the system and fault
    them in again for the next step, which costs a tenth of the time on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
