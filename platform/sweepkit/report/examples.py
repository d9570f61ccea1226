"""What the winner does with the validation samples, and what its first layer looks for."""

import base64
import io
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from sweepkit.data import drawing
from sweepkit.data.shards.reader import Split
from sweepkit.portable.images import as_seen
from sweepkit.portable.outputs import answers
from sweepkit.portable.spec import Arrays
from sweepkit.report.charts import Axis, Series, chart
from sweepkit.sample import Sample
from sweepkit.scores.scorecard import decisions
from sweepkit.task import Task

SHOWN, SIDE = 6, 320  # of the best and of the worst; a picture's longer side
MOST_SCORED = 200  # samples that are scored one by one, or that a curve is drawn from
PICTURE_SECONDS = 0.2  # after which no more than two of each are drawn
MOST_CLASSES = 16  # in a confusion matrix


@dataclass(frozen=True)
class Example:
    file: str
    picture: str | None  # a data: URI
    row: str
    truth: str | None
    verdict: str


def _spread(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, MOST_SCORED), dtype=int).tolist()


def extremes(task: Task, predictions: Sequence[Arrays], split: Split) -> dict[str, list[Example]]:
    """By the probability of the true class, or else by each sample's own score."""
    samples, spec = split.samples, task.spec()
    metric = task.metric
    if task.classifies(predictions[0]):
        ids = [task.class_ids.get(str(sample.label)) for sample in samples]
        pairs = enumerate(zip(predictions, ids, strict=True))
        merit = {i: 0 if at is None else p["probabilities"][0, at] for i, (p, at) in pairs}
    else:
        merit = {
            i: task.score([predictions[i]], [samples[i]])[metric] for i in _spread(len(samples))
        }
    sign = 1 if task.classifies(predictions[0]) or task.metrics[metric] else -1
    order = sorted((i for i in merit if math.isfinite(merit[i])), key=lambda i: sign * merit[i])

    # The best of each class in turn: the very best are often all alike.
    turns: dict[str | None, Iterator[int]] = defaultdict(itertools.count)
    turn = {index: next(turns[samples[index].label]) for index in reversed(order)}
    best = sorted(order[len(order) // 2 :], key=lambda i: (turn[i], -sign * merit[i]))

    def example(index: int) -> Example:
        sample, found = samples[index], answers(spec, predictions[index])
        verdict = f"{metric} {merit[index]:.3g}"
        if "label" in found[0]:
            verdict = f"{found[0]['label']} ({found[0]['score']:.2f})"
        cells = itertools.islice(sample.row.items(), 12)
        row = ", ".join(f"{k} {f'{v:g}' if isinstance(v, float) else v or '?'}" for k, v in cells)
        picture = None if spec.columns else _picture(split.image(index), sample, found)
        return Example(sample.file, picture, row, sample.label, verdict)

    shown: dict[str, list[Example]] = {"Worst": [], "Best": []}
    deadline = time.thread_time() + PICTURE_SECONDS
    for rank in range(min(SHOWN, math.ceil(len(order) / 2))):
        if rank < 2 or time.thread_time() < deadline:
            shown["Worst"].append(example(order[rank]))
            shown["Best"].append(example(best[rank]))
    return shown


def _picture(encoded: bytes, sample: Sample, found: Sequence[Mapping[str, Any]]) -> str:
    truth, view = drawing.truth_of(sample), np.array([0.0, 0, sample.width, sample.height])
    if truth["points"]:  # close enough to see a miss of a few pixels
        points = np.vstack(
            [truth["points"], *(each.get("points", truth["points"]) for each in found)]
        )
        low, high = points.min(axis=0), points.max(axis=0)
        margin = max(0.2 * (high - low).max(), 0.15 * min(view[2:]))
        close = np.hstack([low - margin, high + margin]).clip(0, np.tile(view[2:], 2))
        view = close if (close[2:] - close[:2] >= 1).all() else view
    scale = SIDE / (view[2:] - view[:2]).max()
    size = np.maximum(1, (view[2:] - view[:2]) * scale).round().astype(int).tolist()
    image: Image.Image = Image.open(io.BytesIO(encoded))
    # A JPEG decodes much faster at a fraction of its size.
    image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    image = as_seen(image)
    ratio = np.tile(np.divide(image.size, (sample.width, sample.height)), 2)
    box = tuple((view * ratio).clip(0, image.size * 2).tolist())
    image = image.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=2)

    def moved(marks: Mapping[str, Any]) -> dict[str, Any]:
        """Without a class: that is written under the picture, where any script can be shown."""
        kept = {name: marks[name] for name in ("labels", "scores") if name in marks}
        for name, width in (("boxes", 4), ("points", 2)):
            pairs = (np.reshape(marks.get(name, []), (-1, 2)) - view[:2]) * scale
            kept[name] = pairs.reshape(-1, width).tolist()
        return kept

    return _uri(drawing.picture(image, moved(truth), [moved(each) for each in found]), "jpeg")


def _uri(image: Image.Image, kind: str) -> str:
    image.save(file := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def confusion(task: Task, predictions: Sequence[Arrays], split: Split) -> dict[str, Any] | None:
    """Counts by (true class, predicted class), and the classes if a matrix can show them all."""
    if not task.classifies(predictions[0]):
        return None
    truths = [str(sample.label) for sample in split.samples]
    counts = Counter(zip(truths, decisions(task, predictions), strict=True))
    return {
        "classes": task.classes if len(task.classes) <= MOST_CLASSES else None,
        "counts": counts,
        "totals": Counter(truths),
        "mistakes": [(*pair, n) for pair, n in counts.most_common() if pair[0] != pair[1]][:15],
    }


def precision_recall(
    task: Task, predictions: Sequence[Arrays], split: Split
) -> dict[str, Any] | None:
    picks = _spread(len(predictions))
    found = task.precision_recall(
        [predictions[i] for i in picks], [split.samples[i] for i in picks]
    )
    series = [
        Series(name, f"hue{index % 8}", np.linspace(0, 1, len(ys)).tolist(), ys.tolist())
        for index, (name, ys) in enumerate(found.items())
    ]
    drawn = chart(series, Axis(0, 1), Axis(0, 1.02), "recall")
    return {"chart": drawn, "series": series, "images": len(picks)} if series else None


def filters(network: nn.Module) -> list[str]:
    """Pictures of the first convolution's filters, each stretched to its own range."""
    first = next((each for each in network.modules() if isinstance(each, nn.Conv2d)), None)
    if first is None or first.in_channels != 3:
        return []
    weights = first.weight.detach()[:64].permute(0, 2, 3, 1).numpy()
    reach = (
        np.abs(weights)
        .max(axis=(1, 2, 3), keepdims=True)
        .clip(1e-3 * np.abs(weights).max() + 1e-12)
    )
    return [
        _uri(Image.fromarray(each), "png")
        for each in (127.5 * (1 + weights / reach)).astype(np.uint8)
    ]
