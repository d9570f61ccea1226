"""The one training loop, with its optimiser, batches, checkpoints and replayed steps."""
