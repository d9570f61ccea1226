"""Coordinates between an image and the windows cut from it, and overlap between boxes."""

from collections.abc import Sequence

import numpy as np

from .spec import Arrays

# Arrays under these names hold (x, y) pairs, and follow the pixels wherever they go.
COORDINATES = ("boxes", "points")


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
