"""Steps as CUDA graphs: one launch in place of hundreds, each of which may outlast its kernel."""

from collections import Counter
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from sweepkit.startup import without_gc
from sweepkit.task import Task, Tensors

# A batch's inputs and targets -> its loss and its decoded outputs.
Step = Callable[[list[Tensor], Tensors], tuple[Tensor, Tensors]]
PLAIN_CALLS = 3  # with a shape before it is captured, which takes about as long as they do

# Graphs run in turn and keep nothing between runs, so they all use the memory of the latest.
_latest: list[torch.cuda.CUDAGraph] = []


def replayed(step: Step, task: Task, device: torch.device) -> Step:
    """A function equal to `step`. Only a task's own word counts: a subclass may do anything."""
    if device.type != "cuda" or not vars(type(task)).get("replayable"):
        return step
    graphs: dict[tuple[torch.Size, ...], Step] = {}
    calls: Counter[tuple[torch.Size, ...]] = Counter()

    def run(inputs: list[Tensor], targets: Tensors) -> tuple[Tensor, Tensors]:
        shapes = tuple(each.shape for each in inputs)
        calls[shapes] += 1
        if calls[shapes] == PLAIN_CALLS + 1 and _has_room():
            graphs[shapes] = _capture(step, inputs, targets)
        return graphs.get(shapes, step)(inputs, targets)

    return run


def release() -> None:
    """Let the graphs' memory go with the last step that uses it."""
    _latest.clear()


def _has_room() -> bool:
    """Graphs hold a step's memory a second time. A step too large for that has slow kernels."""
    needed = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    return needed < torch.cuda.mem_get_info()[0] / 2


@cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _capture(step: Step, inputs: list[Tensor], targets: Tensors) -> Step:
    """Capturing runs no kernel, so it leaves the weights as they are."""
    inputs = [each.clone() for each in inputs]
    targets = {name: value.clone() for name, value in targets.items()}
    slots, graph = [*inputs, *targets.values()], torch.cuda.CUDAGraph()
    # Not `torch.cuda.graph`, which first hands all cached memory back to the driver. A collection
    # could destroy an old graph, and that spoils a capture.
    with without_gc(), torch.cuda.stream(_stream()):
        graph.capture_begin(_latest[0].pool() if _latest else None, "thread_local")
        try:
            loss, decoded = step(inputs, targets)
        finally:
            graph.capture_end()
    _latest[:] = [graph]

    def replay(inputs: list[Tensor], targets: Tensors) -> tuple[Tensor, Tensors]:
        torch._foreach_copy_(slots, [*inputs, *targets.values()])
        graph.replay()
        return loss.clone(), {name: value.clone() for name, value in decoded.items()}

    return replay
