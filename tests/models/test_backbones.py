import pytest
import timm
import torch
from safetensors.torch import save_file

from sweepkit.config.load import load
from sweepkit.errors import InputError, SweepkitError
from sweepkit.models.backbone import Stages, build_backbone
from sweepkit.models.frozen import flatten, freeze, unflatten
from sweepkit.models.tracing import Trace
from sweepkit.system.device import Device
from sweepkit_tasks.classify import Classify

FAMILIES = [
    "resnet10t",
    "vgg11_bn",
    "mobilenetv3_small_050",
    "mobilenetv4_conv_small_035",
    "efficientnet_b0",
    "convnext_atto",
    "vit_tiny_patch16_224",
]


def backbone_of(*overrides, stride=None):
    config = load("classify", ["data.size=64x32", *overrides])
    task = Classify(config, ["a", "b"], {})
    task.stride = stride
    return build_backbone(config, task)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_stages_are_the_timm_model_frozen_or_not(name, tmp_path):
    torch.manual_seed(0)
    reference = timm.create_model(name)
    for module in reference.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # statistics that folding has to respect
            for values in (module.running_var, module.weight, module.bias, module.running_mean):
                values.data.uniform_(0.5, 1.0)
    save_file(reference.state_dict(), tmp_path / "weights.safetensors")
    backbone = backbone_of(f"model.name={name}", f"model.weights={tmp_path}/weights.safetensors")
    if name.startswith("vit"):
        reference.set_input_size((32, 64))

    pixels = torch.randint(0, 256, (2, 32, 64, 3), dtype=torch.uint8)
    mean, std = (torch.tensor(reference.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        maps = reference.eval().forward_features(((pixels / 255 - mean) / std).permute(0, 3, 1, 2))
        expected = reference.forward_head(maps, pre_logits=True)
        (whole,) = Stages(backbone, 0, 5)([pixels])
        state = [pixels]
        for index in range(5):
            stage = freeze(backbone, index, Device(torch.device("cpu"), "fp32"), state[0])
            assert not any(isinstance(m, torch.nn.BatchNorm2d) for m in stage.modules())
            state = unflatten(flatten(stage(state)), backbone.state_shapes(index + 1))
    for found in (whole, state[0]):
        assert (found.flatten(1) - expected).norm() < 1e-4 * expected.norm()
    owned = [id(p) for stage in backbone.stages for p in stage.parameters()]
    assert len(owned) == len(set(owned)) == len(list(reference.parameters())) - 2


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("resnet10t", [(4, 8), (2, 4), (1, 2)]), ("vit_tiny_patch16_224", [(2, 4)])],
)
def test_a_head_gets_one_map_per_resolution_across_any_cut(name, sizes):
    overrides = [f"model.name={name}", "model.pretrained=false", "model.pooled=false"]
    backbone = backbone_of(*overrides, stride=8)
    pixels = torch.randint(0, 256, (2, 32, 64, 3), dtype=torch.uint8)
    whole = Stages(backbone, 0, 5)([pixels])
    assert [tuple(each.shape[2:]) for each in whole] == sizes
    for depth in range(1, 6):
        state = unflatten(
            flatten(Stages(backbone, 0, depth)([pixels])), backbone.state_shapes(depth)
        )
        torch.testing.assert_close(Stages(backbone, depth, 5)(state), whole, atol=1e-4, rtol=1e-4)


def test_a_head_gets_channels_first_maps_from_a_channels_last_model():
    overrides = ["model.name=test_mambaout", "model.pretrained=false", "model.pooled=false"]
    backbone = backbone_of(*overrides, stride=8)
    shapes = [backbone.shapes[index] for index in backbone.out_indices]
    assert shapes == [(32, 4, 8), (48, 2, 4), (64, 1, 2)]
    assert not backbone.replayable


def test_a_cut_that_changes_the_answer_gives_way_to_one_stage(monkeypatch):
    overrides = ["model.name=test_byobnet", "model.pretrained=false"]
    assert len(backbone_of(*overrides).stages) == 5
    split = Trace.split
    monkeypatch.setattr(Trace, "split", lambda *arguments: [*split(*arguments), torch.nn.Sigmoid()])
    assert len(backbone_of(*overrides).stages) == 1


def test_a_family_whose_cut_is_no_longer_right_is_refused(monkeypatch):
    forward = timm.models.ResNet.forward_features
    monkeypatch.setattr(timm.models.ResNet, "forward_features", lambda *given: 2 * forward(*given))
    with pytest.raises(SweepkitError, match="do not give what timm's whole model gives"):
        backbone_of("model.name=test_resnet", "model.pretrained=false")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.name=resnet81"], "timm has no such model. Did you mean resnet18"),
        (["model.name=resnet18.tv_in2k"], "Did you mean resnet18.tv_in1k"),
        (["model.name=hf-hub:timm/resnet18.a1_in1k"], "timm has no such model"),
        (["model.name=test_vit", "model.pretrained=false", "data.size=8"], "too small"),
        (["model.name=regnety_002.typo", "model.pretrained=false"], "no such weights"),
        (["model.weights=missing.pt"], "no such file"),
        (["model.name=resnet10t", f"model.weights={__file__}"], "does not hold weights of"),
    ],
)
def test_a_wrong_model_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        backbone_of(*overrides)


def test_weights_that_are_left_unset_hold_nothing_that_a_truncated_draw_would_reject():
    from sweepkit.models.timm_loading import _WithoutInit

    weights = torch.full((8,), 1e9)
    with _WithoutInit():
        weights.normal_()
    assert weights.abs().max() < 2
