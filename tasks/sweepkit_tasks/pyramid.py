"""A head that predicts at every cell of one grid, from all the feature maps it is given."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sweepkit.task import Shape


def _block(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    padding = kernel // 2 * dilation
    convolution = nn.Conv2d(inputs, outputs, kernel, 1, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Pyramid(nn.Module):
    """Feature maps, finest first -> [B, len(bias), rows, columns], near `bias` before training.

    The maps are merged from coarse to fine. Where even the finest has cells much larger than
    `stride` pixels of an input of `size`, as a ViT's has, the grid is doubled until they are not.
    """

    def __init__(
        self,
        shapes: Sequence[Shape],
        size: Sequence[int],
        stride: int,
        width: int,
        bias: Sequence[float],
    ) -> None:
        super().__init__()
        self.grids = [tuple(shape[1:]) for shape in reversed(shapes)]
        while size[0] / self.grids[-1][1] > stride * math.sqrt(2):
            self.grids.append(tuple(2 * side for side in self.grids[-1]))
        self.laterals = nn.ModuleList(_block(shape[0], width, 1) for shape in reversed(shapes))
        # Ever wider kernels on the coarsest map, until a cell sees across the image.
        dilations = [step for step in (2, 4, 8) if step < max(self.grids[0])]
        self.context = nn.ModuleList(_block(width, width, 3, step) for step in dilations)
        self.mixers = nn.ModuleList(_block(width, width, 3) for _ in self.grids)
        self.output = nn.Conv2d(width, len(bias), 1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias = nn.Parameter(torch.tensor(bias, dtype=torch.float32))

    def forward(self, *maps: Tensor) -> Tensor:
        sides = [lateral(each) for lateral, each in zip(self.laterals, maps[::-1], strict=True)]
        merged = self.mixers[0](sides[0])
        for block in self.context:
            merged = merged + block(merged)
        for level in range(1, len(self.grids)):
            merged = functional.interpolate(merged, self.grids[level], mode="nearest")
            merged = self.mixers[level](merged + sides[level] if level < len(sides) else merged)
        return self.output(merged)


def cell_centres(grid: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The x [columns] and y [rows] of the cells of `grid` [..., rows, columns], in input pixels."""
    rows, columns = grid.shape[-2:]
    return (
        (torch.arange(columns, device=grid.device) + 0.5) * (size[0] / columns),
        (torch.arange(rows, device=grid.device) + 0.5) * (size[1] / rows),
    )


def bell(cells: Tensor, centres: Tensor, spreads: Tensor | float) -> Tensor:
    """Gaussians [..., len(cells)] along one axis, each scaled so that its nearest cell has 1."""
    distances = (cells - centres[..., None]).square()
    variances = spreads[..., None].square() if isinstance(spreads, Tensor) else spreads**2
    # Far tails would be denormal numbers, which a CPU handles a hundred times more slowly.
    return ((distances.amin(-1, keepdim=True) - distances) / (2 * variances)).clamp(min=-20).exp()
