"""From labelled files to the best fine-tuned model, with a score you can trust.

The commands are functions in `sweepkit.api`. All but `sweep` can also be had from here, where
that name belongs to the package `sweepkit.sweep`.
"""

from sweepkit.api import dry_run, evaluate, export, load, shard, train

__all__ = ["dry_run", "evaluate", "export", "load", "shard", "train"]
__version__ = "0.1.0"
