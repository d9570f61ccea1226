"""Set a process up for speed: quick imports, and an allocator that suits tensors."""

import ctypes
import gc
import importlib
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

UNSEEN_TORCH = "2.15"  # from here on, its torchvision may take more from the compiler
# Two threads that import one library through different doors can each see half of it.
importing = threading.RLock()


def preload(*modules: str) -> None:
    """Import with the garbage collector off, then take what was made out of its sight.

    It finds nothing in a library's classes and functions, but looking makes up a third of the time
    that importing them and exiting take.
    """
    with importing:
        if missing := [name for name in modules if name not in sys.modules]:
            with without_gc():
                for name in missing:
                    importlib.import_module(name)
                gc.freeze()


def preload_timm() -> None:
    """Import timm, and leave PyTorch's compiler, three quarters of that time, until it is used.

    torchvision takes one function from the compiler, and timm a decorator that has a lazy twin.
    """
    import torch

    def is_compile_supported(kind: str) -> bool:
        return importlib.import_module(utils).is_compile_supported(kind)

    def disable(fn: Any = None, recursive: bool = True, **_: object) -> Any:
        return torch._disable_dynamo(fn, recursive)

    utils = "torch._dynamo.utils"
    with importing:
        if "timm" in sys.modules:
            return
        if "torch._dynamo" not in sys.modules and torch.__version__ < UNSEEN_TORCH:
            sys.modules[utils] = SimpleNamespace(is_compile_supported=is_compile_supported)  # type: ignore[assignment]
            try:
                preload("torchvision")
            finally:
                del sys.modules[utils]
        eager, torch.compiler.disable = torch.compiler.disable, disable
        try:
            preload("timm")
        finally:
            torch.compiler.disable = eager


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
    them in again for the next batch, which takes up to two fifths of the time on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
