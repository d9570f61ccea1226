"""From labelled files to the best fine-tuned model, with a score you can trust."""

__version__ = "0.1.0"
