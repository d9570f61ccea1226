"""Population-based training, with more trials than slots."""

import html
import json
import signal
import subprocess
from pathlib import Path

import pytest
import torch

from sweepkit import api
from sweepkit.engine.history import Pauses
from sweepkit.engine.runner import TrialRunner
from sweepkit.engine.trained import TrainedModel
from sweepkit.errors import InputError
from tests.engine.support import assert_same, setup
from tests.support import TINY, command, run_json
from tests.sweep.faulty import children, install, trials_in
from tests.sweep.watched import Watched

SETTINGS = (*TINY, "train.epochs=6", "augment.rotate=10")
SPACE = "{train.lr: {low: 1e-5, high: 1e-2}, model.frozen: [0, 1], train.batch_size: [8, 16]}"
PBT = ("sweep.scheduler=pbt", "sweep.trials=4", "sweep.cpus=1", f"sweep.space={SPACE}")


def lineage(trial, trials):
    if trial["parent"] is None:
        return []
    parent = trials[trial["parent"] - 1]
    return [*lineage(parent, trials), (parent["params"], trial["inherited"])]


def retrained(photos, trial, trials, folder, epochs, overrides):
    """The same epochs under the same values, in this process and from no checkpoint."""
    workspace, config = setup(photos, *SETTINGS, *overrides)
    own = config.with_values(trial["params"])
    runner = TrialRunner(workspace, own, folder / str(trial["number"]), lineage(trial, trials))
    while runner.advance(Pauses(until=epochs)).rows:
        pass
    return runner.trainer


def assert_evolved(result, home, photos, folder, *overrides):
    trials = trials_in(home)
    assert [trial["inherited"] for trial in trials] == [0, 0, 0, 0, 2, 4]
    assert [len(t["history"]) for t in trials if t["status"] == "finished"] == [6] * 4
    for copy in trials[4:]:
        parent, epoch = trials[copy["parent"] - 1], copy["inherited"]
        (replaced,) = [t for t in trials if f"replaced by #{copy['number']}," in t["reason"]]
        rivals = [t for t in trials if t["inherited"] < epoch <= len(t["history"])]
        rows = {t["number"]: t["history"][epoch - 1] for t in rivals}
        order = sorted(rows, key=lambda n: (rows[n]["val_accuracy"], -rows[n]["val_loss"]))
        assert (order[0], order[-1]) == (replaced["number"], parent["number"])
        assert copy["history"][:epoch] == parent["history"][:epoch]
        assert copy["params"] != parent["params"] and 1e-5 <= copy["params"]["train.lr"] <= 1e-2
        assert copy["params"]["model.frozen"] == parent["params"]["model.frozen"]
        again = retrained(photos, copy, trials, folder, len(copy["history"]), overrides)
        assert_same(copy["history"], again.history, 2e-3)

    (winner,) = [trial for trial in trials if trial["params"] == result["params"]]
    assert result["val"] == winner["history"][result["epoch"] - 1]["val_accuracy"]
    model = TrainedModel.load(Path(result["model"]))
    assert model.task.config.train.lr == winner["params"]["train.lr"]
    weights = retrained(
        photos, winner, trials, folder / "winner", result["epoch"], overrides
    ).network
    for name, value in weights.state_dict().items():
        torch.testing.assert_close(model.network.state_dict()[name], value, atol=2e-3, rtol=2e-3)
    return trials, winner


def test_the_worst_trials_become_mutated_copies_of_the_best(photos, tracked_home, tmp_path):
    result = api.sweep("classify", f"data.source={photos}", *SETTINGS, *PBT)
    trials, winner = assert_evolved(vars(result), tracked_home, photos, tmp_path)
    assert len(list(tracked_home.glob("sweeps/**/*.safetensors"))) == 1

    runs = {run.data.tags["sweepkit.key"]: run.data for run in children(tracked_home)}
    page = html.unescape(Path(result.report).read_text())
    for copy in trials[4:]:
        run = runs[str(copy["number"])]
        origin = f"a copy of #{copy['parent']} after epoch {copy['inherited']}"
        assert run.tags["origin"] == origin and origin in page
        assert run.params["train.lr"] == str(copy["params"]["train.lr"])
    assert ("cannot reproduce" in page) == bool(winner["parent"])
    for params, _ in lineage(winner, trials):
        assert f"train.lr={params['train.lr']}" in page.partition("Reproduce the winner")[2]


def test_a_space_with_nothing_to_mutate_is_refused(photos):
    space = "sweep.space={model.frozen: [0, 1], train.epochs: [2, 4], train.lr: [0.1]}"
    with pytest.raises(InputError, match="nothing to mutate"):
        api.dry_run("classify", f"data.source={photos}", *TINY, "sweep.scheduler=pbt", space)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_population_resumes_to_the_same_result(photos, tracked_home, tmp_path, stop):
    arguments = ("sweep", "classify", f"data.source={photos}", *SETTINGS, *PBT)
    process = subprocess.Popen(
        command(*arguments), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    Watched(process).until(lambda: any(len(t["history"]) > 2 for t in trials_in(tracked_home)))
    process.send_signal(stop)
    assert process.wait(120) != 0
    assert [trial["status"] for trial in trials_in(tracked_home)].count("finished") < 4
    trials, _ = assert_evolved(run_json(*arguments), tracked_home, photos, tmp_path)

    before = {path.parent for path in tracked_home.glob("sweeps/*/sweep.json")}
    api.sweep(*arguments[1:], "sweep.name=unbroken")
    (folder,) = {path.parent for path in tracked_home.glob("sweeps/*/sweep.json")} - before
    for trial in trials:
        twin = json.loads((folder / f"trials/{trial['number']}/trial.json").read_text())
        assert (twin["params"], twin["reason"]) == (trial["params"], trial["reason"])


@pytest.mark.slow
def test_a_population_outlives_trials_that_fail_or_die(photos, tracked_home, tmp_path, monkeypatch):
    space = "sweep.space={train.lr: [0.01, 0.001], options.fault: [die_once, none, raise]}"
    api.sweep(*install(tmp_path, photos, monkeypatch), space, "sweep.scheduler=pbt")
    trials = trials_in(tracked_home)
    assert any(trial["parent"] for trial in trials)
    statuses = [trial["status"] for trial in trials]
    assert (tmp_path / "die_once").exists()
    assert (statuses.count("failed"), statuses.count("finished")) == (2, 4)
