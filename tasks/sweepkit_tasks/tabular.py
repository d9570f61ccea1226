"""One class per row of a table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sweepkit.config.schema import Config
from sweepkit.errors import InputError
from sweepkit.portable.spec import Spec
from sweepkit.sample import Cell, Sample
from sweepkit_tasks.classify import Classify

MAX_VALUES = 200  # per text column; rarer values count as new ones


class Tabular(Classify):
    labels = "table"
    replayable = True

    @classmethod
    def fit(cls, config: Config, train: Sequence[Sample]) -> dict[str, Any]:
        """Adds each column's encoding, which sees the training rows only."""
        fitted = [_column(name, [sample.row[name] for sample in train]) for name in train[0].row]
        if not (columns := [column for column in fitted if column]):
            raise InputError("No column besides the label holds numbers or values that repeat.")
        return super().fit(config, train) | {"columns": columns}

    def spec(self) -> Spec:
        return Spec(classes=self.classes, columns=self.fitted["columns"])


def _column(name: str, cells: Sequence[Cell]) -> dict[str, Any] | None:
    """None for a column that can teach nothing: an empty one, or names and free text."""
    known = [cell for cell in cells if cell is not None]
    if known and isinstance(known[0], str):
        values = [value for value, count in Counter(known).most_common(MAX_VALUES) if count > 1]
        return {"name": name, "values": sorted(map(str, values))} if values else None
    numbers = np.array(known, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return None
    mean, std = float(numbers.mean()), float(numbers.std())
    return {"name": name, "mean": mean, "std": std or 1.0, "gaps": len(known) < len(cells)}
