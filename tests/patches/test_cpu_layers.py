import copy

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from timm.layers import Attention
from torch import nn

from sweepkit.patches import cpu_layers
from sweepkit.system.device import Device

BF16 = Device(torch.device("cpu"), "bf16")


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def passes(layer, x):
    """The output, and the gradients of the input and of each parameter."""
    x = x.clone().requires_grad_()
    y = layer(x).relu_()  # in place, as in VGG
    return y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.booleans(), st.sampled_from([1, 3, 17]), pairs(1, 8), pairs(1, 5), pairs(1, 3), pairs(0, 3),
    pairs(1, 2), st.booleans(),
)  # fmt: skip
def test_convolutions_add_up_the_same_products(
    depthwise, batch, size, kernel, stride, padding, dilation, bias
):
    kernel = (kernel[0], 4 + kernel[1] % 2) if depthwise else kernel
    axes = zip(size, kernel, padding, dilation, strict=True)
    assume(all(side + 2 * pad > step * (reach - 1) for side, reach, pad, step in axes))
    torch.manual_seed(0)
    plain = nn.Conv2d(
        4, 4 if depthwise else 6, kernel, stride, padding, dilation, 1 + 3 * depthwise, bias
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_layers, "LEAST_WEIGHTS", 1)
        quick = cpu_layers.sped_up(copy.deepcopy(plain), BF16)
    assert type(quick) is not nn.Conv2d
    x = torch.randn(batch, 4, *size, dtype=torch.float64)  # where rounding hides no mistake
    torch.testing.assert_close(passes(quick.double(), x), passes(plain.double(), x))


def attention():
    torch.manual_seed(0)
    layer = Attention(64, 2, qkv_bias=True)
    nn.init.normal_(layer.qkv.bias[:128], std=4)  # as in DINOv2, keys have much in common
    nn.init.zeros_(layer.proj.bias)
    return layer


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv2d(256, 128, 3, padding=1), (16, 256, 4, 4)),
        (lambda: nn.Conv2d(256, 128, 3, 2, 1, bias=False), (2, 256, 14, 14)),
        (lambda: nn.Conv2d(32, 32, 7, padding=3, groups=32), (8, 32, 14, 14)),
        (attention, (2, 50, 64)),
    ],
)
def test_they_round_about_as_much_as_the_usual_layers(make, shape):
    torch.manual_seed(0)
    plain, x = make(), torch.randn(shape)
    quick = cpu_layers.sped_up(copy.deepcopy(plain), BF16)
    assert quick.state_dict().keys() == plain.state_dict().keys()
    exact = passes(plain, x)
    with BF16.autocast():
        results = zip(exact, passes(plain, x), passes(quick, x), strict=True)
    for right, usual, own in results:
        assert (own - right).norm() < 1.5 * (usual - right).norm()


def test_attention_is_fused_only_for_many_tokens():
    layer = cpu_layers.sped_up(attention(), BF16)
    for tokens, fused in ((257, False), (1370, True)):
        layer(torch.zeros(1, tokens, 64))
        assert layer.fused_attn is fused
