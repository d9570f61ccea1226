"""Find copies of an image: re-encoded, resized, brightened, mirrored, or the next video frame.

Two images are near when no cell of their thumbnails differs by much. Judging by the worst cell
rather than the average tells a copy, which differs a little everywhere, from a fixed camera's next
visitor, who differs a lot in one place. A k-d tree over coarser thumbnails proposes the pairs.
"""

from collections.abc import Sequence

import numpy as np

from .images import THUMBNAIL

NEAR = 0.6  # the largest difference in a cell, in standard deviations of the picture
COPY = 0.25  # below this it is the same photo, rather than a similar one
_NEIGHBOURS = 8
_BLOCK = 4096

Pair = tuple[float, int, int]  # distance, and two positions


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
            # Sums of integers are exact, so every machine finds the same pairs.
            mean = block.mean(1)
            variance = np.einsum("ij,ij->i", block, block) / block.shape[1] - mean**2
            # The floor keeps a blank picture's noise from being stretched into structure.
            spread = np.sqrt(variance.clip(0)) + 8
            cells = block.reshape(-1, 4, THUMBNAIL // 4, 4, THUMBNAIL // 4 * 3).sum(2).mean(3)
            cells /= THUMBNAIL // 4
            self.coarse[rows] = (cells - mean[:, None, None]) / spread[:, None, None]
            self.mean[rows], self.spread[rows] = mean, spread

    def pairs(self, queries: Sequence[int], among: Sequence[int]) -> list[Pair]:
        """Near pairs of one of `queries` and one of `among`: a few of the nearest for each."""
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
            ours, theirs = ours[ours != theirs], theirs[ours != theirs]
            for start in range(0, len(ours), _BLOCK):
                a, b = ours[start : start + _BLOCK], theirs[start : start + _BLOCK]
                difference = self._levelled(a)[:, :, ::step] - self._levelled(b)
                distance = np.abs(difference).reshape(len(a), -1).max(1)
                kept = (distance <= NEAR) & (np.abs(self.mean[a] - self.mean[b]) <= self.spread[a])
                found += zip(*(each[kept].tolist() for each in (distance, a, b)), strict=True)
        return found

    def _levelled(self, rows: np.ndarray) -> np.ndarray:
        shape = (-1, 1, 1, 1)
        return (self.pixels[rows] - self.mean[rows].reshape(shape)) / self.spread[rows].reshape(
            shape
        )
