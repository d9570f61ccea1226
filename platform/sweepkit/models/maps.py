"""Feature maps come with their channels first or last, or as tokens. A head reads the first."""

import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


class ChannelsFirst(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2)


class Resize(nn.Module):
    def __init__(self, image: Sequence[int]) -> None:
        super().__init__()
        self.image = tuple(image)

    def forward(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, self.image, mode="bilinear")


class VectorToMap(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, :, None, None]


class TokensToMap(nn.Module):
    """The last tokens of [B, tokens, channels], as many as a `grid` of rows and columns has."""

    def __init__(self, grid: Sequence[int]) -> None:
        super().__init__()
        self.grid = tuple(grid)

    def forward(self, x: Tensor) -> Tensor:
        return x[:, -math.prod(self.grid) :].unflatten(1, self.grid).permute(0, 3, 1, 2)


def has_channels_last(shape: Sequence[int], image: Sequence[int], declared: bool) -> bool:
    """For a map [B, *shape]. A model declares the order of its last map alone, so another is read
    the other way round where only that gives it the proportions of the image."""

    def fits(rows: int, columns: int) -> bool:
        return abs(rows * image[1] - columns * image[0]) <= 1.5 * max(image)

    first, last = fits(*shape[1:]), fits(*shape[:2])
    return declared if first == last else last


def token_grid(count: int, image: Sequence[int]) -> tuple[int, int] | None:
    """The rows and columns of `count` tokens, of which the first may be a class token."""
    for stride in range(2, min(image) + 1):
        rows, columns = image[0] // stride, image[1] // stride
        if count > 1 and count - rows * columns in (0, 1):
            return rows, columns
    return None
