"""What a task implements: its targets, head, loss and score. The engine does the rest.

Arrays named `boxes` ([..., 4]) and `points` ([..., 2]) follow the pixels through every crop,
resize and augmentation. `targets`, `score` and `baseline` see them in pixels of the upright image;
`loss` and `decode` in pixels of the network's input. NaN marks a box or point that is not there.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sweepkit.config.schema import Config
from sweepkit.errors import InputError, suggest
from sweepkit.portable.spec import Arrays, Spec
from sweepkit.sample import LabelKind, Sample

if TYPE_CHECKING:  # configs and shards are read without PyTorch
    from torch import Tensor, nn

type Shape = tuple[int, ...]
type Tensors = dict[str, "Tensor"]
type SubsetScorer = Callable[[np.ndarray], float]  # from indexes of samples, each at most once


@dataclass(frozen=True)
class NoOptions:
    """For a task without settings of its own."""


class Task(ABC):
    """One kind of prediction. Register a subclass under the entry point `sweepkit.tasks`."""

    labels: ClassVar[LabelKind]
    # The names that `score` returns -> whether higher is better. The first picks the winner.
    metrics: ClassVar[dict[str, bool]]
    # A frozen dataclass whose fields are the config keys `options.*`.
    Options: ClassVar[type] = NoOptions
    # Whether the head, `loss` and `decode` are tensor operations alone, the same in every step, and
    # read no value on the host. Steps are then recorded and replayed. It is not inherited.
    replayable: ClassVar[bool] = False

    # The head reads the backbone's last output, and with a stride also every finer feature map
    # down to that many input pixels per cell.
    stride: int | None = None
    # For each point, the one whose place it takes in a mirror. Without it, points never flip.
    mirror: Sequence[int] | None = None

    def __init__(self, config: Config, classes: Sequence[str], fitted: dict[str, Any]) -> None:
        self.config = config
        self.options = config.options
        self.classes = list(classes)
        self.class_ids = {name: index for index, name in enumerate(classes)}
        self.fitted = fitted

    @classmethod
    def fit(cls, config: Config, train: Sequence[Sample]) -> dict[str, Any]:
        """Facts about the training samples that the model keeps, as JSON can hold them.

        They may depend on `config.options`, and on no other setting.
        """
        return {}

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        """Keys that have no effect under this config, each with the reason."""
        return {}

    def notes(self) -> list[str]:
        """What the user is told about the data before training starts."""
        return []

    def spec(self) -> Spec:
        """How inputs are made and outputs read."""
        return Spec(classes=self.classes, size=self.config.data.size, grey=self.config.data.grey)

    def training_windows(self, sample: Sample, windows: np.ndarray) -> np.ndarray:
        """The windows [k, 4] to train on, given those that a prediction would look at."""
        return windows

    @abstractmethod
    def targets(self, sample: Sample, windows: np.ndarray) -> Arrays:
        """Arrays with one row per window; a table's row counts as one window.

        Second axes may differ between samples: floats are padded with NaN, integers with -1.
        """

    @abstractmethod
    def head(self, shapes: Sequence[Shape]) -> nn.Module:
        """A module that takes the features, finest first, as arguments and returns one tensor.

        A shape is (channels, height, width), or (channels,) for a table.
        """

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensors) -> Tensor:
        """A batch's mean loss, from the head's outputs in float32."""

    @abstractmethod
    def decode(self, outputs: Tensor) -> Tensors:
        """What a batch of outputs means. This becomes part of an exported model.

        Known names: `probabilities` [B, classes]; `points` [B, P, 2]; `boxes` [B, K, 4] with
        `scores` [B, K] and `labels` [B, K]. Any other goes into the answer as it is.
        """

    @abstractmethod
    def score(self, predictions: Sequence[Arrays], samples: Sequence[Sample]) -> dict[str, float]:
        """Each of `metrics`, NaN where undefined, for predictions as `outputs.merge` gives them."""

    @abstractmethod
    def baseline(self, samples: Sequence[Sample]) -> list[Arrays]:
        """The predictions of a trivial model that knows only `self.fitted`."""

    def subset_scorer(
        self, metric: str, predictions: Sequence[Arrays], samples: Sequence[Sample]
    ) -> SubsetScorer | None:
        """A quicker way than `score` to one metric on many subsets, which an interval needs."""
        return None

    def classifies(self, prediction: Arrays) -> bool:
        """Whether a sample has one class, and its prediction a probability for each."""
        return self.labels in ("classes", "table") and "probabilities" in prediction

    def precision_recall(self, predictions: Sequence[Arrays], samples: Sequence[Sample]) -> Arrays:
        """For the report: by class, the precision at recalls evenly spaced from 0 to 1."""
        return {}

    @property
    def first_class_output(self) -> int | None:
        """Where the head's last layer has an output for each class, in order: the first's index.

        A model that goes on from one with other classes then keeps what was learnt of each.
        """
        return None

    @property
    def metric(self) -> str:
        """The metric that picks the best epoch and the best trial."""
        return self.config.train.metric or next(iter(self.metrics))

    @property
    def metric_reason(self) -> str:
        """Why `metric` is the one, as the user is told after its name."""
        return "set by train.metric" if self.config.train.metric else "the task's default"


def task_names() -> list[str]:
    return sorted(entry_points(group="sweepkit.tasks").names)


@cache
def find_task(name: str) -> type[Task]:
    for entry in entry_points(group="sweepkit.tasks", name=name):
        return entry.load()
    raise InputError(f"task: no task named {name!r} is installed. {suggest(name, task_names())}")
