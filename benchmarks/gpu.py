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
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "platform"), str(ROOT / "tasks")]

import torch  # noqa: E402

from benchmarks.common import empty_home, print_row, write_photos  # noqa: E402
from benchmarks.peer_trial import PeerTrial  # noqa: E402
from sweepkit import storage  # noqa: E402
from sweepkit.config import space  # noqa: E402
from sweepkit.config.load import load  # noqa: E402
from sweepkit.config.schema import Config  # noqa: E402
from sweepkit.engine.trainer import Trainer  # noqa: E402
from sweepkit.engine.workspace import Job, Workspace  # noqa: E402
from sweepkit.shards.build import ensure_shards  # noqa: E402

SPACES = {
    "frozen": "{train.lr: [3e-4, 1e-3], model.frozen: [4, 5]}",
    "full": "{train.lr: [3e-4, 1e-3], model.frozen: [0]}",
}
workspace_of = cache(Workspace)


def register_tasks(folder: Path) -> None:
    """Make the built-in tasks known, as installing the package would."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    entries = [f"{k} = {v}" for k, v in project["entry-points"]["sweepkit.tasks"].items()]
    (info := folder / "sweepkit-0.dist-info").mkdir()
    (info / "entry_points.txt").write_text("\n".join(["[sweepkit.tasks]", *entries]))
    sys.path.append(str(folder))


def history_of(config: Config, job: Job) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory(dir=storage.folder()) as folder:
        trainer = Trainer(workspace_of(job), config, Path(folder))
        while trainer.advance().status == "running":
            pass
    return trainer.history


def run_trial(side: str, job: Job, cores: int, config: Config) -> float:
    torch.set_num_threads(cores)
    if side == "sweepkit":
        return max(row["val_accuracy"] for row in history_of(config, job))
    # Loader workers are forked, as they are in a script; a spawned one would import torch again.
    multiprocessing.set_start_method("fork", force=True)
    peer = PeerTrial(config, job.shards, side == "expert", loader_workers=cores)
    return max(peer.epoch(epoch)["score"] for epoch in range(config.train.epochs))


def time_side(side: str, config: Config, shards: Path, slots: int) -> tuple[float, float]:
    configs = [config.with_values(point) for point in space.grid(config.sweep.space)]
    slots = 1 if side == "stock" else min(slots, len(configs))
    with empty_home():
        started = time.perf_counter()
        if side == "sweepkit":
            shards = ensure_shards(config.data, "classes").path
        cuts = tuple(config.sweep.space["model.frozen"])
        job = Job(shards, cuts=cuts, repeats_epochs=True, gpu_share=1 / slots)
        work = partial(run_trial, side, job, max(1, (os.cpu_count() or 1) // slots))
        fresh: Any = {"max_tasks_per_child": 1} if side == "stock" else {}
        with ProcessPoolExecutor(slots, multiprocessing.get_context("spawn"), **fresh) as pool:
            best = max(pool.map(work, configs))
        return time.perf_counter() - started, best


def check_against_cpu(config: Config, shards: Path) -> None:
    config = config.with_values({"data.size": [64, 64], "train.lr": 1e-5, "train.epochs": 2})
    for frozen in (0, 4):
        losses = {}
        for device, precision in (("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "auto")):
            values = {"train.device": device, "train.precision": precision, "model.frozen": frozen}
            history = history_of(config.with_values(values), Job(shards))
            losses[device, precision] = history[-1]["val_loss"]
        print(f"Validation loss with {frozen} stages frozen: {losses}")
        if max(losses.values()) > 1.02 * min(losses.values()):
            raise SystemExit("The GPU's results differ from the CPU's by over 2%.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[200, 5000, 50000])
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--slots", type=int, default=2, help="trials at a time, except for stock")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU: timing the CPU.")
    rows = []
    with empty_home() as scratch:
        register_tasks(scratch)
        for count in arguments.images:
            photos = write_photos(scratch / f"photos-{count}", count)
            for name, axes in SPACES.items():
                overrides = [f"data.source={photos}", f"data.size={arguments.size}", "data.test=0"]
                overrides += [
                    "model.pretrained=false",
                    "train.batch_size=64",
                    f"sweep.space={axes}",
                ]
                overrides += [f"train.epochs={4 if count < 20000 else 2}"]
                config = load(ROOT / "benchmarks" / "configs" / "bees.yaml", overrides)
                shards = ensure_shards(config.data, "classes").path
                if torch.cuda.is_available() and not rows:
                    check_against_cpu(config, shards)
                if not rows:
                    headings = ("stock", "expert", "sweepkit", "Faster by", "Best accuracy of each")
                    print_row("Images", "Stages", *headings, heading=True)
                sides = [
                    time_side(side, config, shards, arguments.slots)
                    for side in ("stock", "expert", "sweepkit")
                ]
                rows.append(sides)
                ratios = ", ".join(f"{seconds / sides[-1][0]:.1f}x" for seconds, _ in sides[:-1])
                scores = ", ".join(f"{best:.3f}" for _, best in sides)
                print_row(
                    count, name, *(f"{seconds:.1f} s" for seconds, _ in sides), ratios, scores
                )


if __name__ == "__main__":
    main()
