"""What a linear head on frozen features, solved in closed form, can tell about the labels.

`vectors` are principal components [N, D], and `labels` are codes from 0 up.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sweepkit.data.splits.likeness import BLOCK, members_of

_WRONG = 0.02  # the share of labels that is taken to be wrong before looking
_FEW = 5  # samples below which a class cannot be told from a mistake
_FOLDS = 3
_REPEATS = 3


class Doubt(NamedTuple):
    position: int
    likelier: int  # the label that the other samples give it
    chance: float  # that its own is wrong


class Drift(NamedTuple):
    """A head's accuracy on a third of the data, having been fitted to the rest."""

    grouped: float  # a random third of the groups
    ordered: float  # the first, middle or last third of each class's files
    error: float  # the standard error of the difference


def doubtful_labels(vectors: np.ndarray, labels: np.ndarray) -> list[Doubt]:
    """Labels that are more likely wrong than right, by a head that has seen all the others."""
    sizes = np.bincount(labels)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    blocks = list(np.array_split(shuffled, len(labels) // BLOCK + 1))
    doubts, sharpness, recognised = [], 0.0, np.zeros(len(sizes))
    for rows, scores in zip(blocks, _left_out(_inputs(vectors), labels, blocks), strict=True):
        given = labels[rows]
        # A mistake names a common class more often, so a rare class is not doubted for being rare.
        shares = sizes[given] / len(labels)
        sharpness = sharpness or _sharpness(scores, given, shares)
        own = _probability(scores * sharpness, given)
        wrong = _WRONG * shares * (1 - own)
        chance = wrong / (wrong + (1 - _WRONG) * own)
        recognised += np.bincount(given, scores.argmax(1) == given, len(sizes))
        for at in np.flatnonzero(chance > 0.5):
            doubts.append(Doubt(int(rows[at]), int(scores[at].argmax()), float(chance[at])))
    # Of a class that it cannot recognise, the head knows no better than the labeller.
    known = (sizes >= _FEW) & (recognised >= sizes / 3)
    doubts = [doubt for doubt in doubts if known[labels[doubt.position]]]
    return sorted(doubts, key=lambda doubt: (-doubt.chance, doubt.position))


def drift(vectors: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Drift:
    """Whether it matters where in the order of the files the held-out samples come from."""
    inputs, thirds = _inputs(vectors), np.empty(len(labels), int)
    for members in members_of(labels):
        thirds[members] = np.arange(len(members)) * _FOLDS // len(members)
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    grouped = np.zeros(len(labels))
    for seed in range(_REPEATS):
        dealt = np.lexsort((np.random.default_rng(seed).random(len(first)), labels[first]))
        grouped += _right(inputs, labels, (np.argsort(dealt) % _FOLDS)[group]) / _REPEATS
    ordered = _right(inputs, labels, thirds)
    gaps = ordered - grouped
    error = np.linalg.norm(np.bincount(group, gaps - gaps.mean())) / len(labels)
    return Drift(float(grouped.mean()), float(ordered.mean()), float(error))


def _inputs(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)


def _solved(inputs: np.ndarray, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression on one-hot labels: its weights [D, classes], and the inverse [D, D]."""
    inverse = np.linalg.inv(inputs.T @ inputs + np.eye(inputs.shape[1])).astype(np.float32)
    sums = np.zeros((classes, inputs.shape[1]), np.float32)
    for members in members_of(labels):
        sums[labels[members[0]]] = inputs[members].sum(0)
    return inverse @ sums.T, inverse


def _left_out(
    inputs: np.ndarray, labels: np.ndarray, blocks: list[np.ndarray]
) -> Iterator[np.ndarray]:
    """For each block of rows, every sample's scores by the head that lacks only that sample."""
    weights, inverse = _solved(inputs, labels, labels.max() + 1)
    for rows in blocks:
        leverage = np.einsum("ij,ij->i", inputs[rows] @ inverse, inputs[rows])
        scores = inputs[rows] @ weights
        scores[np.arange(len(rows)), labels[rows]] -= leverage
        yield scores / (1 - leverage[:, None])


def _probability(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights[np.arange(len(labels)), labels] / weights.sum(1)


def _sharpness(scores: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> float:
    """The factor that makes logits of the scores, fitted allowing for a few wrong labels."""

    def likelihood(factor: float) -> float:
        own = _probability(scores * factor, labels)
        return float(np.log(0.95 * own + 0.05 * shares).sum())

    return max(np.geomspace(1, 100, 30).tolist(), key=likelihood)


def _right(inputs: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    right = np.zeros(len(labels))
    for held in members_of(folds):
        if len(kept := np.flatnonzero(folds != folds[held[0]])):
            weights, _ = _solved(inputs[kept], labels[kept], labels.max() + 1)
            for rows in np.array_split(held, len(held) // BLOCK + 1):
                right[rows] = (inputs[rows] @ weights).argmax(1) == labels[rows]
    return right
