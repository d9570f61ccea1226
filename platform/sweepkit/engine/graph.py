"""Work on a GPU as a CUDA graph: one launch in place of hundreds."""

from collections.abc import Callable
from functools import cache

import torch

from sweepkit.system.startup import without_gc

# Graphs run in turn and keep nothing between runs, so they all use the memory of the latest.
_latest: list[torch.cuda.CUDAGraph] = []


def record[T](work: Callable[[], T]) -> tuple[T, Callable[[], None] | None]:
    """Do `work`. With its result comes a function that does it again on the same tensors.

    There is none if memory is short: a graph holds its own copy of all that the work needs.
    """
    needed = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    if needed > torch.cuda.mem_get_info()[0] / 2:
        return work(), None
    graph = torch.cuda.CUDAGraph()
    # Not `torch.cuda.graph`, which first hands all cached memory back to the driver. A collection
    # could destroy an old graph, and that spoils a capture.
    with without_gc(), torch.cuda.stream(_stream()):
        pool = _latest[0].pool() if _latest else None
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
        try:
            result = work()
        finally:
            graph.capture_end()
    _latest[:] = [graph]
    graph.replay()  # capturing runs nothing
    return result, graph.replay


def release() -> None:
    """Let the graphs' memory go with the last graph that is in use."""
    _latest.clear()


@cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()
