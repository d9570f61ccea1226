"""One small trained model per task, made when a test first asks for it."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from sweepkit import api
from tests.support import TINY, write_photos, write_table
from tests.tasks.vision import SMALL_CNN, blobs, faces, write_scenes

TASKS = ("classify", "localize", "detect", "keypoints", "tabular", "rcnn")


def _setup(task, folder):
    """The config's name, the data and the settings."""
    if task == "classify":
        return task, write_photos(folder), TINY
    if task == "tabular":
        return task, write_table(folder / "rows.csv"), ("train.epochs=5",)
    quick = (*SMALL_CNN, "train.epochs=4", "train.batch_size=8", "train.lr=5e-3")
    if task == "keypoints":
        return task, write_scenes(folder, faces, 40, (130, 60)), (*quick, "data.size=40")
    if task == "rcnn":
        settings = (
            "data.size=16",
            "options.proposals=60",
            "options.crops=6",
            "options.refine=true",
        )
        return (
            "airplanes-rcnn",
            write_scenes(folder, blobs(2, 14, 24), 30, (56, 48)),
            (*quick, *settings),
        )
    paint = blobs(1, 20, 36) if task == "localize" else blobs(3, 12, 22)
    return (
        task,
        write_scenes(folder, paint, 80, (72, 60)),
        (*quick, "data.size=48", "train.epochs=8"),
    )


@dataclass
class Trained:
    source: Path
    result: object
    shards: object
    home: Path

    @functools.cached_property
    def exported(self):
        return Path(api.export(self.result.model, self.source.parent / "export").path)


@functools.cache
def _trainer(home, empty_store):
    """Cached, so that every folder of tests shares the models."""
    home.mkdir()
    (home / empty_store.name).write_bytes(empty_store.read_bytes())

    @functools.cache
    def train(task):
        name, source, settings = _setup(task, home.with_name(f"trained-{task}") / "data")
        settings = (f"data.source={source}", f"sweep.name={task}", *settings)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SWEEPKIT_HOME", str(home))
            return Trained(source, api.train(name, *settings), api.shard(name, *settings), home)

    return train


@pytest.fixture(scope="session")
def trained(tmp_path_factory, empty_store):
    return _trainer(tmp_path_factory.getbasetemp() / "trained", empty_store)


def lines_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
