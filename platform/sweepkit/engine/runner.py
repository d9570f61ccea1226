"""A trial as its runner sees it: reports until it ends, and a reason in place of an exception."""

import errno
import gc
import logging
import math
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path

import torch

from sweepkit.config.schema import Config
from sweepkit.engine import graph
from sweepkit.engine.history import NO_PAUSES, Lineage, Pauses, Progress
from sweepkit.engine.trainer import Trainer
from sweepkit.engine.workspace import Workspace
from sweepkit.errors import StorageError, SweepkitError
from sweepkit.system.privacy import redact
from sweepkit.system.startup import keep_freed_memory


class TrialRunner:
    def __init__(
        self, workspace: Workspace, config: Config, folder: Path, lineage: Lineage = ()
    ) -> None:
        self.workspace, self.config, self.folder, self.lineage = workspace, config, folder, lineage
        self.trainer: Trainer | None = None
        workspace.cache.may_use_gpu = True
        keep_freed_memory()

    def advance(self, pauses: Pauses = NO_PAUSES, deadline: float = math.inf) -> Progress:
        try:
            return self._advance(pauses, deadline)
        except Exception as error:  # one trial's failure is a result; the sweep goes on
            full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            if full or isinstance(error, StorageError):
                raise StorageError(str(error)) from error
            reason, exit_code = f"{type(error).__name__}: {error}", 1
            if isinstance(error, SweepkitError):
                reason, exit_code = str(error), error.exit_code
            else:
                logging.getLogger(__name__).error(redact(traceback.format_exc()))
            failed = self.trainer.report("failed", "") if self.trainer else Progress([], "failed")
            return replace(failed, reason=redact(reason), exit_code=exit_code)

    def save(self) -> None:
        """Bring the folder's last checkpoint up to date."""
        if self.trainer:
            self.trainer.save_last()

    def _start(self, config: Config, lineage: Lineage, folder: Path) -> Trainer:
        """A copy that has lost its checkpoint trains its ancestors' epochs again."""
        params, inherited = lineage[-1] if lineage else ({}, 0)
        trainer = Trainer(self.workspace, config, folder, inherited=inherited)
        if len(trainer.history) < inherited:
            with tempfile.TemporaryDirectory() as empty:
                parent = self._start(config.with_values(params), lineage[:-1], Path(empty))
            while len(parent.history) < inherited:
                parent.epoch()
            trainer.load(*parent.state())
        return trainer

    def _advance(self, pauses: Pauses, deadline: float) -> Progress:
        """A trial that needs the memory that the feature cache holds gets it, and starts over."""
        try:
            self.trainer = self.trainer or self._start(self.config, self.lineage, self.folder)
            return self.trainer.advance(pauses, deadline)
        except torch.OutOfMemoryError:
            graph.release()
            if not self.workspace.cache.leave_gpu():
                raise
        self.trainer = None
        gc.collect()
        return self._advance(pauses, deadline)
