"""Quick imports, and an allocator that suits tensors."""

import atexit
import ctypes
import gc
import importlib
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sweepkit import patches
from sweepkit.patches.timm_import import import_timm
from sweepkit.system import process

# Two threads that import one library through different doors can each see half of it.
importing = threading.RLock()


def preload(*modules: str) -> None:
    """Import with the garbage collector off. In a process of our own, hide what was made from it.

    It finds nothing in a library's classes and functions, but looking makes up a third of the time
    that importing them and exiting take.
    """
    with importing:
        if not (missing := [name for name in modules if name not in sys.modules]):
            return
        with without_gc():
            for name in missing:
                if name == "timm" and process.is_owned() and patches.applies("timm_import"):
                    import_timm()
                importlib.import_module(name)
            if process.is_owned():
                gc.freeze()


@atexit.register
def _show_triton_to_the_collector() -> None:
    """Its bindings print a list of the objects that they outlive."""
    if process.is_owned() and "triton" in sys.modules:
        gc.unfreeze()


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
    them in again for the next batch, which takes up to two fifths of the time on a CPU.

    This cannot be undone, so a caller's process is left as it is.
    """
    if process.is_owned() and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
