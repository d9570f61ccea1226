import copy
import math
import subprocess
import sys
from functools import partial

import pytest
import torch

from sweepkit.config.schema import TrainConfig
from sweepkit.engine.history import Goal, Pauses, best_path
from sweepkit.engine.optimizer import rate
from sweepkit.engine.trainer import Diverged, Trainer
from tests.engine.support import setup, trained


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_it_learns(photos, tmp_path, precision):
    overrides = ["train.epochs=8", "train.lr=0.02", f"train.precision={precision}"]
    trainer = trained(*setup(photos, *overrides), tmp_path)
    assert trainer.best["val_accuracy"] > 0.9
    assert [p.name for p in tmp_path.glob("best*")] == [f"best-{trainer.best['epoch']}.safetensors"]


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("adamw", torch.optim.AdamW),
        ("adam", torch.optim.Adam),
        ("sgd", partial(torch.optim.SGD, momentum=0.9)),
        ("rmsprop", partial(torch.optim.RMSprop, alpha=0.9, eps=1e-7)),
    ],
)
@pytest.mark.parametrize("without", ["", "fused_adam"])
def test_an_update_equals_that_of_pytorchs_class(
    photos, tmp_path, monkeypatch, name, reference, without
):
    monkeypatch.setenv("SWEEPKIT_NO_PATCHES", without)
    overrides = [f"train.optimizer={name}", "train.weight_decay=0.1", "train.backbone_lr=0.5"]
    trainer = Trainer(*setup(photos, *overrides, "train.clip=0.5", "train.device=cpu"), tmp_path)
    twin = copy.deepcopy(trainer.network)
    optimizer = reference(
        {
            "params": [p],
            "lr": 0.005 if "stages" in key else 0.01,
            "weight_decay": 0.1 * (p.ndim > 1),
        }
        for key, p in twin.named_parameters()
    )
    for state, targets in trainer.train_loader.batches():
        loss = trainer.task.loss(trainer.network(*state), targets)
        trainer.optimizer.update(loss, torch.tensor(0.01))
        optimizer.zero_grad()
        trainer.task.loss(twin(*state), targets).backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        optimizer.step()
    torch.testing.assert_close(trainer.network.state_dict(), twin.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["adamw", "sgd", "rmsprop"])
def test_a_step_that_overflows_in_fp16_leaves_no_trace(photos, tmp_path, name):
    trainer = Trainer(*setup(photos, f"train.optimizer={name}", "train.precision=fp16"), tmp_path)
    optimizer = trainer.optimizer
    before = copy.deepcopy((optimizer.parameters, optimizer.moments))
    loss = sum(parameter.sum() for parameter in optimizer.parameters)
    optimizer.update(loss * math.inf, loss.new_tensor(0.01))
    torch.testing.assert_close((optimizer.parameters, optimizer.moments), before, rtol=0, atol=0)
    assert optimizer.scaler.get_scale() == 2**15


def test_it_stops_when_patience_runs_out(photos, tmp_path):
    overrides = ["train.epochs=50", "train.patience=2", "train.lr=1e-30", "model.frozen=3"]
    trainer = trained(*setup(photos, *overrides), tmp_path)
    assert (trainer.best["epoch"], len(trainer.history)) == (1, 3)
    assert trainer.advance().status == "stopped"


def test_past_its_deadline_it_still_gives_one_epoch(photos, tmp_path):
    progress = Trainer(*setup(photos), tmp_path).advance(deadline=0)
    assert (progress.status, progress.reason, len(progress.rows)) == ("stopped", "out of time", 1)


def test_the_best_weights_are_on_disk_whenever_a_scheduler_may_end_the_trial(photos, tmp_path):
    workspace, config = setup(photos, "train.epochs=1000")
    first = Trainer(workspace, config, tmp_path)
    assert first.advance(Pauses(rungs=(1,))).status == "running"
    best_path(tmp_path, 1).unlink()
    first.save_last()
    resumed = Trainer(workspace, config, tmp_path)
    assert resumed.advance(Pauses(until=1)).status == "running"
    assert best_path(tmp_path, resumed.best["epoch"]).exists()


def test_divergence_is_an_error(photos, tmp_path):
    with pytest.raises(Diverged, match=r"train\.lr"):
        trained(*setup(photos, "train.lr=1e30"), tmp_path)


def test_the_best_row_is_never_nan_and_ties_go_to_the_lower_loss():
    pairs = [(math.nan, 0.0), (3.0, 0.9), (1.0, 0.5), (1.0, 0.4), (3.0, 0.9), (math.nan, 0.0)]
    rows = [{"epoch": i, "val_x": x, "val_loss": loss} for i, (x, loss) in enumerate(pairs)]
    assert Goal("x", maximize=True).best(rows)["epoch"] == 1
    assert Goal("x", maximize=False).best(rows)["epoch"] == 3
    assert Goal("x", maximize=True).best(rows[:1]) is None


@pytest.mark.parametrize(
    ("schedule", "middle", "end"), [("constant", 1, 1), ("cosine", 0.5, 0), ("trapezoid", 1, 0)]
)
def test_schedules(schedule, middle, end):
    train = TrainConfig(lr=1, epochs=10, warmup=1, schedule=schedule)
    rates = [rate(train, step, steps_per_epoch=100) for step in (0, 500, 999)]
    assert rates == pytest.approx([0.01, middle, end], abs=0.005)


def test_the_engine_needs_neither_ray_nor_mlflow_nor_dali(photos, tmp_path):
    workspace, _ = setup(photos)
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "nvidia.dali", "sklearn", "optuna", "typer"]))
sys.modules.update(dict.fromkeys(["psutil", "rich", "cv2"]))
from pathlib import Path
from sweepkit.config.load import load
from sweepkit.engine.trainer import Trainer
from sweepkit.engine.workspace import Job, Workspace
from tests.support import TINY
workspace = Workspace(Job(Path({str(workspace.shards.file)!r})))
trainer = Trainer(workspace, load("classify", TINY), Path({str(tmp_path)!r}))
trainer.epoch()
print(trainer.train_loader.decoder, len(trainer.history))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["pillow", "1"], done.stderr
