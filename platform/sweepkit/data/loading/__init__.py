"""From shards to batches of tensors: examples, decoding and augmentation."""
