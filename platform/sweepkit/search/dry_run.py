"""A few batches through every stage, to find mistakes and to estimate the time of a sweep."""

import itertools
import math
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from PIL import Image

from sweepkit.config import space
from sweepkit.config.schema import Config
from sweepkit.data import drawing
from sweepkit.engine.clock import Clock
from sweepkit.engine.loader import Loader
from sweepkit.engine.replay import PLAIN_CALLS
from sweepkit.engine.trainer import Diverged, Trainer
from sweepkit.engine.workspace import Workspace
from sweepkit.search import budget
from sweepkit.search.prepare import prepare, sized
from sweepkit.system import storage

BATCHES = 2
PICTURES = 18


@dataclass(frozen=True)
class DryRun:
    device: str
    loss: float
    samples_per_second: float  # in training, with decoding and the frozen stages
    peak_megabytes: float
    train_seconds: float  # estimates for this device
    sweep_seconds: float
    sweep_trials: int
    picture: str | None  # None for a table


def dry_run(config: Config) -> DryRun:
    space.check_space(config)
    # Without the feature cache, or what an earlier run has left there would not be measured.
    workspace = prepare(config.with_values({"cache.gigabytes": 0}), [config])
    with tempfile.TemporaryDirectory() as scratch:
        trainer = Trainer(workspace, config, Path(scratch), keep=False)
        # The first step also sets kernels up. Where steps are quick, go on until they are replayed.
        quick = trainer.device.on_gpu or not trainer.task.spec().size
        trainer.train(0, limit=PLAIN_CALLS + 1 if quick else 1)
        clock = trainer.clock
        clock.seconds.clear()
        started = time.perf_counter()
        with clock("training"):
            loss = trainer.train(1, limit=BATCHES)["train_loss"]
        count = sum(trainer.train_loader.sizes[:BATCHES])
        speed = count / (time.perf_counter() - started)
        cost = {name: seconds / count for name, seconds in clock.seconds.items()}
        outputs, _ = trainer.scorer.run(limit=1)
        examples = trainer.val_loader.examples
        # The batch may end inside its last sample's windows.
        if predictions := examples.predictions(outputs)[:-1]:
            trainer.task.score(predictions, examples.split.samples[: len(predictions)])
        trainer.save_last()
    if not math.isfinite(loss):
        raise Diverged(f"The loss is {loss} after a few batches. Try a lower train.lr.")
    once, each = _estimate(trainer, cost, config)
    config = sized(config, workspace)
    trials = budget.trial_count(config.sweep)
    points = list(itertools.islice(space.grid(config.sweep.space), 500))
    first = once + _estimate(trainer, cost, config)[1]
    mean = sum(_estimate(trainer, cost, config.with_values(p))[1] for p in points) / len(points)
    return DryRun(
        device=str(trainer.device),
        loss=loss,
        samples_per_second=speed,
        peak_megabytes=_peak_bytes(trainer) / 1e6,
        train_seconds=once + each,
        sweep_seconds=budget.expected_seconds(config.sweep, once + mean * trials, first),
        sweep_trials=trials,
        picture=_picture(workspace, trainer),
    )


def _estimate(trainer: Trainer, cost: dict[str, float], config: Config) -> tuple[float, float]:
    """Seconds for the work that trials share, and for one trial's own.

    `cost` is seconds per example at the trainer's frozen depth. For another, the stages count as
    equally dear, and training a stage as three forward passes.
    """
    train, val = len(trainer.train_loader.examples), len(trainer.val_loader.examples)
    measured, depth = trainer.config.model.frozen, config.model.frozen
    stages, epochs = len(trainer.train_loader.backbone.stages), config.train.epochs
    stage = cost["frozen"] / measured if measured else cost["training"] / 3 / stages
    step = max(cost["training"] + 3 * stage * (measured - depth), cost["training"] / 10)
    looks = trainer.train_loader.augment.views or epochs
    shared = cost["data"] * (train + val) + stage * depth * (train * looks + val)
    return shared, epochs * step * (train + val / 3)


def _peak_bytes(trainer: Trainer) -> int:
    if trainer.device.on_gpu:
        return torch.cuda.max_memory_allocated(trainer.device.torch)
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _picture(workspace: Workspace, trainer: Trainer) -> str | None:
    """The first batch as the network sees it, with its labels moved by the same augmentation."""
    task = trainer.task
    if not task.spec().size:
        return None
    loader = Loader(workspace, task, "train", trainer.device, Clock(), depth=0, keep=False)
    (images,), targets = next(loader.batches(limit=1))
    samples = loader.examples.split.samples
    pictures = []
    for index, example in enumerate(loader.order(0)[: min(len(images), PICTURES)]):
        marks: dict[str, object] = {"label": samples[loader.examples.owners[example]].label}
        for name, width in (("boxes", 4), ("points", 2)):
            if name in targets:
                rows = targets[name][index].reshape(-1, width)
                marks[name] = rows[rows.isfinite().all(dim=1)].tolist()
        image = Image.fromarray(images[index].round().byte().cpu().numpy())
        shown = image.convert("L").convert("RGB") if task.spec().grey else image
        pictures.append(drawing.picture(shown, marks, side=224))
    path = storage.folder("dry-run") / f"{task.config.task}-batch.png"
    drawing.sheet(pictures).save(path, compress_level=1)
    return str(path)
