"""Whether a sweep runs on this machine or on a cluster."""

import os
import sys


def ray_is_running() -> bool:
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized())


def is_local() -> bool:
    """A Ray that the caller has started or joined is local if this machine is all of it."""
    if os.environ.get("RAY_ADDRESS", "local") not in ("", "local"):
        return False
    if not ray_is_running():
        return True
    nodes = sys.modules["ray"].nodes()
    return len(nodes) == 1 and "CPU" in nodes[0]["Resources"]
