"""Pillow's decoder, on threads or, where those would queue for the interpreter, on processes."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sweepkit.data.loading.crops import decode_crops
from sweepkit.data.loading.examples import Examples

# From this many cores and examples on, processes repay their start.
MANY_CORES, MANY_EXAMPLES = 4, 1000
MOST_IMAGES = 16  # in one piece of work
IDLE_SECONDS = 10  # after which a process leaves its memory to training


def decoder(examples: Examples) -> Callable[[np.ndarray], Iterable[Tensor]]:
    """Example numbers -> their pixels. Its threads or processes end with it."""
    cores = torch.get_num_threads()
    pool: Executor = ThreadPoolExecutor(cores)
    if cores >= MANY_CORES and len(examples) >= MANY_EXAMPLES:
        from sweepkit.system.pool import process_pool

        pool = process_pool(cores, IDLE_SECONDS)

    def decode(ids: np.ndarray) -> Iterable[Tensor]:
        # By image, so that each is decoded once for all its windows.
        order = np.argsort(examples.owners[ids], kind="stable")
        owners, starts = np.unique(examples.owners[ids[order]], return_index=True)
        windows = np.split(examples.windows[ids[order]], starts[1:])
        images = zip(map(examples.split.image, owners), windows, strict=True)
        size = min(MOST_IMAGES, -(-len(owners) // cores))
        work = partial(decode_crops, size=examples.spec.size)
        crops, done = np.empty((len(ids), *examples.spec.size[::-1], 3), np.uint8), 0
        for part in (pool.map if cores > 1 else map)(work, itertools.batched(images, size)):
            crops[order[done : done + len(part)]] = part
            done += len(part)
        return [torch.from_numpy(crops)]

    return decode
