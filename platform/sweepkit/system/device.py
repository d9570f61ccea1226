"""The device that trains, and the precision that suits it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from sweepkit.config.schema import TrainConfig
from sweepkit.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Device:
    torch: torch.device
    precision: str

    @classmethod
    def for_training(cls, train: TrainConfig) -> "Device":
        has_gpu = train.device != "cpu" and torch.cuda.is_available()
        if train.device == "cuda" and not has_gpu:
            raise InputError("train.device=cuda: PyTorch finds no CUDA device on this machine.")
        if has_gpu:  # cuDNN's search for kernels stays off: it takes seconds, and gains 1%
            fastest = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        else:
            # Without these instructions bf16 is emulated, and slower than fp32.
            fastest = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
        precision = fastest if train.precision == "auto" else train.precision
        return cls(torch.device("cuda", 0) if has_gpu else torch.device("cpu"), precision)

    @property
    def on_gpu(self) -> bool:
        return self.torch.type == "cuda"

    @property
    def dtype(self) -> Any:
        return DTYPES[self.precision]

    @property
    def block(self) -> int:
        """How many numbers are fetched at a time. One fetch serves many batches of small rows."""
        return 40_000_000 if self.on_gpu else 1_000_000

    @property
    def intake(self) -> int:
        """How many numbers are decoded at a time, at least. A GPU's host has cores to keep busy."""
        return 150_000_000 if self.on_gpu else 250_000

    def chunk(self, width: int) -> int:
        """How many inputs of `width` numbers pass the frozen stages at a time."""
        return min(256, max(8, self.block // width)) if self.on_gpu else 32

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision == "fp32":
            return nullcontext()
        return torch.autocast(self.torch.type, self.dtype)

    def place[M: nn.Module](self, module: M) -> M:
        return module.to(self.torch, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.torch) if self.on_gpu else "CPU"
        return f"{name}, {self.precision}"
