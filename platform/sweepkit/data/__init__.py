"""From the user's files to batches: formats, shards, splits and loading."""
