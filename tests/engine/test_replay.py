"""A step that is replayed, from a tape or a CUDA graph, equals one that is run."""

import pytest
import torch

from sweepkit.engine import graph, replay
from sweepkit.engine.trainer import Trainer
from sweepkit.patches import cpu_tape
from sweepkit.task import find_task, task_names
from sweepkit_tasks.classify import Classify
from tests.engine.support import assert_same, setup, trained
from tests.tasks.vision import small_setup

FAMILIES = "resnet10t vgg11_bn mobilenetv3_small_050 tf_efficientnet_b0 convnext_atto test_vit"
BOTH = {"training", "validation"}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        yield request.param


@pytest.fixture
def both_ways(device, monkeypatch, tmp_path):
    """Train with replays and without, and compare. Gives the kinds of step that were replayed."""
    recorder, kept = graph if device == "cuda" else cpu_tape, {"training": [], "validation": []}
    record = recorder.record

    def noted(work):
        result, play = record(work)
        kept["training" if torch.is_grad_enabled() else "validation"].append(bool(play))
        return result, play

    def compare(workspace, config):
        config = config.with_values({"train.device": device})
        replayed = trained(workspace, config, tmp_path / "replayed")
        monkeypatch.setattr(find_task(config.task), "replayable", False)
        plain = trained(workspace, config, tmp_path / "plain")
        assert_same(replayed.history, plain.history, 1e-4 if device == "cpu" else 5e-3)
        return {kind for kind, recordings in kept.items() if recordings and all(recordings)}

    monkeypatch.setattr(recorder, "record", noted)
    monkeypatch.setattr(cpu_tape, "MOST_BYTES", 1e9)
    return compare


@pytest.mark.parametrize("name", [name for name in task_names() if find_task(name).replayable])
def test_each_task(name, tmp_path, both_ways, device):
    if name == "rcnn" and device == "cuda" and not hasattr(pytest.importorskip("cv2"), "ximgproc"):
        pytest.skip("needs OpenCV's contrib build")
    settings = ("train.epochs=5", "train.lr=1e-3", "train.batch_size=16")
    kept = both_ways(*small_setup(name, tmp_path / "data", *settings))
    assert kept == BOTH


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "rmsprop"])
def test_dropout_clipping_and_a_schedule(photos, both_ways, device, optimizer, precision):
    settings = [f"train.optimizer={optimizer}", f"train.precision={precision}", "train.clip=1"]
    settings += ["options.dropout=0.5", "train.epochs=5", "train.backbone_lr=0.5", "train.lr=0.01"]
    kept = both_ways(*setup(photos, *settings, "data.size=16"))
    # RMSprop reads its rate on a CPU, and whether a step overflowed in fp16.
    reads_values = optimizer == "rmsprop" and (device == "cpu" or precision == "fp16")
    assert kept == ({"validation"} if reads_values else BOTH)


@pytest.mark.parametrize("name", FAMILIES.split())
def test_each_family(photos, both_ways, name):
    settings = [f"model.name={name}", "model.pretrained=false", "model.frozen=1", "data.size=32"]
    settings += [f"model.pooled={'vgg' not in name}", "data.val=0.05", "data.test=0.75"]
    kept = both_ways(*setup(photos, *settings, "train.epochs=5", "train.lr=1e-4", base=()))
    assert kept == BOTH


def test_resumed_equals_uninterrupted_though_other_steps_are_replayed(photos, tmp_path, device):
    settings = ("options.dropout=0.5", "train.epochs=5", f"train.device={device}")
    workspace, config = setup(photos, *settings)
    whole = trained(workspace, config, tmp_path / "whole")
    first = Trainer(workspace, config, tmp_path / "parts")
    first.epoch(), first.epoch(), first.save_last()
    assert_same(trained(workspace, config, tmp_path / "parts").history, whole.history, 1e-3)


def test_a_subclass_is_not_replayed():
    class Mine(Classify):
        pass

    assert replay.replayed(print, object.__new__(Mine), torch.device("cpu")) is print


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x * x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x * torch.tensor(2.0),
        lambda x: x.repeat(cpu_tape.MOST_BYTES),
    ],
)
def test_no_tape_is_kept_of_work_that_is_large_or_reads_values(work):
    values = torch.ones(2)
    result, play = cpu_tape.record(lambda: work(values))
    assert play is None and torch.equal(result, work(values))
