"""Make a timm model with the weights of a file, and do no work for those that nothing uses."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import timm
from timm import models
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sweepkit.errors import InputError

DRAWS = (Tensor.normal_, Tensor.uniform_, Tensor.erfinv_)


class _WithoutInit(TorchFunctionMode):
    """Random values for weights that are about to be loaded cost VGG16 over a second."""

    def __init__(self) -> None:
        super().__init__()
        self.loaded: set[int] = set()  # the addresses of tensors that were copied into

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in DRAWS:  # not left as it is: `trunc_normal_` draws until all values are in range
            args[0].detach().zero_()
            return args[0]
        if getattr(func, "__module__", None) == "torch.nn.init":
            # Not a buffer, which no file need hold.
            if isinstance(target := args[0] if args else kwargs["tensor"], nn.Parameter):
                return target
        elif func is Tensor.copy_:
            self.loaded.add(args[0].data_ptr())
        return func(*args, **kwargs)


def create(name: str, random: bool) -> Any:
    """In eval mode and without a classifier. Unless `random`, its weights are left unset."""
    with contextlib.nullcontext() if random else _WithoutInit():
        return timm.create_model(name, num_classes=0).eval()


def load_weights(net: nn.Module, parts: Iterable[nn.Module], file: Path, name: str) -> None:
    """Fill only what `parts` of `net` hold: nine tenths of VGG16 are its dense layers."""
    used = {id(tensor) for tensor in nn.ModuleList(parts).state_dict(keep_vars=True).values()}
    wanted = {
        key: tensor
        for key, tensor in net.state_dict(keep_vars=True).items()
        if id(tensor) in used and not key.endswith("num_batches_tracked")
    }

    def lacking(stored: dict[str, Tensor]) -> str | None:
        unfit = (k for k, v in wanted.items() if k not in stored or stored[k].shape != v.shape)
        return next(unfit, None)

    try:
        stored = {} if file.suffix == ".npz" else models.load_state_dict(str(file))
        if lacking(stored) and (key := lacking(stored := _converted(name, file))):
            raise ValueError(f"it has no {key} of shape {list(wanted[key].shape)}")
    except Exception as error:  # a wrong file may fail in safetensors, pickle, torch or timm
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{file.name} does not hold weights of {name}: {cause}") from error
    for key, tensor in wanted.items():
        tensor.data.copy_(stored[key])


def _converted(name: str, file: Path) -> dict[str, Tensor]:
    """What timm makes of a checkpoint in its first publisher's names and shapes.

    It says nothing of weights that the file lacks, so those that it fills are watched.
    """
    source = {"file": str(file), "custom_load": file.suffix == ".npz"}
    with _WithoutInit() as watched:
        net = timm.create_model(name, True, num_classes=0, pretrained_cfg_overlay=source)
    return {
        key: each for key, each in net.state_dict().items() if each.data_ptr() in watched.loaded
    }
