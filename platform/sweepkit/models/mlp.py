"""Dense layers for the rows of a table, trained from scratch."""

from itertools import pairwise

from sweepkit.model import Layout, Model


class MLP(Model):
    inputs = "table"
    reads = ("channels", "batch_norm")

    @property
    def stage_count(self) -> int:
        return len(self.config.channels)

    def build(self, shape: tuple[int, ...], load: bool) -> Layout:
        from torch import nn

        stages: list[list[nn.Module]] = []
        for before, after in pairwise([shape[0], *self.config.channels]):
            norm = [nn.BatchNorm1d(after)] * self.config.batch_norm
            stages.append([nn.Linear(before, after), *norm, nn.ReLU()])
        return Layout(stages, replayable=True)
