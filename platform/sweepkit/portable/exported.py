"""An exported folder, run with onnxruntime."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from .predictor import Predictor
from .spec import Arrays, Spec

VERSION = 2  # since 1, a table's columns have their conventions, and hold 5% as 0.05
METADATA, NETWORK = "model.json", "model.onnx"


class BadExport(ValueError):
    """The folder cannot be loaded; the message says why."""


def read_metadata(folder: Path) -> dict[str, Any]:
    path = folder / METADATA
    try:
        metadata = json.loads(path.read_bytes())
        version = metadata["version"]
    except (OSError, ValueError, KeyError, TypeError):
        raise BadExport(f"{path} is missing or damaged.") from None
    if version not in (1, VERSION):
        raise BadExport(
            f"{path} has format version {version}, and this code reads up to {VERSION}. "
            "Upgrade sweepkit, or use the predictor in that folder."
        )
    return metadata


def load(folder: str | Path = Path(__file__).parents[1]) -> Predictor:
    """The predictor of an exported folder; by default, of the one that holds this code."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # else onnxruntime reports its use to its maker
    import onnxruntime

    spec, path = Spec(**read_metadata(Path(folder))["spec"]), Path(folder) / NETWORK
    options = onnxruntime.SessionOptions()
    # Threads that spin between batches take the cores that decode the next one.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    available = onnxruntime.get_available_providers()
    providers = [p for p in ("CUDAExecutionProvider", "CPUExecutionProvider") if p in available]
    try:
        session = onnxruntime.InferenceSession(path, options, providers)
    except Exception as error:  # its errors share no other base class
        raise BadExport(f"{path} cannot be loaded: {error}") from error
    names = [output.name for output in session.get_outputs()]

    def network(inputs: np.ndarray) -> Arrays:
        return dict(zip(names, session.run(names, {"inputs": inputs}), strict=True))

    return Predictor(spec, network)
