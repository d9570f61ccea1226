"""Which trials a sweep runs, and what each is given."""

import math

import pytest

from sweepkit.cluster.resources import Resources, resources_for
from sweepkit.config.load import load
from sweepkit.engine.history import Goal, Progress
from sweepkit.errors import InputError
from sweepkit.search import budget
from sweepkit.search.sampler import Sampler
from sweepkit.search.study import Study, folder_of

RATES = "sweep.space={train.lr: {low: 1e-6, high: 1}}"


def search(folder, *overrides, seconds=0.0):
    """Run a search in which a trial takes `seconds`, and is best at a rate of 0.01."""
    config = load("classify", overrides)
    study = Study(folder, config, Goal("score", maximize=True))
    sampler = Sampler(config.sweep, config.flat(), study)
    while (point := sampler.next()) is not None:
        score = -abs(math.log10(point.get("train.lr", 1)) + 2)
        rows = [{"epoch": n + 1, "val_score": score, "val_loss": 0} for n in range(10)]
        study._spent_before += seconds
        study.record(
            study.add(point), Progress(rows, "finished", "", {"seconds_training": seconds})
        )
    return [trial.params for trial in study.trials]


@pytest.mark.parametrize("method", ["grid", "random", "tpe"])
def test_a_finite_space_is_covered_without_repeats(tmp_path, method):
    axes = "sweep.space={train.lr: [0.1, 0.2, 0.3], model.frozen: [1, 2], data.size: [32, 64x48]}"
    points = search(tmp_path, axes, f"sweep.search={method}", "sweep.trials=50")
    assert len(points) == len(set(map(str, points))) == 12


def test_tpe_closes_in_where_random_does_not(tmp_path):
    def miss(method):
        late = search(tmp_path / method, RATES, f"sweep.search={method}", "sweep.trials=40")[20:]
        return sum(abs(math.log10(point["train.lr"]) + 2) for point in late)

    assert miss("tpe") < 0.7 * miss("random")


def test_a_search_starts_with_its_own_values_and_resumes_where_it_was(tmp_path):
    whole = search(tmp_path / "whole", RATES, "sweep.trials=9")
    assert whole[0] == {"train.lr": load("classify").train.lr}
    search(tmp_path / "parts", RATES, "sweep.trials=7")
    assert search(tmp_path / "parts", RATES, "sweep.trials=9") == whole


@pytest.mark.parametrize(
    ("limits", "seconds", "count"),
    [
        (["sweep.minutes=10"], 130, 4),
        (["sweep.minutes=10", "sweep.trials=3"], 130, 3),
        (["sweep.minutes=1"], 130, 1),
        (["sweep.trials=20"], 3600, 20),
        (["sweep.target_minutes=10"], 130, 4),
        (["sweep.scheduler=pbt"], 3600, budget.POPULATION),
        ([], 0, budget.AUTOMATIC_TRIALS),
        ([], 3600, budget.ALWAYS_TRIALS),
    ],
)
def test_budgets(tmp_path, limits, seconds, count):
    assert len(search(tmp_path, RATES, "train.epochs=10", *limits, seconds=seconds)) == count


@pytest.mark.parametrize(
    ("overrides", "examples", "on_gpu", "epochs"),
    [
        ([], 100, False, [30, 40]),
        ([], 1000, False, [6, 8]),
        ([], 100_000, False, [3]),
        ([], 1000, True, [30, 40]),
        (["sweep.space.train.epochs=[30, 40]"], 1000, False, [30, 40]),
    ],
)
def test_shipped_epochs_shrink_for_large_data(tmp_path, overrides, examples, on_gpu, epochs):
    (file := tmp_path / "shipped.yaml").write_text(
        "task: classify\ntrain.epochs: 40\nsweep: {examples: 8000, space: {train.epochs: [30, 40]}}"
    )
    config = budget.fit_epochs(load(file, overrides), examples, on_gpu)
    assert (config.sweep.space["train.epochs"], config.train.epochs) == (epochs, epochs[-1])


def test_other_settings_or_data_are_another_sweep_and_other_budgets_are_not():
    def folder(*overrides, data="a"):
        return folder_of("sweep", load("classify", ["data.source=x", *overrides]), data)

    assert folder() == folder("sweep.trials=99", "sweep.cpus=2", "cache.gigabytes=1")
    others = [folder("train.seed=1"), folder(RATES), folder("sweep.name=../b"), folder(data="b")]
    assert len({folder(), *others}) == 5 and len({each.parent for each in others}) == 1


LAPTOP = {"CPU": 8, "memory": 32e9}
SERVER = {"CPU": 16, "GPU": 2, "memory": 128e9}


@pytest.mark.parametrize(
    ("overrides", "nodes", "trials", "resources"),
    [
        ([], [LAPTOP], 100, Resources(cpus=1, gpus=0, slots=8)),
        ([], [LAPTOP], 2, Resources(cpus=4, gpus=0, slots=2)),
        ([], [LAPTOP | {"memory": 5e9}], 100, Resources(cpus=4, gpus=0, slots=2)),
        (["sweep.cpus=3"], [LAPTOP], 100, Resources(cpus=3, gpus=0, slots=2)),
        ([], [LAPTOP, SERVER], 100, Resources(cpus=8, gpus=1, slots=2)),
        (["sweep.gpus=0.25"], [SERVER], 100, Resources(cpus=2, gpus=0.25, slots=8)),
        (["train.device=cpu"], [SERVER], 100, Resources(cpus=1, gpus=0, slots=16)),
    ],
)
def test_shares(overrides, nodes, trials, resources):
    config = load("classify", overrides)
    assert resources_for(config.sweep, config.train.device, nodes, trials) == resources


@pytest.mark.parametrize("override", ["sweep.gpus=0.5", "train.device=cuda", "sweep.cpus=9"])
def test_a_share_that_no_node_has_is_refused(override):
    config = load("classify", [override])
    with pytest.raises(InputError, match="no node"):
        resources_for(config.sweep, config.train.device, [LAPTOP], 4)
