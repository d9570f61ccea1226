"""Run a network over a split."""

import torch
from torch import Tensor, nn

from sweepkit.engine.feed import Feed
from sweepkit.engine.replay import Result, replayed
from sweepkit.portable.spec import Arrays
from sweepkit.task import Tensors


class Scorer:
    def __init__(self, network: nn.Module, feed: Feed) -> None:
        def step(state: list[Tensor], targets: Tensors) -> Result:
            with feed.device.autocast():
                outputs = network(*state)
            return feed.task.loss(outputs, targets), feed.task.decode(outputs)

        self.network, self.feed = network, feed
        self._step = replayed(step, feed.task, feed.device.torch)

    @torch.no_grad()
    def run(self, limit: int | None = None) -> tuple[Arrays, float]:
        """The decoded outputs of the feed's examples, in input pixels, and their mean loss."""
        self.network.eval()
        results = [self._step(*batch) for batch in self.feed.batches(limit=limit)]
        losses, decoded = zip(*results, strict=True)
        arrays = {
            name: torch.cat([each[name] for each in decoded]).cpu().numpy() for name in decoded[0]
        }
        return arrays, self.feed.mean(losses)
