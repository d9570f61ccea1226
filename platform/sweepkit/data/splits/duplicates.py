"""Find copies of an image: re-encoded, resized, brightened, mirrored, or the next video frame.

Two images are near when no cell of their thumbnails differs by much. Judging by the worst cell
rather than the average tells a copy, which differs a little everywhere, from a fixed camera's next
visitor, who differs a lot in one place. Images that agree only on average, and in grey, are
similar: a slight crop or a grey copy, but also that visitor. A k-d tree proposes the pairs.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from sweepkit.data.shards.images import THUMBNAIL

# Distances are in standard deviations of the picture. Unrelated photos lie beyond 1.2 in their
# worst cell and 0.5 on average; re-encoded and resized ones within 0.8 in their worst cell.
COPY = 0.25  # the same photo
NEAR = 0.8
_SIMILAR = 0.4
_GREY = np.array([77, 150, 29], np.float32) / 256
_NEIGHBOURS = 8
_BLOCK = 512

type Pair = tuple[float, int, int]  # a distance, above NEAR if merely similar, and two positions


class Thumbnails:
    def __init__(self, thumbnails: Sequence[bytes]) -> None:
        self.keys = thumbnails
        pixels = np.frombuffer(b"".join(thumbnails), np.uint8)
        self.pixels = pixels.reshape(-1, THUMBNAIL, THUMBNAIL, 3)
        self.mean, self.spread = np.empty((2, len(thumbnails)), np.float32)
        self.coarse = np.empty((len(thumbnails), 4, 4))
        for start in range(0, len(thumbnails), _BLOCK):
            rows = slice(start, start + _BLOCK)
            block = self.pixels[rows].reshape(-1, THUMBNAIL**2 * 3).astype(np.float64)
            mean = block.mean(1)
            variance = np.einsum("ij,ij->i", block, block) / block.shape[1] - mean**2
            # The floor keeps a blank picture's noise from being stretched into structure.
            spread = np.sqrt(variance.clip(0)) + 8
            side = THUMBNAIL // 4
            grey = (block.reshape(-1, 3) @ _GREY).reshape(-1, 4, side, 4, side)
            cells = grey.sum((2, 4)) / side**2
            cells -= cells.mean((1, 2), keepdims=True)
            self.coarse[rows] = cells / (cells.std((1, 2), keepdims=True) + 16)
            self.mean[rows], self.spread[rows] = mean, spread

    def pairs(self, queries: Sequence[int], among: Sequence[int]) -> list[Pair]:
        """Similar pairs of one of `queries` and one of `among`: a few of the nearest for each."""
        from scipy.spatial import KDTree

        first = {self.keys[index]: index for index in reversed(among)}
        twins = {index: first.get(self.keys[index], index) for index in queries}
        found = [(0.0, index, twin) for index, twin in twins.items() if twin != index]
        asked = np.array([index for index, twin in twins.items() if twin == index], dtype=int)
        known = np.array(sorted(first.values()), dtype=int)
        if not len(asked) or not len(known):
            return found
        tree = KDTree(self.coarse[known].reshape(-1, 16), leafsize=32)
        for step in (1, -1):  # as they are, and mirrored
            wanted = self.coarse[asked][:, :, ::step].reshape(-1, 16)
            # An approximate search stays linear where thousands of frames are all alike.
            _, near = tree.query(wanted, _NEIGHBOURS, eps=3, distance_upper_bound=NEAR, workers=-1)
            rows, columns = np.nonzero(near < len(known))
            ours, theirs = asked[rows], known[near[rows, columns]]
            alike = np.abs(self.mean[ours] - self.mean[theirs]) <= self.spread[ours]
            pairs = np.stack([ours, theirs])[:, alike & (ours != theirs)]
            blocks = [pairs[:, at : at + _BLOCK] for at in range(0, pairs.shape[1], _BLOCK)]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                distances = pool.map(partial(self._distance, step), blocks)
            for distance, block in zip(distances, blocks, strict=True):
                kept = np.isfinite(distance)
                found += zip(distance[kept].tolist(), *block[:, kept].tolist(), strict=True)
        return found

    def _distance(self, step: int, pairs: np.ndarray) -> np.ndarray:
        ours, theirs = pairs
        first, second = self._levelled(ours, step), self._levelled(theirs, 1)
        worst = np.abs(first - second).max(1)
        greys = [(each.reshape(-1, 3) @ _GREY).reshape(len(ours), -1) for each in (first, second)]
        greys = [(g - g.mean(1, keepdims=True)) / (g.std(1, keepdims=True) + 0.1) for g in greys]
        average = np.sqrt(np.square(greys[0] - greys[1]).mean(1))
        similar = np.where(average <= _SIMILAR, NEAR + 1 + average, np.inf)
        return np.where(worst <= NEAR, worst, similar).round(4)

    def _levelled(self, rows: np.ndarray, step: int) -> np.ndarray:
        # Whole pixels as items and flat rows: NumPy is slow along an axis of three.
        pixels = np.ascontiguousarray(self.pixels.view("V3")[rows][:, :, ::step])
        values = pixels.view(np.uint8).reshape(len(rows), -1).astype(np.float32)
        values -= self.mean[rows, None]
        values /= self.spread[rows, None]
        return values
