"""`train`: a run of one trial, without Ray."""

from sweepkit.config.schema import Config
from sweepkit.engine.runner import TrialRunner
from sweepkit.engine.workspace import Workspace
from sweepkit.search.run import Result, run_study
from sweepkit.search.study import Study


def train(config: Config) -> Result:
    """One training in this process."""

    def run_trial(config: Config, study: Study, workspace: Workspace) -> None:
        for trial in study.unfinished():
            study.mark(trial, "running")
            runner = TrialRunner(workspace, config, study.trial_folder(trial))
            while trial.status == "running":
                study.record(trial, runner.advance())

    return run_study("train", config, [config], run_trial)
