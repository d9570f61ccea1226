"""The study's entries as MLflow runs."""

import hashlib
import inspect
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import sweepkit
from sweepkit.config.schema import Config
from sweepkit.search.study import BUDGET_KEYS, PLACE_KEYS, Study, Trial, name_of
from sweepkit.task import find_task
from sweepkit.tracking import registry, ui
from sweepkit.tracking.mirror import PARENT, Run


def code_tags(task: str) -> dict[str, str]:
    """The release, a hash of the code that ran, and the commit if it runs from a checkout."""
    package = Path(sweepkit.__file__).parent
    files = [*sorted(package.rglob("*.py")), Path(inspect.getfile(find_task(task)))]
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    tags = {"code_version": f"{sweepkit.__version__}+{source[:10]}"}
    if package.parent.name == "platform" and (package.parents[1] / ".git").exists():
        head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=package, capture_output=True)
        tags["mlflow.source.git.commit"] = head.stdout.decode().strip()
    return tags


class MlflowRuns:
    def __init__(self, study: Study, config: Config, data_hash: str, single: bool) -> None:
        """A `single` training is one run. A sweep is a parent, and a child per trial."""
        self.study, self.config, self.single = study, config, single
        self.tags = code_tags(config.task) | {
            "data_hash": data_hash,
            "mlflow.source.name": "sweepkit",
        }
        # Parameters cannot change in MLflow, so they are those that the first command had.
        self.settings: dict[str, Any] = {
            key: value
            for key, value in study.metadata["config"].items()
            if value is not None and (key == "data.source" or key not in BUDGET_KEYS + PLACE_KEYS)
        }

    def trial(self, trial: Trial) -> Run:
        goal, summary = self.study.goal, {}
        if trial.ended and (best := self.study.best_row(trial)):
            summary = {f"best_val_{goal.metric}": goal.value(best), "best_epoch": best["epoch"]}
        settings = {k: v for k, v in self.settings.items() if not k.startswith("sweep.")}
        return Run(
            key=PARENT if self.single else str(trial.number),
            name=name_of(self.config) if self.single else trial.name,
            status="stopped early" if trial.status == "stopped" else trial.status,
            started=trial.started,
            ended=trial.ended,
            params=settings | trial.params,
            tags=self.tags
            | {"reason": trial.reason}
            | ({"origin": trial.origin} if trial.origin else {}),
            history=trial.own_rows,
            summary=summary | (trial.stats if trial.ended else {}),
        )

    def parent(self, status: str, ended: float | None = None) -> Run:
        if self.single:
            run = self.trial(self.study.trials[0])
            run = run if status == "finished" else replace(run, status=status)
        else:
            space = {f"space.{key}": axis for key, axis in self.settings["sweep.space"].items()}
            varying = ("sweep.space", *self.config.sweep.space)
            params = {key: value for key, value in self.settings.items() if key not in varying}
            started = self.study.metadata["started"]
            run = Run(
                PARENT, name_of(self.config), status, started, ended, params | space, self.tags
            )
            run = replace(
                run, comparison=ui.Comparison(self.study.goal, [*self.config.sweep.space])
            )
        if status != "finished":
            return run
        winner = self.study.metadata["winner"]
        summary = {f"best_val_{name}": value for name, value in winner["scores"]["val"].items()}
        summary |= {f"test_{k}": v for k, v in winner["scores"].get("test", {}).items()}
        for split, scores in winner["baselines"].items():
            summary[f"baseline_{split}_{self.study.goal.metric}"] = scores[self.study.goal.metric]
        for split, ends in winner.get("intervals", {}).items():  # version 1 has none
            name = f"{'best_val' if split == 'val' else split}_{self.study.goal.metric}"
            summary |= {f"{name}_low": ends[0], f"{name}_high": ends[1]} if ends else {}
        warnings = {"warnings": "\n".join(winner["warnings"])} if winner.get("warnings") else {}
        weights, config = Path(winner["model"]), self.config.with_values(winner["params"])
        report = {"": Path(winner["report"])} if winner["report"] else {}
        return replace(
            run,
            tags=run.tags | {"winner": winner["name"], "model": winner["model"]} | warnings,
            summary=run.summary | summary | winner["figures"],
            artifacts={"checkpoint": weights} | report,
            model=registry.Entry(
                weights=weights,
                data_hash=self.tags["data_hash"],
                plugins={"sweepkit.tasks": config.task, "sweepkit.models": config.model.name},
                **{key: winner[key] for key in ("scores", "params", "columns", "fields")},
            ),
        )
