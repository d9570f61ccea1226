"""A BatchNorm is folded into its convolution only where that changes nothing."""

import pytest
import torch
from torch import nn

from sweepkit.models.backbone import Backbone
from sweepkit.models.frozen import freeze
from sweepkit.system.device import Device

# How a block uses its layers -> how many of its two BatchNorms must remain.
BLOCKS = {
    "plain": (lambda m, x: m.other(m.second(m.norm(m.conv(x)))), 0),
    "output read again": (lambda m, x: m.other(m.second(m.norm(y := m.conv(x)) + y)), 1),
    "output changed in place": (lambda m, x: m.other(m.second(m.norm(m.conv(x).relu_()))), 1),
    "convolution called twice": (lambda m, x: m.other(m.second(m.conv(m.norm(m.conv(x))))), 1),
    "norm called twice": (lambda m, x: m.other(m.second(m.norm(m.norm(m.conv(x))))), 1),
    "two norms of one output": (lambda m, x: m.norm(y := m.conv(x)) + m.other(y), 2),
    "weight read outside": (lambda m, x: m.norm(m.conv(x)) + m.conv.weight.sum(), 2),
    "statistics read outside": (lambda m, x: m.norm(m.conv(x)) * m.norm.eps, 2),
}


class Block(nn.Module):
    def __init__(self, work):
        super().__init__()
        self.work = work
        self.conv, self.second = nn.Conv2d(3, 3, 3, padding=1), nn.Conv2d(3, 3, 1)
        self.norm, self.other = nn.BatchNorm2d(3), nn.BatchNorm2d(3)
        for norm in (self.norm, self.other):
            for values in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
                values.data.uniform_(0.2, 0.6)

    def forward(self, x):
        return self.work(self, x)


@pytest.mark.parametrize("name", BLOCKS)
def test_a_frozen_block_gives_what_the_block_gives(name):
    torch.manual_seed(0)
    work, left = BLOCKS[name]
    block, x = Block(work).eval(), torch.randn(2, 3, 8, 8)
    backbone = Backbone([block], [(3, 8, 8)], [0], name, replayable=False)
    frozen = freeze(backbone, 0, Device(torch.device("cpu"), "fp32"), x[:1])
    torch.testing.assert_close(frozen([x])[0], block(x), atol=1e-4, rtol=1e-4)
    assert sum(isinstance(each, nn.BatchNorm2d) for each in frozen.modules()) == left
