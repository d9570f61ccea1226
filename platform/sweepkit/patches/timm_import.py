"""Import timm without PyTorch's compiler.

torchvision takes one function from the compiler, and gets a stand-in that imports the real one.
timm takes a decorator that has a lazy twin. It is also told that two optional kinds of attention
are missing, which no model uses by default. That lasts, so this is for our own processes alone.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

UTILS = "torch._dynamo.utils"
OPTIONAL = ("torch.nn.attention.varlen", "torch.nn.attention.flex_attention")


def import_timm() -> None:
    from unittest import mock

    import torch

    def disable(fn: Any = None, recursive: bool = True, **_: object) -> Any:
        return torch._disable_dynamo(fn, recursive)

    if "torch._dynamo" not in sys.modules:
        with _standing_in({UTILS: SimpleNamespace(is_compile_supported=_is_compile_supported)}):
            importlib.import_module("torchvision")
        missing = {name: None for name in OPTIONAL if name not in sys.modules}
        with _standing_in(missing), mock.patch.object(torch.compiler, "disable", disable):
            importlib.import_module("timm")


@contextmanager
def _standing_in(modules: dict[str, Any]) -> Iterator[None]:
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]


def _is_compile_supported(kind: str) -> bool:
    return importlib.import_module(UTILS).is_compile_supported(kind)
