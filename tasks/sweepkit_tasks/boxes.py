"""What the tasks that predict boxes share: their truth, their baseline and their box maths."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from sweepkit.config.schema import Config
from sweepkit.errors import InputError
from sweepkit.portable.spec import Arrays, Spec
from sweepkit.sample import Object, Sample
from sweepkit.task import SubsetScorer, Task
from sweepkit_tasks.box_metrics import Matches, average_precision, box_scorer
from sweepkit_tasks.grid import bell, cell_centres
from sweepkit_tasks.lazy import Tensor, torch

# The width of the Gaussian that marks an object's middle, as a share of its box's side.
SPREAD = 0.12


class BoxTask(Task):
    """Its baseline always gives the mean training box, with the commonest class."""

    labels = "boxes"

    @classmethod
    def wanted(cls, sample: Sample) -> list[Object]:
        """The objects that the model is to find."""
        return [item for item in sample.objects if item.box]

    @classmethod
    def fit(cls, config: Config, train: Sequence[Sample]) -> dict[str, Any]:
        found = [(item, sample) for sample in train for item in cls.wanted(sample)]
        if not found:
            raise InputError(
                f"data.source: no training image has a box, and {config.task} needs some."
            )
        shares = np.array([np.array(item.box) / _corner(sample) for item, sample in found])
        return {
            "mean_box": shares.mean(axis=0).tolist(),
            "side": float(np.median((shares[:, 2:] - shares[:, :2]).prod(axis=1)) ** 0.5),
            "commonest": Counter(item.label for item, _ in found).most_common(1)[0][0],
        }

    def truth(self, sample: Sample) -> Arrays:
        """`boxes` [n, 4] and `labels` [n]. A class that the model lacks gets an id of its own."""
        objects = self.wanted(sample)
        ids = [self.class_ids.get(item.label or "", len(self.classes)) for item in objects]
        return {
            "boxes": np.array([item.box for item in objects], dtype=np.float32).reshape(-1, 4),
            "labels": np.array(ids, dtype=np.int64),
        }

    def targets(self, sample: Sample, windows: np.ndarray) -> Arrays:
        truth = self.truth(sample)
        if not len(truth["labels"]):
            truth = {"boxes": np.full((1, 4), np.nan, dtype=np.float32), "labels": np.array([-1])}
        return {name: values[None] for name, values in truth.items()}

    def baseline(self, samples: Sequence[Sample]) -> list[Arrays]:
        guess = {
            "scores": np.ones(1),
            "labels": np.array([self.class_ids[self.fitted["commonest"]]]),
        }
        return [
            guess | {"boxes": _corner(each)[None] * self.fitted["mean_box"]} for each in samples
        ]


class Detector(BoxTask):
    """Finds any number of objects. Its options have `threshold`, `nms_iou` and `max_boxes`."""

    metrics: ClassVar = {"ap50": True, "map": True}

    def spec(self) -> Spec:
        names = ("threshold", "nms_iou", "max_boxes")
        return replace(super().spec(), **{name: getattr(self.options, name) for name in names})

    def score(self, predictions: Sequence[Arrays], samples: Sequence[Sample]) -> dict[str, float]:
        return average_precision(predictions, [self.truth(sample) for sample in samples])

    def subset_scorer(
        self, metric: str, predictions: Sequence[Arrays], samples: Sequence[Sample]
    ) -> SubsetScorer | None:
        if metric not in Detector.metrics:  # a subclass's own
            return None
        return box_scorer(metric, predictions, [self.truth(sample) for sample in samples])

    def precision_recall(self, predictions: Sequence[Arrays], samples: Sequence[Sample]) -> Arrays:
        curves = Matches(predictions, [self.truth(sample) for sample in samples]).precisions()
        return {name: curves[index][0] for name, index in self.class_ids.items() if index in curves}


def _corner(sample: Sample) -> np.ndarray:
    return np.array([sample.width, sample.height] * 2)


def visible(boxes: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Boxes [..., 4] clipped to the input, and the share [...] of each that is left: 0 for NaN."""
    boxes = boxes.nan_to_num(0)
    clipped = torch.stack([boxes[..., i].clamp(0, size[i % 2]) for i in range(4)], dim=-1)
    return clipped, _area(clipped) / _area(boxes).clamp(min=1e-6)


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def overlap_loss(boxes: Tensor, wanted: Tensor) -> Tensor:
    """1 - generalised IoU [...], for boxes [..., 4] of equal shape.

    torchvision's indexes by a mask, which makes the host wait for the GPU in every step.
    """
    low, high = torch.minimum(boxes, wanted), torch.maximum(boxes, wanted)
    width, height = (low[..., 2:] - high[..., :2]).relu().unbind(-1)
    shared = width * height
    union = _area(boxes) + _area(wanted) - shared
    hull = _area(torch.cat([low[..., :2], high[..., 2:]], dim=-1))
    return 1 - shared / (union + 1e-7) + (hull - union) / (hull + 1e-7)


def cell_boxes(outputs: Tensor, size: Sequence[int], side: float) -> Tensor:
    """[B, cells, 4] from the logarithms [B, 4, rows, columns] of each cell's distances to the
    left, top, right and bottom edges, where zeros give a square of `side` times the input's."""
    unit = side * math.sqrt(math.prod(size)) / 2
    xs, ys = cell_centres(outputs, size)
    left, top, right, bottom = (outputs.clamp(max=8).exp() * unit).unbind(1)
    edges = xs - left, ys[:, None] - top, xs + right, ys[:, None] + bottom
    return torch.stack(edges, dim=-1).flatten(1, 2)


def middles(grid: Tensor, boxes: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The factors [B, N, rows] and [B, N, columns] of a Gaussian on each of boxes [B, N, 4]."""
    xs, ys = cell_centres(grid, size)
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    spreads = ((boxes[..., 2:] - boxes[..., :2]) * SPREAD).clamp(min=0.4 * size[0] / len(xs))
    return bell(ys, centres[..., 1], spreads[..., 1]), bell(xs, centres[..., 0], spreads[..., 0])
