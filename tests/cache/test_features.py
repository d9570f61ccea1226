import errno
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from sweepkit.cache import features
from sweepkit.cache.features import FeatureCache

TABLE = torch.arange(100 * 250, dtype=torch.float32).view(100, 250)  # 100 kB
IDS = torch.tensor([99, 3, 40, 3])


def read(store, key, computed, pause=0.0):
    def compute(ids):
        time.sleep(pause)
        computed.extend(ids.tolist())
        return TABLE[ids]

    options = {"device": torch.device("cpu"), "chunk": 8, "keep": True}
    assert torch.equal(
        store.rows(key, TABLE.shape, TABLE.dtype, compute, **options)(IDS), TABLE[IDS]
    )
    return len(computed)


def test_workers_share_the_work():
    logs = [[], [], []]
    with ThreadPoolExecutor() as pool:
        counts = list(pool.map(lambda log: read(FeatureCache(1, 0), "k", log, pause=0.05), logs))
    assert sorted(row for log in logs for row in log) == list(range(100))
    assert max(counts) < 100


@pytest.mark.parametrize(("damage", "redone"), [("flip", 1), ("truncate", 100)])
def test_damage_is_computed_again(home, damage, redone):
    read(FeatureCache(1, 0), "k", [])
    (path,) = home.glob("cache/*/rows")
    path.write_bytes(path.read_bytes()[:-1] + (b"\x01" if damage == "flip" else b""))
    assert read(FeatureCache(1, 0), "k", []) == redone


def test_a_full_cache_keeps_its_early_tables_until_another_sweep_needs_the_room(home):
    started = time.time() - 1
    for epoch in range(4):
        read(FeatureCache(0.00025, started), epoch, [])
    assert [read(FeatureCache(0.00025, started), epoch, []) for epoch in range(4)] == [0, 0, 4, 4]
    assert read(FeatureCache(0.00025, time.time() + 1), "later", []) == 100
    assert len(list(home.glob("cache/*/rows"))) == 2


def test_a_full_disk_does_not_change_the_rows(home, monkeypatch):
    def no_space(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(features.storage, "replacing", no_space)
    assert read(FeatureCache(1, 0), "k", []) == len(IDS)


def test_rows_are_shared_by_name_and_only_those_asked_for_are_computed(home):
    def computed(rows, gigabytes=1.0, keep=True):
        log, rows = [], torch.tensor(rows)

        def compute(ids):
            log.extend(rows[ids].tolist())
            return TABLE[rows[ids]]

        options = {"device": torch.device("cpu"), "chunk": 8, "keep": keep}
        names, shape = rows.numpy().astype(np.uint64), (len(rows), TABLE.shape[1])
        store = FeatureCache(gigabytes, 0)
        read = store.rows("k", shape, TABLE.dtype, compute, names=names, **options)
        assert torch.equal(read(torch.arange(len(rows)).flip(0)), TABLE[rows].flip(0))
        return sorted(log)

    assert computed([*range(40), 3, 3]) == list(range(40))
    assert computed(range(50, 20, -1)) == list(range(40, 51))
    assert computed([60, 45, 2], keep=False) == computed([60, 45, 2], 0.00006) == [60]
    assert computed(range(0, 50, 7)) == []
    assert sum(path.stat().st_size for path in home.glob("cache/*/rows")) < 60_000
