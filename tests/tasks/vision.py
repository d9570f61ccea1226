"""Generated scenes with boxes and points, and a short way to train on them."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from sweepkit.config.load import load
from sweepkit.data.shards.build import ensure_shards
from sweepkit.engine.trainer import Trainer
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.sample import Object, Sample
from sweepkit.task import find_task
from tests.engine.support import setup
from tests.support import write_photos, write_table

COLOURS = {"red": (230, 40, 40), "green": (40, 210, 60), "blue": (60, 90, 250)}
FACE = np.array([(-0.45, -0.4), (0.45, -0.4), (0, 0.05), (-0.3, 0.55), (0.3, 0.55)])
FACE_MIRROR = [1, 0, 2, 4, 3]
SMALL_CNN = (
    "model.name=cnn",
    "model.channels=[12,24,32]",
    "model.batch_norm=true",
    "model.frozen=0",
    "train.backbone_lr=1",
    "train.precision=fp32",
)


def blobs(count: int, low: int, high: int) -> Callable:
    """A painter of up to `count` ellipses apart from each other. The colour is the class."""

    def paint(pen, size, rng):
        boxes = []
        for _ in range(count):
            sides = rng.integers(low, high, 2)
            corner = rng.integers(0, np.subtract(size, sides))
            if all(((corner > b[2:]) | (corner + sides < b[:2])).any() for b in boxes):
                boxes.append(np.concatenate([corner, corner + sides]))
                category = int(rng.integers(len(COLOURS)))
                pen.ellipse([*corner, *(corner + sides - 1)], list(COLOURS.values())[category])
                yield {"category_id": category + 1, "bbox": [*corner.tolist(), *sides.tolist()]}

    return paint


def faces(pen, size, rng):
    """Two faces side by side, each somewhere inside a loose box."""
    side = size[1]
    for left in (0, size[0] - side):
        centre = [left, 0] + rng.uniform(0.35, 0.65, 2) * side
        radius = rng.uniform(0.25, 0.33) * side
        pen.circle(tuple(centre), radius, (220, 190, 150))
        points = centre + (FACE + rng.normal(0, 0.03, FACE.shape)) * radius
        for point, colour in zip(points, ["blue", "blue", "black", "red", "red"], strict=True):
            pen.circle(tuple(point - 0.5), 2, colour)
        keypoints = [value for point in points.tolist() for value in (*point, 2)]
        yield {"category_id": 1, "bbox": [left, 0, side, side], "keypoints": keypoints}


def write_scenes(folder: Path, paint: Callable, count: int, size: tuple[int, int]) -> Path:
    """Images with a COCO file, whose path is returned."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    images, annotations = [], []
    for number in range(count):
        backdrop = Image.fromarray(rng.integers(0, 110, (6, 6, 3), dtype=np.uint8))
        image = backdrop.resize(size, Image.Resampling.BILINEAR)
        for item in paint(ImageDraw.Draw(image), size, rng):
            annotations.append({"id": len(annotations) + 1, "image_id": number, **item})
        image.save(folder / f"{number}.png", compress_level=1)
        images.append(
            {"id": number, "file_name": f"{number}.png", "width": size[0], "height": size[1]}
        )
    categories = [{"id": index + 1, "name": name} for index, name in enumerate(COLOURS)]
    path = folder / "labels.json"
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path


WRITERS = {
    "classes": lambda folder: write_photos(folder, per_class=8),
    "boxes": lambda folder: write_scenes(folder, blobs(2, 12, 20), 20, (48, 40)),
    "points": lambda folder: write_scenes(folder, faces, 20, (100, 48)),
    "table": lambda folder: write_table(folder / "rows.csv"),
}


def small_setup(name: str, folder: Path, *overrides: str):
    """A workspace and a config that any task can train with in a moment."""
    labels = find_task(name).labels
    model = ("model.name=mlp",) if labels == "table" else (*SMALL_CNN, "data.size=40x32")
    base = (*model, "model.frozen=1", "train.epochs=2", "augment.hflip=true", "sweep.space=null")
    return setup(WRITERS[labels](folder), *overrides, name=name, base=base)


def learn(config_name: str, source: Path, *overrides: str) -> tuple[dict, dict]:
    """The last epoch's validation scores, and the trivial baseline's."""
    config = load(
        config_name, [f"data.source={source}", "data.val=0.25", "data.test=0", *overrides]
    )
    shards = ensure_shards(config.data, find_task(config.task).labels)
    trainer = Trainer(Workspace(Job(shards.file)), config, source.parent)
    for _ in range(config.train.epochs):
        trainer.epoch()
    task, samples = trainer.task, shards.splits["val"].samples
    scores = {name: trainer.history[-1][f"val_{name}"] for name in task.metrics}
    return scores, task.score(task.baseline(samples), samples)


def task_for(config_name: str, train: list[Sample], *overrides: str):
    config = load(config_name, overrides)
    kind = find_task(config.task)
    return kind(config, sorted(COLOURS), kind.fit(config, train))


def boxed(*boxes, size=(100, 100), label="red") -> Sample:
    return Sample("scene.png", *size, objects=tuple(Object(label, box) for box in boxes))
