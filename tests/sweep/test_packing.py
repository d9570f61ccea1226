import json

import pytest

from sweepkit.cluster import nodes, placement
from sweepkit.cluster.placement import Placement
from sweepkit.cluster.resources import Resources
from sweepkit.config.load import load

SERVER = {"CPU": 16, "GPU": 2, "memory": 128e9}


def place(overrides, trials):
    config = load("classify", overrides)
    return Placement(config.sweep, config.train.device, trials)


@pytest.fixture
def live(monkeypatch):
    monkeypatch.setattr(nodes, "live", lambda: list(found))
    monkeypatch.setattr(placement, "LOOK_SECONDS", -1)
    found = [SERVER]
    return found


@pytest.mark.parametrize(
    ("overrides", "trials", "peaks", "gpus"),
    [
        ([], 100, [], 1),
        ([], 100, [0.1], 0.25),
        ([], 100, [0.1, 0.3, 0.1], 0.5),
        ([], 100, [0.45], 1),
        ([], 4, [0.1], 0.5),
        ([], 2, [0.1], 1),
        (["sweep.gpus=1"], 100, [0.1], 1),
    ],
)
def test_the_largest_measured_trial_decides_how_many_share_a_gpu(
    live, overrides, trials, peaks, gpus
):
    placed = place(overrides, trials)
    for peak in peaks:
        placed.measured(peak)
    assert (placed.resources.gpus, placed.resources.slots) == (gpus, 2 / gpus)


def test_trials_that_started_with_more_room_count_for_more(live):
    placed = place([], 100)
    whole = placed.resources
    placed.measured(0.1)
    assert placed.has_room([whole, *[placed.resources] * 3])
    assert not placed.has_room([whole, *[placed.resources] * 4])


@pytest.mark.parametrize(
    ("override", "slots"), [("sweep.gpus=0.25", [8, 4, 2]), ("train.device=cpu", [16, 8, 4, 2, 1])]
)
def test_room_doubles_until_a_trial_is_alone_and_is_then_given_back(live, override, slots):
    placed = place([override], 100)
    seen = [placed.resources.slots]
    while placed.widen(7, placed.resources):
        seen.append(placed.resources.slots)
    assert seen == slots and placed.resources.slots == slots[0]


def test_nodes_that_join_are_used_and_lost_ones_still_asked_for(live):
    placed = place([], 100)
    for now in ([SERVER] * 2, [{"CPU": 4, "memory": 16e9}]):
        live[:] = now
        placed.look()
        assert placed.resources == Resources(cpus=8, gpus=1, slots=4)


def test_workers_that_the_autoscaler_may_add_count(live, tmp_path, monkeypatch):
    kinds = {"head": {"resources": {"CPU": 0}}, "gpu": {"resources": {"CPU": 8, "GPU": 1}}}
    (path := tmp_path / "cluster").write_text(
        json.dumps({"max_workers": 5, "available_node_types": kinds})
    )
    monkeypatch.setattr(nodes, "LAUNCHER_FILE", path)
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    live[:] = [{"memory": 16e9}]
    assert place([], 100).resources == Resources(cpus=8, gpus=1, slots=5)
