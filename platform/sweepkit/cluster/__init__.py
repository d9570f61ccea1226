"""The search on Ray Tune. No other package imports Ray."""

import os
import sys

from sweepkit.system import process
from sweepkit.system.startup import preload

# A worker that is about to load its trainable from here, and not a task that calls the API.
if "RAY_RAYLET_PID" in os.environ and "sweepkit.api" not in sys.modules:
    process.own()
    preload("torch", "ray.tune")
