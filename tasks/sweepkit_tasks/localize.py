"""One box per image, around its largest object."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sweepkit.config.schema import Config, between, one_of, setting
from sweepkit.portable.geometry import iou
from sweepkit.portable.outputs import WEAKEST_BOX
from sweepkit.portable.spec import Arrays, Spec
from sweepkit.sample import Object, Sample
from sweepkit.task import Shape, Tensors
from sweepkit_tasks.boxes import BoxTask, cell_boxes, middles, overlap_loss, visible
from sweepkit_tasks.grid import cell_centres
from sweepkit_tasks.lazy import Module, Tensor, functional, heads, torch

# A vote counts if its four edges are, in all, within this share of width + height of the strongest.
AGREEMENT = 0.5
CHOICE_WEIGHT = 0.25  # of choosing the cell and the class, against fitting the box


@dataclass(frozen=True)
class LocalizeOptions:
    head: str = setting("votes", one_of("votes", "conv"))
    loss: str = setting("giou", one_of("giou", "mae"))
    stride: int = setting(16, between(2, 32))  # input pixels per voting cell
    width: int = setting(64, between(8))  # the voting head's channels


class Localize(BoxTask):
    """The "votes" head gives, per cell: a weight (1 channel) and a box (4) that choose the object,
    a weight and an offset for each edge (4 + 4), and class logits. The "conv" head gives the box in
    shares of the input's sides, and class logits."""

    metrics: ClassVar = {"iou": True, "found": True}
    Options = LocalizeOptions
    replayable = True

    @property
    def stride(self) -> int | None:  # type: ignore[override]
        return self.options.stride if self.options.head == "votes" else None

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        keys = ("options.stride", "options.width") if config.options.head == "conv" else ()
        return dict.fromkeys(keys, "options.head is conv")

    @classmethod
    def wanted(cls, sample: Sample) -> list[Object]:
        def area(item: Object) -> float:
            x1, y1, x2, y2 = item.box or (0, 0, 0, 0)
            return (x2 - x1) * (y2 - y1)

        return sorted(super().wanted(sample), key=area, reverse=True)[:1]

    def spec(self) -> Spec:
        return replace(super().spec(), max_boxes=1)

    @property
    def first_class_output(self) -> int | None:
        return 4 if self.stride is None else 13

    def head(self, shapes: Sequence[Shape]) -> Module:
        if self.stride is None:
            return heads.ConvBox(shapes[-1], self.fitted["mean_box"], len(self.classes))
        bias = [0.0] * (13 + len(self.classes))
        return heads.Pyramid(shapes, self.config.data.size, self.stride, self.options.width, bias)

    def _read(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The box [B, 1, 4] in input pixels, class logits [B, classes], and a confidence [B, 1]."""
        size = self.config.data.size
        if self.stride is None:
            box = torch.stack([outputs[:, i] * size[i % 2] for i in range(4)], dim=-1)[:, None]
            return box, outputs[:, 4:], torch.ones_like(outputs[:, :1])
        weights = outputs[:, 0].flatten(1).softmax(1)
        boxes = cell_boxes(outputs[:, 1:5], size, self.fitted["side"])
        # A mean over all the votes would land between two objects.
        strongest = boxes.gather(1, weights.argmax(1)[:, None, None].expand(-1, -1, 4))
        sides = (strongest[..., 2:] - strongest[..., :2]).sum(-1)
        weights = weights * ((boxes - strongest).abs().sum(-1) <= AGREEMENT * sides)
        support = weights.sum(1, keepdim=True)
        weights = (weights / support).detach()[:, None]
        box = _sharpen((weights @ boxes).detach(), outputs[:, 5:9], outputs[:, 9:13], size)
        return box, (weights * outputs[:, 13:].flatten(2)).sum(-1), support

    def _box_loss(self, boxes: Tensor, wanted: Tensor) -> Tensor:
        wanted = wanted.expand_as(boxes)
        if self.options.loss == "giou":
            return overlap_loss(_ordered(boxes), wanted)
        return (boxes - wanted).abs().mean(-1) / math.sqrt(math.prod(self.config.data.size))

    def loss(self, outputs: Tensor, targets: Tensors) -> Tensor:
        size = self.config.data.size
        wanted, shares = visible(targets["boxes"], size)
        box, names, _ = self._read(outputs)
        naming = functional.cross_entropy(
            names, targets["labels"][:, 0].clamp(min=0), reduction="none"
        )
        losses = self._box_loss(box, wanted)[:, 0] + CHOICE_WEIGHT * naming
        if self.stride:
            down, across = middles(outputs, wanted, size)
            heat = (down[..., None] * across[..., None, :]).flatten(1)
            heat = heat / heat.sum(1, keepdim=True)
            votes = self._box_loss(cell_boxes(outputs[:, 1:5], size, self.fitted["side"]), wanted)
            choice = heat.log() - outputs[:, 0].flatten(1).log_softmax(1)
            losses = losses + (heat * (votes + CHOICE_WEIGHT * choice)).sum(1)
        present = shares[:, 0] > 0
        return (losses * present).sum() / present.sum().clamp(min=1)

    def decode(self, outputs: Tensor) -> Tensors:
        box, names, confidence = self._read(outputs)
        scores, labels = names.softmax(1).topk(1)
        # The floor keeps the one box from being dropped as too weak.
        scores = (scores * confidence).clamp(min=2 * WEAKEST_BOX)
        return {"boxes": _ordered(box), "scores": scores, "labels": labels}

    def score(self, predictions: Sequence[Arrays], samples: Sequence[Sample]) -> dict[str, float]:
        """Over the images that have a box: mean IoU, and the share with IoU 0.5 and the class."""
        rows = []
        for prediction, truth in zip(predictions, map(self.truth, samples), strict=True):
            if len(truth["boxes"]):
                overlap = iou(prediction["boxes"][:1], truth["boxes"]).sum()
                named = (prediction["labels"][:1] == truth["labels"]).any()
                rows.append((overlap, overlap >= 0.5 and named))
        means = np.mean(rows, axis=0, dtype=float).tolist() if rows else [math.nan] * 2
        return dict(zip(self.metrics, means, strict=True))


def _ordered(boxes: Tensor) -> Tensor:
    """Generalised IoU has no lower bound for a box that is inside out."""
    first, second = boxes[..., :2], boxes[..., 2:]
    return torch.cat([torch.minimum(first, second), torch.maximum(first, second)], dim=-1)


def _sharpen(rough: Tensor, logits: Tensor, offsets: Tensor, size: Sequence[int]) -> Tensor:
    """Move each edge of boxes [B, 1, 4] to where the cells near it see that edge.

    `logits` and `offsets` (in cells) are [B, 4, rows, columns]. A cell knows an edge that runs
    through it far better than the middle of the object does.
    """
    xs, ys = cell_centres(logits, size)
    cell = size[0] / len(xs)
    left, top, right, bottom = rough[..., None].unbind(2)

    def nearness(cells: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
        """Log weights [B, 1, cells] for the low edge, either edge along this axis, and the high."""
        marks = ((low, 0.2), ((low + high) / 2, 0.4), (high, 0.2))
        return [-((cells - at) / (reach * (high - low + cell))).square() / 2 for at, reach in marks]

    west, across, east = nearness(xs, left, right)
    north, down, south = nearness(ys, top, bottom)
    prior = torch.cat([west, across, east, across], 1)[:, :, None]
    prior = prior + torch.cat([down, north, down, south], 1)[..., None]
    weights = (logits + prior.clamp(min=-30)).flatten(2).softmax(2)
    places = torch.stack(torch.meshgrid(xs, ys, indexing="xy") * 2) + offsets * cell
    return (weights * places.flatten(2)).sum(2)[:, None]
