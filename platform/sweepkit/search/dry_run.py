"""A few batches through every stage, to find mistakes and to estimate the time of a sweep."""

import math
import sys
import tempfile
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
from sweepkit.engine.trainer import Diverged, Trainer
from sweepkit.engine.workspace import Workspace
from sweepkit.search import budget
from sweepkit.search.cost import Cost
from sweepkit.search.folds import choose, is_undecided
from sweepkit.search.prepare import prepare, sized
from sweepkit.system import storage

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
        cost = Cost(trainer)
        outputs, _ = trainer.folds[0].scorer.run(limit=1)
        examples = trainer.val_loader.examples
        # The batch may end inside its last sample's windows.
        if predictions := examples.predictions(outputs)[:-1]:
            trainer.task.score(predictions, examples.split.samples[: len(predictions)])
        trainer.save_last()
    if not math.isfinite(cost.loss):
        raise Diverged(f"The loss is {cost.loss} after a few batches. Try a lower train.lr.")
    folds = workspace.shards.folds(config.data.folds or 1)
    train_seconds = cost.shared(config, folds) + cost.trial(config, folds)
    config = sized(config, workspace)
    if is_undecided(config, workspace.shards):
        folds = workspace.shards.folds(choose(config, workspace.shards, lambda: cost) or 1)
    trials, shared = budget.trial_count(config.sweep), cost.shared(config, folds)
    every, first = trials * cost.mean_trial(config, folds), cost.trial(config, folds)
    return DryRun(
        device=str(trainer.device),
        loss=cost.loss,
        samples_per_second=cost.examples_per_second,
        peak_megabytes=_peak_bytes(trainer) / 1e6,
        train_seconds=train_seconds,
        sweep_seconds=budget.expected_seconds(config.sweep, shared + every, shared + first),
        sweep_trials=trials,
        picture=_picture(workspace, trainer),
    )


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
