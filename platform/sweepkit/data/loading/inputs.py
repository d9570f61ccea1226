"""The network's inputs for any examples, in any order, straight from the shards."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from sweepkit.data.loading import pillow
from sweepkit.data.loading.examples import Examples
from sweepkit.portable.tables import encode
from sweepkit.system.startup import preload

PIXELS_AT_ONCE = 100_000_000  # full-size images that DALI holds while it works


def has_dali() -> bool:
    return bool(find_spec("nvidia") and find_spec("nvidia.dali"))


def decoder_for(examples: Examples) -> str:
    """DALI decodes an image once per window, so Pillow takes those that have many."""
    if examples.spec.columns:
        return "table"
    many_windows = len(examples) > 2 * len(examples.split.samples)
    return "dali" if has_dali() and not many_windows else "pillow"


def reader(
    examples: Examples, decoder: str, device: torch.device
) -> Callable[[np.ndarray], Tensor]:
    """Example numbers [k] -> uint8 [k, height, width, 3], or for a table float32 [k, features]."""

    def rows(ids: np.ndarray) -> Iterator[Tensor]:
        cells = [examples.split.samples[owner].row for owner in examples.owners[ids]]
        yield torch.from_numpy(encode(examples.spec.columns, cells))

    parts: Callable[[np.ndarray], Iterable[Tensor]] = rows
    if decoder == "dali":
        parts = partial(_with_dali, examples, device)
    elif decoder == "pillow":
        parts = pillow.decoder(examples)
    return lambda ids: torch.cat([part.to(device) for part in parts(ids)])


def _with_dali(examples: Examples, device: torch.device, ids: np.ndarray) -> Iterator[Tensor]:
    preload("nvidia.dali")
    from sweepkit.data.loading import dali

    split = examples.split
    largest = max(split.samples[i].width * split.samples[i].height for i in examples.owners[ids])
    step = min(dali.BATCH, max(1, PIXELS_AT_ONCE // largest))
    for start in range(0, len(ids), step):
        batch = ids[start : start + step]
        encoded = [split.image(owner) for owner in examples.owners[batch]]
        yield dali.decode(encoded, examples.windows[batch], examples.spec.size, device)
