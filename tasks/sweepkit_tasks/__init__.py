"""The built-in tasks. They register through the same entry point as anyone else's."""
