"""Coordinates between an image and the windows cut from it, and overlap between boxes."""

import math
from collections.abc import Sequence

import numpy as np

from .spec import Arrays

# Arrays under these names hold (x, y) pairs, and follow the pixels wherever they go.
COORDINATES = ("boxes", "points")

TILE_OVERLAP = 0.25  # the least share of a tile's side that it has in common with its neighbour
TILE_SLACK = 1.5  # a side of up to this many tiles is not cut
MOST_TILES = 4  # tiles grow until the longer side of an image is at most this many of them


def to_input(arrays: Arrays, windows: np.ndarray, size: Sequence[int]) -> Arrays:
    """Move coordinates, with one row per window, from image pixels to input pixels."""
    scale = np.asarray(size) / (windows[:, 2:] - windows[:, :2])
    return _move(arrays, scale, -windows[:, :2] * scale)


def to_image(arrays: Arrays, windows: np.ndarray, size: Sequence[int]) -> Arrays:
    """The inverse of `to_input`."""
    return _move(arrays, (windows[:, 2:] - windows[:, :2]) / np.asarray(size), windows[:, :2])


def _move(arrays: Arrays, scale: np.ndarray, offset: np.ndarray) -> Arrays:
    moved = dict(arrays)
    for name in arrays.keys() & COORDINATES:
        if arrays[name].size:
            pairs = arrays[name].reshape(len(scale), -1, 2) * scale[:, None] + offset[:, None]
            moved[name] = pairs.reshape(arrays[name].shape).astype(np.float32)
    return moved


def tiles(side: int, width: int, height: int) -> np.ndarray:
    """Integer windows [k, 4] of about `side` pixels that overlap and cover an image."""
    side = max(side, math.ceil(max(width, height) / MOST_TILES))

    def spans(length: int) -> list[tuple[int, int]]:
        if length <= side * TILE_SLACK:
            return [(0, length)]
        count = 1 + math.ceil((length - side) / (side * (1 - TILE_OVERLAP)))
        return [(start, start + side) for start in np.linspace(0, length - side, count, dtype=int)]

    grid = [(x1, y1, x2, y2) for y1, y2 in spans(height) for x1, x2 in spans(width)]
    return np.array(grid, dtype=np.int64)


def clear_of_cuts(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """bool [k, n]: which of each tile's boxes [k, n, 4] lie away from the edges that cut the image.

    The others may be parts of objects, which a neighbouring tile sees whole.
    """
    low, high = windows[:, None, :2], windows[:, None, 2:]
    # Less than half the overlap, so that an object on the seam is not dropped by both tiles.
    border = 0.4 * TILE_OVERLAP * (high - low)
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    after = (centres >= low + border) | (low == 0)
    before = (centres <= high - border) | (high == high.max(axis=0))
    return (after & before).all(axis=-1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of boxes [..., 4], which broadcast. Empty overlaps are 0."""
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., 2:], second[..., 2:])
    shared = (high - low).clip(0).prod(-1)
    areas = [(boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1) for boxes in (first, second)]
    return shared / np.maximum(areas[0] + areas[1] - shared, 1e-9)


def suppress(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, limit: float) -> np.ndarray:
    """Indices that survive non-maximum suppression within each class, the strongest first."""
    order = np.argsort(-scores, kind="stable")
    boxes, labels = boxes[order], labels[order]
    rivals = np.triu((iou(boxes[:, None], boxes) > limit) & (labels[:, None] == labels), k=1)
    alive = np.ones(len(order), dtype=bool)
    for index in np.flatnonzero(rivals.any(axis=1)):
        if alive[index]:
            alive &= ~rivals[index]
    return order[alive]
