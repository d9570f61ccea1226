"""What a model's file says of itself. None of this needs PyTorch."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from sweepkit.config.load import restore
from sweepkit.config.schema import ModelConfig
from sweepkit.errors import InputError
from sweepkit.model import find_model
from sweepkit.task import Task, find_task


def stored_task(metadata: dict[str, Any]) -> Task:
    """The task of a trained or exported model."""
    config = restore(metadata["config"])
    return find_task(config.task)(config, metadata["classes"], metadata["fitted"])


def read_metadata(file: Path) -> dict[str, Any] | None:
    """None unless sweepkit wrote the file. Its checksum waits until the weights are read."""
    try:
        with safe_open(file, "numpy") as opened:
            return json.loads((opened.metadata() or {})["facts"])
    except (OSError, SafetensorError, KeyError, ValueError):
        return None


def earlier_file(model: ModelConfig) -> Path | None:
    """The sweepkit model that `model.weights` names, if it names one."""
    file = Path(model.weights or "").expanduser()
    return file if model.weights and read_metadata(file) else None


def starting_file(model: ModelConfig) -> Path | None:
    """The file that training starts from, fetched if need be. None for random weights."""
    file = earlier_file(model) or find_model(model).weights_file()
    if model.weights and not file:
        raise InputError(
            f"model.weights: {model.name} can start only from a model that sweepkit trained. Give "
            "the `model` that training printed, or an MLflow URI such as models:/NAME@best."
        )
    return file
