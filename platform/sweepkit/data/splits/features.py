"""A frozen network's features of each photo, computed once for as long as its content lasts."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

import numpy as np
from PIL import Image

from sweepkit.data.formats.entry import Blob
from sweepkit.portable.images import as_seen, decode
from sweepkit.system import storage
from sweepkit.system.console import tracked

_BATCH = 32
_CHUNK = 1024  # photos to a file, and so the most that an interruption loses


class Embed(Protocol):
    """Pixels [N, side, side, 3] -> features [N, D]. It is called only if it is `available`."""

    name: str
    side: int

    @property
    def available(self) -> bool: ...

    def __call__(self, pixels: np.ndarray) -> np.ndarray: ...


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
    starts = range(0, len(new), _CHUNK)
    for start in tracked(starts, f"Comparing {len(new):,} images", len(starts)):
        marks = new[start : start + _CHUNK]
        features = _computed([wanted[mark] for mark in marks], embed)
        path = folder / f"{storage.digest(marks)}.npz"
        with storage.replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, fingerprints=marks, features=features)
        rows.update(zip(marks, features, strict=True))
    return np.stack([rows[mark] for mark, _ in images])


def _computed(blobs: Sequence[Blob], embed: Embed) -> np.ndarray:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pixels = np.stack(list(pool.map(partial(_pixels, embed.side), blobs)))
    batches = [embed(pixels[at : at + _BATCH]) for at in range(0, len(pixels), _BATCH)]
    return np.concatenate(batches).astype(np.float16)


def _pixels(side: int, blob: Blob) -> np.ndarray:
    image = as_seen(decode(io.BytesIO(blob.read()), side=side))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=2))
