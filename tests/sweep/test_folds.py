"""Cross-validation, and when a search takes it up unasked."""

import shlex
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from sweepkit import api
from sweepkit.engine.history import Goal, Pauses
from sweepkit.engine.trained import TrainedModel
from sweepkit.engine.trainer import Trainer
from sweepkit.search import folds
from sweepkit.search.study import Study
from sweepkit.task import task_names
from tests.engine.support import assert_same, setup, trained
from tests.support import write_table
from tests.sweep.faulty import trials_in
from tests.sweep.test_pbt import PBT, SETTINGS, assert_evolved
from tests.tasks.vision import small_setup

RATES = "sweep.space={train.lr: {low: 1e-3, high: 1e-1}}"
ANY_TASK = [
    pytest.param(name, marks=() if name == "classify" else pytest.mark.slow)
    for name in task_names()
]


@pytest.mark.parametrize("name", ANY_TASK)
def test_folds_resume_exactly_and_the_first_is_the_ordinary_training(name, tmp_path):
    workspace, config = small_setup(name, tmp_path / "data", "data.folds=3")
    whole = trained(workspace, config, tmp_path / "whole")
    Trainer(workspace, config, tmp_path / "parts").advance(Pauses(rungs=(1,), until=1))
    resumed = Trainer(workspace, config, tmp_path / "parts")
    assert len(resumed.history) == 1
    resumed.epoch()
    assert_same(resumed.history, whole.history)

    plain = trained(workspace, config.with_values({"data.folds": 1}), tmp_path / "plain")
    torch.testing.assert_close(whole.network.state_dict(), plain.network.state_dict())
    assert whole.history[-1]["val_loss"] != plain.history[-1]["val_loss"]


def test_the_validation_score_is_of_samples_that_their_fold_did_not_train_on(
    tracked_home, tmp_path
):
    """The labels are random, so any sample that was trained on would lift the score."""
    rows = torch.randn(120, 12, generator=torch.Generator().manual_seed(0)).tolist()
    lines = [",".join([*map(str, row), "ab"[index % 2]]) for index, row in enumerate(rows)]
    (table := tmp_path / "noise.csv").write_text("\n".join([",".join("abcdefghijklm"), *lines]))
    settings = (f"data.source={table}", "data.folds=4", "train.epochs=40", "sweep.space=null")
    result, shards = api.train("tabular", *settings), api.shard("tabular", settings[0])
    (trial,) = trials_in(tracked_home)
    assert trial["history"][-1]["train_loss"] < 0.1
    assert result.val == trial["history"][result.epoch - 1]["val_accuracy"] < 0.7
    count = shards.counts["train"] + shards.counts["val"]
    assert f"{count} rows that chose the winner" in Path(result.report).read_text()
    seen = TrainedModel.load(Path(result.model)).seen
    assert seen.trained == {sample.fingerprint for sample in shards.splits["train"].samples}
    assert len(seen.trained | seen.selected) == count
    assert len(list(tracked_home.glob("shards/*/*.tar"))) == 1


@pytest.mark.parametrize(
    ("overrides", "is_sweep", "seconds", "count"),
    [
        ([], True, 0.0, 5),
        ([], True, 0.2, 3),
        ([], True, 5.0, None),
        ([], False, 0.0, None),
        (["data.folds=1"], True, 0.0, 1),
        (["data.folds=4"], False, 5.0, 4),
        (["sweep.trials=4"], True, 0.0, None),
        (["sweep.space={train.lr: [0.1, 0.2]}"], True, 0.0, None),
    ],
)
def test_who_cross_validates(photos, tmp_path, monkeypatch, overrides, is_sweep, seconds, count):
    """A trial takes `seconds` for each sample that it trains on."""
    cost = SimpleNamespace(
        shared=lambda config, pairs: 0,
        mean_trial=lambda config, pairs: seconds * sum(len(train.indexes) for train, _ in pairs),
    )
    monkeypatch.setattr(folds, "_measure", lambda config, workspace: cost)
    workspace, config = setup(photos, RATES, *overrides)
    study = Study(tmp_path / "sweep", config, Goal("accuracy", maximize=True))
    assert folds.with_folds(config, study, workspace, is_sweep).data.folds == count

    # Once a trial has begun, neither another machine nor another budget changes that.
    study.add({})
    seconds = 5.0 - seconds
    again = Study(study.folder, config, study.goal)
    longer = config.with_values({"sweep.trials": 99})
    for each in (config, longer):
        assert folds.with_folds(each, again, workspace, is_sweep).data.folds == count


@pytest.mark.slow
def test_a_small_table_is_cross_validated_unasked_and_its_command_reproduces_it(
    tracked_home, tmp_path, capsys
):
    table = write_table(tmp_path / "data" / "rows.csv")
    settings = (f"data.source={table}", RATES, "train.epochs=8", "sweep.scheduler=asha")
    result = api.sweep("tabular", *settings)
    assert "Cross-validating in 5 folds" in capsys.readouterr().err
    assert "behind the other trials" in {trial["reason"] for trial in trials_in(tracked_home)}
    page = Path(result.report).read_text()
    words = shlex.split(unescape(page.partition('id="command">')[2].partition("<")[0]))
    assert "data.folds=5" in words
    assert api.train(*words[2:]).val == pytest.approx(result.val, abs=0.005)


@pytest.mark.slow
def test_a_population_copies_every_fold(photos, tracked_home, tmp_path):
    result = api.sweep("classify", f"data.source={photos}", *SETTINGS, *PBT, "data.folds=3")
    assert_evolved(vars(result), tracked_home, photos, tmp_path, "data.folds=3")
