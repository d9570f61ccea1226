"""Turn the best epoch of the best trial into a model, and score it on the test split."""

from dataclasses import dataclass, replace
from pathlib import Path

from sweepkit import storage
from sweepkit.config.schema import Config
from sweepkit.engine import checkpoint
from sweepkit.engine.backbone import Network
from sweepkit.engine.clock import Clock
from sweepkit.engine.cpu_layers import sped_up
from sweepkit.engine.device import Device
from sweepkit.engine.feed import Feed
from sweepkit.engine.model import Model
from sweepkit.engine.scoring import Scorer
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import InputError, SweepkitError
from sweepkit.history import Row, best_path
from sweepkit.portable.spec import Arrays
from sweepkit.runs.ledger import Ledger, Trial


@dataclass(frozen=True)
class Winner:
    trial: Trial
    row: Row
    model: Model
    path: Path
    # By split: "val", and "test" if there is one.
    predictions: dict[str, list[Arrays]]
    scores: dict[str, dict[str, float]]
    baselines: dict[str, dict[str, float]]


def leader(ledger: Ledger) -> tuple[Trial, Row]:
    if ranking := ledger.ranking():
        return ranking[0]
    first = min(ledger.trials, key=lambda trial: trial.ended or 0)
    count = len(ledger.trials)
    opening = "Training failed." if count == 1 else f"All {count} trials failed. The first cause:"
    kind = InputError if first.exit_code == InputError.exit_code else SweepkitError
    raise kind(f"{opening} {first.reason}")


def crown(ledger: Ledger, workspace: Workspace, config: Config) -> Winner:
    trial, row = leader(ledger)
    config = config.with_values(trial.params)
    task = workspace.task(config)
    try:
        stored, _ = checkpoint.load(best_path(ledger.trial_folder(trial), row["epoch"]))
    except (checkpoint.Damaged, FileNotFoundError) as error:
        trial.history = []
        ledger.mark(trial, "interrupted")
        raise SweepkitError(f"{error} The same command trains {trial.name} again.") from None
    trained = checkpoint.under("weights", stored)
    model = Model.from_trial(workspace, task, trained)
    name = f"{ledger.folder.name.rpartition('-')[0]}-{ledger.facts['id'][:8]}-{trial.number}"
    path = storage.folder("models", name) / "model.safetensors"
    model.save(path)

    outputs = {"val": {k: v.numpy() for k, v in checkpoint.under("outputs", stored).items()}}
    if workspace.shards.counts["test"]:
        # A cluster's driver need not have a GPU like the one that trained.
        here = replace(config.train, device="cpu" if config.train.device == "cpu" else "auto")
        device, cut = Device.for_training(here), config.model.frozen
        network = Network(workspace.backbone(task), task, cut)
        network.load_state_dict(trained)
        feed = Feed(workspace, task, "test", device, Clock(), cut=cut, keep=False)
        outputs["test"], _ = Scorer(sped_up(network, device), feed).run()
    predictions, scores, baselines = {}, {}, {}
    for split, decoded in outputs.items():
        examples = workspace.examples(task, split)
        samples = examples.split.samples
        predictions[split] = examples.predictions(decoded)
        scores[split] = _floats(task.score(predictions[split], samples))
        baselines[split] = _floats(task.score(task.baseline(samples), samples))
    return Winner(trial, row, model, path, predictions, scores, baselines)


def _floats(scores: dict[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in scores.items()}
