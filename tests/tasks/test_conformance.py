"""What every registered task must do, the built-in ones and anyone else's."""

import json
import math
import os
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from sweepkit.data.loading import inputs
from sweepkit.deploy.models import with_torch
from sweepkit.engine import checkpoint
from sweepkit.engine.history import best_path
from sweepkit.engine.trained import Decoded, TrainedModel
from sweepkit.engine.workspace import Workspace
from sweepkit.portable.outputs import answers
from sweepkit.search.dry_run import dry_run
from sweepkit.task import task_names
from tests.engine.support import assert_same, trained
from tests.support import run, run_json
from tests.tasks.vision import SMALL_CNN, blobs, small_setup, write_scenes


@pytest.mark.parametrize("name", task_names())
def test_a_task_conforms(name, tmp_path):
    workspace, config = small_setup(name, tmp_path / "data", "train.device=cpu")

    assert math.isfinite(dry_run(config).loss)
    trainer = trained(workspace, config, tmp_path / "cache")
    without_memo = Workspace(replace(workspace.job, gigabytes=0))
    assert_same(trainer.history, trained(without_memo, config, tmp_path / "plain").history, 1e-3)
    assert trainer.history[1]["train_loss"] != trainer.history[0]["train_loss"]

    task, examples = trainer.task, trainer.val_loader.examples
    samples = examples.split.samples
    assert task.score(task.baseline(samples), samples).keys() == task.metrics.keys()
    assert math.isfinite(trainer.goal.value(trainer.best))

    # The stored model, whole and on its own, gives the outputs that its score came from.
    best, _ = checkpoint.load(best_path(trainer.folder, trainer.best["epoch"]))
    TrainedModel.from_trial(workspace, task, checkpoint.under("weights", best)).save(
        tmp_path / "model"
    )
    loaded = TrainedModel.load(tmp_path / "model")
    assert loaded.task.spec() == task.spec()
    ids, decoder = np.arange(len(examples)), inputs.decoder_for(examples)
    with torch.no_grad():
        outputs = Decoded(loaded)(inputs.reader(examples, decoder, torch.device("cpu"))(ids))
    predictions = examples.predictions({key: value.numpy() for key, value in outputs.items()})
    score = loaded.task.score(predictions, samples)[task.metric]
    assert score == pytest.approx(trainer.goal.value(trainer.best), rel=1e-3, abs=1e-3)
    assert json.dumps(answers(task.spec(), predictions[0]), allow_nan=False)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["classify", "tabular", "keypoints"])
def test_a_dry_run_and_a_prediction_work_on_the_gpu(name, tmp_path):
    workspace, config = small_setup(name, tmp_path / "data", "train.device=cuda")
    tried = dry_run(config)
    assert torch.cuda.get_device_name() in tried.device and tried.peak_megabytes > 0
    trainer = trained(workspace, config, tmp_path / "trial")
    model = TrainedModel.from_trial(workspace, trainer.task, trainer.network.state_dict())
    examples = trainer.val_loader.examples
    batch = inputs.reader(examples, inputs.decoder_for(examples), torch.device("cpu"))(np.arange(2))
    on_cpu, on_gpu = (with_torch(model, gpu).network(batch.numpy()) for gpu in (False, True))
    assert next(model.network.parameters()).is_cuda
    torch.testing.assert_close(on_gpu, on_cpu, rtol=1e-2, atol=1e-2)


def test_the_documented_task_plugs_in(tmp_path, tracked_home):
    page = (Path(__file__).parents[2] / "docs" / "writing-a-task.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    (tmp_path / "counting.py").write_text(blocks["python"])
    ((group, entries),) = tomllib.loads(blocks["toml"])["project"]["entry-points"].items()
    (info := tmp_path / "counting-1.dist-info").mkdir()
    (info / "entry_points.txt").write_text(f"[{group}]\ncount = {entries['count']}\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}

    source = write_scenes(tmp_path / "data", blobs(5, 10, 14), 160, (48, 48))
    settings = (
        *SMALL_CNN,
        "data.size=32",
        "train.lr=0.02",
        "train.batch_size=16",
        "options.beta=0.5",
    )
    result = run_json("train", "count", f"data.source={source}", *settings, env=environment)
    assert result["metric"] == "mae" and Path(result["report"]).exists()
    assert result["test"] < 0.8 * result["baselines"]["test"]["mae"]
    line = run("predict", result["model"], source.with_name("0.png"), env=environment).stdout
    assert json.loads(line).keys() == {"input", "count"}
