"""Whether a network that was cut or folded still gives what the whole one gave."""

from collections.abc import Sequence

import torch
from torch import Tensor

TOLERANCE = 1e-3  # as a share of the output's norm; rounding stays far below it


def noise(*shape: int) -> Tensor:
    """An input from 0 to 1 that is always the same, and leaves the global generator alone."""
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def agree(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    if [each.shape for each in found] != [each.shape for each in expected]:
        return False
    pairs = (
        (a.double().nan_to_num(), b.double().nan_to_num())
        for a, b in zip(found, expected, strict=True)
    )
    return all((a - b).norm() <= TOLERANCE * b.norm() for a, b in pairs)
