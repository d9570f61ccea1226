"""A training or a sweep from start to end, apart from Ray: its record, winner and progress."""
