"""timm's MobileNetV3-Large as an ONNX graph, made from its weights.

`shard` needs no other network, and importing PyTorch and timm would take it longer than this graph
takes for some thousands of photos. A test holds it equal to timm's.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# For each of timm's `blocks`: how many, the first one's stride, the activation, and whether it is
# the last at its resolution.
_BLOCKS = (
    (1, 1, "Relu", True),
    (2, 2, "Relu", True),
    (3, 2, "Relu", True),
    (4, 2, "HardSwish", False),
    (2, 1, "HardSwish", True),
    (3, 2, "HardSwish", False),
)


def pooled_stages(weights: Mapping[str, np.ndarray], side: int) -> ModelProto:
    """`pixels` [N, side, side, 3] in uint8 -> the mean of the map at each resolution, [N, 1152]."""
    graph = _Graph(weights)
    x = graph.add("Cast", "pixels", to=TensorProto.FLOAT)
    x = graph.add("Div", graph.add("Sub", x, 255 * _MEAN), 255 * _STD)
    x = graph.add("Transpose", x, perm=[0, 3, 1, 2])
    x, maps = graph.add("HardSwish", graph.convolve(x, "conv_stem", "bn1", stride=2)), []
    for stage, (count, stride, activation, last) in enumerate(_BLOCKS):
        for index in range(count):
            x = _block(graph, x, f"blocks.{stage}.{index}.", 1 if index else stride, activation)
        maps += [x] * last
    maps.append(graph.add("HardSwish", graph.convolve(x, "blocks.6.0.conv", "blocks.6.0.bn1")))
    means = [graph.add("GlobalAveragePool", each) for each in maps]
    features = graph.add("Flatten", graph.add("Concat", *means, axis=1))
    inputs = [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["N", side, side, 3])]
    outputs = [helper.make_tensor_value_info(features, TensorProto.FLOAT, None)]
    whole = helper.make_graph(graph.nodes, "mobilenet", inputs, outputs, graph.constants)
    return helper.make_model_gen_version(whole, opset_imports=[helper.make_opsetid("", 17)])


class _Graph:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = weights
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """The name of the result. An input is such a name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def convolve(self, x: str, name: str, norm: str | None = None, stride: int = 1) -> str:
        """With the BatchNorm that follows it folded in, or else with its own bias."""
        kernel = self.weights[f"{name}.weight"]
        bias = self.weights[f"{norm or name}.bias"]
        if norm:
            spread = np.sqrt(self.weights[f"{norm}.running_var"] + 1e-5)
            scale = self.weights[f"{norm}.weight"] / spread
            kernel = kernel * scale[:, None, None, None]
            bias = bias - self.weights[f"{norm}.running_mean"] * scale
        group, pads = len(kernel) if kernel.shape[1] == 1 else 1, [kernel.shape[2] // 2] * 4
        return self.add("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads, group=group)

    def _constant(self, value: np.ndarray) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value.astype(np.float32), name))
        return name


def _block(graph: _Graph, x: str, at: str, stride: int, activation: str) -> str:
    """An inverted residual. The very first does not widen its input."""
    widens = f"{at}conv_pwl.weight" in graph.weights
    layers = ("conv_pw", "conv_dw", "conv_pwl") if widens else ("conv_dw", "conv_pw")
    y = x
    for number, layer in enumerate(layers[:-1], 1):
        step = stride if layer == "conv_dw" else 1
        y = graph.add(activation, graph.convolve(y, at + layer, f"{at}bn{number}", step))
    if f"{at}se.conv_reduce.weight" in graph.weights:
        gate = graph.convolve(graph.add("GlobalAveragePool", y), f"{at}se.conv_reduce")
        gate = graph.convolve(graph.add("Relu", gate), f"{at}se.conv_expand")
        y = graph.add("Mul", y, graph.add("HardSigmoid", gate, alpha=1 / 6))
    y = graph.convolve(y, at + layers[-1], f"{at}bn{len(layers)}")
    first, last = (graph.weights[f"{at}{layers[end]}.weight"] for end in (0, -1))
    keeps_shape = stride == 1 and (not widens or first.shape[1] == len(last))
    return graph.add("Add", x, y) if keeps_shape else y
