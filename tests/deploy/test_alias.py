"""The alias `best` moves to a better model and to no other, and each question has its own name."""

import csv
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import pytest

from sweepkit import api
from sweepkit.search import contest, naming
from sweepkit.tracking.versions import Registry
from tests.deploy.servers import serving
from tests.support import TINY, command, run_json, write_photos

pytestmark = pytest.mark.usefixtures("tracked_home")
UNTRAINED = ("train.lr=1e-9", "train.epochs=1")
HALF_BLIND = ("data.ignore=[b]",)


def write_rows(path, count=400, seed=0, classes=2, names=("a", "b", "sign", "kind")):
    """`kind` follows from a + b, and `sign` from a. More rows begin with the same ones."""
    path.parent.mkdir(exist_ok=True)
    values = np.random.default_rng(seed).normal(size=(count, 2)).round(3)
    rows = [(a, b, "ab"[int(a > 0)], "xy"[int(a + b > 0)]) for a, b in values.tolist()]
    if classes == 3:
        rows += [(a + 9, b, "b", "z") for a, b in values[:100].tolist()]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([names, *rows])
    return path


def train(source, *settings):
    quick = ("train.epochs=4", "train.lr=0.01", "train.batch_size=64")
    return api.train("tabular", f"data.source={source}", *quick, *settings)


def outcome(result):
    found = result.registered
    assert Registry().holder(found.name).number == found.best
    return found.name, found.version, found.moved, found.best


@pytest.fixture
def data(tmp_path):
    return write_rows(tmp_path / "data.csv")


def test_on_the_same_data_only_a_better_model_takes_the_alias(data):
    assert outcome(train(data, *UNTRAINED)) == ("tabular-data", 1, True, 1)
    good = train(data)
    assert outcome(good)[1:] == (2, True, 2)
    same = train(data)
    assert outcome(same)[1:] == (3, False, 2) and "a tie" in same.registered.reason
    assert outcome(train(data, *HALF_BLIND))[1:] == (4, False, 2)
    row = {"a": 0.1, "b": -0.3, "sign": "b"}
    assert api.load("models:/tabular-data@best").predict(row) == api.load(good.model).predict(row)


@pytest.mark.slow
def test_new_data_or_another_seed_does_not_hand_it_over(data):
    train(data)
    for settings in ((*UNTRAINED, "data.seed=1"), (*HALF_BLIND, "data.seed=2")):
        assert outcome(train(data, *settings))[2:] == (False, 1)
    worse = train(write_rows(data, 800), *HALF_BLIND)
    assert outcome(worse) == ("tabular-data", 4, False, 1)
    assert "neither was trained on" in worse.registered.reason


def test_a_better_model_on_more_data_takes_it_without_the_test_split(data, monkeypatch):
    first, compared, predict = train(data, "train.lr=1e-4"), [], contest.predicted_by_all
    trained = api.shard("tabular", f"data.source={data}").splits["train"].samples

    def watched(runs):
        compared.extend(sample.fingerprint for sample in runs[0][2].samples)
        return predict(runs)

    monkeypatch.setattr(contest, "predicted_by_all", watched)
    assert outcome(train(write_rows(data, 800))) == (first.registered.name, 2, True, 2)
    val = api.shard("tabular", f"data.source={data}").splits["val"].samples
    assert compared and set(compared) <= {x.fingerprint for x in val}
    assert set(compared).isdisjoint(x.fingerprint for x in trained)
    assert outcome(train(write_rows(data, 800, classes=3))) == (first.registered.name, 3, True, 3)


@pytest.mark.slow
def test_it_stays_when_the_holder_was_trained_on_every_validation_sample(tmp_path):
    for name, seed in (("train", 0), ("val", 1)):
        write_rows(tmp_path / "set" / f"{name}.csv", seed=seed)
    train(tmp_path / "set")
    for name, seed in (("train", 1), ("val", 0)):
        write_rows(tmp_path / "set" / f"{name}.csv", seed=seed)
    swapped = train(tmp_path / "set", "train.epochs=8")
    assert outcome(swapped)[2:] == (False, 1) and "too little" in swapped.registered.reason


@pytest.mark.slow
def test_a_holder_without_files_gives_way_unless_to_an_untrained_model(data):
    train(data)
    shutil.rmtree(urlparse(Registry().holder("tabular-data").source).path)
    assert outcome(train(data, *UNTRAINED, "train.seed=0"))[2:] == (False, 1)
    weaker = train(data, *HALF_BLIND)
    assert outcome(weaker)[2:] == (True, 3) and "lost its files" in weaker.registered.reason


@pytest.mark.slow
def test_a_holder_of_version_1_is_judged_by_its_answers(photos):
    """It has no record of its samples or its question, and learnt from six photos."""
    settings = ("classify", f"data.source={photos}", *TINY)
    api.train(*settings)
    registry = Registry()
    holder, client = registry.holder("classify-photos"), registry.client
    old = Path(__file__).parents[1] / "stored/v1/classify.safetensors"
    shutil.copy(old, Path(urlparse(holder.source).path, "model.safetensors"))
    client.delete_registered_model_tag(holder.name, naming.TAG)
    for key in (naming.TAG, contest.STANDING, "val_loss", "data_hash"):
        client.delete_model_version_tag(holder.name, "1", key)
    new = api.train(*settings)
    assert outcome(new) == ("classify-photos", 2, True, 2)
    assert "may have trained on" in new.registered.reason


def test_each_question_has_its_own_name(data, tmp_path):
    cases = [
        ((data,), "tabular-data"),
        ((data, "data.target=sign"), "tabular-data-sign"),
        ((write_rows(tmp_path / "b/data.csv", names="cdek"),), "tabular-data-k"),
        ((write_rows(tmp_path / "c/data.csv", seed=1),), "tabular-data-kind"),
        ((write_rows(tmp_path / "grown/data.csv", 500),), "tabular-data"),
        ((data, "data.target=sign", "train.seed=1"), "tabular-data-sign"),
    ]
    assert [train(*each, "train.epochs=1").registered.name for each, _ in cases] == [
        name for _, name in cases
    ]


@pytest.mark.slow
def test_another_folder_of_the_same_name_leaves_the_first_its_alias(photos, tmp_path):
    other = write_photos(tmp_path / "photos", per_class=8, seed=1)
    for folder in list(other.iterdir()):
        folder.rename(other / f"not-{folder.name}")
    found = [api.train("classify", f"data.source={each}", *TINY) for each in (photos, other)]
    assert [outcome(x)[:2] for x in found] == [("classify-photos", 1), ("classify-photos-2", 1)]


@pytest.mark.slow
def test_under_a_given_name_another_question_does_not_take_the_alias(data):
    train(data, "sweep.name=it's:a/b", *HALF_BLIND)
    other = train(data, "sweep.name=it's:a/b", "data.target=sign")
    assert outcome(other) == ("it-s-a-b", 2, False, 1)
    assert "another question" in other.registered.reason


@pytest.mark.slow
def test_a_sweep_elsewhere_that_takes_the_alias_at_the_same_moment_is_weighed(data, monkeypatch):
    train(data, *UNTRAINED)
    best = train(data).registered.uri
    registry, promote = Registry(), Registry.promote
    registry.client.delete_model_version_tag("tabular-data", "2", "sweepkit.claim")
    api.promote("models:/tabular-data/1")

    def just_after_the_other(self, version):
        if version.number == 3:
            self.tag(self.find(best), "sweepkit.claim", "true")
            promote(self, self.find(best))
        promote(self, version)

    monkeypatch.setattr(Registry, "promote", just_after_the_other)
    assert outcome(train(data, *HALF_BLIND))[1:] == (3, False, 2)


@pytest.mark.slow
def test_two_homes_that_end_at_once_on_one_server(data, tracked_home, tmp_path, monkeypatch):
    def elsewhere(name, *settings):
        settings = (f"data.source={data}", "train.epochs=4", "train.lr=0.01", *settings)
        home = {"SWEEPKIT_HOME": str(tmp_path / name)}
        return run_json("train", "tabular", *settings, env=os.environ | home)["registered"]

    with serving(command("ui"), cwd=tracked_home) as (url, _), ThreadPoolExecutor(2) as pool:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        good, weak = pool.submit(elsewhere, "a"), pool.submit(elsewhere, "b", *HALF_BLIND)
        assert good.result()["name"] == weak.result()["name"]
        assert Registry().holder("tabular-data").number == good.result()["version"]
        assert [x.best for x in api.list_results().models].count(True) == 1
