"""Sets in which several photos show one thing, without being copies of each other."""

import numpy as np
from PIL import Image

from sweepkit.config.schema import DataConfig
from sweepkit.data.shards.build import ensure_shards
from tests.data.formats.files import put


def pattern(*seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(0, 1, (8, 8, 3))


def put_shot(path, *parts: np.ndarray) -> None:
    """A photo that is the sum of some patterns."""
    cells = (128 + 25 * sum(parts)).clip(0, 255).astype(np.uint8)
    put(path, Image.fromarray(cells).resize((32, 32), Image.Resampling.NEAREST))


def put_things(root, name, things=30, shots=4, likeness=1.0, shared=False) -> dict[str, object]:
    """Two classes. Returns the thing in each file. With `shared`, both show the same things."""
    shown: dict[str, object] = {}
    for label in range(2):
        for thing in range(things):
            identity = thing if shared else label * things + thing
            for shot in range(shots):
                file = f"{'ab'[label]}/{name(identity, shot)}.png"
                own = pattern(2, label, thing, shot)
                put_shot(root / file, pattern(0, label), likeness * pattern(1, identity), own)
                shown[file] = identity
    return shown


class Pixels:
    """An embedder that needs no weights: the features are the pixels."""

    name, side = "pixels", 8

    def __init__(self, available: bool = True) -> None:
        self.available, self._batches = available, []

    @property
    def count(self) -> int:
        return sum(self._batches)

    def network(self):
        return self

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        self._batches.append(len(pixels))
        return pixels.reshape(len(pixels), -1)


def shard_with(embed, source, labels="classes", **settings):
    return ensure_shards(DataConfig(source=str(source), **settings), labels, embed=embed)


def group_by_file(shards) -> dict[str, str]:
    return {each.file: each.group for split in shards.splits.values() for each in split.samples}
