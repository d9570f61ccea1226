"""`sweepkit sweep` on the head: ray submit CLUSTER infra/submit.py -- CONFIG KEY=VALUE..."""

import os
import sys

if __name__ == "__main__":
    os.environ.setdefault("RAY_ADDRESS", "auto")
    os.environ.pop(
        "OMP_NUM_THREADS", None
    )  # the launcher sets 1; packing and scoring use all cores
    os.execv(sys.executable, [sys.executable, "-m", "sweepkit", "sweep", *sys.argv[1:]])
