"""What SWEEPKIT_HOME holds, and clearing the part of it that can be rebuilt."""

from contextlib import suppress
from dataclasses import dataclass

from sweepkit.system import home, storage


@dataclass(frozen=True)
class Part:
    name: str
    size: int  # bytes; of a rebuildable part, those that sweepkit put there
    rebuildable: bool
    holds: str


def parts() -> list[Part]:
    """The largest first."""
    root = storage.home()
    found = [Part(name, _spare(name), True, holds) for name, (holds, _) in home.REBUILDABLE.items()]
    found += [
        Part(name, storage.size_of(root / name), False, holds) for name, holds in home.KEPT.items()
    ]
    return sorted((p for p in found if (root / p.name).exists()), key=lambda part: -part.size)


def _spare(name: str) -> int:
    total = 0
    for file in home.made(name):
        with suppress(FileNotFoundError):  # a run may be under way
            total += file.lstat().st_size
    return total


def clear() -> int:
    """Returns the bytes freed."""
    if not storage.home().exists():
        return 0
    with home.alone():
        freed = sum(map(_spare, home.REBUILDABLE))
        for name in home.REBUILDABLE:
            home.remove(name)
    return freed
