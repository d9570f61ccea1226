"""`model.weights=MODEL` goes on from an earlier model."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from sweepkit import api
from sweepkit.deploy.models import with_torch
from sweepkit.engine.trained import TrainedModel
from sweepkit.errors import InputError
from sweepkit.models.backbone import Network
from sweepkit.search.prepare import prepare
from tests.engine.support import setup, trained
from tests.support import TINY, write_table
from tests.tasks.vision import blobs, write_scenes

LEARNING = (*TINY, "model.frozen=0", "train.lr=0.02")


def saved(workspace, config, folder):
    trainer = trained(workspace, config, folder)
    weights = trainer.folds[0].network.state_dict()
    model = TrainedModel.from_trial(workspace, trainer.task, weights)
    model.save(file := folder / "model.safetensors")
    return file, model


def start(name, source, file, *overrides):
    """The model that a run would start from, before its first step."""
    given = (f"data.source={source}", f"model.weights={file}", *overrides)
    with api._running(name, given) as config:
        workspace = prepare(config, [config])
    return workspace, TrainedModel.from_trial(workspace, workspace.task(config), {})


@pytest.fixture(scope="module")
def first(photos, tmp_path_factory):
    """A model of two of the three classes."""
    folder = tmp_path_factory.mktemp("first")
    source = shutil.copytree(photos, folder / "photos", ignore=shutil.ignore_patterns("blue"))
    return source, *saved(*setup(source, base=LEARNING), folder)


@torch.no_grad()
def test_each_class_keeps_its_output_when_another_comes_before_it(first, photos):
    _, file, before = first
    _, model = start("classify", photos, file)
    assert (before.task.classes, model.task.classes) == (["green", "red"], ["blue", "green", "red"])
    assert model.task.config.model.channels == [8, 16, 16] and model.task.spec().size == [32, 32]
    pixels = torch.randint(0, 256, (4, 32, 32, 3), dtype=torch.uint8)
    torch.testing.assert_close(model.network(pixels)[:, 1:], before.network(pixels))


@torch.no_grad()
def test_a_detector_keeps_its_boxes_and_reordered_classes(tmp_path):
    source = write_scenes(tmp_path / "data", blobs(5, 10, 14), 20, (48, 48))
    workspace, config = setup(source, "options.width=8", name="detect")
    task = workspace.task(config)
    before, after = (
        type(task)(config, names, task.fitted) for names in (["a", "b"], ["b", "c", "a"])
    )
    network = Network(workspace.backbone(before), before).eval()
    TrainedModel(before, network).save(file := tmp_path / "model.safetensors")
    after.config = config.with_values({"model.weights": str(file), "train.seed": 1})
    pixels = torch.randint(0, 256, (2, 32, 32, 3), dtype=torch.uint8)
    outputs = Network(workspace.backbone(after), after).eval()(pixels)
    torch.testing.assert_close(outputs[:, [0, 1, 2, 3, 4, 7, 5]], network(pixels))


def test_what_the_earlier_model_saw_is_not_scored(first):
    source, file, before = first
    workspace, model = start("classify", source, file, "data.seed=7")
    val, test = (
        {s.fingerprint for s in workspace.shards.splits[x].samples} for x in ("val", "test")
    )
    assert val and not val & before.seen.trained
    assert test and not any(mark in before.seen for mark in test)
    assert "model.weights has seen" in workspace.shards.warnings[-1]
    assert sum(workspace.shards.counts.values()) == 60
    assert model.task.config.data.folds == 1


def test_the_new_model_has_seen_what_the_earlier_one_saw(first, photos, tmp_path):
    _, file, before = first
    source = shutil.copytree(photos, tmp_path / "photos", ignore=shutil.ignore_patterns("red"))
    _, model = start("classify", source, file)
    assert model.seen.trained > before.seen.trained
    assert all(mark in model.seen for mark in before.seen.selected)


def test_a_table_gives_the_same_answers_under_new_columns_and_scales(tmp_path):
    source = write_table(tmp_path / "old" / "table.csv")
    file, before = saved(*setup(source, name="tabular", base=["train.epochs=2"]), tmp_path)
    rows = list(csv.DictReader(source.open()))
    later = [{**row, "size": 3 * int(row["size"]) + 50, "zone": "000a"} for row in rows[:100]]
    with (changed := tmp_path / "new.csv").open("w") as out:
        writer = csv.DictWriter(out, ["age", "weight", "zone", "size", "kind"])
        writer.writeheader()
        writer.writerows({**row, "age": index % 7} for index, row in enumerate(rows + later))
    workspace, model = start("tabular", changed, file)
    assert "model.channels" not in model.task.config.sweep.space
    for row in [row | {"age": 3} for row in rows if row["weight"]][:5]:
        old, new = (with_torch(each).predict(row) for each in (before, model))
        assert old["label"] == new["label"] and np.isclose(old["score"], new["score"], atol=1e-3)
    columns = [column["name"] for column in before.task.spec().columns]
    assert not any(before.seen.among(workspace.shards.splits["test"].samples, columns))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.channels=[4]", r"has model.channels=\[8, 16, 16\], so its weights do not fit"),
        ("data.folds=3", "would validate on samples"),
        (f"model.weights={__file__}", "does not hold weights|only from a model that sweepkit"),
        ("model.weights=models:/nothing@best", "is not there"),
    ],
)
def test_a_start_that_cannot_work_is_refused(first, override, message):
    source, file, _ = first
    with pytest.raises(InputError, match=message):
        start("classify", source, file, "model.name=cnn", override)


@pytest.mark.slow
def test_a_sweep_goes_on_from_a_registered_model(first, photos, tracked_home):
    earlier = api.train("classify", f"data.source={first[0]}", *LEARNING, "sweep.name=colours")
    settings = (f"data.source={photos}", "model.weights=models:/colours@best", "sweep.trials=2")
    training = [each for each in LEARNING if each.startswith("train.")]
    result = api.sweep("classify", *settings, *training, "model.frozen=1")
    model, before = (TrainedModel.load(Path(each.model)) for each in (result, earlier))
    assert result.val > 0.9 and model.seen.trained > before.seen.trained
    assert model.task.config.model.weights == "models:/colours@best"
    frozen = [each.network.stages.get_submodule("0").state_dict() for each in (model, before)]
    torch.testing.assert_close(*frozen)
