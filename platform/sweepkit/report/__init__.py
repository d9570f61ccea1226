"""The HTML report of a sweep or a training: one file that needs nothing else."""
