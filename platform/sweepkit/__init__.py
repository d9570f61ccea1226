"""From labelled files to the best fine-tuned model, with a score you can trust.

The commands are functions in `sweepkit.api`.
"""

__version__ = "0.1.0"
