"""Average precision as COCO defines it, over all the boxes that a model returns."""

from collections.abc import Sequence

import numpy as np

from sweepkit.portable.geometry import iou
from sweepkit.portable.spec import Arrays

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


def average_precision(predictions: Sequence[Arrays], truths: Sequence[Arrays]) -> dict[str, float]:
    """`ap50`, and `map` over IoU 0.5 to 0.95: means over the classes that have a true box.

    Per image, both have `boxes` [n, 4] and `labels` [n]; a prediction also has `scores` [n], and
    is in their falling order.
    """
    curves = np.array([*precisions(predictions, truths).values()])
    if not len(curves):
        return {"ap50": np.nan, "map": np.nan}
    return {"ap50": float(curves[:, 0].mean()), "map": float(curves.mean())}


def precisions(predictions: Sequence[Arrays], truths: Sequence[Arrays]) -> dict[int, np.ndarray]:
    """[len(OVERLAPS), len(RECALLS)] for each class that has a true box."""
    classes, counts = np.unique(
        np.array([n for truth in truths for n in truth["labels"]]), return_counts=True
    )
    if not len(classes):
        return {}
    order = np.argsort(-np.concatenate([each["scores"] for each in predictions]), kind="stable")
    labels = np.concatenate([each["labels"] for each in predictions])[order]
    hits = np.concatenate([_hits(*pair) for pair in zip(predictions, truths, strict=True)])[order]
    return {
        int(label): np.array([_curve(column, count) for column in hits[labels == label].T])
        for label, count in zip(classes, counts.tolist(), strict=True)
    }


def _hits(prediction: Arrays, truth: Arrays) -> np.ndarray:
    """bool [n, len(OVERLAPS)]: in turn, each box claims the free true box that it overlaps most."""
    overlaps = iou(prediction["boxes"][:, None].astype(float), truth["boxes"])
    overlaps *= prediction["labels"][:, None] == truth["labels"]
    hits = np.zeros((len(overlaps), len(OVERLAPS)), dtype=bool)
    free = np.ones((len(OVERLAPS), overlaps.shape[1]), dtype=bool)
    for index in np.flatnonzero((overlaps >= OVERLAPS[0]).any(axis=1)):
        offers = overlaps[index] * free
        hits[index] = offers.max(axis=1) >= OVERLAPS
        free[hits[index], offers.argmax(axis=1)[hits[index]]] = False
    return hits


def _curve(hits: np.ndarray, total: int) -> np.ndarray:
    """For each of `RECALLS`, the best precision at that recall or beyond."""
    found = hits.cumsum()
    precision = np.append(found / np.arange(1, len(hits) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return envelope[np.searchsorted(found / total, RECALLS)]
