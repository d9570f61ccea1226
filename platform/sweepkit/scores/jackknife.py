"""How far a score would move on other data, from its values on subsets of whole groups.

The subsets follow from the samples alone, and their number from a count of work, never from a
clock. So the same predictions give the same result on every machine.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sweepkit.portable.spec import Arrays
from sweepkit.sample import Sample
from sweepkit.task import SubsetScorer, Task

BLOCKS = (20, 100)  # the fewest and the most that are left out in turn
QUICK_WORK = 200_000  # samples to score in all, where each takes a microsecond
SLOW_WORK = 2_500  # and where each takes fifty
PART = 25  # samples; a part with fewer says little about the whole
MOST_PARTS = 200


@dataclass(frozen=True)
class Spread:
    variance: float
    freedom: int  # the variance's degrees of freedom
    # By how much one of the groups that matter most moves the score; and the same with a sign,
    # which is near 0 where as many such groups raise the score as lower it.
    step: float
    skew: float
    lowest: float  # of the subsets' scores
    highest: float


class Groups:
    """The groups of some samples, numbered by name so that the samples' order plays no part."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        names = [each.group or f"{each.file}\0{at}" for at, each in enumerate(samples)]
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        self.samples, self.count = samples, len(numbers)
        self.numbers = np.array([numbers[name] for name in names], dtype=int)

    @property
    def weight(self) -> float:
        """The share of the samples that are in a sample's group, on average."""
        return float(((np.bincount(self.numbers) / len(self.numbers)) ** 2).sum())

    def of_rarest_class(self) -> np.ndarray:
        """A mask of the samples whose label is the rarest."""
        counts = Counter(sample.label for sample in self.samples)
        label = min(counts, key=lambda name: (counts[name], str(name)))
        return np.array([sample.label == label for sample in self.samples])

    def weightiest(self) -> np.ndarray:
        """The samples of a group that holds much of a rare class, which a mean over classes feels
        most. Among groups of many sizes it is one of middling weight, counted by weight."""
        labels = [
            [each.label] if each.label is not None else [item.label for item in each.objects]
            for each in self.samples
        ]
        counts = Counter(label for each in labels for label in each)
        shares = [sum(1 / counts[label] for label in each) for each in labels]
        weights = np.bincount(self.numbers, shares).round(12)
        order = np.argsort(weights, kind="stable")
        squares = (weights[order] ** 2).cumsum()
        return np.flatnonzero(self.numbers == order[np.searchsorted(squares, squares[-1] / 2)])


def subset_scorer(
    task: Task, metric: str, predictions: Sequence[Arrays], samples: Sequence[Sample]
) -> tuple[SubsetScorer, bool]:
    """The metric as a function of the samples' indexes, and whether that is quick."""
    if scorer := task.subset_scorer(metric, predictions, samples):
        return scorer, True

    def score(subset: np.ndarray) -> float:
        picks = subset.tolist()
        try:
            return task.score([predictions[i] for i in picks], [samples[i] for i in picks])[metric]
        except (ArithmeticError, ValueError):  # a user's metric, on a subset without what it needs
            return math.nan

    return score, task.labels in ("classes", "table")


def in_parts(groups: Groups, quick: bool) -> bool:
    """Whether to score small parts alone, since scoring nearly all again and again is too slow."""
    return not quick and len(groups.numbers) * groups.count > SLOW_WORK


def spread(score: SubsetScorer, groups: Groups, quick: bool) -> Spread | None:
    """None if fewer than two subsets have a score."""
    if groups.count < 2:
        return None
    parts, total = in_parts(groups, quick), len(groups.numbers)
    affordable = (QUICK_WORK if quick else SLOW_WORK) // total
    count = min(total // PART, MOST_PARTS) if parts else min(max(affordable, BLOCKS[0]), BLOCKS[1])
    count, rounds = min(count, groups.count), 1
    if parts and count < groups.count:
        rounds = max(affordable, 1)
    subsets = (np.flatnonzero(each if parts else ~each) for each in _blocks(groups, count, rounds))
    found = np.array([(score(subset), len(subset)) for subset in subsets], dtype=float)
    scores, sizes = found[np.isfinite(found[:, 0])].T
    if len(scores) < 2:
        return None
    # What each block adds to the score of the whole.
    effects = (scores.mean() - scores).round(12)
    if parts:
        shares = sizes / sizes.sum() * rounds
        gaps = (scores - np.average(scores, weights=sizes)).round(12)
        effects = gaps * shares / np.maximum(1 - shares, 1 / total)
    squares = float((effects**2).sum())
    return Spread(
        variance=squares / rounds * (count - 1) / count,
        freedom=min(groups.count - 1, len(scores) - 1, rounds * (count - 1)),
        # A block's effect is the sum of its groups', so each of those is smaller.
        step=float((abs(effects) ** 3).sum() / (squares or 1)) * math.sqrt(count / groups.count),
        skew=float((effects**3).sum() / (squares or 1)),
        lowest=float(scores.min()),
        highest=float(scores.max()),
    )


def _blocks(groups: Groups, count: int, rounds: int) -> Iterator[np.ndarray]:
    """Masks of the samples. Each round deals the groups at random into `count` blocks."""
    chance = np.random.default_rng(0)
    for _ in range(rounds):
        dealt = (chance.permutation(groups.count) % count)[groups.numbers]
        yield from (dealt == block for block in range(count))
