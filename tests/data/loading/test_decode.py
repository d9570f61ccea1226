from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from sweepkit.data.loading import inputs
from tests.engine.support import setup

pytestmark = pytest.mark.skipif(not find_spec("nvidia.dali"), reason="DALI has no build here")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("size", ["40x24", "128"])
def test_dali_is_close_to_pillow(photos, device, size):
    workspace, config = setup(photos, f"data.size={size}")
    examples = workspace.examples(workspace.task(config), "train")
    assert inputs.decoder_for(examples) == "dali"
    windows = examples.windows.copy()
    windows[::3] = (5, 9, 40, 30)
    windows[1::3] += (-11, -7, 13, 4)  # past the image, where both must give black
    examples = replace(examples, windows=windows)
    ids = np.random.default_rng(0).permutation(len(examples))
    dali, pillow = (
        inputs.reader(examples, decoder, torch.device(device))(ids).float()
        for decoder in ("dali", "pillow")
    )
    assert dali.shape == (len(ids), *config.data.size[::-1], 3)
    assert (dali - pillow).abs().mean(dim=(1, 2, 3)).max() < 1


def test_the_gpu_graph_can_be_defined_and_serialized():
    from sweepkit.data.loading import dali

    on_gpu, on_cpu = (dali.define(on_gpu, threads=1).serialize() for on_gpu in (True, False))
    assert b"mixed" in on_gpu and b"mixed" not in on_cpu
