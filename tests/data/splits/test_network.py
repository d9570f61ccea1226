"""The real network that compares photos."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from sweepkit import api
from sweepkit.config.schema import ModelConfig
from sweepkit.models.embedding import MODEL, Embedder
from sweepkit.system.startup import preload
from tests.data.formats.files import split_by_file
from tests.data.splits.photos import put_things
from tests.support import TINY, run_json

DATA = Path(__file__).parents[4] / "shared" / "data" / "classes"
needs_weights = pytest.mark.skipif(
    not Embedder(ModelConfig(name="cnn")).available, reason="the weights are not on disk"
)


def test_the_graph_gives_what_timm_gives(tmp_path):
    preload("timm")
    import timm

    torch.manual_seed(0)
    net = timm.create_model(MODEL)
    pixels = np.random.default_rng(0).integers(0, 256, (4, 96, 96, 3), dtype=np.uint8)
    mean, std = (torch.tensor(net.pretrained_cfg[key]) for key in ("mean", "std"))
    x = ((torch.from_numpy(pixels) / 255 - mean) / std).permute(0, 3, 1, 2)
    with torch.no_grad():
        for norm in (each for each in net.modules() if isinstance(each, torch.nn.BatchNorm2d)):
            norm.momentum = 1
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_()
        net(x)  # sets the norms' statistics
        maps = net.eval().forward_intermediates(x, intermediates_only=True)
    save_file(net.state_dict(), tmp_path / "model.safetensors")
    embedder = Embedder(ModelConfig())
    embedder._weights = tmp_path / "model.safetensors"
    expected = torch.cat([each.mean((2, 3)) for each in maps], dim=1).numpy()
    np.testing.assert_allclose(embedder.network()(pixels), expected, atol=2e-3)


@pytest.mark.slow
@needs_weights
def test_shard_and_train_make_the_same_split(tmp_path, monkeypatch):
    put_things(tmp_path / "set", lambda thing, shot: f"leaf{thing}_{shot}")
    source = f"data.source={tmp_path / 'set'}"
    made = run_json("shard", "classify", source)
    assert {"suspects", "warnings"} <= made.keys()
    monkeypatch.setenv("SWEEPKIT_HOME", str(tmp_path / "other"))
    api.train("classify", source, *TINY, "train.epochs=1")
    assert list((tmp_path / "other").rglob("features/*/*.npz"))
    assert api.shard("classify", source).hash == made["hash"]


@pytest.mark.slow
@needs_weights
@pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not here")
@pytest.mark.parametrize(("name", "part"), [("coffee-symptoms", 0), ("omniglot-korean", -1)])
def test_a_leaf_and_a_drawer_stay_in_one_split(name, part):
    splits = split_by_file(api.shard("classify", f"data.source={DATA / name}"))
    things = {(Path(file).stem.split("_")[part], split) for file, split in splits.items()}
    assert len(things) == len({thing for thing, _ in things})
