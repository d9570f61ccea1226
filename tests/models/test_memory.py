import pytest

from sweepkit import api
from sweepkit.config import space
from sweepkit.config.load import load
from sweepkit.errors import InputError
from sweepkit.search import memory
from sweepkit.search.prepare import prepare
from tests.support import TINY, write_table


@pytest.fixture(autouse=True)
def eight_gigabytes(monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 8 * 10**9)


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (["data.size=4000"], "data.size=4000x4000"),
        (["data.size=4000", "model.frozen=3"], "data.size=4000x4000"),
        (["data.size=8000", "model.name=test_resnet", "model.pretrained=false"], "data.size=8000"),
        (["model.channels=[1000000,1000000]"], "model.channels"),
        (["options.hidden=[100000,100000]"], "options.hidden"),
        (["data.size=2000", "options.head=flatten", "options.hidden=[2000]"], "data.size=2000"),
        (["sweep.space.model.channels=[[4],[1000000,1000000]]"], "model.channels"),
        (["sweep.space.data.size=[32,4000]"], "data.size=4000x4000"),
    ],
)
def test_what_cannot_fit_is_refused_by_name(photos, overrides, named):
    config = load("classify", [f"data.source={photos}", *TINY, "train.device=cpu", *overrides])
    with pytest.raises(InputError, match=f"GB of memory.*{named}"):
        prepare(config, space.corners(config))


def test_a_table_too_wide_is_refused(tmp_path):
    source = write_table(tmp_path / "data" / "table.csv")
    with pytest.raises(InputError, match=r"GB of memory.*model\.channels"):
        api.dry_run("tabular", f"data.source={source}", "model.channels=[1000000,1000000]")


@pytest.mark.parametrize("override", ["data.size=1000", "train.batch_size=1000000000"])
def test_what_fits_is_not(photos, override):
    config = load("classify", [f"data.source={photos}", *TINY, "train.device=cpu", override])
    assert prepare(config, [config]).shards.counts["train"]
