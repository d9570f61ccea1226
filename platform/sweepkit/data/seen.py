"""The samples that a model has seen, and whose scores therefore say nothing about new data."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sweepkit.data import fingerprints
from sweepkit.sample import Sample


@dataclass(frozen=True)
class Seen:
    """Fingerprints: 11 bytes each when stored, and no name, label or cell."""

    trained: frozenset[str]
    selected: frozenset[str]  # those that chose its epoch and trial, and trained nothing

    @classmethod
    def of(cls, trained: Iterable[Sample], selected: Iterable[Sample]) -> "Seen":
        learnt = frozenset(sample.fingerprint for sample in trained)
        return cls(learnt, frozenset(sample.fingerprint for sample in selected) - learnt)

    def __or__(self, other: "Seen") -> "Seen":
        trained = self.trained | other.trained
        return Seen(trained, (self.selected | other.selected) - trained)

    def __contains__(self, fingerprint: str) -> bool:
        return fingerprint in self.trained or fingerprint in self.selected

    def among(self, samples: Sequence[Sample], columns: Sequence[str] = ()) -> list[bool]:
        """Whether each sample or a copy was seen. A row is judged by the model's `columns`."""
        marks = [sample.fingerprint for sample in samples]
        wanted = set(map(fingerprints.heading, columns))
        names = list(samples[0].row) if samples else []
        if columns and (own := [x for x in names if fingerprints.heading(x) in wanted]) != names:
            rows = [{name: sample.row[name] for name in own} for sample in samples]
            marks = fingerprints.of_rows(rows, [sample.label for sample in samples])
        pairs = zip(marks, samples, strict=True)
        return [mark in self or any(x in self for x in each.copies) for mark, each in pairs]

    def to_json(self) -> dict[str, str]:
        return {
            name: base64.b64encode(bytes.fromhex("".join(sorted(marks)))).decode()
            for name, marks in vars(self).items()
        }

    @classmethod
    def from_json(cls, stored: dict[str, str]) -> "Seen":
        names = ("trained", "selected")
        return cls(*(frozenset(base64.b64decode(stored[x]).hex(" ", 8).split()) for x in names))
