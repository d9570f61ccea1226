"""Import torchvision, which timm needs, without PyTorch's compiler.

torchvision takes one function from the compiler. It gets a stand-in that imports the real one.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from sweepkit import patches

UTILS = "torch._dynamo.utils"


@contextmanager
def compiler_deferred() -> Iterator[None]:
    """For a block that imports torchvision, after torch itself."""
    if "torch._dynamo" in sys.modules or not patches.applies("timm_import"):
        yield
        return
    sys.modules[UTILS] = SimpleNamespace(is_compile_supported=_is_compile_supported)  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[UTILS]


def _is_compile_supported(kind: str) -> bool:
    return importlib.import_module(UTILS).is_compile_supported(kind)
