"""A trained model: one file with every weight and all that is needed to use them."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from sweepkit.config.load import restore
from sweepkit.engine import checkpoint
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import InputError
from sweepkit.models.backbone import Network, build_backbone
from sweepkit.task import Task, Tensors, find_task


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

    @classmethod
    def from_trial(cls, workspace: Workspace, task: Task, trained: Tensors) -> "TrainedModel":
        """The backbone's starting weights under those of the part that was trained."""
        network = Network(workspace.backbone(task), task)
        network.load_state_dict(network.state_dict() | trained)
        return cls(task, network.eval(), str(workspace.shards.path))

    @classmethod
    def load(cls, path: Path) -> "TrainedModel":
        try:
            weights, metadata = checkpoint.load(path)
        except checkpoint.Damaged as error:
            raise InputError(str(error)) from None
        if "config" not in metadata:
            raise InputError(f"{path} is a trial's checkpoint. Use the `model` that was printed.")
        config = restore(metadata["config"])
        task = find_task(config.task)(config, metadata["classes"], metadata["fitted"])
        with torch.random.fork_rng(devices=[]):  # loading must not reseed the caller's program
            network = Network(build_backbone(config, task, load=False), task)
        network.load_state_dict(weights)
        return cls(task, network.eval(), metadata.get("shards"))

    def save(self, path: Path) -> None:
        task = self.task
        metadata = {"config": task.config.shown(), "classes": task.classes, "fitted": task.fitted}
        checkpoint.save(path, self.network.state_dict(), metadata | {"shards": self.shards})
