"""What a model is asked. Only models of one question share a name, an alias or an export folder."""

from collections.abc import Iterable
from dataclasses import dataclass

from sweepkit.data.fingerprints import heading, spelling
from sweepkit.task import Task


@dataclass(frozen=True)
class Question:
    task: str
    target: str | None  # the column that is predicted; None if the labels came another way
    classes: list[str]
    columns: list[str]  # of a table, that the model reads
    points: int  # on each object

    @classmethod
    def of(cls, task: Task) -> "Question":
        target = task.fitted.get("table", {}).get("target") or task.config.data.target
        columns = [column["name"] for column in task.spec().columns]
        points = len(task.fitted.get("mean_shape", ()))
        return cls(task.config.task, target, task.classes, columns, points)

    def differences(self, other: "Question") -> str | None:
        """What makes `other` another question. A few more or fewer classes or columns do not."""
        if self.task != other.task:
            return f"its task is {other.task}"
        if self._asks_for_another_column(other):
            return f"it predicts {other.target!r}" if other.target else "it has another target"
        if self.points != other.points:
            return f"it finds {other.points} points"
        if not _mostly_shared(map(heading, self.columns), map(heading, other.columns)):
            return f"it reads the columns {_some(other.columns)}"
        if self.points or _mostly_shared(map(spelling, self.classes), map(spelling, other.classes)):
            return None
        return f"its classes are {_some(other.classes)}"

    def _asks_for_another_column(self, other: "Question") -> bool:
        mine, theirs = (heading(each.target or "") for each in (self, other))
        if (mine and theirs) or not self.columns:
            return mine != theirs
        # A table's model of version 1 may not name its target, but that is none of its inputs.
        return mine in map(heading, other.columns) or theirs in map(heading, self.columns)


def _mostly_shared(first: Iterable[str], second: Iterable[str]) -> bool:
    one, other = set(first), set(second)
    return one == other or 2 * len(one & other) > min(len(one), len(other))


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
