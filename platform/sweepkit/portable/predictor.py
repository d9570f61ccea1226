"""The one predictor: behind `predict`, `serve`, MLflow's model and every exported folder."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .images import MAX_PIXELS, BadImage, as_seen, box_windows, crop_windows, open_image
from .outputs import answers, by_sample
from .proposals import propose
from .spec import Arrays, Spec
from .tables import BadRow, RowReader, features

Answer = dict[str, Any]
Boxes = Sequence[Sequence[float] | None]
BAD_INPUT = (BadImage, BadRow)
ROWS_AT_ONCE = 4096
PIXELS_AT_ONCE = 32 * 224 * 224  # larger batches are no faster on a CPU


class Boxed(NamedTuple):
    """An image, and the box (x1, y1, x2, y2) of each object whose points are wanted."""

    image: Any
    boxes: Boxes


@dataclass(frozen=True)
class _Prepared:
    size: tuple[int, int]
    windows: np.ndarray
    crops: Iterable[np.ndarray]  # uint8 [height, width, 3], one per window


class Predictor:
    """An input is an image or, for a table's model, a mapping from column names to values.

    An image is a path, a file's bytes, a Pillow image, or a uint8 array [height, width, 3].
    """

    def __init__(self, spec: Spec, network: Callable[[np.ndarray], Arrays], scale: int = 1):
        """`network` takes a batch of inputs to the decoded outputs; `scale` enlarges batches."""
        self.spec, self.network = spec, network
        self.batch = scale * min(64, max(1, PIXELS_AT_ONCE // int(np.prod(spec.size))))
        self.max_pixels = MAX_PIXELS
        self.reader = RowReader(spec.columns)

    def predict(self, item: Any) -> Answer:
        """The answer for one image or row. A bad one raises a ValueError that says why."""
        return answers(self.spec, self.prediction(item))[0]

    def predict_objects(self, image: Any, boxes: Boxes) -> list[Answer]:
        """The points of the object in each box."""
        return answers(self.spec, self.prediction(Boxed(image, boxes)))

    def predict_many(self, items: Iterable[Any]) -> Iterator[Answer]:
        """`predict` for each input, in batches. A bad input's answer is {"error": why}."""
        for each in self.predictions(items):
            yield from answers(self.spec, each) if isinstance(each, dict) else [{"error": each}]

    def prediction(self, item: Any) -> Arrays:
        """All that the model says of one input, as a task scores it."""
        if self.spec.columns:
            if isinstance(found := self._rows([item])[0], str):
                raise BadRow(found)
            return found
        return self._images([self._prepare(item)])[0]

    def predictions(self, items: Iterable[Any]) -> Iterator[Arrays | str]:
        """For each input in turn, its `prediction` or the reason why it has none."""
        if self.spec.columns:
            for rows in _batches(items, ROWS_AT_ONCE):
                yield from self._rows(rows)
            return
        workers = min(16, os.cpu_count() or 1)
        many_windows = self.spec.tile or self.spec.windows == "proposals"
        with ThreadPoolExecutor(workers) as pool:
            groups = (
                [pool.submit(_attempt, self._prepare, item) for item in group]
                for group in _batches(items, workers if many_windows else self.batch)
            )
            # Taken in pairs, so that the next group is decoded while the network has this one.
            for group, _ in itertools.pairwise(itertools.chain(groups, [[]])):
                prepared = [future.result() for future in group]
                done = iter(self._images([each for each in prepared if not isinstance(each, str)]))
                yield from (each if isinstance(each, str) else next(done) for each in prepared)

    def _rows(self, rows: Sequence[Any]) -> list[Arrays | str]:
        reading = self.reader.read(rows)
        outputs = self.network(features(self.spec.columns, reading.cells))
        found = [{k: v[at : at + 1] for k, v in outputs.items()} for at in range(len(rows))]
        for at, texts in reading.warnings.items():
            found[at]["warnings"] = np.array([texts])
        return [reading.errors.get(at, each) for at, each in enumerate(found)]

    def _prepare(self, item: Any) -> _Prepared:
        source, boxes = item if isinstance(item, Boxed) else (item, ())
        spec, image = self.spec, self._open(source)
        if spec.windows == "proposals":
            windows = propose(image, spec.proposals)
        else:
            _check_boxes(boxes, *image.size)
            windows = box_windows(spec, image.width, image.height, boxes)
        # Thousands of crops would fill the memory, so those are cut as the network asks for them.
        crops = (crop_windows(image, window[None], spec.size)[0] for window in windows)
        return _Prepared(image.size, windows, crops if len(windows) > self.batch else list(crops))

    def _open(self, source: Any) -> Image.Image:
        if isinstance(source, np.ndarray) and source.dtype == np.uint8:
            source = Image.fromarray(source)
        if isinstance(source, Image.Image):
            return as_seen(source.copy())
        if isinstance(source, bytes | bytearray):
            return open_image(io.BytesIO(source), self.max_pixels)
        if isinstance(source, str | os.PathLike):
            return open_image(Path(source), self.max_pixels)
        raise BadImage("an image is a path, a file's bytes, a Pillow image or a uint8 array")

    def _images(self, images: Sequence[_Prepared]) -> list[Arrays]:
        if not images:
            return []
        crops = (crop for image in images for crop in image.crops)
        parts = [self.network(np.stack(batch)) for batch in _batches(crops, self.batch)]
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        windows = [image.windows for image in images]
        owners = np.repeat(np.arange(len(images)), [len(each) for each in windows])
        sizes = [image.size for image in images]
        return by_sample(self.spec, outputs, np.vstack(windows), owners, sizes)


def _check_boxes(boxes: Boxes, width: int, height: int) -> None:
    for box in (list(box) for box in boxes if box is not None):
        x1, y1, x2, y2 = box if len(box) == 4 else [0] * 4
        # A window is padded to its full size before it is scaled down.
        across = -2 * width <= x1 < x2 <= 3 * width and x1 < width and x2 > 0
        if not (across and -2 * height <= y1 < y2 <= 3 * height and y1 < height and y2 > 0):
            raise BadImage(f"{box} is no box (x1, y1, x2, y2) in an image of {width}x{height}")


def _attempt(work: Callable[[Any], Any], item: Any) -> Any:
    try:
        return work(item)
    except BAD_INPUT as error:
        return str(error)


def _batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
