"""Find the columns of a table that settle its label, alone or in a pair."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sweepkit.sample import Cell, Sample

ROWS = (30, 2000)  # the fewest that show anything, and the most that are looked at
PAIRED = 20  # the most telling columns, which are tried in pairs
SLIPS = 0.03  # of the mistakes that a column unrelated to the label would make


def giveaways(samples: Sequence[Sample], columns: Sequence[str]) -> list[tuple[str, ...]]:
    """Every such column or, without one, the best such pair."""
    picks = np.random.default_rng(0).permutation(len(samples))[: ROWS[1]].tolist()
    labels = _ranks([samples[index].label for index in picks])
    by_luck = len(labels) * (1 - ((np.bincount(labels) / max(len(labels), 1)) ** 2).sum())
    if len(labels) < ROWS[0] or by_luck < ROWS[0] / 3:
        return []
    ranks = {name: _ranks([samples[index].row[name] for index in picks]) for name in columns}
    alone = {name: _mistakes(labels, ranks[name]) for name in columns}
    if found := [name for name in columns if alone[name] <= SLIPS * by_luck]:
        return [(name,) for name in found]
    pairs = {
        (one, other): _mistakes(labels, ranks[one] * len(labels) + ranks[other])
        for one, other in combinations(sorted(columns, key=alone.__getitem__)[:PAIRED], 2)
    }
    best = sorted(pairs, key=pairs.__getitem__)[:1]
    return [pair for pair in best if pairs[pair] <= SLIPS * by_luck]


def _ranks(cells: Sequence[Cell]) -> np.ndarray:
    """Equal cells get equal numbers, in the order of their values."""
    values = sorted(set(cells), key=lambda cell: (type(cell).__name__, cell))
    numbers = {value: number for number, value in enumerate(values)}
    return np.array([numbers[cell] for cell in cells], dtype=int)


def _mistakes(labels: np.ndarray, values: np.ndarray) -> int:
    """In guessing each row's label from a row with the same value, or else the next lower one."""
    order = np.argsort(values, kind="stable")
    labels, values = labels[order], values[order]
    differs, same = labels[1:] != labels[:-1], values[1:] == values[:-1]
    lone = ~same & ~np.append(same[1:], False)
    # A number that settles the label still has a step from each class to the next.
    return int((differs & same).sum() + max(0, (differs & lone).sum() - labels.max()))
