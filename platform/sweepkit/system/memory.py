"""How much memory this machine has."""

import os
import sys
from pathlib import Path

LIMIT = Path("/sys/fs/cgroup/memory.max")  # a container's; "max" where there is none


def total_memory() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = LIMIT.read_text().strip() if LIMIT.exists() else "max"
    return total if limit == "max" else min(total, int(limit))
