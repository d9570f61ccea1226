"""The one training loop, with the stages, the memo and the checkpoints that it works on."""
