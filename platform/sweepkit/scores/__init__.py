"""What a score is worth: its interval, its difference from another, and reasons to doubt it."""
