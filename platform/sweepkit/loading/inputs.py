"""The network's inputs for any examples, in any order, straight from the shards."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from sweepkit.loading.examples import Examples
from sweepkit.portable.images import cut, open_image
from sweepkit.portable.tables import encode
from sweepkit.startup import preload

PIXELS_AT_ONCE = 100_000_000  # full-size images that DALI holds while it works


def has_dali() -> bool:
    return bool(find_spec("nvidia") and find_spec("nvidia.dali"))


def decoder_for(examples: Examples) -> str:
    """DALI decodes an image once per window, so Pillow takes those that have many."""
    if examples.spec.columns:
        return "table"
    many_windows = len(examples) > 2 * len(examples.split.samples)
    return "dali" if has_dali() and not many_windows else "pillow"


def read(examples: Examples, ids: np.ndarray, decoder: str, device: torch.device) -> Tensor:
    """uint8 [k, height, width, 3] for images; float32 [k, features] for a table."""
    if decoder == "dali":
        return torch.cat(list(_with_dali(examples, ids, device)))
    if decoder == "pillow":
        return torch.from_numpy(_with_pillow(examples, ids)).to(device)
    rows = [examples.split.samples[owner].row for owner in examples.owners[ids]]
    return torch.from_numpy(encode(examples.spec.columns, rows)).to(device)


def _with_dali(examples: Examples, ids: np.ndarray, device: torch.device) -> Iterator[Tensor]:
    preload("nvidia.dali")
    from sweepkit.loading import dali

    split = examples.split
    largest = max(split.samples[i].width * split.samples[i].height for i in examples.owners[ids])
    step = min(dali.BATCH, max(1, PIXELS_AT_ONCE // largest))
    for start in range(0, len(ids), step):
        batch = ids[start : start + step]
        encoded = [split.image(owner) for owner in examples.owners[batch]]
        yield dali.decode(encoded, examples.windows[batch], examples.spec.size, device)


def _with_pillow(examples: Examples, ids: np.ndarray) -> np.ndarray:
    width, height = examples.spec.size
    crops = np.empty((len(ids), height, width, 3), dtype=np.uint8)
    owners = examples.owners[ids]

    def fill(owner: int) -> None:
        image = open_image(io.BytesIO(examples.split.image(owner)))
        own = owners == owner
        crops[own] = cut(image, examples.windows[ids[own]], examples.spec.size)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(fill, np.unique(owners)))
    return crops
