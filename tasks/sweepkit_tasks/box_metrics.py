"""Average precision as COCO defines it, over all the boxes that a model returns."""

from collections.abc import Sequence

import numpy as np

from sweepkit.portable.geometry import iou
from sweepkit.portable.spec import Arrays
from sweepkit.task import SubsetScorer

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


def average_precision(predictions: Sequence[Arrays], truths: Sequence[Arrays]) -> dict[str, float]:
    """`ap50`, and `map` over IoU 0.5 to 0.95: means over the classes that have a true box.

    Per image, both have `boxes` [n, 4] and `labels` [n]; a prediction also has `scores` [n], and
    is in their falling order.
    """
    curves = [*Matches(predictions, truths).precisions().values()]
    return {"ap50": _mean([each[0] for each in curves]), "map": _mean(curves)}


def box_scorer(
    metric: str, predictions: Sequence[Arrays], truths: Sequence[Arrays]
) -> SubsetScorer:
    matches, overlaps = Matches(predictions, truths), 1 if metric == "ap50" else len(OVERLAPS)
    return lambda subset: _mean([*matches.precisions(subset, overlaps).values()])


def _mean(curves: list[np.ndarray]) -> float:
    return float(np.mean(curves)) if curves else np.nan


class Matches:
    """Which predicted boxes hit a true one. That does not depend on the other images."""

    def __init__(self, predictions: Sequence[Arrays], truths: Sequence[Arrays]) -> None:
        self.images = len(truths)
        order = np.argsort(-np.concatenate([each["scores"] for each in predictions]), kind="stable")
        labels, images = (each[order] for each in _labels_and_images(predictions))
        hits = np.concatenate([_hits(*pair) for pair in zip(predictions, truths, strict=True)])
        true_labels, true_images = _labels_and_images(truths)
        # By class: each true box's image; each predicted box's, strongest first; and their hits.
        self.classes = {
            int(label): (true_images[true_labels == label], images[ours], hits[order[ours]].T)
            for label in np.unique(true_labels)
            for ours in [labels == label]
        }

    def precisions(
        self, subset: np.ndarray | slice = slice(None), overlaps: int = len(OVERLAPS)
    ) -> dict[int, np.ndarray]:
        """[overlaps, len(RECALLS)] for each class that has a true box in a subset of the images."""
        kept = np.zeros(self.images, dtype=bool)
        kept[subset] = True
        return {
            label: np.array([_curve(each, total) for each in hits[:overlaps, kept[images]]])
            for label, (true_images, images, hits) in self.classes.items()
            if (total := int(kept[true_images].sum()))
        }


def _labels_and_images(images: Sequence[Arrays]) -> tuple[np.ndarray, np.ndarray]:
    labels = [each["labels"] for each in images]
    return np.concatenate(labels), np.arange(len(labels)).repeat([len(each) for each in labels])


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
    ranks = np.flatnonzero(hits) + 1  # precision peaks at the hits, which are far fewer
    found = np.arange(1, len(ranks) + 1)
    precision = np.append(found / ranks, 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return envelope[np.searchsorted(found / total, RECALLS)]
