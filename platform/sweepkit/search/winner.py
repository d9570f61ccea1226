"""Turn the best epoch of the best trial into a model, and score it on the test split."""

from dataclasses import dataclass, replace
from pathlib import Path

from sweepkit.config.schema import Config
from sweepkit.data.shards.reader import Split
from sweepkit.engine import checkpoint, fold
from sweepkit.engine.clock import Clock
from sweepkit.engine.history import Row, best_path
from sweepkit.engine.loader import Loader
from sweepkit.engine.scoring import Scorer
from sweepkit.engine.trained import TrainedModel
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import InputError, SweepkitError
from sweepkit.models.backbone import Network
from sweepkit.patches.cpu_layers import sped_up
from sweepkit.portable.spec import Arrays
from sweepkit.scores.scorecard import Scorecard, scorecard
from sweepkit.scores.warnings import score_warnings
from sweepkit.search.study import Study, Trial
from sweepkit.system import storage
from sweepkit.system.device import Device
from sweepkit.task import Task, Tensors


@dataclass(frozen=True)
class Winner:
    trial: Trial
    row: Row
    model: TrainedModel
    path: Path
    val: Split  # with folds, the validation samples of them all
    predictions: list[Arrays]  # for those, each by a network that did not train on it
    cards: dict[str, Scorecard]  # "val", and "test" if there is one
    warnings: list[str]  # about the data, then about the scores


def leader(study: Study) -> tuple[Trial, Row]:
    if ranking := study.ranking():
        return ranking[0]
    first = min(study.trials, key=lambda trial: trial.ended or 0)
    count = len(study.trials)
    opening = "Training failed." if count == 1 else f"All {count} trials failed. The first cause:"
    kind = InputError if first.exit_code == InputError.exit_code else SweepkitError
    raise kind(f"{opening} {first.reason}")


def finalize(study: Study, workspace: Workspace, config: Config) -> Winner:
    trial, row = leader(study)
    config = config.with_values(trial.params)
    task = workspace.task(config)
    try:
        stored, _ = checkpoint.load(best_path(study.trial_folder(trial), row["epoch"]))
    except (checkpoint.Damaged, FileNotFoundError) as error:
        trial.history = trial.history[: trial.inherited]
        study.mark(trial, "interrupted")
        raise SweepkitError(f"{error} The same command trains {trial.name} again.") from None
    trained = checkpoint.under("weights", stored)
    model = TrainedModel.from_trial(workspace, task, trained)
    name = f"{study.folder.name.rpartition('-')[0]}-{study.metadata['id'][:8]}-{trial.number}"
    path = storage.folder("models", name) / "model.safetensors"
    model.save(path)

    val, predictions = _out_of_fold(workspace, task, stored)
    cards = {"val": scorecard(task, predictions, val.samples)}
    if workspace.shards.counts["test"]:
        # A cluster's driver need not have a GPU like the one that trained.
        here = replace(config.train, device="cpu" if config.train.device == "cpu" else "auto")
        device, depth = Device.for_training(here), config.model.frozen
        network = Network(workspace.backbone(task), task, depth)
        network.load_state_dict(trained)
        loader = Loader(workspace, task, "test", device, Clock(), depth=depth, keep=False)
        outputs, _ = Scorer(sped_up(network, device), loader).run()
        test = loader.examples
        cards["test"] = scorecard(task, test.predictions(outputs), test.split.samples)
    warnings = [*workspace.shards.warnings]
    warnings += score_warnings(task, cards, workspace.shards.splits["train"].samples)
    return Winner(trial, row, model, path, val, predictions, cards, warnings)


def _out_of_fold(workspace: Workspace, task: Task, best: Tensors) -> tuple[Split, list[Arrays]]:
    """The validation samples and their predictions, from a trial's best checkpoint."""
    parts = [val for _, val in workspace.shards.folds(task.config.data.folds or 1)]
    outputs = [
        {k: v.numpy() for k, v in checkpoint.under(fold.stored("outputs", index), best).items()}
        for index in range(len(parts))
    ]
    predictions, _ = fold.pooled([workspace.examples(task, part) for part in parts], outputs)
    by_index = dict(zip((i for part in parts for i in part.indexes), predictions, strict=True))
    val = replace(parts[0], indexes=sorted(by_index))
    return val, [by_index[index] for index in val.indexes]
