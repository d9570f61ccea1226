"""What train and evaluate say of a table in which one row in twenty is positive."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from sweepkit import api
from sweepkit.cli import app
from sweepkit.tracking import store


@pytest.fixture
def settings(tmp_path, tracked_home):
    chance = np.random.default_rng(0)
    sick = np.arange(1600) % 20 == 0
    a, b = chance.normal(1.3 * sick, size=(2, len(sick))).round(4)
    rows = zip(a, b, np.where(sick, "ward", "home"), np.where(sick, "sick", "well"), strict=True)
    with (tmp_path / "people.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("a", "b", "bed", "state"), *rows])
    return f"data.source={tmp_path / 'people.csv'}", "train.epochs=4", "data.test=0.4"


def test_the_rare_class_is_found_and_every_command_agrees(settings):
    result = api.train("tabular", *settings, "data.ignore=[bed]")
    plain = api.train("tabular", *settings, "data.ignore=[bed]", "train.metric=accuracy")
    assert (result.metric, result.target, result.warnings) == ("balanced_accuracy", "state", [])
    assert result.classes["test"]["sick"]["recall"] > 0.6 > plain.classes["test"]["sick"]["recall"]
    assert result.interval[0] < result.test < result.interval[1]

    again = api.evaluate(result.model, settings[0].partition("=")[2], split="test")
    assert again.classes == result.classes["test"]
    assert again.interval == pytest.approx(result.interval)
    logged = store.connect().get_run(result.run_id).data.metrics
    assert result.interval == tuple(logged[f"test_balanced_accuracy_{x}"] for x in ("low", "high"))


def test_the_output_names_the_target_and_ends_with_the_warning(settings):
    lines = CliRunner().invoke(app, ["train", "tabular", *settings]).stdout.splitlines()
    named = {line.split()[0]: line for line in reversed(lines) if line}
    assert "'state'" in named["target"] and "skewed" in named["metric"]
    assert "95% interval" in named["val"] and "95% interval" in named["test"]
    assert named["sick"].split()[1:] == ["1.000", "1.000", "32"]
    assert lines[-1].startswith("Warning:") and "'bed' gives the target 'state' away" in lines[-1]
    assert "gives the target" in Path(named["report"].split(maxsplit=1)[1]).read_text()


def test_a_study_of_version_1_keeps_its_metric_and_result(settings, home):
    first = api.train("tabular", *settings, "data.ignore=[bed]")
    (path,) = home.glob("sweeps/*/sweep.json")
    stored = json.loads(path.read_bytes())
    for name in ("intervals", "classes", "warnings"):
        del stored["winner"][name]
    del stored["metric"]
    path.write_text(json.dumps(stored | {"version": 1, "tracked": False}))
    again = api.train("tabular", *settings, "data.ignore=[bed]")
    assert (again.metric, again.model, again.interval) == ("accuracy", first.model, None)
    assert again.test == first.scores["test"]["accuracy"]
