"""One class per image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np

from sweepkit.config.schema import Config, between, one_of, setting
from sweepkit.errors import InputError
from sweepkit.model import find_model
from sweepkit.portable.spec import Arrays
from sweepkit.sample import LabelKind, Sample
from sweepkit.task import Shape, SubsetScorer, Task, Tensors
from sweepkit_tasks.class_metrics import METRICS, class_scorer, class_scores
from sweepkit_tasks.class_weights import class_weights, rarest
from sweepkit_tasks.lazy import Module, Tensor, functional, nn, torch


@dataclass(frozen=True)
class ClassOptions:
    head: str = setting("pool", one_of("pool", "flatten"))  # how a feature map becomes a vector
    hidden: list[int] = setting([], between(1))  # dense layers before the output
    dropout: float = setting(0.0, between(0, 0.99))
    output: str = setting("softmax", one_of("softmax", "sigmoid"))  # sigmoid: one, for two classes
    label_smoothing: float = setting(0.0, between(0, 0.99))


class Classify(Task):
    labels: ClassVar[LabelKind] = "classes"
    metrics = METRICS
    Options = ClassOptions
    replayable = True

    @classmethod
    def fit(cls, config: Config, train: Sequence[Sample]) -> dict[str, Any]:
        counts = Counter(str(sample.label) for sample in train)
        if len(counts) < 2:
            raise InputError(f"A classifier needs two classes or more; found only {[*counts]}.")
        return {"counts": dict(counts), "class_weights": class_weights(counts)}

    @property
    def _weights(self) -> dict[str, float]:
        """Empty where the classes are even, and in a model of version 1."""
        return self.fitted.get("class_weights", {})

    @property
    def _skew_decides(self) -> bool:
        """A subclass that puts another metric first keeps it."""
        return bool(self._weights) and not self.config.train.metric and super().metric == "accuracy"

    @property
    def metric(self) -> str:
        return "balanced_accuracy" if self._skew_decides else super().metric

    @property
    def metric_reason(self) -> str:
        if not self._skew_decides:
            return super().metric_reason
        counts = self.fitted["counts"]
        common, rare = max(counts, key=counts.get), rarest(counts)
        return (
            f"the mean recall of the classes, since they are skewed: {common!r} has "
            f"{counts[common]:,} training samples and {rare!r} has {counts[rare]:,}. "
            "train.metric=accuracy counts each sample alike"
        )

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        flat = find_model(config.model).ends_in_vector
        return {"options.head": "the backbone ends in a vector already"} if flat else {}

    def targets(self, sample: Sample, windows: np.ndarray) -> Arrays:
        label = str(sample.label)
        targets: Arrays = {"class": np.array([self.class_ids.get(label, -100)])}  # no loss at -100
        if self._weights:
            targets["weight"] = np.array([self._weights.get(label, 0.0)])
        return targets

    @property
    def first_class_output(self) -> int | None:
        return None if self.options.output == "sigmoid" else 0

    def head(self, shapes: Sequence[Shape]) -> Module:
        options, (shape,) = self.options, shapes
        if options.output == "sigmoid" and len(self.classes) != 2:
            raise InputError(
                f"options.output=sigmoid tells two classes apart, and the data has "
                f"{len(self.classes)}. Set options.output=softmax."
            )
        layers: list[Module] = [nn.Flatten()] if len(shape) > 1 else []
        width = prod(shape)
        if options.head == "pool" and width > shape[0]:
            layers.insert(0, nn.AdaptiveAvgPool2d(1))
            width = shape[0]
        for units in options.hidden:
            layers += [nn.Linear(width, units), nn.ReLU()]
            width = units
        if options.dropout:
            layers.append(nn.Dropout(options.dropout))
        output = nn.Linear(width, 1 if options.output == "sigmoid" else len(self.classes))
        if find_model(self.config.model).fine_tuned and not options.hidden:
            # Random weights here would send noise into pretrained stages in the first steps.
            nn.init.zeros_(output.weight)
            nn.init.zeros_(output.bias)
        return nn.Sequential(*layers, output)

    def _logits(self, outputs: Tensor) -> Tensor:
        # A softmax over (0, x) is the sigmoid of x, and its cross-entropy the binary one.
        if self.options.output == "sigmoid":
            return torch.cat([torch.zeros_like(outputs), outputs], dim=1)
        return outputs

    def loss(self, outputs: Tensor, targets: Tensors) -> Tensor:
        """Weighted for balanced accuracy, so that the likeliest class is still the best answer.

        Every user of the model then decides as training did, with no threshold to pass on.
        """
        weighted = bool(self._weights) and self.metric == "balanced_accuracy"
        losses = functional.cross_entropy(
            self._logits(outputs),
            targets["class"],
            reduction="none" if weighted else "mean",
            label_smoothing=self.options.label_smoothing,
        )
        return (losses * targets["weight"]).mean() if weighted else losses

    def decode(self, outputs: Tensor) -> Tensors:
        return {"probabilities": self._logits(outputs).softmax(dim=1)}

    def _arrays(
        self, predictions: Sequence[Arrays], samples: Sequence[Sample]
    ) -> tuple[np.ndarray, np.ndarray]:
        ids = dict(self.class_ids)
        truth = np.array([ids.setdefault(str(sample.label), len(ids)) for sample in samples])
        return np.concatenate([each["probabilities"] for each in predictions]), truth

    def score(self, predictions: Sequence[Arrays], samples: Sequence[Sample]) -> dict[str, float]:
        return class_scores(*self._arrays(predictions, samples))

    def subset_scorer(
        self, metric: str, predictions: Sequence[Arrays], samples: Sequence[Sample]
    ) -> SubsetScorer | None:
        if metric not in METRICS:  # a subclass's own
            return None
        return class_scorer(metric, *self._arrays(predictions, samples))

    def baseline(self, samples: Sequence[Sample]) -> list[Arrays]:
        """The majority class."""
        counts = np.array([[self.fitted["counts"].get(name, 0) for name in self.classes]])
        return [{"probabilities": counts / counts.sum()}] * len(samples)
