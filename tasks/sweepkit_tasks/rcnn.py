"""R-CNN: a classifier that is shown each of an image's region proposals as a crop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweepkit.config.schema import Config, between, setting
from sweepkit.errors import InputError
from sweepkit.portable.geometry import iou
from sweepkit.portable.spec import Arrays, Spec
from sweepkit.sample import Sample
from sweepkit.task import Shape, Tensors
from sweepkit_tasks.boxes import Detector
from sweepkit_tasks.lazy import Module, Tensor, functional, nn, torch

NEAR = 0.1  # background with this IoU is a near miss, the kind that a model takes for an object
SHIFT = 0.2  # the share of a crop's side by which an output of 1 moves an edge


@dataclass(frozen=True)
class RCNNOptions:
    proposals: int = setting(2000, between(1))
    positive_iou: float = setting(0.5, between(0.05, 1))  # a crop from this IoU up is an object
    negative_iou: float = setting(0.4, between(0.05, 1))  # and one below this is background
    crops: int = setting(30, between(1))  # the most object crops from one training image
    negatives: float = setting(1.0, between(0.1))  # background crops per object crop
    refine: bool = False  # learn to move a proposal's edges onto the object's
    threshold: float = setting(0.7, between(0, 1))
    nms_iou: float = setting(0.3, between(0, 1))
    max_boxes: int = setting(300, between(1))


class RCNN(Detector):
    """The head gives a logit for each class and, last, for background; then four edge shifts."""

    Options = RCNNOptions
    replayable = True

    @classmethod
    def fit(cls, config: Config, train: Sequence[Sample]) -> dict[str, Any]:
        options = config.options
        if options.negative_iou > options.positive_iou:
            raise InputError(
                f"options.negative_iou is {options.negative_iou}, and must not be above "
                f"options.positive_iou, {options.positive_iou}."
            )
        return super().fit(config, train)

    def spec(self) -> Spec:
        return replace(super().spec(), windows="proposals", proposals=self.options.proposals)

    def _overlaps(self, sample: Sample, windows: np.ndarray) -> np.ndarray:
        """IoU [windows, objects], with one column of zeros for an image without objects."""
        boxes = super().targets(sample, windows)["boxes"]
        return np.nan_to_num(iou(windows[:, None], boxes))

    def training_windows(self, sample: Sample, windows: np.ndarray) -> np.ndarray:
        """The true boxes and the proposals that cover one, balanced with background.

        Proposals come shuffled, so the first few of a kind are a fair sample of it.
        """
        options = self.options
        boxes = self.truth(sample)["boxes"]
        exact = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(np.int64)
        windows = np.vstack([exact, windows])
        best = self._overlaps(sample, windows).max(axis=1)
        objects = windows[best >= options.positive_iou][: options.crops]
        # An image with few objects or none still has background to learn from.
        count = math.ceil(max(len(objects), options.crops / 4) * options.negatives)
        background = best < options.negative_iou
        near = windows[background & (best >= NEAR)][: count // 2]
        far = windows[background & (best < NEAR)][: count - len(near)]
        return np.vstack([objects, near, far])

    def targets(self, sample: Sample, windows: np.ndarray) -> Arrays:
        truth, overlaps = super().targets(sample, windows), self._overlaps(sample, windows)
        nearest = overlaps.argmax(axis=1)
        covers = overlaps.max(axis=1) >= self.options.positive_iou
        return {
            "labels": np.where(covers, truth["labels"][0, nearest], len(self.classes)),
            "boxes": np.where(covers[:, None], truth["boxes"][0, nearest], np.nan)[:, None],
        }

    @property
    def first_class_output(self) -> int | None:
        return 0

    def head(self, shapes: Sequence[Shape]) -> Module:
        output = nn.Linear(math.prod(shapes[-1]), len(self.classes) + 1 + 4 * self.options.refine)
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        return nn.Sequential(nn.Flatten(), output)

    def _boxes(self, outputs: Tensor) -> Tensor:
        """[B, 1, 4] in input pixels: the crop's own edges, shifted if they are refined."""
        width, height = self.config.data.size
        shifts = (
            outputs[:, -4:] * SHIFT
            if self.options.refine
            else outputs.new_zeros(outputs.shape[0], 4)
        )
        left, top, right, bottom = shifts.clamp(-1, 1).unbind(1)
        edges = left * width, top * height, (1 + right) * width, (1 + bottom) * height
        return torch.stack(edges, dim=-1)[:, None]

    def loss(self, outputs: Tensor, targets: Tensors) -> Tensor:
        loss = functional.cross_entropy(outputs[:, : len(self.classes) + 1], targets["labels"])
        if not self.options.refine:
            return loss
        covers = targets["labels"] < len(self.classes)
        gaps = (self._boxes(outputs) - targets["boxes"].nan_to_num(0)).abs().sum((1, 2))
        side = math.sqrt(math.prod(self.config.data.size))
        return loss + (gaps * covers).sum() / (side * covers.sum().clamp(min=1))

    def decode(self, outputs: Tensor) -> Tensors:
        scores, labels = outputs[:, : len(self.classes) + 1].softmax(1)[:, :-1].topk(1)
        return {"boxes": self._boxes(outputs), "scores": scores, "labels": labels}
