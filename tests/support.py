"""Generated data, and ways to run the product on it."""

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


def command(*arguments):
    return [sys.executable, "-m", "sweepkit", *map(str, arguments)]


def run(*arguments, code=0, **options):
    """Run the real command, and check its exit code."""
    done = subprocess.run(command(*arguments), capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    return done


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)
