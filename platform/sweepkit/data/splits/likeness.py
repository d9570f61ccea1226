"""How alike two photos are, beyond what their classes explain."""

from collections.abc import Iterator

import numpy as np

_FITTED = 1000  # rows that the principal components are found from
_COMPARED = 128  # the later components hold more noise than identity
_CHANCE = 64  # random pairs that a pair is ranked among, for each of its photos
_LEAF = 2048
_CROWD = 12  # the neighbour whose distance is taken for that of unrelated photos
BLOCK = 4096


def principal(features: np.ndarray, components: int = 256) -> np.ndarray:
    """Unit rows [N, at most `components`] of half-whitened principal components.

    Whitening keeps one strong direction, such as the exposure, from deciding every comparison.
    """
    sample = features[np.random.default_rng(0).permutation(len(features))[:_FITTED]]
    sample = sample.astype(np.float32)
    mean, spread = sample.mean(0), sample.std(0)
    spread += 0.1 * spread.mean() + 1e-6
    sample = (sample - mean) / spread
    variances, vectors = np.linalg.eigh(sample @ sample.T)
    kept = slice(-1, -1 - min(components, len(sample) // 2, sample.shape[1]), -1)
    floor = 1e-4 * variances[-1] + 1e-6
    axes = sample.T @ vectors[:, kept] / variances[kept].clip(floor) ** 0.75 / spread[:, None]
    starts = range(0, len(features), BLOCK)
    return _unit(np.concatenate([(features[at : at + BLOCK] - mean) @ axes for at in starts]))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def members_of(codes: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct code, in order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


class Likeness:
    """Compares photos by their `principal` components, less the mean of their stratum."""

    def __init__(self, vectors: np.ndarray, strata: np.ndarray) -> None:
        self.strata, self.vectors = strata, vectors[:, :_COMPARED].copy()
        chance, count = np.random.default_rng(0), len(strata)
        # For each photo, its likeness to random photos of other strata, and of its own.
        self._chance = np.zeros((2, count, _CHANCE), np.float32)
        for members in members_of(strata):
            self.vectors[members] = _unit(self.vectors[members] - self.vectors[members].mean(0))
        for members in members_of(strata):
            anyone = chance.integers(count, size=4 * _CHANCE)
            others = anyone[strata[anyone] != strata[members[0]]]
            for kind, pool in enumerate((others, chance.permutation(members))):
                pool = np.resize(pool, _CHANCE) if len(pool) else members[:1].repeat(_CHANCE)
                found = self.vectors[members] @ self.vectors[pool].T
                self._chance[kind, members] = np.where(members[:, None] == pool, np.nan, found)

    def cosine(self, pairs: np.ndarray) -> np.ndarray:
        """For pairs of positions [2, P]."""
        blocks = np.array_split(pairs, pairs.shape[1] // BLOCK + 1, axis=1)
        return np.concatenate([np.einsum("ij,ij->i", *self.vectors[block]) for block in blocks])

    def rank(self, pairs: np.ndarray) -> np.ndarray:
        """The share of comparable random pairs that are less alike: 0.5 on average by chance."""
        ranks = []
        for block in np.array_split(pairs, pairs.shape[1] // BLOCK + 1, axis=1):
            same = (self.strata[block[0]] == self.strata[block[1]]).astype(int)
            gaps = self.cosine(block)[:, None] - self._chance[same, block]
            below = (gaps > 1e-5).sum((0, 2)) + (abs(gaps) <= 1e-5).sum((0, 2)) / 2
            ranks.append((below + 0.5) / (np.isfinite(gaps).sum((0, 2)) + 1))
        return np.concatenate(ranks)

    def lookalikes(self) -> np.ndarray:
        """Pairs [2, P] in one stratum, far closer than either is to its other neighbours."""
        found = [np.empty((2, 0), int)]
        for members in members_of(self.strata):
            for leaf in self._leaves(members) if len(members) > _CROWD else ():
                distance = 1 - self.vectors[leaf] @ self.vectors[leaf].T
                others = min(_CROWD, len(leaf) // 4)
                crowd = np.partition(distance, others)[:, others].clip(max=1)
                close = distance < 0.4 * np.minimum(crowd, crowd[:, None]) - 1e-4
                found.append(leaf[np.stack(np.nonzero(np.triu(close, 1)))])
        return np.concatenate(found, axis=1)

    def _leaves(self, members: np.ndarray) -> Iterator[np.ndarray]:
        """Halve along the widest component, until all pairs in a part can be compared."""
        if len(members) <= _LEAF:
            yield members
            return
        rows = self.vectors[members]
        for half in np.array_split(np.argsort(rows[:, rows.var(0).argmax()], kind="stable"), 2):
            yield from self._leaves(members[half])
