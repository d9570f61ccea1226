"""Every object in an image: a one-stage detector that marks their middles on one fine grid."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweepkit.config.schema import Config, between, setting
from sweepkit.portable.geometry import iou
from sweepkit.portable.spec import Arrays, Spec
from sweepkit.sample import Sample
from sweepkit.task import Shape, Tensors
from sweepkit_tasks.boxes import Detector, cell_boxes, middles, overlap_loss, visible
from sweepkit_tasks.lazy import Module, Tensor, functional, heads, torch

PRIOR = 0.01  # the score of every cell before training
LEAST_VISIBLE = 0.3  # an object that augmentation pushes further out of the picture is background
BOX_WEIGHT, CLASS_WEIGHT = 4.0, 2.0  # against the loss of finding


@dataclass(frozen=True)
class DetectOptions:
    stride: int = setting(4, between(2, 32))  # input pixels per cell of the grid
    width: int = setting(64, between(8))  # the head's channels
    # Large images are tiled where small objects would else be fewer input pixels than this a side.
    smallest: float = setting(16.0, between(0))
    threshold: float = setting(0.3, between(0, 1))
    nms_iou: float = setting(0.5, between(0, 1))
    max_boxes: int = setting(300, between(1))


class Detect(Detector):
    """Each cell gives: is an object's middle here (1 channel), its box (4), its class (the rest).

    Finding is kept apart from naming, so that every class's objects teach the one map of middles.
    """

    Options = DetectOptions
    replayable = True

    @property
    def stride(self) -> int:  # type: ignore[override]
        return self.options.stride

    @classmethod
    def fit(cls, config: Config, train: Sequence[Sample]) -> dict[str, Any]:
        fitted = super().fit(config, train)
        boxes = np.array([item.box for sample in train for item in cls.wanted(sample)])
        sides = boxes[:, 2:] - boxes[:, :2]
        return fitted | {
            "small_side": float(np.quantile(np.sqrt(sides.prod(axis=1)), 0.1)),
            "large_side": float(np.quantile(sides.max(axis=1), 0.9)),
        }

    def spec(self) -> Spec:
        if not self.options.smallest:
            return super().spec()
        shrink = max(1, self.fitted["small_side"] / self.options.smallest)
        # Tiles stay well above the large objects, which would else be cut in all of them.
        tile = max(shrink * max(self.config.data.size), 3 * self.fitted["large_side"])
        return replace(super().spec(), tile=round(tile))

    def training_windows(self, sample: Sample, windows: np.ndarray) -> np.ndarray:
        """The tiles with an object, and a few without: in a sparse image those are most."""
        occupied = (self.targets(sample, windows)["labels"] >= 0).any(axis=1)
        empty = np.random.default_rng(zlib.crc32(sample.file.encode())).permutation(
            windows[~occupied]
        )
        return np.vstack([windows[occupied], empty[: 1 + occupied.sum() // 4]])

    def targets(self, sample: Sample, windows: np.ndarray) -> Arrays:
        """Each window's own part of the boxes: the rest must not be moved into view as black."""
        truth = super().targets(sample, windows)
        boxes = truth["boxes"].clip(windows[:, None, [0, 1, 0, 1]], windows[:, None, [2, 3, 2, 3]])
        inside = iou(boxes, truth["boxes"]) >= LEAST_VISIBLE
        order = np.argsort(~inside, axis=1, kind="stable")[:, : max(1, inside.sum(axis=1).max())]
        rows = np.arange(len(windows))[:, None]
        return {
            "boxes": np.where(inside[..., None], boxes, np.nan)[rows, order],
            "labels": np.where(inside, truth["labels"], -1)[rows, order],
        }

    @property
    def first_class_output(self) -> int | None:
        return 5

    def head(self, shapes: Sequence[Shape]) -> Module:
        bias = [math.log(PRIOR / (1 - PRIOR))] + [0.0] * (4 + len(self.classes))
        return heads.Pyramid(shapes, self.config.data.size, self.stride, self.options.width, bias)

    def _boxes(self, outputs: Tensor) -> Tensor:
        """[B, cells, 4]. Before training, each is a square of the typical object's area."""
        return cell_boxes(outputs[:, 1:5], self.config.data.size, self.fitted["side"])

    def loss(self, outputs: Tensor, targets: Tensors) -> Tensor:
        size = self.config.data.size
        boxes, shares = visible(targets["boxes"], size)
        present = shares >= LEAST_VISIBLE
        down, across = middles(outputs, boxes, size)
        down = down * present[..., None]
        # A cell belongs to the object whose Gaussian is highest there.
        heat, owners = (down[..., None] * across[..., None, :]).flatten(2).max(1)
        # Each object weighs the same, however many cells it has.
        weights = heat / (down.sum(-1) * across.sum(-1)).clamp(min=1).gather(1, owners)

        logits = outputs[:, 0].flatten(1)
        scores = logits.sigmoid()
        finding = -torch.where(
            heat == 1,
            (1 - scores).square() * functional.logsigmoid(logits),
            (1 - heat) ** 4 * scores.square() * functional.logsigmoid(-logits),
        )
        fitting = overlap_loss(self._boxes(outputs), boxes.take_along_dim(owners[..., None], 1))
        labels = targets["labels"].clamp(min=0).gather(1, owners)
        naming = functional.cross_entropy(outputs[:, 5:].flatten(2), labels, reduction="none")
        total = (finding + weights * (BOX_WEIGHT * fitting + CLASS_WEIGHT * naming)).sum()
        return total / present.sum().clamp(min=1)

    def decode(self, outputs: Tensor) -> Tensors:
        logits = outputs[:, :1]
        peaks = logits.sigmoid() * (logits == functional.max_pool2d(logits, 3, 1, padding=1))
        count = min(self.options.max_boxes, outputs.shape[2] * outputs.shape[3])
        found, cells = peaks.flatten(1).topk(count)
        boxes = self._boxes(outputs).gather(1, cells[..., None].expand(-1, -1, 4))
        names = (
            outputs[:, 5:].flatten(2).gather(2, cells[:, None].expand(-1, len(self.classes), -1))
        )
        # A middle may appear under several classes: the runners-up count towards their own AP.
        scores, pairs = (names.softmax(1) * found[:, None]).flatten(1).topk(count)
        return {
            "boxes": boxes.gather(1, (pairs % count)[..., None].expand(-1, -1, 4)),
            "scores": scores,
            "labels": pairs // count,
        }
