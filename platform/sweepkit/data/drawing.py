"""Labels and predictions drawn on images, and sheets of such pictures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from sweepkit.sample import Sample

TRUTH, PREDICTED = "#2be06a", "#ff3d81"


def truth_of(sample: Sample) -> dict[str, Any]:
    """A sample's labels in the form of an answer."""
    boxed = [item for item in sample.objects if item.box]
    return {
        "label": sample.label,
        "boxes": [item.box for item in boxed],
        "labels": [item.label for item in boxed],
        "points": [point for item in sample.objects for point in item.points if point],
    }


def picture(
    image: Image.Image,
    truth: Mapping[str, Any] | None = None,
    predicted: Sequence[Mapping[str, Any]] = (),
    side: int | None = None,
) -> Image.Image:
    """A copy of `image`, its longer side scaled to `side`, with the truth and answers on it.

    Both have the fields of a `predict` line, in pixels of `image`.
    """
    scale = side / max(image.size) if side else 1.0
    canvas = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    if truth:
        _draw(canvas, truth, scale, TRUTH, row=0)
    for answer in predicted:
        _draw(canvas, answer, scale, PREDICTED, row=1 if truth else 0)
    return canvas


def _draw(
    canvas: Image.Image, marks: Mapping[str, Any], scale: float, colour: str, row: int
) -> None:
    pen = ImageDraw.Draw(canvas)
    stroke = max(2, max(canvas.size) // 300)
    font = ImageFont.load_default(max(11, max(canvas.size) // 45))
    line = font.getbbox("Ag")[3] + 2

    def caption(x: float, y: float, label: str | None, score: float | None) -> None:
        if label is not None:
            text = " ".join(label.split()) + ("" if score is None else f" {score:.2f}")
            pen.rectangle((x, y, x + font.getlength(text) + 4, y + line), fill=colour)
            pen.text((x + 2, y), text, fill="black", font=font)

    boxes = marks.get("boxes", ())
    labels, scores = (marks.get(name) or [None] * len(boxes) for name in ("labels", "scores"))
    for box, label, score in zip(boxes, labels, scores, strict=True):
        x1, y1, x2, y2 = (value * scale for value in box)
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=stroke)
        if len(boxes) <= 8:  # more captions would hide the objects
            caption(x1, y2 - line if row else max(0, y1 - line), label, score)
    for x, y in marks.get("points", ()):
        pen.circle((x * scale, y * scale), stroke * 0.75, fill=colour)
    caption(0, row * (line + 1), marks.get("label"), marks.get("score"))


def sheet(pictures: Sequence[Image.Image], columns: int = 6) -> Image.Image:
    """The pictures in a grid."""
    gap, columns = 6, min(columns, len(pictures))
    width, height = (max(each.size[axis] for each in pictures) + gap for axis in (0, 1))
    rows = math.ceil(len(pictures) / columns)
    page = Image.new("RGB", (columns * width + gap, rows * height + gap), "#20242b")
    for index, each in enumerate(pictures):
        row, column = divmod(index, columns)
        left, top = (width + gap - each.width) // 2, (height + gap - each.height) // 2
        page.paste(each, (column * width + left, row * height + top))
    return page
