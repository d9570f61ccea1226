"""Open a model: a trained one with PyTorch, or an exported one without it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sweepkit.data.seen import Seen
from sweepkit.errors import InputError
from sweepkit.portable import exported
from sweepkit.portable.predictor import Predictor
from sweepkit.portable.spec import Arrays
from sweepkit.sample import Sample

if TYPE_CHECKING:
    from sweepkit.engine.trained import TrainedModel
    from sweepkit.task import Task

WEIGHTS = "model.safetensors"
SEEN = "seen.json"  # in an export; apart, so that its predictor need not read it
GPU_BATCHES = 4  # times the size of a CPU's


@dataclass(frozen=True)
class Opened:
    predictor: Predictor
    task: Callable[[], "Task"]  # a call, since a task imports PyTorch
    find_seen: Callable[[], Seen | None]

    @cached_property
    def seen(self) -> Seen | None:
        """None for a model from before fingerprints, once its shards are gone."""
        return self.find_seen()

    def saw(self, samples: Sequence[Sample]) -> list[bool] | None:
        """Whether it was trained or selected on each sample. None if it cannot know."""
        columns = [column["name"] for column in self.predictor.spec.columns]
        return self.seen.among(samples, columns) if self.seen else None


def open_model(path: Path) -> Opened:
    if not (path / exported.METADATA).exists():
        model = open_trained(path)
        return Opened(with_torch(model), lambda: model.task, model.find_seen)

    try:
        seen = partial(exported_seen, path / SEEN)
        return Opened(exported.load(path), partial(exported_task, path), seen)
    except exported.BadExport as error:
        raise InputError(str(error)) from None


def exported_task(folder: Path) -> "Task":
    from sweepkit.engine.stored import stored_task

    return stored_task(exported.read_metadata(folder))


def exported_seen(file: Path) -> Seen | None:
    try:
        return Seen.from_json(json.loads(file.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is damaged. Export the model again.") from None


def open_trained(path: Path) -> "TrainedModel":
    file = path / WEIGHTS if path.is_dir() else path
    if (path / exported.METADATA).exists():
        raise InputError(f"{path} is an export already. Give the `model` that training printed.")
    if not file.is_file():
        raise InputError(
            f"{path} is no model. Give the `model` that training printed, an MLflow URI such as "
            "models:/NAME@best, or an exported folder."
        )
    from sweepkit.engine.trained import TrainedModel

    return TrainedModel.load(file)


def with_torch(model: "TrainedModel", gpu: bool = True) -> Predictor:
    """In float32, so that an answer does not depend on the other inputs in its batch."""
    import torch

    from sweepkit.engine.trained import Decoded
    from sweepkit.system.device import Device

    device = Device(torch.device("cuda" if gpu and torch.cuda.is_available() else "cpu"), "fp32")
    decoded = device.place(Decoded(model).eval())

    @torch.inference_mode()
    def network(inputs: np.ndarray) -> Arrays:
        outputs = decoded(torch.from_numpy(inputs).to(device.torch))
        return {name: values.cpu().numpy() for name, values in outputs.items()}

    return Predictor(model.task.spec(), network, GPU_BATCHES if device.on_gpu else 1)
