"""The small frozen network that tells which photos are alike, before any is split or trained on.

It is the same for every config, so that another `model.name` gets the same split.
"""

from functools import cached_property
from typing import TYPE_CHECKING

from sweepkit.config.schema import ModelConfig
from sweepkit.errors import SweepkitError
from sweepkit.model import find_model
from sweepkit.system.startup import preload

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

_MODEL = ModelConfig(name="mobilenetv3_large_100.ra_in1k")


class Embedder:
    """Its weights are downloaded only for a run whose own `model` starts from the hub's."""

    side = 96
    name = f"{_MODEL.name}-{side}"

    def __init__(self, model: ModelConfig) -> None:
        self._model = model

    @cached_property
    def available(self) -> bool:
        from huggingface_hub import try_to_load_from_cache

        if isinstance(try_to_load_from_cache(f"timm/{_MODEL.name}", "model.safetensors"), str):
            return True
        model = self._model
        if not model.pretrained or model.weights or "pretrained" not in find_model(model).reads:
            return False
        try:
            return bool(find_model(_MODEL).weights_file())
        except SweepkitError:
            return False

    def __call__(self, pixels: "np.ndarray") -> "np.ndarray":
        """The mean of every stage's map: early ones tell the light, late ones the subject."""
        stages = self._stages
        import torch

        state, means = [torch.from_numpy(pixels)], []
        with torch.inference_mode():
            for stage in stages:
                state = stage(state)
                means.append(state[-1].mean((2, 3)))
        return torch.cat(means, dim=1).numpy()

    @cached_property
    def _stages(self) -> list["nn.Module"]:
        preload("torch")
        import torch

        from sweepkit.models.backbone import Backbone, Normalise
        from sweepkit.models.frozen import freeze
        from sweepkit.system.device import Device

        layout = find_model(_MODEL).build((3, self.side, self.side), load=True)
        layout.stages[0].insert(0, Normalise(layout.mean, layout.std, grey=False))
        stages: list[nn.Module] = [torch.nn.Sequential(*layers).eval() for layers in layout.stages]
        backbone = Backbone(stages, [], [], self.name, layout.replayable)
        # In fp32 on the CPU, so that the split hardly depends on the machine.
        device, example = Device(torch.device("cpu"), "fp32"), torch.zeros(1, 32, 32, 3)
        frozen: list[nn.Module] = []
        with torch.no_grad():
            for index, stage in enumerate(stages):
                frozen.append(freeze(backbone, index, device, example))
                example = stage(example)
        return frozen
