"""What comes before any trial: shards, weights, and epochs that suit the data."""

from sweepkit.config.schema import Config, ModelConfig
from sweepkit.data.shards import summary
from sweepkit.data.shards.build import ensure_shards
from sweepkit.data.shards.reader import ShardSet
from sweepkit.data.splits.inherited import inheriting
from sweepkit.engine.stored import earlier_file, starting_file
from sweepkit.engine.trained import TrainedModel
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.errors import InputError
from sweepkit.model import find_model
from sweepkit.models.embedding import Embedder
from sweepkit.scores.warnings import target_of
from sweepkit.search import budget
from sweepkit.search.depths import Depths
from sweepkit.search.memory import check_memory
from sweepkit.system.console import say
from sweepkit.system.device import Device
from sweepkit.system.place import is_local
from sweepkit.system.startup import keep_freed_memory
from sweepkit.task import find_task


def prepare(config: Config, candidates: list[Config]) -> Workspace:
    """Make the shards and fetch the weights, so that mistakes show before any trial starts."""
    shards = ensure_shards(config.data, find_task(config.task).labels, embed=Embedder(config.model))
    for model in {repr(each.model): each.model for each in candidates}.values():
        starting_file(model)
    shards = _after_earlier_models(shards, config.data.folds, [each.model for each in candidates])
    say(summary.brief(shards))
    keep_freed_memory()
    workspace = Workspace(Job(shards.file, config.cache.gigabytes))
    task = workspace.task(config)
    if target := target_of(task):
        say(f"Predicting the column {target!r}; data.target names another.")
    for note in task.notes():
        say(note)
    if is_local():  # a cluster's driver does not know its nodes
        check_memory(candidates, workspace)
    for note in _model_notes(config, workspace):
        say(note)
    return workspace


def _after_earlier_models(
    shards: ShardSet, folds: int | None, models: list[ModelConfig]
) -> ShardSet:
    files = set(map(earlier_file, models))
    for file in sorted(filter(None, files)):
        if (folds or 1) > 1:
            raise InputError(
                "data.folds would validate on samples that the model in model.weights was trained "
                "on. Leave one of the two out."
            )
        earlier = TrainedModel.load(file)
        columns = [column["name"] for column in earlier.task.spec().columns]
        shards = inheriting(shards, earlier.find_seen(), columns)
    return shards


def _model_notes(config: Config, workspace: Workspace) -> list[str]:
    """A model is built here only if it is unusual, or has an earlier one's weights to take."""
    notes: list[str] = []
    if not find_model(config.model).stage_count or earlier_file(config.model):
        notes += workspace.backbone(workspace.task(config)).notes
    if config.model.frozen and not starting_file(config.model):
        notes.append(
            f"{config.model.name} starts from random weights, and frozen stages keep them. "
            "model.frozen=0 trains them all."
        )
    return notes


def sized(config: Config, workspace: Workspace) -> Config:
    """A sweep's config, with a space that suits the model and the amount of data."""
    return _fit_epochs(Depths(config, workspace).fitted(), workspace)


def _fit_epochs(config: Config, workspace: Workspace) -> Config:
    """A cluster counts as a GPU."""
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
