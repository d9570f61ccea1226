"""The driver's CPU time per trial and per report: python -m benchmarks.driver

Sweeps of a tiny model are compared with a smaller one, which takes out the fixed costs. The time is
that of all the driver's threads, so it includes writing to MLflow's default store.
"""

import time
from typing import Any
from unittest import mock

from benchmarks.common import empty_home, print_row, write_photos
from sweepkit import api
from sweepkit.system import process

MODEL = ("model.name=cnn", "model.channels=[4]", "model.frozen=0", "data.size=8")
FEW, MORE_TRIALS, MORE_EPOCHS = 4, 100, 200


def report_every_epoch() -> None:
    from sweepkit.engine import trainer

    trainer.REPORT_SECONDS = 0


def main() -> None:
    process.own()
    with empty_home() as home:
        import ray

        photos = write_photos(home / "photos", 100, (32, 32))

        def cost(name: str, trials: int, epochs: int) -> float:
            space = f"sweep.space={{train.seed: {list(range(trials))}}}"
            settings = (space, f"train.epochs={epochs}", "sweep.scheduler=none")
            started = time.process_time()
            api.sweep("classify", f"data.source={photos}", *MODEL, *settings, f"sweep.name={name}")
            return time.process_time() - started

        def hooked(init: Any = ray.init, **options: Any) -> Any:
            return init(runtime_env={"worker_process_setup_hook": report_every_epoch}, **options)

        with mock.patch.object(ray, "init", hooked):
            cost("imports", FEW, 1)
            fixed = cost("fixed", FEW, 1)
            trial = (cost("trials", FEW + MORE_TRIALS, 1) - fixed) / MORE_TRIALS
            report = (cost("reports", FEW, 1 + MORE_EPOCHS) - fixed) / (FEW * MORE_EPOCHS)
    print_row("CPU per trial, with its one report", "CPU per further report", heading=True)
    print_row(f"{trial * 1000:.0f} ms", f"{report * 1000:.1f} ms")


if __name__ == "__main__":
    main()
