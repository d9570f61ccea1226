"""PyTorch, imported on first use. Configs and shards need only a task's settings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Module", "Tensor", "functional", "heads", "nn", "torch"]


class _Later:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(import_module(self._module), name))


if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn
    from torch.nn import Module, functional

    from sweepkit_tasks import heads
else:
    Module = Tensor = Any  # for annotations
    torch, nn, functional = map(_Later, ("torch", "torch.nn", "torch.nn.functional"))
    heads = _Later("sweepkit_tasks.heads")
