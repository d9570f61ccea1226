"""Whose process this is. A command or a worker may tune its own; a caller's is put back."""

import logging
import os
import random
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from sweepkit.system.privacy import switch_off_telemetry

_owned = False
_calls = 0  # under way, on any thread. The last to end puts things back
_undo = ExitStack()
_lock = threading.Lock()


def own() -> None:
    """Declare that this process runs sweepkit and nothing else."""
    global _owned
    _owned = True
    switch_off_telemetry()


def is_owned() -> bool:
    return _owned


@contextmanager
def guest() -> Iterator[None]:
    """Run with telemetry off, and leave the environment, the warning filters, the loggers that
    `silence` was given and the random states as they were."""
    global _calls
    with _lock:
        if not _calls and not _owned:
            _undo.callback(_set_environment, dict(os.environ))
            _undo.enter_context(warnings.catch_warnings())
            _undo.callback(random.setstate, random.getstate())  # Tune draws from it
            if numpy := sys.modules.get("numpy"):
                _undo.callback(numpy.random.set_state, numpy.random.get_state())
            _undo.enter_context(_torch_random_state_kept())
            switch_off_telemetry()
        _calls += 1
    try:
        yield
    finally:
        with _lock:
            _calls -= 1
            if not _calls:
                _undo.close()


def silence(level: int, *names: str) -> None:
    """Set some loggers' level until the call ends. Import their libraries first."""
    with _lock:
        for logger in map(logging.getLogger, names):
            if logger.level != level:
                _undo.callback(logger.setLevel, logger.level)
                logger.setLevel(level)


@contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Some variables, for one block."""
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        _set_environment({k: v for k, v in os.environ.items() if k not in settings} | before)


def _set_environment(wanted: dict[str, str]) -> None:
    """Not by clearing it first, which other threads would see."""
    for name in os.environ.keys() - wanted.keys():
        os.environ.pop(name, None)
    os.environ.update(wanted.items() - os.environ.items())


@contextmanager
def _torch_random_state_kept() -> Iterator[None]:
    """Neither imports PyTorch nor starts CUDA: a call may need neither."""
    torch = sys.modules.get("torch")
    cpu = torch and torch.get_rng_state()
    gpus = torch.cuda.get_rng_state_all() if torch and torch.cuda.is_initialized() else None
    try:
        yield
    finally:
        if torch:
            torch.set_rng_state(cpu)
            if gpus:
                torch.cuda.set_rng_state_all(gpus)
            else:  # as `manual_seed`, or the lack of it, had left them
                torch.cuda.manual_seed_all(torch.initial_seed())
        elif imported := sys.modules.get("torch"):
            imported.seed()
