"""Small data sets, written as labelling tools write them."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from sweepkit.config.schema import DataConfig
from sweepkit.data.shards.build import ensure_shards
from sweepkit.data.shards.reader import ShardSet
from sweepkit.sample import SPLITS, Sample

WIDTH, HEIGHT = 80, 40


def photo(seed: int, size=(WIDTH, HEIGHT)) -> Image.Image:
    """A smooth picture that resembles no other seed's."""
    cells = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def put(path: Path, content: str | bytes | Image.Image | dict, **options) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    else:
        content = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_photos(root: Path, *names: str) -> None:
    for name in names:
        put(root / name, photo(int.from_bytes(name.encode(), "big")))


def put_classes(root: Path, *folders: str, count: int = 6) -> None:
    put_photos(root, *(f"{folder}/{index}.jpg" for folder in folders for index in range(count)))


def shard(source: Path, labels="classes", whole=False, **settings) -> ShardSet:
    return ensure_shards(DataConfig(source=str(source), **settings), labels, whole)


def read(source: Path, labels="classes", **settings) -> dict[str, Sample]:
    """Every sample of a source, by file."""
    return {
        each.file: each for each in shard(source, labels, True, **settings).splits["test"].samples
    }


def split_by_file(shards: ShardSet) -> dict[str, str]:
    return {each.file: split for split in SPLITS for each in shards.splits[split].samples}


def skipped(shards: ShardSet) -> dict[str, str]:
    return {each["file"]: each["reason"] for each in shards.manifest["skipped"]}


def voc(boxes, size=(WIDTH, HEIGHT), filename="elsewhere.jpg") -> str:
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for label, (x1, y1, x2, y2) in boxes
    )
    declared = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{filename}</filename>{declared}{objects}</annotation>"


def coco(annotations: dict[str, list[dict]], categories: dict[int, str]) -> dict:
    return {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(annotations)],
        "annotations": [
            {"image_id": index, **item}
            for index, items in enumerate(annotations.values())
            for item in items
        ],
        "categories": [{"id": index, "name": name} for index, name in categories.items()],
    }
