"""What to try next and for how long, the record of it, and the winner. Nothing here uses Ray."""
