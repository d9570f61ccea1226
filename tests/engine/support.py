import pytest

from sweepkit.config.load import load
from sweepkit.data.shards.build import ensure_shards
from sweepkit.engine.trainer import Trainer
from sweepkit.engine.workspace import Job, Workspace
from sweepkit.task import find_task
from tests.support import TINY


def setup(source, *overrides, name="classify", base=TINY, **job):
    config = load(name, [f"data.source={source}", *base, *overrides])
    shards = ensure_shards(config.data, find_task(config.task).labels)
    return Workspace(Job(shards.file, config.cache.gigabytes, **job)), config


def trained(workspace, config, folder):
    trainer = Trainer(workspace, config, folder)
    while trainer.advance().status == "running":
        pass
    return trainer


def curve(history):
    return [row[name] for row in history for name in ("train_loss", "val_loss")]


def assert_same(first, second, tolerance=1e-4):
    """Two histories agree up to rounding."""
    assert first and curve(first) == pytest.approx(curve(second), rel=tolerance)
