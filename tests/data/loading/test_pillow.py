import gc

import psutil
import pytest

from sweepkit.data.loading import inputs, pillow
from tests.engine.support import assert_same, setup, trained


@pytest.mark.filterwarnings("error:.*fork")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_processes_equal_threads_and_end_with_the_trial(photos, tmp_path, monkeypatch, device):
    monkeypatch.setattr(inputs, "has_dali", lambda: False)
    settings = ("cache.gigabytes=0", "options.dropout=0.5", f"train.device={device}")
    workspace, config = setup(photos, *settings, "train.lr=1e-3")
    on_threads = trained(workspace, config, tmp_path / "threads")
    for name in ("MANY_CORES", "MANY_EXAMPLES"):
        monkeypatch.setattr(pillow, name, 1)
    before = set(psutil.Process().children())
    on_processes = trained(workspace, config, tmp_path / "processes")
    assert_same(on_processes.history, on_threads.history, 1e-6 if device == "cpu" else 1e-3)
    started = set(psutil.Process().children()) - before
    started = [each for each in started if "LokyProcess" in " ".join(each.cmdline())]
    gc.disable()
    try:
        del on_processes
        assert started and not psutil.wait_procs(started, timeout=pillow.IDLE_SECONDS / 2)[1]
    finally:
        gc.enable()
