"""What the benchmarks share: timing whole commands, and generated photos."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sweepkit.system.privacy import switch_off_telemetry

ROOT = Path(__file__).parents[1]
COLOURS = np.random.default_rng(0).integers(0, 255, (10, 3)).tolist()


@contextmanager
def empty_home() -> Iterator[Path]:
    """A new SWEEPKIT_HOME, for this process and its children."""
    switch_off_telemetry()
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
        os.environ.pop(name, None)
    before = os.environ.get("SWEEPKIT_HOME", "")
    with tempfile.TemporaryDirectory() as home:
        os.environ["SWEEPKIT_HOME"] = home
        try:
            yield Path(home)
        finally:
            os.environ["SWEEPKIT_HOME"] = before


def timed(module: str, *arguments: object) -> tuple[float, Any]:
    """The seconds that `python -m module` takes, and the JSON that it prints."""
    started = time.perf_counter()
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return time.perf_counter() - started, json.loads(done.stdout)


def print_row(*cells: object, heading: bool = False) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if heading:
        print("|" + "---|" * len(cells))


def first_tiles(source: Path, target: Path, count: int) -> Path:
    """A copy of the first few tiles of the airplanes set, with their labels."""
    for folder in ("Images", "Airplanes_Annotations"):
        (target / folder).mkdir(parents=True)
        for file in sorted((source / folder).glob("airplane_*"))[:count]:
            shutil.copy(file, target / folder)
    return target


def write_photos(folder: Path, count: int, size: tuple[int, int] = (400, 300)) -> Path:
    """Ten class folders of textured JPEGs, each with a disc of its class's colour."""
    for name in range(10):
        (folder / str(name)).mkdir(parents=True)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        list(pool.map(partial(_write_photo, folder, size), range(count), chunksize=100))
    return folder


def _write_photo(folder: Path, size: tuple[int, int], index: int) -> None:
    rng = np.random.default_rng(index)
    ground = Image.fromarray(rng.integers(0, 255, (24, 32, 3), dtype=np.uint8))
    image = ground.resize(size, Image.Resampling.BILINEAR)
    centre = (rng.uniform(0.3, 0.7, 2) * size).tolist()
    ImageDraw.Draw(image).circle(centre, min(size) / 4, fill=tuple(COLOURS[index % 10]))
    image.save(folder / str(index % 10) / f"{index}.jpg", quality=85)
