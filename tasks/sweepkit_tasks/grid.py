"""Positions on the grid of a head that predicts at every cell."""

from collections.abc import Sequence

from sweepkit_tasks.lazy import Tensor, torch


def cell_centres(grid: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The x [columns] and y [rows] of the cells of `grid` [..., rows, columns], in input pixels."""
    rows, columns = grid.shape[-2:]
    return (
        (torch.arange(columns, device=grid.device) + 0.5) * (size[0] / columns),
        (torch.arange(rows, device=grid.device) + 0.5) * (size[1] / rows),
    )


def bell(cells: Tensor, centres: Tensor, spreads: "Tensor | float") -> Tensor:
    """Gaussians [..., len(cells)] along one axis, each scaled so that its nearest cell has 1."""
    distances = (cells - centres[..., None]).square()
    variances = spreads**2 if isinstance(spreads, float) else spreads[..., None].square()
    # Far tails would be denormal numbers, which a CPU handles a hundred times more slowly.
    return ((distances.amin(-1, keepdim=True) - distances) / (2 * variances)).clamp(min=-20).exp()
