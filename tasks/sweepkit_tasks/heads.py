"""The heads' own layers."""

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


class ConvBox(nn.Module):
    """One 3x3 convolution, averaged over its positions. One class needs no output to name it."""

    def __init__(self, shape: Shape, mean_box: Sequence[float], classes: int) -> None:
        super().__init__()
        self.silent = int(classes == 1)
        bias = [*mean_box, *[0.0] * (classes - self.silent)]
        self.convolution = nn.Conv2d(shape[0], len(bias), (min(3, shape[1]), min(3, shape[2])))
        nn.init.zeros_(self.convolution.weight)
        self.convolution.bias = nn.Parameter(torch.tensor(bias))

    def forward(self, features: Tensor) -> Tensor:
        return functional.pad(self.convolution(features).mean((2, 3)), (0, self.silent))


class AddMean(nn.Module):
    """Adds the mean shape in float32: bf16 holds a whole coordinate only to about a pixel."""

    mean: Tensor

    def __init__(self, mean: Tensor, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.register_buffer("mean", mean)

    def forward(self, offsets: Tensor) -> Tensor:
        return offsets * self.scale + self.mean
