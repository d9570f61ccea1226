"""MLflow: the store, the runs and the UI. No other package imports its tracking API."""

import os

from sweepkit.system.privacy import switch_off_telemetry

switch_off_telemetry()
# MLflow prints a server's address, login included, to stdout, which is for results alone.
os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
