"""MLflow: the store, the runs and the UI. No other package imports its tracking API."""

from sweepkit.privacy import switch_off_telemetry

switch_off_telemetry()
