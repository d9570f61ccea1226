"""From the network's outputs to one prediction per sample, and from that to an answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .geometry import clear_of_cuts, suppress, tiles, to_image
from .spec import Arrays, Spec

WEAKEST_BOX = 0.01
MOST_RIVALS = 3000  # suppression takes memory by the square of the number of boxes


def by_sample(
    spec: Spec,
    outputs: Arrays,
    windows: np.ndarray,
    owners: np.ndarray,
    sizes: Sequence[tuple[int, int]],
) -> list[Arrays]:
    """A prediction for each sample, from the outputs for all of their `windows` [n, 4].

    `owners` [n] has each window's sample, ascending, and `sizes` each sample's width and height.
    """
    if spec.size:
        outputs = to_image(outputs, windows, spec.size)
    starts = np.searchsorted(owners, np.arange(len(sizes) + 1)).tolist()
    parts: list[Arrays] = [{} for _ in sizes]
    for name, values in outputs.items():
        for part, start, stop in zip(parts, starts, starts[1:], strict=False):
            part[name] = values[start:stop]
    return [merge(spec, part, *size) for part, size in zip(parts, sizes, strict=True)]


def merge(spec: Spec, outputs: Arrays, width: int, height: int) -> Arrays:
    """One sample's prediction from its windows' outputs, which are in image pixels already.

    `boxes` [n, 4], `scores` [n] and `labels` [n] are pooled over the windows, the strongest
    first. Everything else keeps its row per window.
    """
    if "boxes" not in outputs:
        return outputs
    boxes = outputs["boxes"].reshape(-1, 4).clip(0, np.array([width, height] * 2, np.float32))
    scores, labels = outputs["scores"].reshape(-1), outputs["labels"].reshape(-1)
    if spec.tile:
        scores = scores * clear_of_cuts(outputs["boxes"], tiles(spec.tile, width, height)).ravel()
    kept = np.flatnonzero(scores >= WEAKEST_BOX)
    kept = kept[np.argsort(-scores[kept], kind="stable")[:MOST_RIVALS]]
    kept = kept[suppress(boxes[kept], scores[kept], labels[kept], spec.nms_iou)][: spec.max_boxes]
    return outputs | {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}


def answers(spec: Spec, prediction: Arrays) -> list[dict[str, Any]]:
    """A prediction as JSON objects: one, or one per object where objects are the windows."""
    if "boxes" in prediction:
        shown = prediction["scores"] >= spec.threshold
        return [
            {
                "boxes": _plain(prediction["boxes"][shown], 2),
                "labels": [spec.classes[int(label)] for label in prediction["labels"][shown]],
                "scores": _plain(prediction["scores"][shown], 6),
            }
        ]
    rows = zip(*prediction.values(), strict=True)
    return [_answer(spec, dict(zip(prediction, row, strict=True))) for row in rows]


def _answer(spec: Spec, output: Arrays) -> dict[str, Any]:
    answer: dict[str, Any] = {}
    for name, value in output.items():
        if name == "probabilities":
            best = value.argmax()
            answer |= {"label": spec.classes[best], "score": round(float(value[best]), 6)}
        else:
            answer[name] = _plain(value, 2 if name == "points" else 6)
    return answer


def _plain(values: np.ndarray, decimals: int) -> Any:
    return (values.astype(float).round(decimals) if values.dtype.kind == "f" else values).tolist()
