"""Whether a sweep runs on this machine or on a cluster."""

import os


def is_local() -> bool:
    return os.environ.get("RAY_ADDRESS", "local") in ("", "local")
