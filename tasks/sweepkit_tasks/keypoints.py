"""A fixed set of points on each object: in its box where it has one, else in the whole image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from sweepkit.config.schema import Config, between, one_of, setting
from sweepkit.errors import InputError
from sweepkit.portable.geometry import to_image, to_input
from sweepkit.portable.images import box_windows
from sweepkit.portable.spec import Arrays, Spec
from sweepkit.sample import Object, Sample
from sweepkit.task import Shape, Task, Tensors
from sweepkit_tasks.grid import bell, cell_centres
from sweepkit_tasks.lazy import Module, Tensor, heads, nn, torch
from sweepkit_tasks.symmetry import mirror_pairs

UNIT = (1, 1)  # the size of a window whose coordinates are shares of its sides
# Pooled features are many and all positive, so unscaled, one step of Adam throws the points far.
POOLED_SCALE = 0.1


@dataclass(frozen=True)
class KeypointOptions:
    head: str = setting("votes", one_of("votes", "dense", "pooled"))
    stride: int = setting(8, between(2, 32))  # input pixels per voting cell
    width: int = setting(96, between(8))  # channels of "votes"; hidden units of "dense"
    points: list[int] = setting([], between(0))  # those to predict, counted from 0; none: all
    margin: float = setting(1.3, between(0.5, 4))  # how many times a box is enlarged
    negative_boxes: str = setting("pad", one_of("pad", "skip"))
    mirror: list[int] = setting([], between(0))  # each point's partner; none: read from the shapes


class Keypoints(Task):
    """The "votes" head gives, per point and cell, a weight and an offset to the point: channels
    [weights, x offsets, y offsets]. The others give [B, 2 P], in shares of the input's sides."""

    labels = "points"
    metrics: ClassVar = {"pixel_error": False, "normalised_error": False}
    Options = KeypointOptions
    replayable = True

    def __init__(self, config: Config, classes: Sequence[str], fitted: dict[str, Any]) -> None:
        super().__init__(config, classes, fitted)
        self.stride = self.options.stride if self.options.head == "votes" else None
        self.mirror = fitted["mirror"]

    @classmethod
    def fit(cls, config: Config, train: Sequence[Sample]) -> dict[str, Any]:
        options = config.options
        count = max((len(item.points) for sample in train for item in sample.objects), default=0)
        chosen = options.points or list(range(count))
        if not count or max(chosen) >= count:
            raise InputError(
                f"options.points is {options.points}, and the training objects have {count} "
                "points, counted from 0."
            )
        task = cls(config, [], {"count": count, "chosen": chosen, "mirror": None})
        train = [sample for sample in train if sample.objects]
        shapes = np.concatenate([task._shapes(sample) for sample in train])
        windows = np.concatenate([task._windows(sample) for sample in train])
        if unlabelled := [point for point in chosen if np.isnan(shapes[:, point]).all()]:
            raise InputError(
                f"No training object has the points {unlabelled}, counted from 0. "
                "List the others in options.points."
            )
        shares = to_input({"points": shapes[:, chosen]}, windows, UNIT)["points"]
        return task.fitted | {
            "mean_shape": np.nanmean(shares, axis=0).tolist(),
            "mirror": _mirror(options.mirror or mirror_pairs(shapes), count, chosen),
            "objects": len(shapes),
            "left_out": sum(not task._trains_on(item) for each in train for item in each.objects),
        }

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        idle = {"votes": (), "dense": ("stride",), "pooled": ("stride", "width")}
        head = config.options.head
        return {f"options.{name}": f"options.head is {head}" for name in idle[head]}

    def notes(self) -> list[str]:
        notes = []
        if self.fitted["left_out"]:
            notes.append(
                f"Left out {self.fitted['left_out']} of {self.fitted['objects']} training objects, "
                "whose boxes have a negative coordinate. options.negative_boxes=pad keeps them."
            )
        if self.config.augment.hflip and self.mirror is None:
            notes.append("No flips: the points' left and right pairs are unknown (options.mirror).")
        return notes

    def spec(self) -> Spec:
        return replace(super().spec(), windows="objects", margin=self.options.margin)

    def _windows(self, sample: Sample) -> np.ndarray:
        boxes = [item.box for item in sample.objects]
        return box_windows(self.spec(), sample.width, sample.height, boxes)

    def _shapes(self, sample: Sample) -> np.ndarray:
        """All the points [windows, P, 2], chosen or not, in image pixels."""
        count = self.fitted["count"]
        shapes = np.full((max(1, len(sample.objects)), count, 2), np.nan, dtype=np.float32)
        for shape, item in zip(shapes, sample.objects, strict=False):
            if len(item.points) not in (0, count):
                raise InputError(
                    f"{sample.file} has {len(item.points)} points on an object, "
                    f"and the model was trained on {count}."
                )
            if item.points:
                shape[:] = [point or (np.nan, np.nan) for point in item.points]
        return shapes

    def _trains_on(self, item: Object) -> bool:
        return self.options.negative_boxes == "pad" or item.box is None or min(item.box) >= 0

    def training_windows(self, sample: Sample, windows: np.ndarray) -> np.ndarray:
        return windows[[i for i, item in enumerate(sample.objects) if self._trains_on(item)]]

    def targets(self, sample: Sample, windows: np.ndarray) -> Arrays:
        shapes = self._shapes(sample)[:, self.fitted["chosen"]]
        if len(windows) < len(shapes):
            shapes = self.training_windows(sample, shapes)
        return {"points": shapes}

    def head(self, shapes: Sequence[Shape]) -> Module:
        options, mean = self.options, torch.tensor(self.fitted["mean_shape"]).flatten()
        if self.stride:
            bias = [0.0] * 3 * len(self.fitted["chosen"])
            return heads.Pyramid(shapes, self.config.data.size, self.stride, options.width, bias)
        if options.head == "pooled":
            layers = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
            width, scale = shapes[-1][0], POOLED_SCALE
        else:
            layers = [nn.Flatten(), nn.Linear(math.prod(shapes[-1]), options.width), nn.ReLU()]
            width, scale = options.width, 1.0
        output = nn.Linear(width, len(mean))
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        return nn.Sequential(*layers, output, heads.AddMean(mean, scale))

    def _votes(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Log weights, x and y, each [B, P, cells]."""
        size = self.config.data.size
        xs, ys = cell_centres(outputs, size)
        logits, across, down = outputs.contiguous().chunk(3, dim=1)
        reach = 2 * size[0] / len(xs)
        return (
            logits.flatten(2).log_softmax(2),
            (xs + across * reach).flatten(2),
            (ys[:, None] + down * reach).flatten(2),
        )

    def loss(self, outputs: Tensor, targets: Tensors) -> Tensor:
        size = self.config.data.size
        present = targets["points"].isfinite().all(-1)
        wanted = targets["points"].nan_to_num(0)
        if self.stride:
            xs, ys = cell_centres(outputs, size)
            cell = size[0] / len(xs)
            x, y = wanted.unbind(-1)
            heat = (
                bell(ys, y, 0.7 * cell)[..., None] * bell(xs, x, 0.7 * cell)[..., None, :]
            ).flatten(2)
            heat = heat / heat.sum(-1, keepdim=True)
            weights, across, down = self._votes(outputs)
            misses = ((across - x[..., None]).abs() + (down - y[..., None]).abs()) / cell
            losses = (heat * (misses + 0.5 * (heat.log() - weights))).sum(-1)
            losses = losses + (self.decode(outputs)["points"] - wanted).norm(dim=-1) / cell
        else:
            gaps = (self.decode(outputs)["points"] - wanted) / math.sqrt(math.prod(size))
            losses = gaps.square().mean(-1)
        return (losses * present).sum() / present.sum().clamp(min=1)

    def decode(self, outputs: Tensor) -> Tensors:
        if self.stride:
            weights, across, down = self._votes(outputs)
            weights = (2 * weights).softmax(-1)
            x, y = (weights * across).sum(-1), (weights * down).sum(-1)
        else:
            width, height = self.config.data.size
            x, y = outputs[:, 0::2] * width, outputs[:, 1::2] * height
        return {"points": torch.stack([x, y], dim=-1)}

    def score(self, predictions: Sequence[Arrays], samples: Sequence[Sample]) -> dict[str, float]:
        """The mean distance in image pixels, and the same as a share of the diagonal of the box
        around the object's labelled points (of its window, where that box is a point)."""
        shapes = np.concatenate([self._shapes(sample) for sample in samples])
        windows = np.concatenate([self._windows(sample) for sample in samples])
        wanted = shapes[:, self.fitted["chosen"]]
        present = np.isfinite(wanted).all(-1)
        if not present.any():
            return dict.fromkeys(self.metrics, math.nan)
        errors = np.linalg.norm(
            np.concatenate([p["points"] for p in predictions]) - wanted, axis=-1
        )
        spans = np.hypot(*(np.fmax.reduce(shapes, axis=1) - np.fmin.reduce(shapes, axis=1)).T)
        spans = np.where(spans > 0, spans, np.hypot(*(windows[:, 2:] - windows[:, :2]).T))
        return {
            "pixel_error": float(errors[present].mean()),
            "normalised_error": float((errors / spans[:, None])[present].mean()),
        }

    def baseline(self, samples: Sequence[Sample]) -> list[Arrays]:
        mean = np.array([self.fitted["mean_shape"]])
        return [
            to_image({"points": mean.repeat(len(windows), axis=0)}, windows, UNIT)
            for windows in map(self._windows, samples)
        ]


def _mirror(pairs: list[int] | None, count: int, chosen: list[int]) -> list[int] | None:
    """The pairs among the chosen points; None if one's partner is unknown or not chosen."""
    if pairs is None:
        return None
    if sorted(pairs) != list(range(count)) or any(pairs[pairs[i]] != i for i in range(count)):
        raise InputError(
            f"options.mirror must give each of the {count} points its partner, counted from 0, and "
            "partners must name each other. A point on the axis is its own partner."
        )
    partners = [pairs[point] for point in chosen]
    return [chosen.index(point) for point in partners] if set(partners) <= set(chosen) else None
