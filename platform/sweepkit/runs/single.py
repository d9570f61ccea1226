"""`train`: a run of one trial, without Ray."""

from sweepkit.config.schema import Config
from sweepkit.engine.workspace import Workspace
from sweepkit.runs.attempt import Attempt
from sweepkit.runs.conduct import Result, conduct
from sweepkit.runs.ledger import Ledger


def train(config: Config) -> Result:
    """One training in this process."""

    def run_trial(config: Config, ledger: Ledger, workspace: Workspace) -> None:
        for trial in ledger.unfinished():
            ledger.mark(trial, "running")
            attempt = Attempt(workspace, config, ledger.trial_folder(trial))
            while trial.status == "running":
                ledger.record(trial, attempt.advance())

    return conduct("train", config, [config], run_trial)
