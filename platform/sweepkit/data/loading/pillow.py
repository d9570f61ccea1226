"""Pillow's decoder, on threads or, where those would queue for the interpreter, on processes."""

import io
import shutil
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sweepkit.data.loading.examples import Examples
from sweepkit.portable.images import crop_windows, open_image

# From this many cores and examples on, processes repay their start.
MANY_CORES, MANY_EXAMPLES = 4, 1000
PIECE = 5_000_000  # bytes that a process hands over at a time
SHARED_BYTES = 1e9  # that they need free to do so; a container may have far less


def decoder(examples: Examples) -> Callable[[np.ndarray], Iterable[Tensor]]:
    """Example numbers -> their pixels, in parts. Processes start on first use, and end with it."""
    crops, cores = _Crops(examples), torch.get_num_threads()
    worthwhile = cores >= MANY_CORES and len(examples) >= MANY_EXAMPLES
    if not (worthwhile and sys.platform == "linux"):
        return lambda ids: [crops[ids]]
    pieces: list[np.ndarray] = []
    loader = DataLoader(
        crops,
        batch_size=None,
        sampler=pieces,
        num_workers=cores,
        persistent_workers=True,
        multiprocessing_context="fork",
        generator=torch.Generator(),  # else it draws from the stream that dropout uses
    )

    def decode(ids: np.ndarray) -> Iterable[Tensor]:
        if shutil.disk_usage("/dev/shm").free < SHARED_BYTES:
            return [crops[ids]]
        count = max(cores, len(ids) * 3 * int(np.prod(examples.spec.size)) // PIECE)
        pieces[:] = np.array_split(ids, min(count, len(ids)))
        return loader

    return decode


class _Crops(Dataset):
    def __init__(self, examples: Examples) -> None:
        self.examples = examples

    def __getitem__(self, ids: np.ndarray) -> Tensor:
        examples, (width, height) = self.examples, self.examples.spec.size
        crops = np.empty((len(ids), height, width, 3), dtype=np.uint8)
        owners = examples.owners[ids]

        def fill(owner: int) -> None:
            image = open_image(io.BytesIO(examples.split.image(owner)))
            own = owners == owner
            crops[own] = crop_windows(image, examples.windows[ids[own]], examples.spec.size)

        with ThreadPoolExecutor(threads := torch.get_num_threads()) as pool:
            list((pool.map if threads > 1 else map)(fill, np.unique(owners)))
        return torch.from_numpy(crops)
