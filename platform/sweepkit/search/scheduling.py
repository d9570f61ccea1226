"""Which trials a scheduler may compare, and after which epochs."""

import itertools
import math

from sweepkit.config.schema import TrainConfig

REDUCTION = 3  # ASHA lets the best third through, at epochs that are this far apart
GENERATIONS = 10  # about the most times that a population is compared
LENGTHS_PER_DOUBLING = 3


def bracket(train: TrainConfig) -> tuple[str, int]:
    """Equal for trials whose scores at one epoch can be compared.

    A schedule that has nearly run out scores better than a longer one that is still at its full
    rate, however they end. Lengths within about a quarter count as one, so that a range of epochs
    still gives each trial some rivals.
    """
    if train.schedule == "constant":
        return train.schedule, 0
    return train.schedule, round(LENGTHS_PER_DOUBLING * math.log2(train.epochs))


def rungs(grace: int, longest: int) -> tuple[int, ...]:
    """The epochs after which ASHA decides."""
    steps = (grace * REDUCTION**power for power in itertools.count())
    return tuple(itertools.takewhile(lambda epoch: epoch < longest, steps))


def generation_epochs(grace: int, longest: int) -> int:
    """The epochs between two comparisons of a population."""
    return max(grace, longest // GENERATIONS)
