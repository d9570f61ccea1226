"""Import large libraries quickly."""

import gc
import importlib
import sys
import threading

# Two threads that import one library through different doors can each see half of it.
_importing = threading.RLock()


def preload(*modules: str) -> None:
    """Import with the garbage collector off, then take what was made out of its sight.

    It finds nothing in a library's classes and functions, but looking makes up a third of the time
    that importing them and exiting take.
    """
    with _importing:
        if missing := [name for name in modules if name not in sys.modules]:
            enabled = gc.isenabled()
            gc.disable()
            try:
                for name in missing:
                    importlib.import_module(name)
                gc.freeze()
            finally:
                if enabled:
                    gc.enable()
