"""A model knows the samples that it saw, and is scored on the others."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sweepkit import api
from sweepkit.data.seen import Seen
from sweepkit.data.shards.reader import ShardSet
from sweepkit.deploy.models import open_model, open_trained
from sweepkit.errors import InputError
from tests.data.formats.files import photo, put, shard
from tests.stored import test_stored
from tests.support import write_photos


def test_a_model_and_its_export_score_only_what_they_have_not_seen(trained, tmp_path):
    made = trained("classify")
    counts, new = made.shards.counts, write_photos(tmp_path / "new", per_class=2, seed=7)
    renamed = shutil.copytree(made.source, tmp_path / "renamed")
    for file in list(renamed.rglob("*.*")):
        file.rename(file.with_stem(f"x{file.stem}"))
    for model in (made.result.model, made.exported):
        found = api.evaluate(model, [renamed, new])
        assert (found.seen, found.samples) == (counts["train"] + counts["val"], counts["test"] + 6)
    val = api.evaluate(made.result.model, made.source, split="val")
    assert (val.seen, val.samples) == (counts["val"], counts["val"])
    assert any("does not hold" in warning for warning in val.warnings)
    seen = open_model(made.exported).seen
    assert seen.selected == {each.fingerprint for each in made.shards.splits["val"].samples}
    assert seen.trained == {each.fingerprint for each in made.shards.splits["train"].samples}


def test_nothing_is_left_of_training_photos_even_if_they_were_saved_again(trained, tmp_path):
    made = trained("classify")
    shard(made.source)
    for index, sample in enumerate(made.shards.splits["train"].samples[:20]):
        image = Image.open(made.source / sample.file)
        put(tmp_path / f"set/{sample.label}/{index}.jpg", image, quality=85)
    with pytest.raises(InputError, match=r"all 20 .* none is left"):
        api.evaluate(made.result.model, tmp_path / "set")


def test_a_fixed_cameras_new_frames_are_not_taken_for_its_old_ones(tmp_path):
    noise, scene = np.random.default_rng(0), np.asarray(photo(0, (64, 48)))
    for week, index in ((week, index) for week in "ab" for index in range(30)):
        frame = (scene + noise.normal(0, 6, scene.shape)).clip(0, 255).astype(np.uint8)
        put(tmp_path / f"{week}/{index % 2}/{index}.png", Image.fromarray(frame))
    seen = Seen.of(shard(tmp_path / "a").shards.samples, [])
    assert not any(seen.among(shard(tmp_path / "b", whole=True).shards.samples))


def test_a_model_that_learnt_random_labels_gains_nothing_from_one_more_row(tracked_home, tmp_path):
    chance = random.Random(0)
    rows = [
        [*(f"{chance.random():.4f}" for _ in range(12)), chance.choice("ab")] for _ in range(301)
    ]
    names = [*(f"x{at}" for at in range(12)), "y"]

    def write(rows, names=names):
        return put(tmp_path / "t.csv", "\n".join(map(",".join, [names, *rows])))

    settings = ("train.epochs=40", "train.lr=0.01", "train.patience=null", "data.val=0.05")
    result = api.train("tabular", f"data.source={write(rows[1:])}", *settings)
    found = api.evaluate(result.model, write(rows), split="test")
    assert found.seen == 0
    assert found.value == pytest.approx(result.test, abs=0.03)
    # Nor do other capitals, another order, further columns and another seed hide a seen row.
    wider = [[str(chance.random()), *row[-2::-1], row[-1]] for row in reversed(rows[1:])]
    source = write(wider, ["more", *(name.upper() for name in names[-2::-1]), "y"])
    assert api.evaluate(result.model, source).seen == 255
    assert api.evaluate(result.model, source, "data.seed=1", split="test").seen > 30


def test_a_version_1_model_knows_its_samples_while_its_shards_exist(home):
    stored = Path(test_stored.__file__).with_name("v1")
    model = replace(open_trained(stored / "detect.safetensors"), shards="/gone/shards/key")
    assert model.find_seen() is None
    old = ShardSet(shutil.copytree(stored / "shards", home / "shards" / "key"))
    now = shard(old.path, "boxes", whole=True).shards.samples
    assert (len(model.find_seen().selected), model.find_seen().among(now)) == (3, [True] * 12)
    found = api.evaluate(stored / "export", write_photos(home / "photos", per_class=2))
    assert (found.seen, found.samples) == (None, 6)
    assert any("from before" in warning for warning in found.warnings)


def test_a_hundred_thousand_samples_take_a_megabyte():
    marks = random.Random(0).randbytes(800_000).hex(" ", 8).split()
    seen = Seen(frozenset(marks[:85_000]), frozenset(marks[85_000:]))
    text = json.dumps(seen.to_json())
    assert len(text) < 1.1e6
    assert Seen.from_json(json.loads(text)) == seen
