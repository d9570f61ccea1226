"""Time the commands on generated data, small and large: `python -m benchmarks.commands`."""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from PIL import Image

from benchmarks.common import empty_home, print_row, timed, write_photos

TINY = ("model.name=cnn", "model.channels=[8]", "model.frozen=1", "data.size=16")


def help_time() -> None:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "sweepkit", "--help"], check=True, capture_output=True
        )
        return time.perf_counter() - started

    print_row("`--help`", f"{sorted(once() for _ in range(5))[2]:.2f} s")


def shard(photos: Path) -> None:
    files = list(photos.rglob("*.jpg"))
    started = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in pool.map(lambda file: Image.open(file).load() and None, files):
            pass
    decoding = time.perf_counter() - started
    with empty_home():
        first, again = (
            timed("sweepkit", "shard", "classify", f"data.source={photos}", "--json")[0]
            for _ in range(2)
        )
    ratio = f"{first / decoding:.1f}x of only decoding ({decoding:.1f} s)"
    print_row(f"`shard`, {len(files):,} images", f"{first:.1f} s, {ratio}; again {again:.1f} s")


def dry_run(photos: Path) -> None:
    with empty_home():
        arguments = ("train", "classify", f"data.source={photos}", "--dry-run", "--json")
        print_row("`--dry-run` of `classify`", f"{timed('sweepkit', *arguments)[0]:.1f} s")


def overhead(photos: Path) -> None:
    def sweep(trials: int) -> tuple[float, float, float]:
        with empty_home() as home:
            settings = ("train.epochs=1", "sweep.search=random", f"sweep.trials={trials}")
            started = time.time()
            seconds, _ = timed(
                "sweepkit", "sweep", "classify", f"data.source={photos}", *TINY, *settings, "--json"
            )
            done = [json.loads(file.read_text()) for file in home.glob("sweeps/*/trials/*/*.json")]
        first = min(done, key=lambda trial: trial["history"][0]["time"])
        work = [sum(t["figures"][f"seconds_{k}"] for k in ("training", "validation")) for t in done]
        training_at = first["history"][0]["time"] - work[done.index(first)] - started
        return seconds, training_at, sum(work) / min(trials, os.cpu_count() or 1)

    (few, training_at, few_work), (many, _, many_work) = sweep(4), sweep(204)
    print_row("a sweep's first trial is training after", f"{training_at:.1f} s")
    each = (many - many_work - few + few_work) / 200
    print_row("200 more tiny trials", f"{many - few:.1f} s; {each * 1000:.0f} ms of overhead each")


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Of this process's children, with the pages of the feature cache that they have mapped."""
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            with suppress(psutil.Error):
                children = psutil.Process().children(recursive=True)
                peak[0] = max(peak[0], sum(child.memory_info().rss for child in children))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def scale(photos: Path, count: int) -> None:
    settings = ("model.name=cnn", "model.channels=[8,16]", "model.frozen=1", "data.size=64")
    settings += ("train.epochs=1", "train.batch_size=128", "cache.gigabytes=0.5", "--json")
    with empty_home(), peak_memory() as peak:
        seconds, _ = timed("sweepkit", "train", "classify", f"data.source={photos}", *settings)
    name = f"`train` from {count:,} files, with a feature cache of 0.5 GB"
    print_row(name, f"{seconds:.1f} s, {peak[0] / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="*", default=[10_000, 100_000])
    arguments = parser.parse_args()
    print_row("Command", "Measured", heading=True)
    help_time()
    with empty_home() as scratch:
        few = write_photos(scratch / "few", 200)
        shard(few)
        shard(write_photos(scratch / "large", 2000, (1600, 1200)))
        dry_run(few)
        overhead(few)
        for count in arguments.images:
            photos = write_photos(scratch / str(count), count, (160, 120))
            shard(photos)
            scale(photos, count)


if __name__ == "__main__":
    main()
