"""The ways in which file names could say which photos belong together."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from sweepkit.data.formats.entry import split_named

_FIELDS = 5  # how far from either end of a name a part is looked for
_NUMBER = re.compile(r"([0-9]+)")
_WORD = re.compile(r"[^\W_]+")
_RUN = re.compile(r"[0-9]+|[^\W_0-9]+")


def plain_path(file: str) -> str:
    """Without the ending and any split's folder, which say nothing of what a photo shows."""
    *folders, name = file.split("/")
    return "/".join([*(f for f in folders if not split_named(f)), name.rpartition(".")[0] or name])


def natural(text: str) -> str:
    """A key that sorts `9` before `10`."""
    parts = _NUMBER.split(text)
    parts[1::2] = [number.zfill(20) for number in parts[1::2]]
    return "".join(parts)


def codes(keys: Iterable[Hashable]) -> np.ndarray:
    """For each key the position of its first equal. None equals nothing."""
    first: dict[Hashable, int] = {}
    return np.array([i if k is None else first.setdefault(k, i) for i, k in enumerate(keys)], int)


class Names:
    """Proposals from `paths`, which are plain and in natural order, and their `strata`' codes."""

    def __init__(self, paths: Sequence[str], strata: np.ndarray) -> None:
        self.strata = strata
        self.folders = codes(path.rpartition("/")[0] for path in paths)
        self.stems = [path.rpartition("/")[2] for path in paths]

    def is_whole_name(self, key: np.ndarray) -> bool:
        """Whether `key` joins only equal names, as a counter that restarts in each folder does."""
        return all(self.stems[first] == stem for first, stem in zip(key, self.stems, strict=True))

    def partitions(self) -> Iterator[np.ndarray]:
        """Equal codes for names that share a part: in one folder, in one stratum, or anywhere."""
        count = len(self.stems)
        scoped = (
            np.unique(scope * count + part, return_index=True, return_inverse=True)
            for part in _distinct(self._parts())
            for scope in _distinct([self.folders, self.strata, np.zeros(count, int)])
        )
        return _distinct(first[inverse] for _, first, inverse in scoped)

    def _parts(self) -> Iterator[np.ndarray]:
        yield np.zeros(len(self.stems), int)
        words = [tuple(_WORD.findall(stem)) for stem in self.stems]
        runs = [tuple(_RUN.findall(stem)) for stem in self.stems]
        for names in [words] if words == runs else [words, runs]:
            for at in range(min(_FIELDS, max(map(len, names)))):
                starts, ends = slice(at + 1), slice(-at - 1, None)
                alone = slice(at, at + 1), slice(-at - 1, -at or None)
                for part in (starts, slice(-at - 1), ends, *alone):
                    yield codes(name[part] or None for name in names)

    def orders(self) -> Iterator[np.ndarray]:
        """Positions sorted by path, by name, or by one of the names' numbers."""
        numbers = [_NUMBER.findall(stem) for stem in self.stems]
        orders = [np.arange(len(numbers)), _sorted([natural(stem) for stem in self.stems])]
        for at in range(1, min(_FIELDS, max(map(len, numbers)))):
            orders.append(
                _sorted([each[at].zfill(20) if at < len(each) else "" for each in numbers])
            )
        by_stratum = [order[np.argsort(self.strata[order], kind="stable")] for order in orders]
        return _distinct(by_stratum + orders)


def _sorted(keys: Sequence[str]) -> np.ndarray:
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def _distinct(arrays: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    seen = set()
    for array in arrays:
        if (content := array.tobytes()) not in seen:
            seen.add(content)
            yield array
