"""The smallest model of each of timm's families goes the whole way."""

import gc
import math
import shutil

import pytest
import timm
import torch
from safetensors.torch import save_file

from sweepkit.config.schema import ModelConfig
from sweepkit.deploy.export import export
from sweepkit.engine.clock import Clock
from sweepkit.engine.loader import Loader
from sweepkit.engine.trained import TrainedModel
from sweepkit.engine.trainer import Trainer
from sweepkit.engine.workspace import Workspace
from sweepkit.model import find_model
from sweepkit.models.backbone import Stages
from sweepkit.models.maps import Resize
from sweepkit.models.timm_families import family_stages
from sweepkit.system.device import Device
from tests.engine.support import setup
from tests.models.registry import FAMILIES, smallest
from tests.support import write_photos

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:timm")
SETTINGS = ("data.size=96x64", "data.test=0", "train.batch_size=2", "train.device=cpu")
CPU = Device(torch.device("cpu"), "fp32")


@pytest.fixture(scope="module")
def few_photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("few") / "photos", per_class=3)


@pytest.fixture
def scratch(tmp_path):
    """Some models take gigabytes."""
    yield tmp_path
    shutil.rmtree(tmp_path)
    gc.collect()


def reference_model(name, file):
    """With statistics that folding has to respect."""
    torch.manual_seed(0)
    reference = timm.create_model(name, num_classes=0).eval()
    for module in reference.modules():
        if isinstance(module, torch.nn.BatchNorm2d) and module.affine:
            for values in (module.running_var, module.weight):
                values.data.uniform_(0.7, 1.0)
            for values in (module.running_mean, module.bias):
                values.data.uniform_(-0.1, 0.1)
    save_file({k: v.clone().contiguous() for k, v in reference.state_dict().items()}, file)
    return reference


def pooled_by_timm(reference, backbone, pixels):
    mean, std = (torch.tensor(reference.pretrained_cfg[key]) for key in ("mean", "std"))
    x = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
    x = next((layer(x) for layer in backbone.stages[0] if isinstance(layer, Resize)), x)
    if hasattr(reference, "set_input_size"):
        reference.set_input_size(img_size=tuple(x.shape[2:]))
    return reference.eval()(x)


def assert_near(found, expected):
    assert expected.norm() > 0
    assert (found.flatten(1) - expected.flatten(1)).norm() < 1e-3 * expected.norm()


def families(sample, sample_marks, other_marks):
    marked = [
        pytest.param(each, marks=sample_marks if each in sample else other_marks)
        for each in FAMILIES
    ]
    return pytest.mark.parametrize("family", marked)


def first_batch(workspace, task, depth):
    loader = Loader(workspace, task, "val", CPU, clock := Clock(), depth=depth)
    (found,), _ = next(loader.batches())
    return found, clock.counts["computed"]


@families(("mambaout", "regnet"), (), pytest.mark.slow)
def test_it_is_timms_model_and_freezes_caches_and_trains(family, few_photos, scratch):
    name, file = smallest(family), scratch / "weights.safetensors"
    reference = reference_model(name, file)
    settings = (f"model.name={name}", f"model.weights={file}", "model.frozen=0")
    workspace, config = setup(few_photos, *settings, base=SETTINGS)
    task = workspace.task(config)
    backbone = workspace.backbone(task)
    assert find_model(config.model).stage_count in (None, len(backbone.stages))

    pixels, _ = first_batch(workspace, task, 0)
    with torch.no_grad():
        (whole,) = Stages(backbone, 0, len(backbone.stages))([pixels])
        expected = pooled_by_timm(reference, backbone, pixels)
    del reference
    if expected.ndim == 2:  # else it is an encoder, which has no pooling of its own
        assert_near(whole, expected)
    frozen, computed = first_batch(workspace, task, 5)
    assert_near(frozen, whole)
    workspace.cache = Workspace(workspace.job).cache  # as another process finds it
    cached, recomputed = first_batch(workspace, task, 5)
    assert torch.equal(cached, frozen) and (computed, recomputed) == (len(pixels), 0)

    (fold,) = Trainer(workspace, config, scratch).folds
    fold.network.head[-1].weight.data.normal_()  # at zero, no gradient would pass it
    assert math.isfinite(fold.train(0, limit=1)["train_loss"])
    for before, after in zip(backbone.stages, fold.network.stages.children(), strict=True):
        pairs = zip(before.parameters(), after.parameters(), strict=True)
        assert not all(torch.equal(*pair) for pair in pairs)


@families(("convnext", "deit", "densenet", "eva"), pytest.mark.slow, pytest.mark.exports)
def test_its_map_is_stored_and_exported(family, few_photos, scratch):
    settings = (f"model.name={smallest(family)}", "model.pretrained=false", "model.pooled=false")
    workspace, config = setup(few_photos, *settings, "options.head=flatten", base=SETTINGS)
    model = TrainedModel.from_trial(workspace, task := workspace.task(config), {})
    pixels, _ = first_batch(workspace, task, 0)
    del workspace
    with torch.no_grad():
        head = model.network.head[-1].weight.normal_()
        head /= model.network(pixels).abs().max()  # so that the probabilities show any change
        model.save(scratch / "model.safetensors")
        loaded = TrainedModel.load(scratch / "model.safetensors")
        assert torch.equal(loaded.network(pixels), model.network(pixels))
    del model
    assert export(loaded, scratch / "export").difference < 1e-3


@pytest.mark.slow
def test_the_models_that_are_counted_unseen_have_that_many_stages():
    names = [name for name in timm.list_models() if find_model(ModelConfig(name)).stage_count]
    assert "resnet18" in names
    for name in names:
        with torch.device("meta"):
            stages = family_stages(timm.create_model(name, num_classes=0), pooled=False)
        assert len(stages or ()) == find_model(ModelConfig(name)).stage_count, name
