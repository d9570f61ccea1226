"""Cut a network into stages by tracing its outermost code. Its blocks stay whole."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.node import map_aggregate

from sweepkit.models.checks import noise
from sweepkit.models.maps import has_channels_last

LEAST_SHARE = 0.02  # of all weights, for each half of a stage that is split only to make more


class _Tracer(fx.Tracer):
    """While it traces, fx stands in for every module's calls. Other threads' are let through."""

    def __init__(self, whole_functions: Iterable[Callable[..., Any]]) -> None:
        super().__init__(autowrap_functions=tuple(whole_functions))
        self.thread = threading.get_ident()

    def is_leaf_module(self, m: nn.Module, name: str) -> bool:
        return type(m).forward is not nn.Sequential.forward and not hasattr(m, "forward_features")

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self.thread:
            return forward(*args, **kwargs)
        return super().call_module(m, forward, args, kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Any]) -> Any:
        if threading.get_ident() != self.thread:
            return attr_val
        return super().getattr(attr, attr_val, parameter_proxy_cache)


def _leaves(values: Any) -> list[Any]:
    found: list[Any] = []
    map_aggregate(values, found.append)
    return found


def _refill(template: Any, leaves: Iterable[Any]) -> Any:
    """As `map_aggregate`, whose lists cannot be changed, which some blocks do to their input."""
    leaves = iter(leaves)
    if isinstance(template, list | tuple):
        items = [_refill(item, leaves) for item in template]
        return items if isinstance(template, list) else tuple(items)
    if isinstance(template, dict):
        return {key: _refill(item, leaves) for key, item in template.items()}
    return next(leaves)


class _Crossing(nn.Module):
    """The values that cross a cut, as one tensor.

    Those that differ between examples are carried: one as it is, several side by side in a row.
    The rest are the batch size, or the same in every call.
    """

    def __init__(self, one: Sequence[Any], two: Sequence[Any], turns: Callable[..., bool]) -> None:
        """`one` and `two` are the values for batches of that size."""
        super().__init__()
        self.shapes: list[torch.Size] = []
        self.leaves: list[tuple[str, Any]] = []
        for a, b in zip(_leaves(one), _leaves(two), strict=True):
            if not isinstance(a, Tensor):
                self.leaves.append(("same" if a == b else "batch", a))
                if a != b and (a, b) != (1, 2):
                    raise ValueError("a number depends on the batch")
            elif a.is_floating_point() and (a.shape[:1], b.shape[:1]) == ((1,), (2,)):
                self.leaves.append(("carried", len(self.shapes)))
                self.shapes.append(a.shape[1:])
            elif not a.requires_grad and torch.equal(a, b):
                self.leaves.append(("buffer", name := f"value{len(self.leaves)}"))
                self.register_buffer(name, a, persistent=False)
            else:
                raise ValueError("a tensor is shared by the batch, and is not constant")
        self.template = _refill(one, [None] * len(self.leaves))
        first, *others = self.shapes
        self.turned = not others and len(first) == 3 and turns(first)

    def pack(self, values: Sequence[Any]) -> Tensor:
        pairs = zip(self.leaves, _leaves(values), strict=True)
        carried = [value for (kind, _), value in pairs if kind == "carried"]
        if len(carried) > 1:
            return torch.cat([each.flatten(1) for each in carried], dim=1)
        return carried[0].permute(0, 3, 1, 2) if self.turned else carried[0]

    def unpack(self, x: Tensor) -> Sequence[Any]:
        parts = [x.permute(0, 2, 3, 1) if self.turned else x]
        if len(self.shapes) > 1:
            rows = x.split([shape.numel() for shape in self.shapes], dim=1)
            parts = [row.unflatten(1, shape) for row, shape in zip(rows, self.shapes, strict=True)]

        def value(kind: str, known: Any) -> Any:
            if kind == "carried":  # a copy, since a block may work in place
                return parts[known].clone()
            if kind == "buffer":
                return self.get_buffer(known)
            return x.shape[0] if kind == "batch" else known

        return _refill(self.template, [value(*leaf) for leaf in self.leaves])


class _Piece(nn.Module):
    def __init__(self, before: _Crossing, code: fx.GraphModule, after: _Crossing) -> None:
        super().__init__()
        self.before, self.code, self.after = before, code, after

    def forward(self, x: Tensor) -> Tensor:
        return self.after.pack(self.code(*self.before.unpack(x)))


@dataclass
class Trace:
    """A network's outermost calls, in order. A cut at `i` falls before `nodes[i]`."""

    root: nn.Module
    nodes: list[fx.Node]  # from the input to the output
    crossings: dict[int, _Crossing]  # at each place where a cut can be made
    weights: list[list[nn.Parameter]]  # that each node uses

    @classmethod
    def of(
        cls,
        root: nn.Module,
        image: Sequence[int],
        channels_last: bool,
        whole_functions: Iterable[Callable[..., Any]] = (),
    ) -> "Trace":
        """`root` takes [B, 3, *image]. It may fail in any way that its own code can."""
        graph = _Tracer(whole_functions).trace(root)
        nodes = list(graph.nodes)
        trace = cls(root, nodes, {}, [_weights(root, node) for node in nodes])
        every = trace._code(1, len(nodes) - 1, nodes[:-1])
        # With gradients, to see which values depend on weights; but nothing is kept for them.
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(id, torch.tensor):
            runs = [dict(zip(nodes, every(noise(n, 3, *image)), strict=False)) for n in (1, 2)]
        last_use = {id(w): index for index, each in enumerate(trace.weights) for w in each}
        reach = accumulate(
            (max((last_use[id(w)] for w in each), default=0) for each in trace.weights), max
        )
        for place, needed_until in zip(range(1, len(nodes)), reach, strict=False):
            inner = 1 < place < len(nodes) - 1

            def turns(shape: Sequence[int], inner: bool = inner) -> bool:
                return inner and has_channels_last(shape, image, channels_last)

            if needed_until < place:  # two stages cannot share a weight: each has its own copy
                one, two = ([run[node] for node in trace._live(place)] for run in runs)
                try:
                    trace.crossings[place] = _Crossing(one, two, turns)
                except ValueError:
                    continue
        return trace

    def _live(self, place: int) -> list[fx.Node]:
        later = set(self.nodes[place:])
        return [node for node in self.nodes[:place] if not later.isdisjoint(node.users)]

    def _code(self, start: int, stop: int, results: Sequence[fx.Node]) -> fx.GraphModule:
        graph = fx.Graph()
        copies = {node: graph.placeholder(f"given_{node.name}") for node in self._live(start)}
        for node in self.nodes[start:stop]:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[node] for node in results])
        return fx.GraphModule(self.root, graph)

    def after(self, module: str) -> int | None:
        """The place after the last call of a module, of its parts, or of a block that holds it."""
        name = f"{module}."
        calls = [
            index + 1
            for index, node in enumerate(self.nodes)
            if node.op == "call_module"
            and (f"{node.target}.".startswith(name) or name.startswith(f"{node.target}."))
        ]
        return max(calls, default=None)

    def split(self, wanted: Iterable[int], count: int) -> list[nn.Module]:
        """Up to `count` stages: cut near the last `wanted` places, then halve the largest."""
        total = [0, *accumulate(sum(w.numel() for w in each) for each in self.weights)]
        # A cut comes as late as it can, so that an activation stays with the layer before it.
        latest = {total[place]: place for place in sorted(self.crossings)}
        places = [place for weight, place in latest.items() if 0 < weight < total[-1]]
        cuts = {min((p for p in places if p >= want), default=0) for want in wanted} - {0}
        ends = [1, *sorted(cuts)[1 - count :], len(self.nodes) - 1]
        while len(ends) <= count:
            halves = [
                (min(total[place] - total[start], total[stop] - total[place]), place)
                for start, stop in pairwise(ends)
                for place in places
            ]
            smaller, place = max(halves, default=(0, 0))
            if smaller < LEAST_SHARE * total[-1]:
                break
            ends = sorted([*ends, place])
        return [
            _Piece(self.crossings[a], self._code(a, b, self._live(b)), self.crossings[b])
            for a, b in pairwise(ends)
        ]


def _weights(root: nn.Module, node: fx.Node) -> list[nn.Parameter]:
    if node.op not in ("call_module", "get_attr"):
        return []
    found: Any = reduce(getattr, str(node.target).split("."), root)
    if isinstance(found, nn.Module):
        return list(found.parameters())
    return [found] if isinstance(found, nn.Parameter) else []
