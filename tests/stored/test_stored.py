"""What an earlier release stored still opens, and means the same."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sweepkit import api
from sweepkit.config.load import load
from sweepkit.data.shards.reader import ShardSet
from sweepkit.engine import checkpoint
from sweepkit.engine.history import Goal, best_path
from sweepkit.portable.images import open_image
from sweepkit.search.study import Study
from tests.stored.write import ROW, weight_names

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("v*/")), ids=lambda path: path.name
)


def test_models_and_exports_give_the_same_answers(stored):
    answers = json.loads((stored / "expected.json").read_text())["answers"]
    models = [(task, stored / f"{task}.safetensors") for task in answers]
    for task, model in [*models, ("classify", stored / "export")]:
        found = api.load(model).predict(ROW if task == "tabular" else stored / "image.png")
        assert found.keys() == answers[task].keys()
        for name, value in answers[task].items():
            if name.startswith("label"):
                assert found[name] == value
            else:
                np.testing.assert_allclose(found[name], value, rtol=1e-3, atol=0.011)


def test_timm_stages_keep_their_layout(stored):
    layouts = json.loads((stored / "expected.json").read_text())["layouts"]
    assert {name: weight_names(name) for name in layouts} == layouts


def test_shards_open(stored):
    shards = ShardSet(stored / "shards")
    for name, split in shards.splits.items():
        assert len(split.samples) == shards.counts[name]
        for index, sample in enumerate(split.samples):
            assert open_image(io.BytesIO(split.image(index))).size == (sample.width, sample.height)
            assert sample.objects[0].label in shards.classes


def test_sweep_state_opens(stored, tmp_path):
    folder = shutil.copytree(stored / "sweep", tmp_path / "sweep")
    study = Study(folder, load("classify"), Goal("accuracy", maximize=True))
    ((trial, row),) = study.ranking()
    assert row["val_accuracy"] == study.metadata["winner"]["scores"]["val"]["accuracy"]
    _, metadata = checkpoint.load(best_path(study.trial_folder(trial), row["epoch"]))
    assert metadata["epoch"] == row["epoch"]


def test_the_record_of_splits_still_knows_its_samples(stored, home):
    if not (stored / "splits").exists():
        pytest.skip("this release kept no record")
    shutil.copytree(stored / "splits", home / "splits")
    shards = api.shard("tabular", f"data.source={stored / 'rows.csv'}")
    splits = {name: [s.file for s in split.samples] for name, split in shards.splits.items()}
    assert splits == json.loads((stored / "splits.json").read_text())
