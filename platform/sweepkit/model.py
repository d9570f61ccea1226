"""What a model implements: its stages, and what they expect. The task adds the head.

A model is asked about its settings whenever a config is read, so only `build` needs PyTorch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from sweepkit.config.schema import ModelConfig

if TYPE_CHECKING:
    from torch import nn

STAGES = 5  # the most that the shipped configs freeze, and so the best number to have


@dataclass(frozen=True)
class Layout:
    """A network as a chain of stages, which are what `model.frozen` counts."""

    # The layers of each stage. A stage takes one tensor, which it must not change, and gives one.
    # An output [B, channels, height, width] is a feature map that a head may read. For images the
    # last output must be one, if only of 1x1 cells; for a table it is [B, channels].
    stages: list[list[nn.Module]]
    # The first stage gets (pixels / 255 - mean) / std, in RGB.
    mean: Sequence[float] = (0.5, 0.5, 0.5)
    std: Sequence[float] = (0.25, 0.25, 0.25)
    # Whether the layers are tensor operations alone, the same in every step, that read no value on
    # the host and keep no result from one call to the next. Steps are then recorded and replayed.
    replayable: bool = False
    notes: Sequence[str] = ()  # what the user is told before training starts


class Model(ABC):
    """One kind of network. Register a subclass under the entry point `sweepkit.models`."""

    inputs: ClassVar[Literal["images", "table"]] = "images"
    # The keys under `model.` that it reads, besides `name`, `frozen` and `weights`.
    reads: ClassVar[tuple[str, ...]] = ()
    # Slow libraries that `build` imports. Workers import them ahead of time.
    imports: ClassVar[tuple[str, ...]] = ()
    # Whether it is made to start from trained weights. A head then starts quietly, so as not to
    # spoil them in the first steps.
    fine_tuned: ClassVar[bool] = False

    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    @abstractmethod
    def build(self, shape: tuple[int, ...], load: bool) -> Layout:
        """New stages for inputs of `shape`: (3, height, width), or (columns,) for a table.

        Without `load`, the caller will replace every weight, so none need be fetched or drawn.
        The names and shapes of the weights may depend on `self.config` and `shape` alone.
        """

    def check(self, size: Sequence[int]) -> None:  # noqa: B027
        """Raise InputError for settings that cannot work. `size` is width and height."""

    def weights_file(self) -> Path | None:
        """The file that `build` loads, fetched if need be.

        On a cluster it is copied to each worker, where `self.config.weights` names the copy.
        """
        return None

    @property
    def stage_count(self) -> int | None:
        """How many `build` gives, or None for up to `STAGES`, known once they are built."""
        return None

    @property
    def ends_in_vector(self) -> bool:
        """Whether the last output has no height and width left to pool."""
        return self.inputs == "table"


@cache
def _installed() -> EntryPoints:
    return entry_points(group="sweepkit.models")


def model_names() -> list[str]:
    return sorted(_installed().names - {"timm"})


def find_model(config: ModelConfig) -> Model:
    """The installed model of that name. Any other name is left to timm."""
    name = config.name if config.name in _installed().names else "timm"
    return _installed()[name].load()(config)
