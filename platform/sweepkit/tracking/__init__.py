"""MLflow: the store, the runs and the UI. No other package imports its tracking API."""
