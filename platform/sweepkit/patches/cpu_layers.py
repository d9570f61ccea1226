"""Quicker forms of layers that PyTorch runs badly in bf16 on a CPU. Only the rounding differs.

They save a third of the `airplanes` benchmark.
"""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sweepkit import patches
from sweepkit.system.device import Device

ATTENTION = "timm.layers.attention.Attention"  # by name: a model of our own needs no timm
MOST_CELLS = 64  # of a small output map
LEAST_WEIGHTS = 256 * 128  # at one place of a kernel; with fewer, the extra calls cost more
MOST_TOKENS = 600  # beyond that, whole attention maps would double the memory


def sped_up[M: nn.Module](network: M, device: Device) -> M:
    """The network on its device, with the same weights under the same names."""
    if device.precision == "bf16" and not device.on_gpu and patches.applies("cpu_layers"):
        for module in network.modules():
            if type(module) is nn.Conv2d:
                module.__class__ = _form(module)
            elif _is_timm_attention(module):
                module.register_forward_pre_hook(_choose_attention)
                module.get_submodule("k_norm").register_forward_hook(_centre_keys)
    return device.place(network)


def _is_timm_attention(module: nn.Module) -> bool:
    name = f"{type(module).__module__}.{type(module).__name__}"
    return name == ATTENTION and patches.is_known("timm")


def _choose_attention(module: Any, inputs: tuple[Tensor, ...]) -> None:
    """Two matrix products take a third of the fused kernel's time."""
    module.fused_attn = inputs[0].shape[1] > MOST_TOKENS


def _centre_keys(module: nn.Module, inputs: object, keys: Tensor) -> Tensor:
    """The softmax ignores what all keys share. Without it, the products keep their precision."""
    return keys - keys.detach().mean(-2, keepdim=True)


def _form(layer: nn.Conv2d) -> type[nn.Conv2d]:
    if layer.padding_mode == "zeros" and isinstance(layer.padding, tuple):
        inputs, outputs = layer.in_channels, layer.out_channels
        if layer.groups == inputs == outputs and layer.kernel_size[1] > 3:
            return _WideDepthwise
        if layer.groups == 1 and inputs * outputs >= LEAST_WEIGHTS:
            return _OnSmallMaps
    return nn.Conv2d


class _OnSmallMaps(nn.Conv2d):
    """oneDNN works along a map's rows. It idles on short ones, and multiplies their padding."""

    padding: tuple[int, int]

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.shape[-2] / self.stride[0], x.shape[-1] / self.stride[1]
        if x.ndim != 4 or rows * columns > MOST_CELLS:
            return super().forward(x)
        convolve = self._along_batch if len(x) > 2 * columns else self._conv_forward
        return _OwnGradients.apply(convolve(x, *_detached(self)), x, self.weight, self.bias, self)

    def _along_batch(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """As one volume [1, channels, rows, columns, batch], so that the batch is the row."""
        volume = x.permute(1, 2, 3, 0)[None].contiguous(memory_format=torch.channels_last_3d)
        kernel = weight.permute(0, 2, 3, 1).unsqueeze(3).permute(0, 4, 1, 2, 3)
        steps = (*self.stride, 1), (*self.padding, 0), (*self.dilation, 1)
        return functional.conv3d(volume, kernel, bias, *steps).squeeze(0).permute(3, 0, 1, 2)

    def weight_gradient(self, x: Tensor, gradient: Tensor) -> Tensor:
        """One matrix product for each place of the kernel."""
        inputs, outputs = x.permute(2, 3, 0, 1), gradient.permute(2, 3, 0, 1)
        axes = (self._reach(axis, inputs.shape[axis], outputs.shape[axis]) for axis in (0, 1))
        total = torch.empty_like(self.weight)
        for (i, rows, to_rows), (j, columns, to_columns) in itertools.product(*axes):
            written, read = outputs[to_rows, to_columns], inputs[rows, columns]
            total[:, :, i, j] = written.flatten(0, 2).T @ read.flatten(0, 2)
        return total

    def _reach(self, axis: int, inputs: int, outputs: int) -> list[tuple[int, slice, slice]]:
        """Each place of the kernel along an axis, the cells it reads, and the cells they go to."""
        stride, found = self.stride[axis], []
        for place in range(self.kernel_size[axis]):
            shift = place * self.dilation[axis] - self.padding[axis]
            inside = [cell for cell in range(outputs) if 0 <= shift + cell * stride < inputs]
            first, stop = (inside[0], inside[-1] + 1) if inside else (0, 0)
            read = slice(shift + first * stride, shift + stop * stride, stride)
            found.append((place, read, slice(first, stop)))
        return found


class _WideDepthwise(nn.Conv2d):
    """Past a width of 3, oneDNN has quick kernels for the forward pass, but not all gradients."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 4 or not torch.is_grad_enabled():
            return super().forward(x)
        y = functional.conv2d(x, *_detached(self), 1, self.padding, self.dilation, self.groups)
        y = _OwnGradients.apply(y, x, self.weight, self.bias, self)
        if self.stride == (1, 1):
            return y
        picked = y[:, :, :: self.stride[0], :: self.stride[1]]
        return picked.contiguous(memory_format=torch.channels_last)

    def weight_gradient(self, x: Tensor, gradient: Tensor) -> Tensor:
        """Forward passes over each image, with its own gradient for the kernel."""
        each = [
            functional.conv2d(image, kernel, None, self.dilation, self.padding, 1, self.groups)
            for image, kernel in zip(x.split(1), gradient.unsqueeze(2), strict=True)
        ]
        return torch.cat(each).sum(0, dtype=self.weight.dtype).unsqueeze(1)


def _detached(layer: nn.Conv2d) -> tuple[Tensor, Tensor | None]:
    return layer.weight.detach(), None if layer.bias is None else layer.bias.detach()


class _OwnGradients(torch.autograd.Function):
    """Passes on `y`, which was made with detached parameters, and finds their gradients."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, x: Tensor, weight: Any, bias: Any, layer: nn.Conv2d) -> Tensor:
        ctx.save_for_backward(x)
        ctx.layer = layer
        return y.clone(memory_format=torch.channels_last)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        x, layer = ctx.saved_tensors[0].to(gradient.dtype), ctx.layer
        bias = None if layer.bias is None else gradient.sum((0, 2, 3))
        return gradient, None, layer.weight_gradient(x, gradient), bias, None
