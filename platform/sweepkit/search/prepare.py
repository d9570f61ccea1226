"""What comes before any trial: shards, weights, and epochs that suit the data."""

from sweepkit.config.rules import OWN_MODELS
from sweepkit.config.schema import Config
from sweepkit.data.shards import summary
from sweepkit.data.shards.build import ensure_shards
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.search import budget
from sweepkit.system.console import say
from sweepkit.system.device import Device
from sweepkit.system.place import is_local
from sweepkit.system.startup import keep_freed_memory
from sweepkit.task import find_task


def prepare(config: Config, candidates: list[Config]) -> Workspace:
    """Make the shards and fetch the weights, so that mistakes show before any trial starts."""
    shards = ensure_shards(config.data, find_task(config.task).labels)
    say(summary.brief(shards))
    keep_freed_memory()
    workspace = Workspace(Job(shards.path, config.cache.gigabytes))
    for note in workspace.task(config).notes():
        say(note)
    for model in {repr(each.model): each.model for each in candidates}.values():
        if model.name not in OWN_MODELS:
            from sweepkit.models.weights import weights_file

            weights_file(model)
    return workspace


def sized(config: Config, workspace: Workspace) -> Config:
    """A sweep's config, with epochs that suit the amount of data. A cluster counts as a GPU."""
    if not config.sweep.examples:
        return config
    count = len(workspace.examples(workspace.task(config), "train"))
    on_gpu = not is_local() or Device.for_training(config.train).on_gpu
    if (fitted := budget.fit_epochs(config, count, on_gpu)) != config:
        say(
            f"With {count:,} training examples, trials take {fitted.sweep.space['train.epochs']} "
            "epochs. sweep.space.train.epochs=[...] sets others."
        )
    return fitted
