"""Weights reach a timm model from wherever timm keeps them, under whichever names."""

import re
from dataclasses import replace

import pytest
import timm
import torch
from safetensors.torch import save_file

from sweepkit.config.schema import ModelConfig
from sweepkit.errors import InputError, SweepkitError
from sweepkit.model import find_model


def first_weight(model):
    layout = find_model(model).build((3, 64, 64), load=True)
    return next(torch.nn.ModuleList(layout.stages[0]).parameters())


def test_a_checkpoint_in_its_publishers_names_goes_through_timms_filter(tmp_path):
    weights = timm.create_model("edgenext_xx_small").state_dict()
    old = {re.sub(r"^stem\.", "downsample_layers.0.", k): v for k, v in weights.items()}
    old = {k.replace("head.norm.", "norm.").replace("head.fc.", "head."): v for k, v in old.items()}
    torch.save({"model": old}, file := tmp_path / "first.pth")
    model = ModelConfig(name="edgenext_xx_small", weights=str(file))
    assert torch.equal(first_weight(model), weights["stem.0.weight"])

    del old["stages.1.blocks.0.gamma"]
    torch.save({"model": old}, file)
    with pytest.raises(InputError, match=r"it has no stages\.1\.blocks\.0\.gamma"):
        first_weight(model)


@pytest.fixture
def published(monkeypatch):
    """Says where `test_resnet`'s weights are, and returns some."""

    def publish(**where):
        source = replace(timm.get_pretrained_cfg("test_resnet"), **where)
        monkeypatch.setattr(timm, "get_pretrained_cfg", lambda name: source)
        return timm.create_model("test_resnet").state_dict()

    return publish


@pytest.mark.parametrize(
    ("named", "stored"),
    [("open_clip_pytorch_model.bin", "open_clip_model.safetensors"), (None, "pytorch_model.bin")],
)
def test_weights_on_the_hub_under_another_name(published, tmp_path, monkeypatch, named, stored):
    weights = published(hf_hub_id="lab/net", hf_hub_filename=named)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    (folder := tmp_path / "models--lab--net" / "snapshots" / "abc").mkdir(parents=True)
    (refs := folder.parents[1] / "refs").mkdir()
    (refs / "main").write_text("abc")
    with pytest.raises(SweepkitError, match="Could not download lab/net"):
        first_weight(ModelConfig(name="test_resnet"))
    (torch.save if stored.endswith(".bin") else save_file)(weights, folder / stored)
    assert torch.equal(first_weight(ModelConfig(name="test_resnet")), weights["conv1.0.weight"])


def test_weights_that_are_not_on_the_hub(published, tmp_path, monkeypatch):
    weights = published(hf_hub_id=None, url=(file := tmp_path / "net.pth").as_uri())
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    with pytest.raises(SweepkitError, match="Could not download"):
        first_weight(ModelConfig(name="test_resnet"))
    torch.save(weights, file)
    assert torch.equal(first_weight(ModelConfig(name="test_resnet")), weights["conv1.0.weight"])
