"""Nothing that makes training faster, or lets it go on after a stop, may change its result."""

import pytest
import timm
import torch
from safetensors.torch import save_file

from sweepkit.engine import checkpoint
from sweepkit.engine.clock import Clock
from sweepkit.engine.history import best_path
from sweepkit.engine.loader import Loader
from sweepkit.engine.trainer import Trainer
from sweepkit.engine.workspace import Workspace
from sweepkit.system.device import Device
from tests.engine.support import assert_same, curve, setup, trained

AUGMENTS = {
    "none": ["augment.hflip=false"],
    "flips": ["augment.vflip=true"],
    "random": ["augment.crop=0.5", "augment.rotate=20", "augment.contrast=0.2"],
}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("augment", AUGMENTS)
def test_cache_on_equals_cache_off(photos, home, tmp_path, augment, device):
    overrides = [*AUGMENTS[augment], "model.frozen=2", f"train.device={device}"]
    job = {"frozen_depths": (1, 2), "repeats_epochs": True}
    off = trained(*setup(photos, *overrides, "cache.gigabytes=0"), tmp_path / "off")
    assert not list(home.glob("cache/*/rows"))
    partly = trained(*setup(photos, *overrides, "cache.gigabytes=0.0005", **job), tmp_path / "part")
    filed = sum(path.stat().st_size for path in home.glob("cache/*/rows"))
    assert 0 < filed <= 500_000 if device == "cpu" else filed <= 500_000
    assert 0 < sum(rows.nbytes for rows in partly.train_loader.workspace.cache._open.values()) < 1e6
    workspace, config = setup(photos, *overrides, **job)
    cold = trained(workspace, config, tmp_path / "cold")
    # On a CPU, any process finds the tables. A GPU's may be in one process's memory alone.
    warm = trained(Workspace(workspace.job) if device == "cpu" else workspace, config, tmp_path)
    assert (off.clock.stats()["memo_hit_rate"], warm.clock.stats()["memo_hit_rate"]) == (0, 1)
    for other in (partly, cold, warm):
        assert_same(off.history, other.history, 1e-4 if device == "cpu" else 1e-2)


def test_resident_equals_streamed(photos, home, tmp_path):
    overrides = [*AUGMENTS["random"], "model.frozen=0"]
    streamed = trained(*setup(photos, *overrides, "cache.gigabytes=0"), tmp_path / "streamed")
    resident = trained(*setup(photos, *overrides), tmp_path / "resident")
    assert [len(each.train_loader.workspace.cache._open) for each in (streamed, resident)] == [0, 2]
    assert resident.device.on_gpu or len(list(home.glob("cache/*/rows"))) == 2
    assert_same(streamed.history, resident.history, 1e-6 if not torch.cuda.is_available() else 1e-2)


@pytest.mark.parametrize(
    "change",
    [
        "data.size=40",
        "data.grey=true",
        "data.seed=1",
        "train.seed=1",
        "augment.rotate=5",
        "model.frozen=1",
        "model.channels=[8,12,16]",
        "train.precision=bf16",
    ],
)
def test_the_cache_is_keyed_by_all_that_it_depends_on(photos, tmp_path, change):
    overrides = [*AUGMENTS["random"], "model.frozen=2", "train.epochs=1"]
    before = trained(*setup(photos, *overrides, repeats_epochs=True), tmp_path / "before")
    after = trained(*setup(photos, *overrides, change, repeats_epochs=True), tmp_path / "after")
    alone = trained(*setup(photos, *overrides, change, "cache.gigabytes=0"), tmp_path / "alone")
    assert_same(after.history, alone.history, 1e-2 if "bf16" in change else 1e-4)
    assert curve(after.history) != curve(before.history)


def test_other_splits_and_folds_compute_only_what_is_new(photos):
    def computed(*overrides, parts=lambda shards: shards.splits.values()):
        workspace, config = setup(photos, "model.frozen=2", "train.device=cpu", *overrides)
        device, clock, task = Device.for_training(config.train), Clock(), workspace.task(config)
        for split in parts(workspace.shards):
            list(Loader(workspace, task, split, device, clock, depth=2).batches())
        return clock.counts["computed"], workspace.shards

    first, shards = computed("augment.hflip=false", parts=lambda shards: shards.folds(4)[0])
    assert first == shards.counts["train"] + shards.counts["val"]
    assert computed("augment.hflip=false", parts=lambda shards: shards.folds(4)[2])[0] == 0
    assert computed("augment.hflip=false", "data.seed=1")[0] == shards.counts["test"]
    mirrored, other = computed("augment.hflip=true", "data.val=0.3")
    assert (mirrored, other.path) == (other.counts["train"], shards.path)


def test_the_cache_is_keyed_by_the_weights_and_not_by_their_files_name(photos, tmp_path):
    file = tmp_path / "weights.safetensors"
    overrides = ["model.name=test_resnet", f"model.weights={file}", "train.epochs=1"]
    histories = []
    for seed, gigabytes in ((0, 1), (1, 1), (1, 0)):
        torch.manual_seed(seed)
        save_file(timm.create_model("test_resnet").state_dict(), file)
        made = setup(photos, *overrides, f"cache.gigabytes={gigabytes}")
        histories.append(trained(*made, tmp_path / str(len(histories))).history)
    before, after, alone = histories
    assert_same(after, alone, 1e-6 if not torch.cuda.is_available() else 1e-2)
    assert curve(after) != curve(before)


def test_epochs_that_will_not_be_read_again_are_not_stored(photos, home, tmp_path):
    trained(*setup(photos, *AUGMENTS["random"], "train.device=cpu"), tmp_path)
    assert len(list(home.glob("cache/*/rows"))) == 3  # both splits' pixels, and val's features


@pytest.mark.parametrize("optimizer", ["adamw", "adam", "sgd", "rmsprop"])
def test_resumed_equals_uninterrupted(photos, tmp_path, optimizer):
    overrides = [*AUGMENTS["random"], "options.dropout=0.3", "train.epochs=4", "train.device=cpu"]
    workspace, config = setup(photos, *overrides, f"train.optimizer={optimizer}")
    whole = trained(workspace, config, tmp_path / "whole")
    first = Trainer(workspace, config, tmp_path / "parts")
    first.epoch(), first.epoch(), first.save_last(), first.epoch()
    assert len(Trainer(workspace, config, tmp_path / "parts").history) == 2
    resumed = trained(workspace, config, tmp_path / "parts")
    assert curve(resumed.history) == curve(whole.history)
    saved = [checkpoint.load(best_path(t.folder, t.best["epoch"]))[0] for t in (whole, resumed)]
    torch.testing.assert_close(*saved, rtol=0, atol=0)


def test_a_damaged_last_checkpoint_costs_only_time(photos, tmp_path):
    workspace, config = setup(photos)
    first = Trainer(workspace, config, tmp_path / "damaged")
    first.epoch(), first.save_last()
    last = tmp_path / "damaged" / "last.safetensors"
    last.write_bytes(last.read_bytes()[:-4] + b"oops")
    with pytest.raises(checkpoint.Damaged):
        checkpoint.load(last)
    clean = trained(workspace, config, tmp_path / "clean")
    assert_same(trained(workspace, config, last.parent).history, clean.history)


def test_a_trial_is_the_same_whatever_its_process_ran_before(photos, tmp_path):
    workspace, config = setup(photos, "options.dropout=0.2")
    fresh = trained(*setup(photos, "options.dropout=0.2", "cache.gigabytes=0"), tmp_path / "fresh")
    for index, other in enumerate([{"model.frozen": 0}, {"train.lr": 0.5}, {"train.seed": 9}]):
        trained(workspace, config.with_values(other), tmp_path / str(index))
    assert_same(trained(workspace, config, tmp_path / "used").history, fresh.history)


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("gigabytes", [0, 1])
def test_an_epoch_holds_each_sample_once_whatever_the_batch_size(photos, split, gigabytes):
    def epoch(number, size):
        workspace, config = setup(
            photos, f"train.batch_size={size}", f"cache.gigabytes={gigabytes}"
        )
        config = config.with_values({"augment.hflip": False})
        device = Device.for_training(config.train)
        loader = Loader(workspace, workspace.task(config), split, device, Clock(), depth=0)
        batches = list(loader.batches(number))
        assert all(len(images) > 1 for (images,), _ in batches)
        images = torch.cat([images for (images,), _ in batches])
        assert len(images) == len(images.unique(dim=0)) == workspace.shards.counts[split]
        return images, torch.cat([targets["class"] for _, targets in batches])

    images, classes = epoch(0, 7)
    assert torch.equal(images[:, 14, 14].argmax(dim=1), 2 - classes)  # blue, green, red blobs
    assert torch.equal(images, epoch(0, len(images) - 1)[0])
    assert torch.equal(images, epoch(1, 7)[0]) == (split == "val")


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu(photos, tmp_path):
    cpu, gpu = (trained(*setup(photos, f"train.device={d}"), tmp_path / d) for d in ("cpu", "cuda"))
    assert_same(cpu.history, gpu.history, 0.05)
