"""A trial's results, a row per epoch, and the one rule that says which row is best."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sweepkit.task import Task

# epoch (from 1), time, lr, train_loss, val_loss, and val_NAME for each of the task's metrics
type Row = dict[str, float]
# The trials that a copy descends from, oldest first: the values of each, and its last epoch.
type Lineage = Sequence[tuple[dict[str, Any], int]]


@dataclass(frozen=True)
class Goal:
    metric: str
    maximize: bool

    @classmethod
    def of(cls, task: Task) -> "Goal":
        return cls(task.metric, task.metrics[task.metric])

    def value(self, row: Row) -> float:
        return row[f"val_{self.metric}"]

    def rank(self, row: Row) -> tuple[float, float]:
        """Higher is better. Scores on small splits often tie, and then the lower loss wins."""
        loss = row.get("val_loss", math.inf)
        return (self.value(row) if self.maximize else -self.value(row)), -loss

    def ranked[T](self, rivals: Iterable[tuple[T, Row | None]]) -> list[tuple[T, Row]]:
        """Epochs, trials or models with their rows: the best first, and equals in the given order.

        Those without a row, or whose score is NaN, are left out.
        """
        scored = [(each, row) for each, row in rivals if row and math.isfinite(self.value(row))]
        return sorted(scored, key=lambda pair: self.rank(pair[1]), reverse=True)

    def best(self, rows: Sequence[Row]) -> Row | None:
        return next((row for _, row in self.ranked(enumerate(rows))), None)


@dataclass(frozen=True)
class Progress:
    """What a trial has done since its last report."""

    rows: list[Row]
    status: str  # running, finished, stopped or failed
    reason: str = ""
    stats: dict[str, float] = field(default_factory=dict)
    exit_code: int = 1  # of the command, should it fail for this reason

    def after(self, earlier: dict[str, float]) -> "Progress":
        """With the seconds that the trial had spent before this start."""
        spent = {k: v + self.stats.get(k, 0) for k, v in earlier.items() if "seconds_" in k}
        return replace(self, stats=earlier | self.stats | spent)


@dataclass(frozen=True)
class Pauses:
    """The epochs after which a trial must report, since a scheduler may end it there."""

    rungs: tuple[int, ...] = ()
    until: float = math.inf  # here it also saves its state, and goes no further


NO_PAUSES = Pauses()


def brief(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value).replace(" ", "")


def last_path(folder: Path) -> Path:
    """The checkpoint that a trial goes on from."""
    return folder / "last.safetensors"


def best_path(folder: Path, epoch: float) -> Path:
    """Named by epoch, so that a record of the trial can never point at another epoch's weights."""
    return folder / f"best-{int(epoch)}.safetensors"
