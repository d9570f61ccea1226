"""Scores of a classifier. The tests hold them to scikit-learn's, which workers need not import."""

import math

import numpy as np

from sweepkit.task import SubsetScorer

METRICS = {"accuracy": True, "balanced_accuracy": True, "f1": True, "auroc": True}


def class_scores(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """From probabilities [N, classes] and class numbers [N]; a class the model lacks is numbered
    past its last. F1 and AUROC (one class against the rest) are means over the classes.
    """
    return _of_decisions(probabilities.argmax(axis=1), truth) | {
        "auroc": _mean_auroc(probabilities, truth)
    }


def class_scorer(metric: str, probabilities: np.ndarray, truth: np.ndarray) -> SubsetScorer:
    if metric == "auroc":
        return lambda subset: _mean_auroc(probabilities[subset], truth[subset])
    guess = probabilities.argmax(axis=1)
    return lambda subset: _of_decisions(guess[subset], truth[subset])[metric]


def _of_decisions(guess: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    classes = max(guess.max(), truth.max()) + 1
    actual, guessed, right = (
        np.bincount(each, minlength=classes) for each in (truth, guess, truth[guess == truth])
    )
    present, seen = actual > 0, actual + guessed > 0
    return {
        "accuracy": right.sum() / len(truth),
        "balanced_accuracy": np.mean(right[present] / actual[present]),
        "f1": np.mean(2 * right[seen] / (actual + guessed)[seen]),
    }


def _mean_auroc(probabilities: np.ndarray, truth: np.ndarray) -> float:
    actual = np.bincount(truth)[: probabilities.shape[1]]
    contested = np.flatnonzero((actual > 0) & (actual < len(truth)))
    areas = [_auroc(probabilities[:, index], truth == index) for index in contested]
    return float(np.mean(areas)) if areas else math.nan


def _auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return below.mean() / 2 / len(negatives)
