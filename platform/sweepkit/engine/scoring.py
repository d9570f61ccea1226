"""Run a network over a split and score it."""

import torch
from torch import nn

from sweepkit.engine.feed import Feed
from sweepkit.portable.spec import Arrays


@torch.no_grad()
def run(network: nn.Module, feed: Feed, limit: int | None = None) -> tuple[Arrays, float]:
    """The decoded outputs of the feed's examples, in input pixels, and their mean loss."""
    network.eval()
    task, decoded, losses, count = feed.task, [], [], 0
    for state, targets in feed.batches(limit=limit):
        with feed.device.autocast():
            outputs = network(*state)
        losses.append(task.loss(outputs, targets) * len(outputs))
        decoded.append(task.decode(outputs))
        count += len(outputs)
    arrays = {
        name: torch.cat([each[name] for each in decoded]).cpu().numpy() for name in decoded[0]
    }
    return arrays, torch.stack(losses).sum().item() / count
