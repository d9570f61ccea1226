"""Check a GPU against the CPU, then time the same trials three ways: `python benchmarks/gpu.py`.

It needs a checkout and the engine's libraries: no install, Ray, MLflow, DALI, data or weights.
Plain processes stand in for Ray's workers. Without a GPU, try it with `--images 60 --size 32`.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import forkserver
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "platform"), str(ROOT / "tasks")]

import numpy as np  # noqa: E402
import torch  # noqa: E402

from benchmarks.common import empty_home, print_row, write_photos  # noqa: E402
from benchmarks.peer_trial import PeerTrial  # noqa: E402
from sweepkit.config import space  # noqa: E402
from sweepkit.config.load import load  # noqa: E402
from sweepkit.config.schema import Config  # noqa: E402
from sweepkit.data.shards.build import ensure_shards  # noqa: E402
from sweepkit.engine.runner import TrialRunner  # noqa: E402
from sweepkit.engine.workspace import Job, Workspace  # noqa: E402
from sweepkit.system import process, storage  # noqa: E402
from sweepkit.task import find_task  # noqa: E402

# What each changes in `bees`.
WORKLOADS = {
    "frozen": [],
    "full": ["sweep.space.model.frozen=[0]", "sweep.space.train.lr=[3e-4,1e-3]"],
}
CONFIGS = ROOT / "benchmarks" / "configs"
# Workers start with the libraries imported, which spares stock the most.
WORKERS = multiprocessing.get_context("forkserver")
WORKERS.set_forkserver_preload(["torch", "timm"])
workspace_of = cache(Workspace)


def register_plugins(folder: Path) -> None:
    """Make the built-in tasks and models known, as installing the package would."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [
        line
        for group, entries in project["entry-points"].items()
        for line in (f"[{group}]", *(f"{name} = {code}" for name, code in entries.items()))
    ]
    (info := folder / "sweepkit-0.dist-info").mkdir()
    (info / "entry_points.txt").write_text("\n".join(lines))
    sys.path.append(str(folder))


def write_colours(path: Path, count: int = 5000) -> Path:
    """RGB values, each named after the nearest of eleven."""
    rng = np.random.default_rng(0)
    named, values = rng.integers(0, 256, (11, 3)), rng.integers(0, 256, (count, 3))
    nearest = np.square(values[:, None] - named).sum(-1).argmin(1)
    np.savetxt(path, np.c_[values, nearest], "%d,%d,%d,c%d", header="r,g,b,name", comments="")
    return path


def history_of(config: Config, job: Job) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory(dir=storage.folder()) as folder:
        runner = TrialRunner(workspace_of(job), config, Path(folder))
        while (progress := runner.advance()).status == "running":
            pass
    if progress.status != "finished" or not runner.trainer:
        raise SystemExit(progress.reason)
    return runner.trainer.history


def run_trial(side: str, home: Path, job: Job, cores: int, config: Config) -> float:
    process.own()
    os.environ["SWEEPKIT_HOME"] = str(home)
    torch.set_num_threads(cores)
    if side == "sweepkit":
        return max(row["val_accuracy"] for row in history_of(config, job))
    # Loader workers are forked, as they are in a script.
    multiprocessing.set_start_method("fork", force=True)
    peer = PeerTrial(config, job.shards, side == "expert", cores if config.task != "tabular" else 0)
    return max(peer.epoch(epoch)["score"] for epoch in range(config.train.epochs))


def time_pool(side: str, configs: list[Config], job: Job, slots: int) -> tuple[float, list[float]]:
    """The seconds that `slots` new workers take for the trials, and each trial's best accuracy."""
    with empty_home() as home, ProcessPoolExecutor(slots, WORKERS) as pool:
        started = time.perf_counter()
        work = partial(run_trial, side, home, job, max(1, (os.cpu_count() or 1) // slots))
        scores = list(pool.map(work, configs))
        return time.perf_counter() - started, scores


def compare(name: str, size: str, config: Config, slots: int) -> None:
    shards = ensure_shards(config.data, find_task(config.task).labels).file
    configs = [config.with_values(point) for point in space.grid(config.sweep.space)]
    configs.sort(key=lambda each: each.model.frozen)
    job = Job(
        shards, frozen_depths=tuple({each.model.frozen for each in configs}), repeats_epochs=True
    )
    # Stock's trials share nothing, so its quickest one gives a lower bound for them all.
    one_stock, stock = time_pool("stock", configs[-1:], job, 1)
    all_expert, expert = time_pool("expert", configs, job, min(slots, len(configs)))
    seconds, ours = time_pool("sweepkit", configs, job, 1)
    print_row(
        f"`{name}`, {len(configs)} trials of {config.train.epochs} epochs",
        size,
        f"{len(configs)} x {one_stock:.1f} s",
        *(f"{each:.1f} s" for each in (all_expert, seconds)),
        ", ".join(f"{each / seconds:.1f}x" for each in (len(configs) * one_stock, all_expert)),
        ", ".join(f"{scores[-1]:.3f}" for scores in (stock, expert, ours)),
        ", ".join(f"{max(scores):.3f}" for scores in (expert, ours)),
    )


def check_against_cpu(config: Config) -> None:
    shards = ensure_shards(config.data, "classes").file
    config = config.with_values({"data.size": [64, 64], "train.lr": 1e-4, "train.batch_size": 32})
    for frozen in (0, 4):
        falls = {}
        for device, precision in (("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "auto")):
            values = {"train.device": device, "train.precision": precision, "model.frozen": frozen}
            history = history_of(config.with_values(values), Job(shards))
            falls[f"{device} {precision}"] = history[0]["val_loss"] - history[-1]["val_loss"]
        shown = ", ".join(f"{name} {fall:.4f}" for name, fall in falls.items())
        print(f"Fall in validation loss with {frozen} stages frozen: {shown}")
        if max(falls.values()) > 1.05 * min(falls.values()):
            raise SystemExit("The GPU's results differ from the CPU's by over 5%.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[200, 5000, 50000])
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--slots", type=int, default=4, help="the expert's trials at a time")
    arguments, started = parser.parse_args(), time.perf_counter()

    def bees(photos: Path, *overrides: str) -> Config:
        fixed = ["data.test=0", "model.pretrained=false", "train.batch_size=64"]
        given = [f"data.source={photos}", f"data.size={arguments.size}"]
        return load(CONFIGS / "bees.yaml", [*fixed, *given, *overrides])

    with empty_home() as scratch:
        register_plugins(scratch)
        forkserver.ensure_running()
        if torch.cuda.is_available():
            print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores")
            check_against_cpu(bees(write_photos(scratch / "check", 200)))
        else:
            print("No GPU: timing the CPU.")
        with ProcessPoolExecutor(1, WORKERS) as pool:  # so that no side waits for the imports
            pool.submit(int).result()
        headings = ("Stock", "Expert", "sweepkit", "Faster by", "Last trial's accuracy", "Best")
        print_row("Workload", "Data", *headings, heading=True)
        table = load(CONFIGS / "colors.yaml", [f"data.source={write_colours(scratch / 'c.csv')}"])
        compare("tiny", "5,000 rows", table, 2 * arguments.slots)
        for count in arguments.images:
            photos = write_photos(scratch / str(count), count)
            for name, overrides in WORKLOADS.items():
                config = bees(photos, *overrides, f"train.epochs={4 if count < 20000 else 2}")
                compare(name, f"{count:,} images", config, arguments.slots)
    print(f"All of this took {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()
