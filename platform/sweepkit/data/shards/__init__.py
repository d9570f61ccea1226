"""Check, split and pack labelled files into WebDataset shards, and read them back."""
