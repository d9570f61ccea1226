"""Making room in a cache whose entries are folders."""

import shutil
from collections.abc import Mapping
from pathlib import Path


def evict(idle: Mapping[Path, tuple[float, int]], excess: float) -> float:
    """Free `excess` bytes, the least recently used first. `idle` gives each last use and size.

    If all of them would not be enough, none is removed, and the bytes that lack are returned.
    """
    if (short := excess - sum(size for _, size in idle.values())) > 0:
        return short
    for folder in sorted(idle, key=idle.__getitem__):
        if excess > 0:
            shutil.rmtree(folder, ignore_errors=True)
            excess -= idle[folder][1]
    return 0
