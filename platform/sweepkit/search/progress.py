"""Show how the trials are doing: a live table in a terminal, plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.live import Live
from rich.table import Table

from sweepkit.engine.history import brief
from sweepkit.search.study import Study, Trial
from sweepkit.system.console import console, say

ROWS = 15
QUIET_SECONDS = 20  # between lines about a trial that is still running
COLOURS = {"running": "cyan", "stopped": "dim", "failed": "red"}


class Display:
    def __init__(self, study: Study, epochs: int) -> None:
        """`epochs` is the length of a trial, unless it is searched."""
        self.study, self.epochs = study, epochs
        self._said = time.monotonic()

    def _epochs(self, trial: Trial) -> str:
        return f"{len(trial.history)}/{trial.params.get('train.epochs', self.epochs)}"

    def _best(self, trial: Trial) -> str:
        row = self.study.best_row(trial)
        return f"{self.study.goal.value(row):.4f}" if row else "-"

    def table(self) -> Table:
        """The running trials, then the best of the others."""
        trials = list(self.study.trials)
        ranked = [trial for trial, _ in self.study.ranking()]
        running = [trial for trial in trials if trial.status == "running"]
        shown = [*running, *ranked, *(trial for trial in trials if trial.status == "failed")][:ROWS]
        keys = list(trials[0].params) if trials else []
        spent = time.strftime("%H:%M:%S", time.gmtime(self.study.seconds))
        caption = f"{len(trials) - len(running)} ended, {len(running)} running, {spent}"
        table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", pad_edge=False)
        for heading in ("#", *(key.split(".")[1] for key in keys), "epoch"):
            table.add_column(heading, justify="right", overflow="fold")
        table.add_column(f"val {self.study.goal.metric}", justify="right")
        table.add_column("status")
        for trial in shown:
            leads = bool(ranked) and trial is ranked[0]
            table.add_row(
                str(trial.number),
                *(brief(trial.params[key]) for key in keys),
                self._epochs(trial),
                self._best(trial),
                "best" if leads else trial.status,
                style="bold green" if leads else COLOURS.get(trial.status),
            )
        return table

    def note(self, trial: Trial) -> None:
        due = trial.ended or (trial.history and time.monotonic() - self._said > QUIET_SECONDS)
        if trial.status == "failed" or (due and not console.is_terminal):
            self._said = time.monotonic()
            score = f"best val {self.study.goal.metric} {self._best(trial)}"
            status = trial.status + (f" ({trial.reason})" if trial.reason else "")
            say(f"{trial.name}: epoch {self._epochs(trial)}, {score}, {status}")

    @contextmanager
    def live(self) -> Iterator[None]:
        with Live(
            get_renderable=self.table,
            console=console,
            auto_refresh=console.is_terminal,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ):
            yield
        if len(self.study.trials) > 1:
            console.print(self.table())
