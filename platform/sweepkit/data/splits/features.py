"""A frozen network's features of each photo, computed once for as long as its content lasts."""

import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Protocol

import numpy as np
from PIL import Image

from sweepkit.data.formats.entry import Blob
from sweepkit.portable.images import as_seen, decode
from sweepkit.system import storage
from sweepkit.system.console import tracked

_BATCH = 8
_CHUNK = 1024  # photos to a file, and so the most that an interruption loses

# Pixels [N, side, side, 3] -> features [N, D]. Several threads call it at once.
type Network = Callable[[np.ndarray], np.ndarray]


class Embed(Protocol):
    """What supplies the frozen network, if its weights are `available`."""

    name: str
    side: int

    @property
    def available(self) -> bool: ...

    def network(self) -> Network: ...


def features_of(images: Sequence[tuple[str, Blob]], embed: Embed) -> np.ndarray:
    """[N, D] in float16, stored or new, for each fingerprint and the bytes that it stands for."""
    folder = storage.folder("shards", "features", embed.name)
    wanted = dict(images)
    rows: dict[str, np.ndarray] = {}
    for path in sorted(folder.glob("*.npz")):
        try:
            with np.load(path) as stored:
                if not wanted.keys().isdisjoint(marks := stored["fingerprints"].tolist()):
                    rows.update(zip(marks, stored["features"], strict=True))
        except Exception:  # a damaged file may fail in zipfile or in NumPy
            path.unlink(missing_ok=True)
    new = [mark for mark in wanted if mark not in rows]
    starts, network = range(0, len(new), _CHUNK), cache(embed.network)
    for start in tracked(starts, f"Comparing {len(new):,} images", len(starts)):
        marks = new[start : start + _CHUNK]
        features = _computed([wanted[mark] for mark in marks], network(), embed.side)
        path = folder / f"{storage.digest(marks)}.npz"
        with storage.replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, fingerprints=marks, features=features)
        rows.update(zip(marks, features, strict=True))
    return np.stack([rows[mark] for mark, _ in images])


def _computed(blobs: Sequence[Blob], network: Network, side: int) -> np.ndarray:
    def batch(start: int) -> np.ndarray:
        return network(np.stack([_pixels(blob, side) for blob in blobs[start : start + _BATCH]]))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate(list(pool.map(batch, range(0, len(blobs), _BATCH)))).astype(
            np.float16
        )


def _pixels(blob: Blob, side: int) -> np.ndarray:
    image = as_seen(decode(io.BytesIO(blob.read()), side=side))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=2))
