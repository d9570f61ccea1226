"""This machine and process: the home folder, devices, the console, imports and privacy."""
