"""A task that goes wrong on request, inside a real worker."""

import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from sweepkit.engine import trainer
from sweepkit_tasks.classify import Classify, ClassOptions
from tests.engine.support import setup, trained
from tests.support import TINY

STEPS = 4  # in an epoch of the `photos` fixture
IN_WORKER = "RAY_RAYLET_PID" in os.environ


@dataclass(frozen=True)
class FaultyOptions(ClassOptions):
    fault: str = "none"
    signs: str = ""  # a folder that the test and the workers share
    gpu_peak: float = 0.0  # what a worker measures, since its GPU is a logical one


class Faulty(Classify):
    Options = FaultyOptions
    calls = 0

    def head(self, shapes):
        if IN_WORKER:  # report and save after every epoch, however short
            trainer.REPORT_SECONDS, trainer.SAVE_SHARE, trainer.SAVE_SECONDS = 0, 1e9, 0
        return super().head(shapes)

    def loss(self, outputs, targets):
        if IN_WORKER and outputs.requires_grad:
            self.calls += 1
            self._go_wrong()
        return super().loss(outputs, targets)

    def _go_wrong(self):
        import ray

        from sweepkit.cluster import worker

        fault, signs = self.options.fault, Path(self.options.signs)
        worker.gpu_peak = lambda: self.options.gpu_peak
        (bundle,) = ray.util.get_current_placement_group().bundle_specs
        if fault == "raise":
            raise ValueError("no such luck")
        if fault == "huge" or (fault == "crowded" and bundle["GPU"] < 1):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        while self.calls > STEPS and (signs / "hold").exists():  # after one more epoch
            time.sleep(0.1)
        if fault in ("die_once", "die_late") and not (signs / fault).exists():
            if not (began := signs / "began").exists():
                began.touch()
            if fault == "die_once" or time.time() > began.stat().st_mtime + 5:
                (signs / fault).touch()
                os.kill(os.getpid(), signal.SIGKILL)
        if self.calls != 3 * STEPS + 1 or (signs / fault).exists():
            return
        # Once, as the fourth epoch begins.
        if fault in ("die", "wait"):
            (signs / fault).write_text(os.environ.get("NODE", ""))
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        while fault == "wait" and not (signs / "go").exists():
            time.sleep(0.1)


def install(folder, photos, monkeypatch):
    """Returns the arguments of a sweep of this task, whose signs go to `folder`."""
    monkeypatch.setenv("PYTHONPATH", register(folder / "site"))
    monkeypatch.syspath_prepend(folder / "site")
    return "faulty", f"data.source={photos}", *TINY, "train.epochs=6", f"options.signs={folder}"


def unbroken(photos, folder):
    """The history of the same training, alone and without a fault."""
    return trained(*setup(photos, "train.epochs=6", name="faulty"), folder / "alone").history


def register(folder):
    """Returns the PYTHONPATH under which the task is installed."""
    (info := folder / "faulty-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[sweepkit.tasks]\nfaulty = {__name__}:Faulty\n")
    return os.pathsep.join([str(folder), str(Path(__file__).parents[2])])


def trials_in(home):
    found = [json.loads(path.read_text()) for path in home.glob("sweeps/*/trials/*/trial.json")]
    return sorted(found, key=lambda trial: trial["number"])


def assert_ran_for(minutes, home):
    """Every trial trained until the sweep's time was up, and started no epoch after that."""
    (record,) = home.glob("sweeps/*/sweep.json")
    end = json.loads(record.read_text())["started"] + 60 * minutes
    trials = trials_in(home)
    assert trials
    for trial in trials:
        assert (trial["status"], trial["reason"]) == ("stopped", "out of time")
        times = [trial["started"], *(row["time"] for row in trial["history"])]
        # The worker hears of its time a moment after the driver has worked it out.
        assert len(times) == 2 or times[-2] < end + 2
        assert trial["ended"] + (times[-1] - times[-2]) > end - 2


def children(home):
    from mlflow import MlflowClient  # workers import this module too

    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    return [each for each in runs if "mlflow.parentRunId" in each.data.tags]
