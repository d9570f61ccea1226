"""The small frozen network that tells which photos are alike, before any is split or trained on.

It is the same for every config, so that another `model.name` gets the same split. It runs in fp32
on the CPU, so that the split hardly depends on the machine.
"""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sweepkit.config.schema import ModelConfig
from sweepkit.errors import SweepkitError
from sweepkit.model import find_model
from sweepkit.system import privacy, process

if TYPE_CHECKING:
    from sweepkit.data.splits.features import Network

MODEL = "mobilenetv3_large_100.ra_in1k"


class Embedder:
    """Its weights are downloaded only for a run whose own `model` starts from the hub's."""

    side = 96
    name = f"{MODEL}-{side}"

    def __init__(self, model: ModelConfig) -> None:
        self._model = model

    @property
    def available(self) -> bool:
        return self._weights is not None

    def network(self) -> "Network":
        from safetensors.numpy import load_file

        from sweepkit.models.mobilenet_graph import pooled_stages

        with process.environment(privacy.SILENT):
            import onnxruntime

        assert self._weights
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # its callers run a batch on each core
        graph = pooled_stages(load_file(self._weights), self.side).SerializeToString()
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        return lambda pixels: session.run(None, {"pixels": pixels})[0]

    @cached_property
    def _weights(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        if isinstance(file := try_to_load_from_cache(f"timm/{MODEL}", "model.safetensors"), str):
            return Path(file)
        model = self._model
        if not model.pretrained or model.weights or "pretrained" not in find_model(model).reads:
            return None
        try:
            return find_model(ModelConfig(name=MODEL)).weights_file()
        except SweepkitError:
            return None
