"""Find the photos of one thing. Names propose, and the photos' likeness decides.

A *key* is a part of the name that a thing's photos share, as in `leaf7_1` and `leaf7_2`. It is
judged as a whole, so it also holds photos that look different. A *run* is a stretch of neighbours
in some order of the names. Where it ends is judged pair by pair.
"""

from dataclasses import dataclass, field

import numpy as np

from sweepkit.data.splits.groups import BLOCKS, PARTS, Divisible, joined
from sweepkit.data.splits.likeness import Likeness, members_of
from sweepkit.data.splits.names import Names

# Mean ranks of a proposal's pairs among random pairs, where chance gives 0.5.
_HINT, _WEAK, _STRONG = 0.53, 0.56, 0.7
_SURE = 4.5  # standard errors; some dozens of proposals are tried
_TRIED = 4000  # pairs that a proposal is judged by
_REACH = 3  # how many places apart two photos of a run are compared


@dataclass
class Series:
    groups: Divisible
    keyed: list[list[int]] = field(default_factory=list)  # the sets that share an accepted key
    links: list[tuple[int, int]] = field(default_factory=list)  # alike, if not always in one group
    coarse: list[list[int]] = field(default_factory=list)  # sets too large to keep in one split


def hinted(names: Names, likeness: Likeness) -> bool:
    """Whether the names seem to say anything at all about the photos."""
    proposals = (
        *(_tried(_key_pairs(key)) for key in names.partitions()),
        *(_tried(_neighbours(order)) for order in names.orders()),
    )
    return any(_evidence(likeness.rank(pairs), _HINT) >= _SURE - 1 for pairs in proposals)


def find_series(names: Names, likeness: Likeness) -> Series:
    series = Series(Divisible(names.strata.tolist()))
    orders = list(names.orders())
    links = _run_links(orders, likeness, series.groups)
    # Most runs cross a key that names a condition, such as the exposure, rather than a thing.
    keys = [key for key in names.partitions() if not _crosses(key, links)]
    # Equal names in different folders are mostly chance, so a faint likeness does not join them.
    bars = [_STRONG if names.is_whole_name(key) else _WEAK for key in keys]
    _join_keys(series, keys, bars, likeness)
    if series.keyed:
        links = _run_links(orders, likeness, series.groups)
    # Where the names put two photos in different sets, their likeness alone does not overrule it.
    alike = likeness.lookalikes()
    alike = alike[:, ~np.isin(alike, [at for each in series.keyed for at in each]).all(0)]
    _join_links(series, np.concatenate([links, alike], axis=1), likeness)
    return series


def _evidence(ranks: np.ndarray, least: float) -> float:
    """How many standard errors the mean rank lies above chance, if it reaches `least`."""
    enough = len(ranks) and ranks.mean() >= least
    return float((ranks.mean() - 0.5) * np.sqrt(12 * len(ranks))) if enough else 0.0


def _neighbours(order: np.ndarray, apart: int = 1) -> np.ndarray:
    return np.stack([order[:-apart], order[apart:]])


def _key_pairs(key: np.ndarray) -> np.ndarray:
    """A random chain through each set of equal codes."""
    shuffled = np.random.default_rng(0).permutation(len(key))
    pairs = _neighbours(shuffled[np.argsort(key[shuffled], kind="stable")])
    return pairs[:, key[pairs[0]] == key[pairs[1]]]


def _tried(pairs: np.ndarray, roots: np.ndarray | None = None) -> np.ndarray:
    """An even sample of the pairs, less those that `roots` has in one group already."""
    pairs = pairs if roots is None else pairs[:, roots[pairs[0]] != roots[pairs[1]]]
    return pairs[:, :: pairs.shape[1] // _TRIED + 1]


def _crosses(key: np.ndarray, links: np.ndarray) -> bool:
    first, second = key[links[:, (np.bincount(key)[key[links]] > 1).all(0)]]
    return bool((first != second).sum() > len(first) / 2)


def _join_keys(
    series: Series, keys: list[np.ndarray], bars: list[float], likeness: Likeness
) -> None:
    """Take the surest key that reaches its bar, and then any that adds much to it."""
    groups, chains = series.groups, [_key_pairs(key) for key in keys]
    sureness = [
        _evidence(likeness.rank(_tried(pairs)), bar)
        for pairs, bar in zip(chains, bars, strict=True)
    ]
    for at in sorted(range(len(keys)), key=lambda at: -sureness[at]):
        if sureness[at] < _SURE:
            break
        ranks = likeness.rank(_tried(chains[at], np.array(groups.roots())))
        if _evidence(ranks, _STRONG if series.keyed else _WEAK) < _SURE:
            continue
        strong = ranks.mean() >= _STRONG
        sets = [each.tolist() for each in members_of(keys[at]) if len(each) > 1]
        parts = PARTS if strong else 2 * PARTS
        large = [each for each in sets if not groups.fits(each, parts)]
        if sum(map(len, large)) > sum(map(len, sets)) / 2:
            series.coarse = series.coarse or (large if strong else [])
            continue
        for each in sets:
            if groups.fits(each, parts):
                groups.merge(each)
                series.keyed.append(each)


def _run_links(orders: list[np.ndarray], likeness: Likeness, groups: Divisible) -> np.ndarray:
    """Pairs [2, P] of alike neighbours, in the order that has the most: if it has many."""
    roots = np.array(groups.roots())
    ranked = [likeness.rank(_tried(_neighbours(order), roots)) for order in orders]
    order, ranks = max(zip(orders, ranked, strict=True), key=lambda each: (each[1] >= 0.9).sum())
    if (ranks >= 0.9).sum() < max(0.3 * len(ranks), 0.1 * len(ranks) + 1.5 * np.sqrt(len(ranks))):
        return np.empty((2, 0), int)
    # The bar comes down for as long as chance explains under half of the pairs that it adds.
    bar = 0.95
    for lower in (0.9, 0.8):
        if ((ranks >= lower) & (ranks < bar)).mean() < 2 * (bar - lower):
            break
        bar = lower
    pairs = np.concatenate([_neighbours(order, apart + 1) for apart in range(_REACH)], axis=1)
    # In a small class, a photo's own run makes up much of what it is ranked among.
    sizes = np.bincount(likeness.strata)[likeness.strata[pairs[0]]]
    return pairs[:, likeness.rank(pairs) >= (1 - _REACH / sizes).clip(0.85, bar)]


def _join_links(series: Series, pairs: np.ndarray, likeness: Likeness) -> None:
    """Join each chain of links. One that is too long forms blocks, the closest pairs first."""
    groups = series.groups
    closest = pairs[:, np.argsort(-likeness.cosine(pairs), kind="stable")]
    series.links = [(first, second) for first, second in closest.T.tolist()]
    for chain in joined(len(groups.strata), ((0.0, *link) for link in series.links)).members():
        if len(chain) > 1 and groups.fits(chain, BLOCKS if series.keyed else PARTS):
            groups.merge(chain)
    for link in series.links:
        if groups.find(link[0]) != groups.find(link[1]) and groups.fits(link, BLOCKS):
            groups.merge(link)
