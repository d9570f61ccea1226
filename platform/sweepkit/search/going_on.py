"""`model.weights=MODEL`: the settings that come with an earlier model's weights."""

import hashlib
import shutil
from pathlib import Path
from typing import Any

from sweepkit.config.schema import Config
from sweepkit.deploy.models import WEIGHTS
from sweepkit.engine.stored import read_metadata
from sweepkit.errors import InputError
from sweepkit.portable import exported
from sweepkit.system import storage

LAYERS = ("model.name", "model.channels", "model.batch_norm")
WITH_THE_HEAD = ("model.pooled", "data.size", "data.grey", "options.")


def lasting_file(path: Path, temporary: bool) -> Path:
    """The file of the model at `path`. A temporary one is kept under a name that its content gives,
    so that a sweep resumes for as long as a URI means the same model."""
    if (path / exported.METADATA).exists():
        raise InputError(
            "model.weights: an export cannot be trained further. Give the `model` that training "
            "printed, or an MLflow URI such as models:/NAME@best."
        )
    file = path / WEIGHTS if path.is_dir() else path
    if not temporary or not file.is_file():
        return file
    with file.open("rb") as content:
        name = storage.digest(hashlib.file_digest(content, "sha256").hexdigest())
    kept = storage.folder("weights") / f"{name}{file.suffix}"
    if not kept.exists():
        with storage.replacing(kept) as scratch:
            shutil.copyfile(file, scratch)
    return kept


def inherited_settings(file: Path, config: Config) -> dict[str, Any]:
    """The architecture of the sweepkit model in `file`. Any other weights come with none."""
    if (metadata := read_metadata(file)) is None:
        return {}
    if "config" not in metadata:
        raise InputError(
            "model.weights: this is a trial's checkpoint. Use the `model` that was printed."
        )
    stored, known = metadata["config"], config.flat()
    keys = LAYERS + (WITH_THE_HEAD if stored["task"] == config.task else ())
    if not stored.get("model.pooled"):  # then it has no weights for those layers
        keys += ("model.pooled",)
    values = {key: value for key, value in stored.items() if key in known and key.startswith(keys)}
    # Every other fold would be scored on samples that the earlier model was trained on.
    return values | {"data.folds": 1}
