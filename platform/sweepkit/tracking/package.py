"""The files that make a checkpoint an MLflow model: its signature, and the code that runs it."""

import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from sweepkit.tracking import wheels

# What prediction imports. Naming it spares MLflow seconds of finding out.
NEEDED = "filelock mlflow omegaconf pillow psutil rich safetensors timm torch torchvision"
OPENCV = "opencv-contrib-python-headless"


def write(
    folder: Path,
    model: Any,
    columns: Sequence[str],
    fields: Sequence[str],
    plugins: Mapping[str, str],
) -> None:
    """All but the weights. `model` is the logged one; without `columns` the input is an image."""
    from mlflow.models import Model

    pins = wheels.write(folder, plugins)
    names = [*NEEDED.split(), *[OPENCV] * ("boxes" in fields)]
    pins += [f"{name}=={metadata.version(name).partition('+')[0]}" for name in names]
    (folder / "requirements.txt").write_text("\n".join(pins) + "\n")
    python = platform.python_version()
    environments = {
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": pins}],
        },
    }
    for name, environment in environments.items():
        (folder / name).write_text(yaml.safe_dump(environment))
    # MLflow's `save_model` takes half a second for the same files.
    signature = _signature(columns, fields)
    Model(run_id=model.source_run_id, model_id=model.model_id, signature=signature).add_flavor(
        "python_function",
        loader_module="sweepkit.deploy.pyfunc",
        python_version=python,
        env={"virtualenv": "python_env.yaml", "conda": "conda.yaml"},
    ).save(folder / "MLmodel")


def _signature(columns: Sequence[str], fields: Sequence[str]) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

    text, number = DataType.string, DataType.double
    inputs = [ColSpec(DataType.binary, "image")]
    if "points" in fields:
        inputs.append(ColSpec(AnyType(), "box", required=False))
    known: dict[str, Any] = {"label": text, "score": number, "labels": Array(text)}
    known |= {
        "scores": Array(number),
        "boxes": Array(Array(number)),
        "points": Array(Array(number)),
    }
    outputs = [ColSpec(known.get(name, AnyType()), name) for name in fields if name != "warnings"]
    if not columns:
        return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))
    outputs.append(ColSpec(Array(text), "warnings", required=False))
    outputs.append(ColSpec(text, "error", required=False))
    # Given the inputs, MLflow would drop a column whose name has other capitals.
    return ModelSignature(outputs=Schema(list(outputs)))
