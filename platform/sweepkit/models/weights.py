"""Find a timm model's starting weights."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from sweepkit.config.schema import ModelConfig
from sweepkit.errors import InputError, SweepkitError, suggest
from sweepkit.system.startup import preload_timm

FILE = "model.safetensors"


def weights_file(model: ModelConfig) -> Path | None:
    """None for random weights. The hub is asked only for weights that are not on disk."""
    # Weights on disk under this very name prove it valid, without importing timm.
    if model.pretrained and not model.weights and (file := _cached(f"timm/{model.name}")):
        return file
    preload_timm()
    import timm

    architecture = model.name.split(".")[0]
    if not timm.is_model(architecture):
        hint = suggest(architecture, [*timm.list_models(), "cnn"])
        raise InputError(f"model.name={model.name}: timm has no such model. {hint}")
    tags = timm.list_pretrained(f"{architecture}.*")
    wanted = model.pretrained and not model.weights
    if model.name not in (architecture, *tags) or (wanted and not tags):
        hint = suggest(model.name, tags) if tags else "Set model.pretrained=false."
        raise InputError(f"model.name={model.name}: timm has no such weights. {hint}")
    if model.weights:
        if not (path := Path(model.weights).expanduser()).is_file():
            raise InputError("model.weights: there is no such file.")
        return path
    if not wanted:
        return None
    repository = str(timm.get_pretrained_cfg_value(model.name, "hf_hub_id"))
    try:
        return _cached(repository) or Path(hf_hub_download(repository, FILE))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well
        raise SweepkitError(
            f"Could not download {repository} from the Hugging Face hub ({type(error).__name__}). "
            "Check the connection, or give a local file as model.weights."
        ) from error


def _cached(repository: str) -> Path | None:
    try:
        found = try_to_load_from_cache(repository, FILE)
    except ValueError:  # not a name that the hub allows
        return None
    return Path(found) if isinstance(found, str) else None
