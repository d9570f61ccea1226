"""One class per row of a table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sweepkit.config.schema import Config
from sweepkit.errors import InputError
from sweepkit.portable.cells import spelling
from sweepkit.portable.spec import Spec
from sweepkit.sample import Cell, Sample
from sweepkit_tasks.classify import Classify

MAX_VALUES = 200  # per text column; rarer values count as new ones
MAX_PLACES = 6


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
        """Each column with the conventions of the training files, which version 1 lacks."""
        written = self.fitted.get("table", {}).get("inputs", {})
        columns = [each | written.get(each["name"], {}) for each in self.fitted["columns"]]
        return Spec(classes=self.classes, columns=columns)


def _column(name: str, cells: Sequence[Cell]) -> dict[str, Any] | None:
    """None for a column that can teach nothing: an empty one, or names and free text."""
    known = [cell for cell in cells if cell is not None]
    column: dict[str, Any] = {"name": name, "gaps": len(known) < len(cells)}
    if known and isinstance(known[0], str):
        counts = {str(value): n for value, n in Counter(known).most_common(MAX_VALUES) if n > 1}
        # In an order that the spelling does not change, so that the model does not either.
        column["values"] = sorted(counts, key=lambda value: (spelling(value), value))
        return column | {"open": 2 * sum(counts.values()) < len(known)} if counts else None
    numbers = np.array(known, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return None
    column |= {"mean": float(numbers.mean()), "std": float(numbers.std()) or 1.0}
    column |= {"low": float(numbers.min()), "high": float(numbers.max())}
    for places in range(MAX_PLACES + 1):
        if np.allclose(numbers.round(places), numbers, rtol=1e-12, atol=0):
            return column | {"places": places}
    return column
