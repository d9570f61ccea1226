"""Run a network over a split."""

import torch
from torch import Tensor

from sweepkit.engine.loader import Loader
from sweepkit.engine.replay import Result, replayed
from sweepkit.models.backbone import Network
from sweepkit.portable.spec import Arrays
from sweepkit.task import Tensors


class Scorer:
    def __init__(self, network: Network, loader: Loader) -> None:
        def step(state: list[Tensor], targets: Tensors) -> Result:
            with loader.device.autocast():
                outputs = network(*state)
            return loader.task.loss(outputs, targets), loader.task.decode(outputs)

        self.network, self.loader = network, loader
        place = loader.device.torch
        self._step = replayed(step, loader.task, place) if network.replayable else step

    @torch.no_grad()
    def run(self, limit: int | None = None) -> tuple[Arrays, float]:
        """The decoded outputs of the loader's examples, in input pixels, and their mean loss."""
        self.network.eval()
        results = [self._step(*batch) for batch in self.loader.batches(limit=limit)]
        losses, decoded = zip(*results, strict=True)
        arrays = {
            name: torch.cat([each[name] for each in decoded]).cpu().numpy() for name in decoded[0]
        }
        return arrays, self.loader.mean(losses)
