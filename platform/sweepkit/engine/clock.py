"""Where a run's time went."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Seconds by activity; an inner activity's time is not counted for the outer one as well.

    A GPU works behind the host's back, so there its time shows where the host next waits for it.
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.counts: Counter[str] = Counter()
        self._inner = 0.0

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        outer, self._inner = self._inner, 0.0
        start = time.perf_counter()
        try:
            yield
        finally:
            spent = time.perf_counter() - start
            self.seconds[activity] = self.seconds.get(activity, 0.0) + spent - self._inner
            self._inner = outer + spent

    def stats(self) -> dict[str, float]:
        stats = {f"seconds_{name}": value for name, value in self.seconds.items()}
        if asked := self.counts["asked"]:
            stats["memo_hit_rate"] = max(0.0, 1 - self.counts["computed"] / asked)
        return stats
