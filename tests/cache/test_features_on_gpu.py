"""Where the feature cache keeps a GPU's tables."""

import gc
import time

import pytest
import torch

from sweepkit.cache import features
from sweepkit.cache.features import FeatureCache
from sweepkit.engine import graph
from sweepkit.engine.history import Progress
from sweepkit.engine.runner import TrialRunner
from sweepkit.engine.workspace import Workspace
from tests.engine.support import assert_same, setup, trained

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("slow", "fits", "files", "again"),
    [(False, True, 0, 0), (True, True, 1, 0), (True, False, 1, 0), (False, False, 0, 3)],
)
def test_only_a_table_that_is_slow_to_make_gets_a_file(home, monkeypatch, slow, fits, files, again):
    table, asked = torch.rand(40, 5000, device="cuda"), []
    monkeypatch.setattr(features, "WORTH_SHARING", 1e6)
    monkeypatch.setattr(features, "WORTH_KEEPING", 1e6)

    def compute(ids):
        time.sleep(0.25 * slow)
        asked.extend(ids.tolist())
        return table[ids]

    store, ids = FeatureCache(1, 0, gpu_share=float(fits)), torch.tensor([39, 0, 12])
    options = {"device": table.device, "chunk": 10, "keep": True}
    read = store.rows("k", table.shape, table.dtype, compute, **options)
    assert torch.equal(read(ids), table[ids])
    assert again or asked == list(range(40))
    asked.clear()
    assert torch.equal(read(ids), table[ids])
    assert (len(list(home.glob("cache/*/rows"))), len(asked)) == (files, again)
    assert store.leave_gpu() == fits


def test_a_trial_gets_the_memory_that_the_cache_holds(photos, tmp_path):
    workspace, config = setup(photos, "data.size=256", "model.channels=[32,32,32]", "train.lr=1e-4")
    rows = torch.zeros(1, 2**20, device="cuda")
    options = {"device": rows.device, "chunk": 64, "keep": True}
    filler = workspace.cache.rows(
        "filler", (1024, 2**20), rows.dtype, lambda ids: rows.expand(len(ids), -1), **options
    )
    filler(torch.tensor([0]))
    graph.release(), gc.collect(), torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / total)
    try:
        runner = TrialRunner(workspace, config, tmp_path / "tight")
        progress = Progress([], "running")
        while progress.status == "running":
            progress = runner.advance()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (progress.status, progress.reason, workspace.cache.may_use_gpu) == (
        "finished",
        "",
        False,
    )
    alone = trained(Workspace(workspace.job), config, tmp_path / "alone")
    assert_same(runner.trainer.history, alone.history, 1e-2)
