"""A small convolutional network, trained from scratch."""

from collections.abc import Sequence
from itertools import pairwise

from sweepkit.errors import InputError
from sweepkit.model import Layout, Model


class CNN(Model):
    reads = ("channels", "batch_norm")

    @property
    def stage_count(self) -> int:
        return len(self.config.channels)

    def check(self, size: Sequence[int]) -> None:
        if min(size) < 2**self.stage_count:
            raise InputError(
                f"data.size={min(size)}: each of cnn's {self.stage_count} stages halves the input, "
                f"so it needs at least {2**self.stage_count}."
            )

    def build(self, shape: tuple[int, ...], load: bool) -> Layout:
        from torch import nn

        stages: list[list[nn.Module]] = []
        for before, after in pairwise([shape[0], *self.config.channels]):
            norm = [nn.BatchNorm2d(after)] * self.config.batch_norm
            convolution = nn.Conv2d(before, after, 3, padding=1, bias=not norm)
            # Pooling before ReLU gives the same values for a quarter of the work.
            stages.append([convolution, *norm, nn.MaxPool2d(2), nn.ReLU()])
        return Layout(stages, replayable=True)
