"""Measurements of speed and accuracy. docs/benchmarks.md and docs/quality.md hold the results."""
