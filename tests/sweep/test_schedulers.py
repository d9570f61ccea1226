"""Whom ASHA compares a trial with."""

from types import SimpleNamespace

import pytest

from sweepkit.cluster.schedulers import Halving
from sweepkit.config.load import load
from sweepkit.engine.history import Goal, Progress
from sweepkit.search.scheduling import bracket
from sweepkit.search.study import Study


@pytest.mark.parametrize(
    ("schedule", "epochs", "score", "decision"),
    [
        ("cosine", 6, 0.7, "STOP"),
        ("cosine", 12, 0.7, "CONTINUE"),
        ("cosine", 12, 0.5, "STOP"),
        ("constant", 12, 0.7, "STOP"),
    ],
)
def test_a_trial_competes_with_schedules_of_its_own_length(
    tmp_path, schedule, epochs, score, decision
):
    config = load("classify", [f"train.schedule={schedule}"])
    study = Study(tmp_path / "sweep", config, Goal("score", maximize=True))
    for length, reached in ((6, 0.9), (6, 0.9), (12, 0.6)):
        rows = [{"epoch": n + 1, "val_score": reached, "val_loss": 0} for n in range(length)]
        study.record(study.add({"train.epochs": length}), Progress(rows, "finished"))
    searcher = SimpleNamespace(entries={"new": study.add({"train.epochs": epochs})})
    asha = Halving(study, searcher, lambda t: bracket(config.with_values(t.params).train), 2, 12)
    result = {"epoch": 2, "score": score}
    assert asha.on_trial_result(None, SimpleNamespace(trial_id="new"), result) == decision
