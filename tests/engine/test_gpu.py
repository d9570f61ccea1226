"""What only a GPU does, CUDA graphs and tables in its memory, must not change a result."""

import time

import pytest
import torch

from sweepkit.engine import memo, replay
from sweepkit.engine.memo import Memo
from sweepkit.engine.trainer import Trainer
from sweepkit.history import Progress
from sweepkit.runs.attempt import Attempt
from sweepkit.task import find_task, task_names
from sweepkit_tasks.classify import Classify
from tests.engine.support import assert_same, setup, trained
from tests.tasks.vision import small_setup

pytestmark = pytest.mark.gpu


@pytest.fixture
def both_ways(monkeypatch, tmp_path):
    """Train with graphs and without, and compare."""

    def compare(workspace, config, tolerance=1e-3):
        captured, capture = [], replay._capture
        monkeypatch.setattr(replay, "_capture", lambda *a: captured.append(a) or capture(*a))
        replayed = trained(workspace, config, tmp_path / "replayed")
        count = len(captured)
        monkeypatch.setattr(find_task(config.task), "replayable", False)
        plain = trained(workspace, config, tmp_path / "plain")
        assert len(captured) == count >= (1 if replayed.optimizer.waits else 2)
        assert_same(replayed.history, plain.history, tolerance)

    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        yield compare


@pytest.mark.parametrize("name", [name for name in task_names() if name != "rcnn"])
def test_replayed_equals_plain_for_each_task(name, tmp_path, both_ways):
    settings = ("train.epochs=5", "train.batch_size=4", "train.lr=1e-3", "train.device=cuda")
    both_ways(*small_setup(name, tmp_path / "data", *settings), 1e-2)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("optimizer", ["adamw", "adam", "sgd", "rmsprop"])
def test_replayed_equals_plain_with_dropout_and_a_schedule(photos, both_ways, optimizer, precision):
    settings = [f"train.optimizer={optimizer}", f"train.precision={precision}", "train.clip=1"]
    settings += ["options.dropout=0.5", "train.epochs=6", "train.backbone_lr=0.5", "train.lr=0.01"]
    both_ways(*setup(photos, *settings))


@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "vgg11_bn",
        "mobilenetv3_small_050",
        "tf_efficientnet_b0",
        "convnext_atto",
        "vit_tiny_patch16_224",
    ],
)
def test_replayed_equals_plain_for_each_family(photos, both_ways, name):
    settings = [f"model.name={name}", "model.pretrained=false", "model.frozen=1", "data.size=64"]
    settings += ["train.epochs=4", "train.lr=1e-4", "train.batch_size=20"]
    both_ways(*setup(photos, *settings, base=()), 1e-2)


def test_a_subclass_is_not_replayed():
    class Mine(Classify):
        pass

    assert replay.replayed(print, object.__new__(Mine), torch.device("cuda")) is print


def test_resumed_equals_uninterrupted_though_other_steps_are_replayed(photos, tmp_path):
    workspace, config = setup(photos, "options.dropout=0.5", "train.epochs=5")
    whole = trained(workspace, config, tmp_path / "whole")
    first = Trainer(workspace, config, tmp_path / "parts")
    first.epoch(), first.epoch(), first.save_last()
    assert_same(trained(workspace, config, tmp_path / "parts").history, whole.history, 1e-3)


@pytest.mark.parametrize(
    ("slow", "fits", "files", "again"),
    [(False, True, 0, 0), (True, True, 1, 0), (True, False, 1, 0), (False, False, 0, 3)],
)
def test_only_a_table_that_is_slow_to_make_gets_a_file(home, monkeypatch, slow, fits, files, again):
    table, asked = torch.rand(40, 5000, device="cuda"), []
    monkeypatch.setattr(memo, "WORTH_SHARING", 1e6)
    monkeypatch.setattr(memo, "WORTH_KEEPING", 1e6)

    def compute(ids):
        time.sleep(0.25 * slow)
        asked.extend(ids.tolist())
        return table[ids]

    store, ids = Memo(1, 0, gpu_share=float(fits)), torch.tensor([39, 0, 12])
    options = {"device": table.device, "chunk": 10, "keep": True}
    read = store.rows("k", table.shape, table.dtype, compute, **options)
    assert torch.equal(read(ids), table[ids])
    assert again or asked == list(range(40))
    asked.clear()
    assert torch.equal(read(ids), table[ids])
    assert (len(list(home.glob("cache/*/rows"))), len(asked)) == (files, again)
    assert store.leave_gpu() == fits


def test_a_trial_gets_the_memory_that_the_memo_holds(photos, tmp_path):
    workspace, config = setup(photos, "data.size=256", "model.channels=[32,32,32]")
    alone = trained(workspace, config, tmp_path / "alone")
    rows = torch.zeros(1, 2**20, device="cuda")
    options = {"device": rows.device, "chunk": 64, "keep": True}
    filler = workspace.memo.rows(
        "filler", (512, 2**20), rows.dtype, lambda ids: rows.expand(len(ids), -1), **options
    )
    filler(torch.tensor([0]))
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / total)
    try:
        attempt = Attempt(workspace, config, tmp_path / "tight")
        progress = Progress([], "running")
        while progress.status == "running":
            progress = attempt.advance()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert progress.status == "finished" and not workspace.memo.may_use_gpu
    assert_same(attempt.trainer.history, alone.history, 1e-2)
