"""DALI's decoder: one graph for the CPU and the GPU."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from nvidia.dali import Pipeline, fn, types

BATCH = 128


def define(on_gpu: bool, threads: int, device_id: int | None = None) -> Any:
    """The graph: encoded bytes, a window and a size in; uint8 [height, width, 3] out.

    Bytes are fed by position, because DALI's own reader cannot follow a given order.
    """
    pipeline = Pipeline(BATCH, threads, device_id, prefetch_queue_depth=1)
    with pipeline:
        image = fn.decoders.image(
            fn.external_source(name="encoded", dtype=types.UINT8),
            device="mixed" if on_gpu else "cpu",
            output_type=types.RGB,
            jpeg_fancy_upsampling=True,  # as libjpeg does, so that the GPU sees the CPU's pixels
        )
        window = fn.slice(
            image,
            start=fn.external_source(name="start", dtype=types.INT32),
            end=fn.external_source(name="end", dtype=types.INT32),
            axis_names="WH",
            out_of_bounds_policy="pad",
            fill_values=0,
        )
        size = fn.external_source(name="size", dtype=types.FLOAT)
        pipeline.set_outputs(fn.resize(window, size=size, interp_type=types.INTERP_LINEAR))
    return pipeline


@cache  # pipelines that are rebuilt keep their GPU memory
def _pipeline(device: torch.device) -> Any:
    on_gpu = device.type == "cuda"
    pipeline = define(on_gpu, torch.get_num_threads(), (device.index or 0) if on_gpu else None)
    pipeline.build()
    return pipeline


def decode(
    encoded: Sequence[bytes], windows: np.ndarray, size: Sequence[int], device: torch.device
) -> torch.Tensor:
    """uint8 [k, height, width, 3] on `device`, for at most BATCH images with a window each."""
    (images,) = _pipeline(device).run(
        encoded=[np.frombuffer(each, dtype=np.uint8) for each in encoded],
        start=list(windows[:, :2].astype(np.int32)),
        end=list(windows[:, 2:].astype(np.int32)),
        size=[np.array(size[::-1], np.float32)] * len(encoded),
    )
    return torch.from_dlpack(images.as_tensor()).clone()
