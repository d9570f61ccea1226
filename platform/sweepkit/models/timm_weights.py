"""Find the file with a timm model's starting weights."""

import contextlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlparse

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

from sweepkit.config.schema import ModelConfig
from sweepkit.errors import InputError, SweepkitError, suggest
from sweepkit.model import model_names
from sweepkit.system.startup import preload

FILE = "model.safetensors"
# The file that timm's metadata names -> its twin that needs no unpickling.
SAFE = {"pytorch_model.bin": FILE, "open_clip_pytorch_model.bin": "open_clip_model.safetensors"}
ADVICE = "Check the connection, or give a local file as model.weights."


def check_name(model: ModelConfig) -> None:
    """timm also takes a hub repository or a folder for a name. A model file must not choose one."""
    preload("timm")
    import timm

    architecture = model.name.split(".")[0]
    if not timm.is_model(architecture):
        hint = suggest(architecture, [*timm.list_models(), *model_names()])
        raise InputError(f"model.name={model.name}: timm has no such model. {hint}")
    try:
        source = timm.get_pretrained_cfg(model.name)
    except RuntimeError:
        source = None
    wanted = model.pretrained and not model.weights
    if not source or (wanted and not source.has_weights):
        tags = timm.list_pretrained(f"{architecture}.*")
        hint = suggest(model.name, tags) if tags else "Set model.pretrained=false."
        raise InputError(f"model.name={model.name}: timm has no such weights. {hint}")


def weights_file(model: ModelConfig) -> Path | None:
    """None for random weights. Only weights that are not on disk are asked for."""
    # Weights on disk under this very name prove it valid, without importing timm.
    if model.pretrained and not model.weights and (file := _cached(f"timm/{model.name}", FILE)):
        return file
    check_name(model)
    if model.weights:
        if not (path := Path(model.weights).expanduser()).is_file():
            raise InputError("model.weights: there is no such file.")
        return path
    if not model.pretrained:
        return None
    import timm

    source = timm.get_pretrained_cfg(model.name)
    assert source
    if not source.hf_hub_id:
        return _from_url(str(source.url))
    name = source.hf_hub_filename or "pytorch_model.bin"
    safe = SAFE.get(name, name.replace(".bin", ".safetensors"))
    return _from_hub(source.hf_hub_id, list(dict.fromkeys([safe, name])))


def _from_hub(place: str, names: Sequence[str]) -> Path:
    repository, _, revision = place.partition("@")
    for name in names:
        if file := _cached(repository, name, revision or None):
            return file
    try:
        for name in names[:-1]:
            with contextlib.suppress(EntryNotFoundError):
                return Path(hf_hub_download(repository, name, revision=revision or None))
        return Path(hf_hub_download(repository, names[-1], revision=revision or None))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well
        raise SweepkitError(
            f"Could not download {repository} from the Hugging Face hub ({type(error).__name__}). "
            + ADVICE
        ) from error


def _cached(repository: str, name: str, revision: str | None = None) -> Path | None:
    try:
        found = try_to_load_from_cache(repository, name, revision=revision)
    except ValueError:  # not a name that the hub allows
        return None
    return Path(found) if isinstance(found, str) else None


def _from_url(url: str) -> Path:
    """Kept where timm keeps it, so that either finds the other's download."""
    from torch import hub

    file = Path(hub.get_dir(), "checkpoints", Path(urlparse(url).path).name)
    if not file.exists():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            hub.download_url_to_file(url, str(file), progress=False)
        except (OSError, HTTPException) as error:
            raise SweepkitError(f"Could not download {url} ({error}). {ADVICE}") from error
    return file
