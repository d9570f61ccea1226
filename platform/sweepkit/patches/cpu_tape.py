"""Small work on a CPU as a list of kernel calls: no modules, autograd, views or allocation.

It saves a quarter of the `colors` benchmark.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tag, Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

MOST_BYTES = 4_000_000  # of all intermediate results; beyond that, the kernels take the time
# The commonest calls, in a form whose arguments are read a microsecond sooner.
DIRECT = {"mm.default": torch.mm, "addmm.default": torch.addmm, "sum.dim_IntList": torch.sum}
READS_VALUES = {Tag.data_dependent_output, Tag.dynamic_output_shape}


def record[T](work: Callable[[], T]) -> tuple[T, Callable[[], None] | None]:
    """Do `work`. With its result comes a function that does it again on the same tensors.

    There is none if the work is large, or if its course depends on the values.
    """
    with _Recorder() as recorder:
        result = work()
    if (calls := recorder.calls) is None:
        return result, None

    def play() -> None:
        with torch.inference_mode():
            for call in calls:
                call()

    return result, play


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], Any]] | None = []
        self.bytes = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        # `lift_fresh` brings in a value from Python, which the next step may not share.
        if READS_VALUES.intersection(op.tags) or op is torch.ops.aten.lift_fresh.default:
            self.calls = None
        # The tensors stay where they are, so a view of one holds for every replay.
        views = (
            op.is_view or Tag.inplace_view in op.tags or op is torch.ops.aten._unsafe_view.default
        )
        if self.calls is None or views or op.namespace == "profiler":
            return result
        # Aliases, because later calls may reshape these tensors in place.
        args, kwargs, made = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result))
        if op._schema.is_mutable:
            self.calls.append(partial(op._op, *args, **kwargs))
            return result
        outputs = tree_leaves(made)
        twin, names = _writing_twin(op)
        if len(names) == len(outputs) and all(each is not None for each in outputs):
            self.calls.append(
                partial(twin, *args, **kwargs, **dict(zip(names, outputs, strict=True)))
            )
        else:
            self.calls.append(partial(_copy, partial(op._op, *args, **kwargs), outputs))
        self.bytes += sum(each.nbytes for each in outputs if each is not None)
        if self.bytes > MOST_BYTES:
            self.calls = None
        return result


@cache
def _writing_twin(op: Any) -> tuple[Any, list[str]]:
    """The overload of `op` that writes into given tensors, and their arguments' names."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    for name in op.overloadpacket.overloads():
        twin = getattr(op.overloadpacket, name)
        outs = [each for each in twin._schema.arguments if each.is_out]
        if outs and inputs(twin) == inputs(op) and all(str(a.type) == "Tensor" for a in outs):
            return DIRECT.get(op.__name__, twin._op), [each.name for each in outs]
    return None, []


def _copy(call: Callable[[], Any], outputs: list[Tensor | None]) -> None:
    made = call()
    for output, value in zip(outputs, [made] if isinstance(made, Tensor) else made, strict=True):
        if output is not None:
            output.copy_(value)
