"""Adam and AdamW as direct calls of PyTorch's fused kernels.

The classes around these kernels import the compiler, and add to the step of a small model.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class FusedAdam:
    """The part of `torch.optim.Adam` that training uses, for steps without loss scaling."""

    def __init__(self, groups: list[dict[str, Any]], decoupled: bool, device: torch.device) -> None:
        self.param_groups = groups
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        self._kernel: Any = torch._fused_adamw_ if decoupled else torch._fused_adam_
        self._one = torch.ones((), device=device)  # a CPU would wrap a number for each tensor

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            if not (parameters := [each for each in group["params"] if each.grad is not None]):
                continue
            states = [self.state[each] for each in parameters]
            counts = [state["step"] for state in states]
            torch._foreach_add_(counts, self._one, alpha=1)
            self._kernel(
                _as_stored(parameters),
                _as_stored(each.grad for each in parameters),
                _as_stored(state["exp_avg"] for state in states),
                _as_stored(state["exp_avg_sq"] for state in states),
                [],
                counts,
                lr=group["lr"],
                beta1=0.9,
                beta2=0.999,
                weight_decay=group["weight_decay"],
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )


def _as_stored(tensors: Iterable[Any]) -> list[Tensor]:
    """Channels-last tensors as contiguous views. The CPU's kernel would else copy each gradient."""
    return [each.permute(0, 2, 3, 1) if each.ndim == 4 else each for each in tensors]
