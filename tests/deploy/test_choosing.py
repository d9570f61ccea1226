"""`compare`, `list` and `promote`."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sweepkit import api
from sweepkit.cli import app
from sweepkit.errors import InputError
from sweepkit.system import storage
from tests.deploy.test_alias import HALF_BLIND, UNTRAINED, train, write_rows


def output(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def history(tmp_path_factory, empty_store):
    """A weak model, and a good one that was trained on more rows."""
    home = tmp_path_factory.mktemp("history")
    shutil.copy(empty_store, home)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWEEPKIT_HOME", str(home))
        weak = train(write_rows(home / "data.csv", 300), *UNTRAINED)
        return home, weak, train(write_rows(home / "data.csv", 500))


@pytest.fixture
def models(history, monkeypatch):
    monkeypatch.setenv("SWEEPKIT_HOME", str(history[0]))
    return history[1:]


def test_compare_scores_what_none_saw_and_tells_real_from_luck(models, tmp_path):
    (weak, good), source = models, write_rows(tmp_path / "all.csv", 800)
    found = json.loads(output("compare", weak.model, "models:/tabular-data/2", source, "--json"))
    alone = api.evaluate(good.model, source)
    assert (found["seen"], found["samples"]) == (alone.seen, 800 - alone.seen)
    first, second = found["models"]
    assert second["value"] == alone.value and found["best"] == second["model"] and found["real"]
    assert first["difference"] == pytest.approx(first["value"] - second["value"])
    assert first["difference_interval"][0] < first["difference"] < first["difference_interval"][1]
    assert "by more than luck" in output("compare", weak.model, good.model, source)
    assert not api.compare([good.model, good.model], source).real


@pytest.mark.slow
def test_compare_pairs_the_rows_of_models_that_read_other_columns(models, tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPKIT_HOME", str(shutil.copytree(storage.home(), tmp_path / "home")))
    blind = train(write_rows(tmp_path / "data.csv", 500), *HALF_BLIND)
    both, new = (blind.model, models[1].model), write_rows(tmp_path / "new.csv", 200, seed=5)
    found = api.compare(both, new)
    assert [x.value for x in found.models] == pytest.approx(
        [api.evaluate(model, new).value for model in both], abs=0.05
    )
    assert found.best == both[1] and found.samples > 150


def test_compare_refuses_what_would_mislead(models, trained, tmp_path):
    weak, good = models
    shards = api.shard("tabular", f"data.source={write_rows(tmp_path / 'old.csv', 300)}")
    rows = [",".join(map(str, [*x.row.values(), x.label])) for x in shards.splits["train"].samples]
    (seen := tmp_path / "seen.csv").write_text("\n".join(["a,b,sign,kind", *rows]))
    with pytest.raises(InputError, match="none is left"):
        api.compare([weak.model, good.model], seen)
    with pytest.raises(InputError, match="its task is classify"):
        api.compare([good.model, trained("classify").result.model], seen)
    with pytest.raises(InputError, match="two models or more"):
        output("compare", good.model, seen)


def test_list_shows_sweeps_and_models(models):
    found = json.loads(output("list", "--json"))
    for kind in ("sweeps", "models"):
        assert [(x["name"], x["target"], x["val"], x["test"]) for x in found[kind]] == [
            ("tabular-data", "kind", result.val, result.test) for result in models
        ]
    assert [x["best"] for x in found["models"]] == [False, True]
    assert "models:/tabular-data/2" in output("list")


def test_list_makes_no_store_and_reads_a_sweep_of_version_1(home):
    assert "Nothing" in output("list") and not list(home.iterdir())
    shutil.copytree(Path(__file__).parents[1] / "stored/v1/sweep", home / "sweeps" / "old-0123")
    (sweep,) = api.list_results().sweeps
    assert (sweep.name, sweep.status, sweep.metric) == ("old", "finished", "accuracy")


def test_promote_takes_any_name_of_a_registered_model(models):
    weak, good = models
    for name in ("models:/tabular-data/1", weak.model, f"runs:/{weak.run_id}/model"):
        assert "is version 1; it was version 2" in output("promote", name)
        assert [x.best for x in api.list_results().models] == [True, False]
        assert api.promote(Path(good.model).parent).previous == 1
    mistakes = {
        "models:/tabular-data/9": "Its versions: 1, 2",
        "models:/tabular-dta/1": "Did you mean tabular-data",
        "elsewhere/model.safetensors": "no registered model",
    }
    for name, hint in mistakes.items():
        with pytest.raises(InputError, match=hint):
            api.promote(name)
