import re
import shlex
import tomllib
from pathlib import Path

import pytest

from sweepkit import api, model
from sweepkit.config import space
from sweepkit.config.load import load
from sweepkit.engine.history import Goal
from sweepkit.search.depths import Depths
from sweepkit.search.prepare import prepare, sized
from sweepkit.search.sampler import Sampler
from sweepkit.search.study import Study
from tests.support import TINY

PAGE = Path(__file__).parents[2] / "docs" / "writing-a-model.md"


@pytest.fixture
def documented(tmp_path, monkeypatch):
    """The page's model, installed, and the arguments of its command."""
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL))
    (tmp_path / "residual.py").write_text(blocks["python"])
    ((group, entries),) = tomllib.loads(blocks["toml"])["project"]["entry-points"].items()
    (info := tmp_path / "residual-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: residual\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nresidual = {entries['residual']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    model._installed.cache_clear()
    yield shlex.split(blocks["sh"])[2:]
    model._installed.cache_clear()


def test_the_documented_model_plugs_in(documented, photos, tracked_home, monkeypatch):
    monkeypatch.chdir(photos.parent)
    result = api.train(*documented)
    assert result.test > 0.9
    assert api.load(result.model).predict(photos / "red" / "1.jpg")["label"] == "red"


@pytest.mark.slow
def test_the_documented_model_freezes_and_exports(documented, photos, tracked_home, tmp_path):
    result = api.train(*documented, f"data.source={photos}", "model.frozen=2")
    folder = api.export(result.model, tmp_path / "export").path
    ours, theirs = (
        api.load(each).predict(photos / "red" / "1.jpg") for each in (result.model, folder)
    )
    assert theirs["score"] == pytest.approx(ours["score"], abs=1e-3)


@pytest.mark.parametrize(
    ("overrides", "depths"),
    [
        ([*TINY, "sweep.space.model.frozen=[2,3,4,5]"], [2, 3]),
        ([*TINY, "sweep.space.model.frozen={low: 1, high: 5}"], [1, 2, 3]),
        (["model.name=efficientvit_m0", "model.pretrained=false", "data.size=64"], [3, 4]),
    ],
)
def test_depths_that_mean_the_same_are_searched_once(photos, overrides, depths):
    config = load("classify", [f"data.source={photos}", *overrides])
    fitted = sized(config, prepare(config, space.corners(config)))
    assert fitted.sweep.space["model.frozen"] == depths


def test_models_of_different_depths_share_a_sweep_without_repeats(photos, tmp_path):
    config = load("classify", [f"data.source={photos}", *TINY])
    config = config.with_values(
        {"sweep.space": {"model.channels": [[4], [4, 4]], "model.frozen": [1, 2]}}
    )
    depths = Depths(config, prepare(config, [config]))
    study = Study(tmp_path, config, Goal("accuracy", maximize=True))
    sampler = Sampler(config.sweep, config.flat(), study, depths.meaning)
    while point := sampler.next():
        study.add(point)
    tried = sorted(tuple(trial.params.values()) for trial in study.trials)
    assert tried == [([4], 1), ([4, 4], 1), ([4, 4], 2)]
