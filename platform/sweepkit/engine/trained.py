"""A trained model: one file with every weight and all that is needed to use them."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from sweepkit.data.seen import Seen
from sweepkit.data.shards.reader import ShardSet
from sweepkit.engine import checkpoint
from sweepkit.engine.stored import stored_task
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import InputError
from sweepkit.models.backbone import Network, build_backbone, stage_weights
from sweepkit.system import storage
from sweepkit.task import Task, Tensors


class Decoded(nn.Module):
    """Inputs in, the task's decoded outputs out: the part of a model that an export holds."""

    def __init__(self, model: "TrainedModel") -> None:
        super().__init__()
        self.network, self.task = model.network, model.task

    def forward(self, inputs: Tensor) -> Tensors:
        return self.task.decode(self.network(inputs))


@dataclass(frozen=True)
class TrainedModel:
    task: Task
    network: Network  # whole, in float32 and eval mode
    shards: str | None = None  # the folder it was trained from, where an export finds samples
    split: str = ""  # the name of its split's file in that folder
    seen: Seen | None = None  # a model from before fingerprints has none: see `find_seen`

    @classmethod
    def from_trial(cls, workspace: Workspace, task: Task, trained: Tensors) -> "TrainedModel":
        """The backbone's starting weights under those of the part that was trained."""
        network = Network(workspace.backbone(task), task)
        network.load_state_dict(network.state_dict() | trained)
        shards = workspace.shards
        return cls(task, network.eval(), str(shards.path), shards.file.name, _seen_in(shards))

    @classmethod
    def load(cls, path: Path) -> "TrainedModel":
        try:
            weights, metadata = checkpoint.load(path)
        except checkpoint.Damaged as error:
            raise InputError(str(error)) from None
        if "config" not in metadata:
            raise InputError(f"{path} is a trial's checkpoint. Use the `model` that was printed.")
        task = stored_task(metadata)
        with torch.random.fork_rng(devices=[]):  # loading must not reseed the caller's program
            network = Network(build_backbone(task.config, task, load=False), task)
        network.load_state_dict(stage_weights(weights, network))
        seen = Seen.from_json(metadata["seen"]) if metadata.get("seen") else None
        return cls(task, network.eval(), metadata.get("shards"), metadata.get("split", ""), seen)

    def open_shards(self) -> ShardSet | None:
        """The data that it was trained from, if that is where it was, or in this home."""
        if not self.shards:
            return None
        places = (Path(self.shards), storage.home() / "shards" / Path(self.shards).name)
        files = (place / (self.split or "manifest.json") for place in places)
        return next((ShardSet(file) for file in files if file.exists()), None)

    def find_seen(self) -> Seen | None:
        """What it has seen. None if it does not say, and its shards are gone."""
        shards = None if self.seen else self.open_shards()
        return _seen_in(shards) if shards else self.seen

    def save(self, path: Path) -> None:
        task = self.task
        metadata = {
            "config": task.config.shown(),
            "classes": task.classes,
            "fitted": task.fitted,
            "shards": self.shards,
            "split": self.split,
            "seen": self.seen and self.seen.to_json(),
        }
        checkpoint.save(path, self.network.state_dict(), metadata)


def _seen_in(shards: ShardSet) -> Seen:
    own = Seen.of(shards.splits["train"].samples, shards.splits["val"].samples)
    inherited = shards.manifest.get("inherited")  # from the model that training went on from
    return own | Seen.from_json(inherited) if inherited else own
