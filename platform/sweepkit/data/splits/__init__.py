"""Which samples belong together, and which split each belongs to."""
