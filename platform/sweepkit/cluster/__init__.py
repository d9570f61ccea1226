"""The search on Ray Tune. No other package imports Ray."""

import os

from sweepkit.system.startup import preload

if "RAY_RAYLET_PID" in os.environ:  # a worker, which is about to load its trainable from here
    preload("torch", "ray.tune")
