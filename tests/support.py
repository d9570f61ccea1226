"""Generated data, and ways to run the product on it."""

import csv
import json
import subprocess
import sys

import numpy as np
from PIL import Image, ImageDraw

# A model that trains in a fraction of a second and needs no downloaded weights.
TINY = (
    "model.name=cnn",
    "model.channels=[8,16,16]",
    "model.batch_norm=true",
    "model.frozen=1",
    "data.size=32",
    "train.epochs=3",
    "train.batch_size=16",
    "train.backbone_lr=1",
    "train.precision=fp32",
)
COLOURS = {"blue": (40, 60, 220), "green": (40, 200, 60), "red": (220, 50, 40)}
# Class names that a page or a spreadsheet would act on if it could.
KINDS = ("=1+1", "<img src=x>", "plain")


def write_photos(folder, per_class=30, seed=0):
    """Class folders of noisy photos of different sizes, each with a blob of its class's colour."""
    rng = np.random.default_rng(seed)
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for index in range(per_class):
            width, height = rng.integers(48, 96, 2).tolist()
            ground = Image.fromarray(rng.integers(0, 255, (6, 6, 3), dtype=np.uint8))
            image = ground.resize((width, height), Image.Resampling.BICUBIC)
            x, y = rng.integers(0, 16, 2).tolist()
            ImageDraw.Draw(image).ellipse((x, y, x + width * 0.7, y + height * 0.7), fill=colour)
            image.save(folder / name / f"{index}.{'png' if index % 5 == 0 else 'jpg'}")
    return folder


def write_table(path):
    rng = np.random.default_rng(0)
    path.parent.mkdir(parents=True)
    with path.open("w", newline="") as file:
        rows = [("size", "zone", "weight", "kind")]
        for kind in rng.integers(3, size=300):
            weight = "" if rng.random() < 0.1 else round(rng.normal(kind, 1), 3)
            zone = f"00{(kind + (rng.random() < 0.4)) % 3}"
            rows.append((int(rng.normal(10 * kind, 6)), zone, weight, KINDS[kind]))
        csv.writer(file).writerows(rows)
    return path


def command(*arguments):
    return [sys.executable, "-m", "sweepkit", *map(str, arguments)]


def run(*arguments, code=0, **options):
    """Run the real command, and check its exit code."""
    done = subprocess.run(command(*arguments), capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    return done


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)
