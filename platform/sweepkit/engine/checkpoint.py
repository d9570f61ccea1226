"""Tensors and JSON in one safetensors file: written atomically, checked, and never unpickled."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from sweepkit.errors import StorageError, SweepkitError
from sweepkit.system import storage
from sweepkit.task import Tensors

VERSION = 2  # since 1, a table's model has its columns' conventions, and holds 5% as 0.05


class Damaged(SweepkitError):
    """The file is not what was written."""


def save(path: Path, tensors: Tensors, metadata: dict[str, Any]) -> None:
    tensors = {name: tensor.detach().contiguous().cpu() for name, tensor in tensors.items()}
    text = json.dumps(metadata)
    header = {"sweepkit": str(VERSION), "facts": text, "checksum": _checksum(tensors, text)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.replacing(path) as scratch:
        try:
            save_file(tensors, scratch, header)
        except SafetensorError as error:
            raise StorageError(f"Could not write {path}: {error}") from error


def load(path: Path) -> tuple[Tensors, dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if (version := int(header["sweepkit"])) != 1:
            storage.check_version(path, version, VERSION)
        if _checksum(tensors, header["facts"]) == header["checksum"]:
            return tensors, json.loads(header["facts"])
    except (SafetensorError, KeyError, ValueError):
        pass
    raise Damaged(f"{path} is damaged, or is not a file that sweepkit wrote.")


def _checksum(tensors: Tensors, text: str) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return str(checksum)


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    """The inverse of `prefixed`."""
    start = f"{prefix}/"
    return {k.removeprefix(start): v for k, v in tensors.items() if k.startswith(start)}
