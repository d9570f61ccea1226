"""The search on Ray Tune. No other package imports Ray."""
